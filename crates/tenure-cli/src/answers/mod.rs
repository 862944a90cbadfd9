//! What `--json` prints and the HTTP API returns, and the steps that the two share.

mod leases;
mod orders;
mod store;

pub use self::leases::{
    Checked, LeaseSummary, Moved, check, hand_over, lease, record, release, state, went_astray,
};
pub use self::orders::{JobOrder, JobOrdered, Ordered};
pub use self::store::{Diagnosis, Restored};

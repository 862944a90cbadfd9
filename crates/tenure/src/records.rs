//! Ordered keys, and atomic batches guarded by a lease's token: what nodes keep their state in.
//!
//! [`Cluster::records`](crate::Cluster::records) makes a [`Request`]. A store offers them by
//! implementing [`Records`] and returning it from [`Basis::records`](crate::basis::Basis::records).

pub use tenure_core::records::*;

use crate::basis::async_trait;
use crate::{Name, StoreError};

/// Where records are kept. It must be the same store as the leases that guard them.
#[async_trait]
pub trait Records: Send + Sync {
    /// Carries out one request in `cluster`. It is within the limits, and is dropped as a
    /// [`Basis::call`](crate::basis::Basis::call) is.
    async fn request(&self, cluster: &Name, request: Request) -> Result<Answer, StoreError>;
}

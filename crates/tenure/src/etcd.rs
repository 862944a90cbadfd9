//! The fence for your own etcd transactions.
//!
//! ```no_run
//! # async fn example(cluster: tenure::Cluster, term: tenure::Term) -> tenure::Result<()> {
//! if let Some(fence) = tenure::etcd::fence(&cluster, term.name(), term.token()).await? {
//!     // With any etcd client: If(CreateRevision(fence.key) == fence.create_revision).Then(…)
//! }
//! # Ok(())
//! # }
//! ```

use std::fmt;

use crate::store::documents::Documents;
use crate::{Capability, Cluster, Name, Result, Token};

/// Holds in an etcd transaction while one grant stands, and never again once the next exists.
/// `Display` gives it as a line for `etcdctl txn`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The holder's key in the lock.
    pub key: String,
    /// What that key's create revision must equal.
    pub create_revision: i64,
}

impl fmt::Display for Comparison {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Bytes, since etcdctl splits the line at quotes and brackets before it reads escapes.
        to.write_str("create(\"")?;
        for byte in self.key.bytes() {
            match byte {
                b'/' | b'-' | b'_' | b'.' => write!(to, "{}", char::from(byte))?,
                _ if byte.is_ascii_alphanumeric() => write!(to, "{}", char::from(byte))?,
                _ => write!(to, "\\x{byte:02x}")?,
            }
        }
        write!(to, "\") = \"{}\"", self.create_revision)
    }
}

/// The comparison for the grant `token` of `name`, unless that is not the live grant. It stays the
/// same for the whole grant. Dropping the future has no effect.
pub async fn fence(
    cluster: &Cluster,
    name: impl AsRef<str>,
    token: Token,
) -> Result<Option<Comparison>> {
    cluster.store.require(Capability::ComparisonFence)?;
    let documents = cluster.store.basis_for::<Documents>(Capability::ComparisonFence)?;
    let (within, name) = (cluster.name.clone(), Name::new(name)?);
    // Read first: a ticket that was read after the check could be that of a later grant.
    let lease = name.clone();
    let tickets = cluster.store.run(async move { documents.tickets(&within, lease).await }).await?;
    let grant = cluster.owner(name).await?.filter(|grant| grant.token == token && grant.affirmed);
    let ticket = grant.and_then(|grant| tickets.into_iter().find(|it| it.id == grant.holder.id()));
    Ok(ticket.map(|ticket| Comparison { key: ticket.handle, create_revision: ticket.number }))
}

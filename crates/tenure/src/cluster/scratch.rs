//! A cluster for a trial, of which nothing stays.

use super::Cluster;
use crate::basis::Call;
use crate::records::{Commit, Request, Write};
use crate::{Capability, Result, Store};

/// A cluster with a random name, which therefore nobody else uses. Dropping it removes nothing.
#[derive(Debug)]
#[must_use = "only `remove` removes it"]
pub struct Scratch(Cluster);

impl Store {
    /// A new cluster for a trial. The store hears of it when it is first used.
    pub fn scratch(&self) -> Scratch {
        let name = format!("scratch-{:016x}", u64::from_ne_bytes(crate::random()));
        Scratch(self.cluster(name).expect("a valid name"))
    }
}

impl Scratch {
    /// The cluster to use.
    pub fn cluster(&self) -> &Cluster {
        &self.0
    }

    /// Removes what the store keeps of it. Its members must have left, and its nodes shut down.
    ///
    /// After an error, or if the future is dropped, some of it may stay.
    pub async fn remove(self) -> Result<()> {
        let Cluster { store, name } = &self.0;
        if store.capabilities().contains(&Capability::Records) {
            let writes = vec![Write::delete_under("")];
            self.0.records(Request::Commit(Commit { writes, ..Commit::default() })).await?;
        }
        store.call(name, Call::Sweep).await?;
        Ok(store.discard(name).await?)
    }
}

//! The interface between members and a store. Implement [`Basis`] to add one.
//!
//! [`Call`] specifies each request. The `conformance` feature has the suite that a basis must pass.

use std::any::Any;

pub use async_trait::async_trait;
pub use futures_util::stream::BoxStream;
pub use tenure_core::Epoch;
pub use tenure_core::basis::*;

pub use crate::finding::{Finding, Level};
use crate::records::Records;
use crate::{Capability, LeaseConfig, MemberId, Name};

/// Where members, leases and standbys are kept.
#[async_trait]
pub trait Basis: Any + Send + Sync {
    /// Carries out one call in `cluster`.
    ///
    /// Calls run concurrently, and a [heartbeat](Call::is_heartbeat) must not wait behind others.
    /// The future is dropped when its time is up; a connection that it used must then not be used
    /// again.
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError>;

    /// What this store can do beyond leases.
    fn capabilities(&self) -> &'static [Capability] {
        if self.records().is_some() { &[Capability::Records] } else { &[] }
    }

    /// The timings that a member gets when it asks for `wanted`. A store that ends a silent session
    /// sooner than the duration shortens them.
    async fn fit(&self, wanted: LeaseConfig) -> Result<LeaseConfig, StoreError> {
        Ok(wanted)
    }

    /// Nudges for `member`, asked for just before it joins. Without them it works by polling.
    fn hints(&self, _member: MemberId) -> BoxStream<'static, Hint> {
        Box::pin(futures_util::stream::pending())
    }

    /// The same store's records, if it has them. Nodes need them.
    fn records(&self) -> Option<&dyn Records> {
        None
    }

    /// Does whatever makes the next [`Call::End`] fast. It changes nothing, and may fail silently.
    async fn warm_up(&self) {}

    /// Removes what is still kept for a [scratch](crate::Scratch) cluster, whose members have left
    /// and whose records are deleted.
    async fn discard(&self, _cluster: &Name) -> Result<(), StoreError> {
        Ok(())
    }

    /// Checks whatever about this kind of store can harm leases.
    async fn diagnose(&self) -> Result<Vec<Finding>, StoreError> {
        Ok(Vec::new())
    }
}

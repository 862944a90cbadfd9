//! The kinds of store that Tenure comes with.

use crate::Capability::{self, *};
use crate::{StoreError, StoreErrorKind};

/// A kind of store, whether or not this build has its feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreKind {
    /// Its name for people.
    pub name: &'static str,
    /// The cargo feature that builds it.
    pub feature: &'static str,
    /// The schemes of its URLs, the usual one first.
    pub schemes: &'static [&'static str],
    /// What it can do beyond leases.
    pub capabilities: &'static [Capability],
}

const fn kind(
    (name, feature): (&'static str, &'static str),
    schemes: &'static [&'static str],
    capabilities: &'static [Capability],
) -> StoreKind {
    StoreKind { name, feature, schemes, capabilities }
}

#[expect(missing_docs, reason = "each is the store of that name")]
impl StoreKind {
    pub const SQLITE: Self = kind(("SQLite", "sqlite"), &["sqlite"], &[Records, SqlFence]);
    pub const POSTGRES: Self =
        kind(("PostgreSQL", "postgres"), &["postgres", "postgresql"], &[Records, SqlFence]);
    pub const MYSQL: Self = kind(("MySQL", "mysql"), &["mysql", "mariadb"], &[Records, SqlFence]);
    pub const ETCD: Self =
        kind(("etcd", "etcd"), &["etcd"], &[ComparisonFence, MixedElections, Watches]);
    pub const ZOOKEEPER: Self =
        kind(("ZooKeeper", "zookeeper"), &["zk", "zookeeper"], &[MixedElections, Watches]);
    pub const KUBERNETES: Self =
        kind(("Kubernetes", "kubernetes"), &["kubernetes"], &[MixedElections, Watches]);
    pub const KAFKA: Self =
        kind(("Kafka", "kafka"), &["kafka"], &[FencedProducer, MixedElections, Watches]);

    pub const ALL: [Self; 7] = [
        Self::SQLITE,
        Self::POSTGRES,
        Self::MYSQL,
        Self::ETCD,
        Self::ZOOKEEPER,
        Self::KUBERNETES,
        Self::KAFKA,
    ];
}

impl StoreKind {
    pub(super) fn of_scheme(scheme: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.schemes.contains(&scheme))
    }
}

/// The refusal of a store that lacks `capability`.
pub(crate) fn lacking(capability: Capability) -> StoreError {
    let able = StoreKind::ALL.into_iter().filter(|kind| kind.capabilities.contains(&capability));
    let able = able.map(|kind| kind.name).collect::<Vec<_>>().join(", ");
    let message = format!("this store has no {capability}; that takes one of: {able}");
    StoreError::new(StoreErrorKind::Unsupported, message)
}

//! Statements that fence your own transaction, through any driver.
//!
//! Run one inside the transaction that writes, with the lease's name, the token and the cluster as
//! its three parameters. It fails if the token is stale. If it succeeds, nobody else is granted the
//! lease until the transaction ends.

/// The fence on PostgreSQL. A stale token raises [`POSTGRES_STALE`]; under REPEATABLE READ and
/// SERIALIZABLE it may raise a serialization failure instead.
pub const POSTGRES: &str = "SELECT tenure.fence($1, $2, $3)";

/// The SQLSTATE of a stale token.
pub const POSTGRES_STALE: &str = "TN001";

/// The fence on MySQL and MariaDB, in the store's database. A stale token raises [`MYSQL_STALE`] and
/// rolls the transaction back; writes then fail until you end it.
pub const MYSQL: &str = "CALL tenure_fence(?, ?, ?)";

/// The SQLSTATE of a stale token.
pub const MYSQL_STALE: &str = "TN001";

/// The fence on SQLite, for a connection that has the store's file open or attached. A stale token
/// fails as a constraint, and rolls the transaction back. Stop there: a later statement would run by
/// itself, unfenced.
pub const SQLITE: &str = "INSERT INTO tenure_fence (name, token, cluster) VALUES (?, ?, ?)";

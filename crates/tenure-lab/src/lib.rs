//! Real servers and network faults on loopback, for tests and benchmarks.
//!
//! Servers come from Debian's packages, live in temporary folders, and stop when dropped or when the process that
//! started them dies. Under root they run as `nobody`.

mod authority;
mod clock;
mod database;
mod mariadb;
mod mount;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod relay;
mod server;
mod url;
mod wait;

pub use authority::{Authority, Identity};
pub use database::{PASSWORD, psql, shared_admin_url, shared_database};
pub use mariadb::{
    MariaDb, MariaDbBuilder, mysql, mysql_dump, shared_mysql_admin_url, shared_mysql_database,
};
pub use mount::Mount;
pub use pgbouncer::PgBouncer;
pub use postgres::{Postgres, PostgresBuilder, program_folder};
pub use relay::Relay;
pub use server::Server;
pub use url::{database_name, with_database};
pub use wait::wait_until;

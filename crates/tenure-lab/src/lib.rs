//! Real servers and network faults on loopback, for tests and benchmarks.
//!
//! Servers come from Debian's packages or from the script `install`. They live in temporary folders, and stop when
//! dropped or when the process that started them dies. Those that refuse to run as root run as `nobody`.

mod authority;
mod clock;
mod database;
mod etcd;
mod java;
mod kafka;
mod kube_api;
mod mariadb;
mod members;
mod mount;
mod peers;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod relay;
mod server;
mod tools;
mod url;
mod wait;
mod zookeeper;

pub use authority::{Authority, Identity};
pub use database::{PASSWORD, psql, shared_admin_url, shared_database};
pub use etcd::{Etcd, EtcdBuilder, EtcdSnapshot};
pub use java::run_java_at_full_speed;
pub use kafka::{Kafka, KafkaBuilder, KafkaPeer};
pub use kube_api::KubeApi;
pub use mariadb::{
    MariaDb, MariaDbBuilder, mysql, mysql_dump, shared_mysql_admin_url, shared_mysql_database,
};
pub use mount::Mount;
pub use peers::{Cycles, Elector};
pub use pgbouncer::PgBouncer;
pub use port::own_host;
pub use postgres::{Postgres, PostgresBuilder, program_folder};
pub use relay::Relay;
pub use server::Server;
pub use tools::install;
pub use url::{database_name, with_database};
pub use wait::wait_until;
pub use zookeeper::{ZooKeeper, ZooKeeperBackup, ZooKeeperBuilder, shared_zookeeper};

//! The stores, on real files and servers. `cargo xtask test` runs the tests that need a server.

mod capabilities;
mod conformance;
mod damage;
mod doctor;
mod etcd;
mod fence_postgres;
mod fence_sql;
mod fence_sqlite;
mod files;
mod forgetting;
mod guest;
mod kafka;
mod kubernetes;
mod mysql;
mod outbox;
mod records;
mod records_postgres;
mod scale;
mod servers;
mod set_up;
mod support;
mod urls;
mod zookeeper;

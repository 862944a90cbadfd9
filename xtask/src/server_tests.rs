//! The tests that plain `cargo test` leaves out.

use anyhow::Result;
use tenure_lab::{MariaDb, Postgres, Server, ZooKeeper};

use crate::cargo;

/// Tests that only need a database share these servers; those that break one start their own.
pub fn run(arguments: &[String]) -> Result<()> {
    let mut postgres = Postgres::builder().setting("max_connections", "400").start()?;
    let mut mariadb = MariaDb::builder().setting("innodb_flush_log_at_trx_commit", "2").start()?;
    let zookeeper = ZooKeeper::start()?;
    let mut test = cargo::command("test");
    test.arg("--workspace");
    // Ignored examples in the docs are not meant to run.
    if !arguments.iter().any(|argument| argument == "--test") {
        test.arg("--tests");
    }
    test.args(arguments).args(["--", "--ignored"]);
    // Most of the binary's tests take as long again on MariaDB, and tell little more.
    if std::env::var_os("TENURE_TEST_MYSQL_ALL").is_none() {
        test.args(["--skip", "mariadb_on_request"]);
    }
    // It starts five brokers in all, so it runs only when a filter names it.
    if !arguments.iter().any(|argument| argument.contains("three_brokers")) {
        test.args(["--skip", "three_brokers"]);
    }
    test.env("TENURE_TEST_ZOOKEEPER", zookeeper.hosts());
    test.env("TENURE_TEST_MYSQL", mariadb.admin_url(""));
    let result = cargo::finish(test.env("TENURE_TEST_POSTGRES", postgres.admin_url("postgres")));
    // An orderly stop would first write out hundreds of databases that are about to be deleted.
    result.and(postgres.crash()).and(mariadb.kill())
}

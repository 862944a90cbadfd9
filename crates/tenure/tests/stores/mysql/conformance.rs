//! The conformance suite.

use tenure::{Store, conformance};
use tenure_lab::{MariaDb, Server, shared_mysql_database};

/// The server has a binary log, and the defaults that are least like the ones Tenure needs.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn it_conforms_whatever_the_defaults() {
    let mode = "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,ONLY_FULL_GROUP_BY";
    let server = MariaDb::builder()
        .setting("log_bin", "binlog")
        .setting("transaction_isolation", "SERIALIZABLE")
        .setting("autocommit", "0")
        .setting("completion_type", "CHAIN")
        .setting("character_set_server", "latin1")
        .setting("default_time_zone", "+05:45")
        .setting("max_allowed_packet", "16M")
        .setting("auto_increment_increment", "7")
        .setting("innodb_default_row_format", "compact")
        .setting("innodb_flush_log_at_trx_commit", "2")
        .setting("sync_binlog", "0");
    let server = server.start().unwrap();
    server.sql(&format!("SET GLOBAL sql_mode = '{mode}', GLOBAL sql_safe_updates = 1")).unwrap();
    let store = Store::open(&server.url()).await.unwrap();
    conformance::run(&store).await.unwrap_or_else(|failure| panic!("{failure}"));
    for table in ["members", "leases", "standbys", "passes", "pins", "numbers"] {
        let rows = server.sql(&format!("SELECT count(*) FROM tenure_{table}")).unwrap();
        assert_eq!(rows, "0", "{table}");
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn it_conforms_from_separate_handles() {
    let url = shared_mysql_database();
    let open = async || Store::open(&url).await.unwrap();
    let handles = [open().await, open().await, open().await];
    conformance::run_apart(&handles).await.unwrap_or_else(|failure| panic!("{failure}"));
}

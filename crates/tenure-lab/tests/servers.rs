//! The lab's servers do what tests rely on.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use tenure_lab::{
    MariaDb, PASSWORD, PgBouncer, Postgres, Relay, Server, database_name, mysql, psql, wait_until,
};

const LIMIT: Duration = Duration::from_secs(60);

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn data_survives_restarts_and_nothing_survives_the_drop() -> Result<()> {
    let mut postgres = Postgres::start()?;
    let url = postgres.fresh_database()?;
    assert_eq!(psql(&url, "SHOW is_superuser; SHOW fsync")?, "off\non");
    psql(&url, "CREATE TABLE notes AS SELECT 1 AS n")?;

    postgres.crash()?;
    assert!(psql(&url, "SELECT 1").is_err());
    postgres.start_again()?;
    assert!(postgres.log()?.contains("automatic recovery"));
    postgres.restart()?;
    assert_eq!(psql(&Relay::for_url(&url)?.url(), "TABLE notes")?, "1");

    let data = postgres.data_folder();
    drop(postgres);
    assert!(psql(&url, "SELECT 1").is_err());
    assert!(!data.exists());
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_replica_follows_until_it_is_promoted() -> Result<()> {
    let primary = Postgres::start()?;
    let replica = primary.replica()?;
    let url = replica.admin_url("postgres");
    psql(&primary.admin_url("postgres"), "CREATE TABLE notes AS SELECT 1 AS n")?;
    wait_until("the table is replicated", LIMIT, || psql(&url, "TABLE notes").ok());
    assert!(psql(&url, "DELETE FROM notes").is_err());
    replica.promote()?;
    assert_eq!(psql(&url, "DELETE FROM notes RETURNING n")?, "1");
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_restore_turns_the_database_back() -> Result<()> {
    let postgres = Postgres::start()?;
    let url = postgres.fresh_database()?;
    psql(&url, "CREATE TABLE notes AS SELECT 1 AS n")?;
    let dump = postgres.dump(&url)?;
    psql(&url, "UPDATE notes SET n = 2")?;
    postgres.restore(database_name(&url), &dump)?;
    assert_eq!(psql(&url, "UPDATE notes SET n = n + 10 RETURNING n")?, "11");
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn pgbouncer_shares_a_server_connection_and_checks_passwords() -> Result<()> {
    let postgres = Postgres::builder().password_auth().start()?;
    let url = postgres.fresh_database()?;
    let pooler = PgBouncer::start(&postgres, &url, 1)?;
    assert_eq!(
        psql(&pooler.url(), "SELECT pg_backend_pid()")?,
        psql(&pooler.url(), "SELECT pg_backend_pid()")?
    );
    for url in [url, pooler.url()] {
        assert!(psql(&url.replace(PASSWORD, "wrong"), "SELECT 1").is_err());
    }
    Ok(())
}

/// Runs itself as a child process, which starts a server and is then killed.
#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_server_ends_when_its_test_is_killed() -> Result<()> {
    const IS_CHILD: &str = "TENURE_LAB_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let postgres = std::thread::spawn(Postgres::start).join().unwrap()?;
        eprintln!("{} {}", postgres.port(), postgres.socket_folder().display());
        std::io::stdin().read_line(&mut String::new())?;
        return Ok(());
    }
    let mut child = Command::new(std::env::current_exe()?)
        .args(["a_server_ends_when_its_test_is_killed", "--exact", "--ignored", "--nocapture"])
        .env(IS_CHILD, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let report = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap()?;
    let (port, folder) = report.split_once(' ').unwrap();
    TcpStream::connect(("127.0.0.1", port.parse()?))?;

    child.kill()?;
    child.wait()?;
    let pid_file = std::path::Path::new(folder).join("data/postmaster.pid");
    wait_until("the server has shut down", LIMIT, || (!pid_file.exists()).then_some(()));
    wait_until("its folder is removed", LIMIT, || std::fs::remove_dir_all(folder).ok());
    Ok(())
}

#[test]
#[ignore = "needs MariaDB: run cargo xtask test"]
fn mariadb_keeps_its_data_through_a_kill() -> Result<()> {
    let mut server = MariaDb::start()?;
    let url = server.url();
    mysql(&url, "CREATE TABLE notes AS SELECT 1 AS n, 'é' AS word")?;
    server.kill()?;
    assert!(mysql(&url, "SELECT 1").is_err());
    server.revive()?;
    assert_eq!(server.sql("SELECT * FROM notes")?, "1|é");
    Ok(())
}

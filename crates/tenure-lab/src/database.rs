//! SQL through `psql`, and fresh databases.

use std::io::{Seek, Write};

use anyhow::Result;

use crate::postgres::program_folder;
use crate::process::{command, run};
use crate::url::{Url, with_database};

/// The password of every role that owns a fresh database.
pub const PASSWORD: &str = "lab-password";

/// Runs statements one by one, stopping at the first error. Returns a line for each row, with `|` between columns.
pub fn psql(url: &str, sql: &str) -> Result<String> {
    let mut script = tempfile::tempfile()?;
    script.write_all(sql.as_bytes())?;
    script.rewind()?;
    let mut psql = command(program_folder()?.join("psql"));
    psql.args([
        "--no-psqlrc",
        "--no-password",
        "--quiet",
        "--no-align",
        "--tuples-only",
        "--set=ON_ERROR_STOP=1",
    ]);
    psql.args(["--dbname", url]).env("PGCLIENTENCODING", "UTF8").stdin(script);
    Ok(run(&mut psql)?.trim_end_matches('\n').to_owned())
}

/// The URL of a new database, owned by an ordinary role, on the server that `TENURE_TEST_POSTGRES` names.
///
/// # Panics
///
/// If that variable is not set or the database cannot be made.
#[track_caller]
pub fn shared_database() -> String {
    create(&shared_server())
        .expect("cannot create a database on the server in TENURE_TEST_POSTGRES")
}

/// The superuser's URL for a database from [`shared_database`].
#[track_caller]
pub fn shared_admin_url(database: &str) -> String {
    with_database(&shared_server(), database).expect("TENURE_TEST_POSTGRES must hold a URL")
}

#[track_caller]
fn shared_server() -> String {
    std::env::var("TENURE_TEST_POSTGRES").expect(
        "TENURE_TEST_POSTGRES must hold a PostgreSQL superuser's URL; `cargo xtask test` sets it",
    )
}

/// Creates a database and an owner of the same name, and returns the owner's URL.
pub(crate) fn create(admin_url: &str) -> Result<String> {
    let name = format!("lab_{:012x}", fastrand::u64(..1 << 48));
    let sql = format!(
        "CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; CREATE DATABASE {name} OWNER {name} TEMPLATE template0;"
    );
    psql(admin_url, &sql)?;
    Ok(Url {
        credentials: &format!("{name}:{PASSWORD}@"),
        path: &format!("/{name}"),
        ..Url::parse(admin_url)?
    }
    .join())
}

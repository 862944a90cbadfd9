//! An application's own connection to a store, blocking, on either kind.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// A connection that stays silent for longer is given up.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum StoreKind {
    Postgres,
    Sqlite,
}

impl StoreKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::Sqlite => "SQLite",
        }
    }
}

pub enum Sql {
    Postgres { client: Client, runtime: Runtime },
    Sqlite(rusqlite::Connection),
}

impl Sql {
    pub fn connect(url: &str) -> Result<Self> {
        if let Some(path) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(PATIENCE)?;
            return Ok(Self::Sqlite(connection));
        }
        let runtime = crate::runtime()?;
        let (client, connection) = patiently(&runtime, tokio_postgres::connect(url, NoTls))??;
        runtime.spawn(connection);
        Ok(Self::Postgres { client, runtime })
    }

    pub fn kind(&self) -> StoreKind {
        match self {
            Self::Postgres { .. } => StoreKind::Postgres,
            Self::Sqlite(_) => StoreKind::Sqlite,
        }
    }

    pub fn execute(&self, statements: &str) -> Result<()> {
        match self {
            Self::Postgres { client, runtime } => {
                Ok(patiently(runtime, client.batch_execute(statements))??)
            }
            Self::Sqlite(connection) => Ok(connection.execute_batch(statements)?),
        }
    }

    /// The rows of a query whose columns are all integers.
    pub fn rows(&self, query: &str) -> Result<Vec<Vec<i64>>> {
        match self {
            Self::Postgres { client, runtime } => {
                let messages = patiently(runtime, client.simple_query(query))??;
                let rows = messages.iter().filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => Some(row),
                    _ => None,
                });
                let integer = |text: Option<&str>| Ok(text.context("a null")?.parse()?);
                rows.map(|row| (0..row.len()).map(|at| integer(row.get(at))).collect()).collect()
            }
            Self::Sqlite(connection) => {
                let mut query = connection.prepare(query)?;
                let columns = query.column_count();
                let rows = query.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
                Ok(rows?.collect::<Result<_, _>>()?)
            }
        }
    }

    pub fn integer(&self, query: &str) -> Result<i64> {
        self.rows(query)?.concat().first().copied().with_context(|| format!("no row from {query}"))
    }

    /// Fences the open transaction. False if the token is stale.
    pub fn fence(&self, lease: &str, token: i64) -> Result<bool> {
        match self {
            Self::Postgres { client, runtime } => {
                let fenced = async {
                    client.execute(tenure::fence::POSTGRES, &[&lease, &token, &"default"]).await
                };
                match patiently(runtime, fenced)? {
                    Err(error) if is_stale(&error) => Ok(false),
                    outcome => Ok(outcome.map(|_| true)?),
                }
            }
            Self::Sqlite(connection) => {
                match connection.execute(tenure::fence::SQLITE, (lease, token, "default")) {
                    Err(error) if is_constraint(&error) => Ok(false),
                    outcome => Ok(outcome.map(|_| true)?),
                }
            }
        }
    }
}

fn patiently<T>(runtime: &Runtime, call: impl Future<Output = T>) -> Result<T> {
    let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, call).await });
    answer.context("the store did not answer")
}

fn is_stale(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|code| code.code() == tenure::fence::POSTGRES_STALE)
}

fn is_constraint(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(rusqlite::ErrorCode::ConstraintViolation)
}

//! An application's own connection to a store, blocking, on each kind that has SQL.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder, Row};
use tenure::Capability;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

/// A connection that stays silent for longer is given up.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum StoreKind {
    Postgres,
    Sqlite,
    Mysql,
    Etcd,
    Zookeeper,
    Kubernetes,
    Kafka,
}

impl StoreKind {
    pub fn name(self) -> &'static str {
        self.declared().name
    }

    pub fn has(self, capability: Capability) -> bool {
        self.declared().capabilities.contains(&capability)
    }

    fn declared(self) -> tenure::StoreKind {
        match self {
            Self::Postgres => tenure::StoreKind::POSTGRES,
            Self::Sqlite => tenure::StoreKind::SQLITE,
            Self::Mysql => tenure::StoreKind::MYSQL,
            Self::Etcd => tenure::StoreKind::ETCD,
            Self::Zookeeper => tenure::StoreKind::ZOOKEEPER,
            Self::Kubernetes => tenure::StoreKind::KUBERNETES,
            Self::Kafka => tenure::StoreKind::KAFKA,
        }
    }
}

pub enum Sql {
    Postgres { client: Client, runtime: Runtime },
    Sqlite(rusqlite::Connection),
    Mysql { connection: RefCell<Conn>, runtime: Runtime },
}

impl Sql {
    pub fn connect(url: &str) -> Result<Self> {
        if let Some(path) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(PATIENCE)?;
            return Ok(Self::Sqlite(connection));
        }
        let runtime = crate::runtime()?;
        if url.starts_with("mysql:") {
            let options =
                OptsBuilder::from_opts(mysql_async::Opts::from_url(url)?).prefer_socket(false);
            let connection = patiently(&runtime, Conn::new(options))??.into();
            return Ok(Self::Mysql { connection, runtime });
        }
        let (client, connection) = patiently(&runtime, tokio_postgres::connect(url, NoTls))??;
        runtime.spawn(connection);
        Ok(Self::Postgres { client, runtime })
    }

    pub fn kind(&self) -> StoreKind {
        match self {
            Self::Postgres { .. } => StoreKind::Postgres,
            Self::Sqlite(_) => StoreKind::Sqlite,
            Self::Mysql { .. } => StoreKind::Mysql,
        }
    }

    pub fn execute(&self, statements: &str) -> Result<()> {
        match self {
            Self::Postgres { client, runtime } => {
                Ok(patiently(runtime, client.batch_execute(statements))??)
            }
            Self::Sqlite(connection) => Ok(connection.execute_batch(statements)?),
            Self::Mysql { connection, runtime } => {
                Ok(patiently(runtime, connection.borrow_mut().query_drop(statements))??)
            }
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
            Self::Mysql { connection, runtime } => {
                let rows: Vec<Row> = patiently(runtime, connection.borrow_mut().query(query))??;
                let integer = |value| Ok(mysql_async::from_value_opt(value)?);
                rows.into_iter()
                    .map(|row| row.unwrap().into_iter().map(integer).collect())
                    .collect()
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
            Self::Mysql { connection, runtime } => {
                let mut connection = connection.borrow_mut();
                let fenced = connection.exec_drop(tenure::fence::MYSQL, (lease, token, "default"));
                match patiently(runtime, fenced)? {
                    Err(mysql_async::Error::Server(error))
                        if error.state == tenure::fence::MYSQL_STALE =>
                    {
                        Ok(false)
                    }
                    outcome => Ok(outcome.map(|()| true)?),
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

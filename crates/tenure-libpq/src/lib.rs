//! Connects to PostgreSQL with libpq's meaning of a connection string.
//!
//! A string that works with `psql` means the same here, with one standing difference: only a server that accepts
//! writes will do. An option that cannot be honoured is refused if ignoring it could weaken security.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let target = tenure_libpq::Target::parse("postgres://app@one,two/jobs?sslmode=verify-full")?;
//! let connection = target.connect(|message| println!("{message:?}")).await?;
//! connection.batch_execute("LISTEN changes").await?;
//! # Ok(())
//! # }
//! ```

mod connection;
mod error;
mod handshake;
mod host;
mod options;
mod passfile;
mod race;
mod service;
mod settings;
mod socket;
mod syntax;
mod target;
mod tls;
mod wire;

#[cfg(test)]
mod parse_tests;

pub use connection::Connection;
pub use error::{ConnectError, ConnectErrorKind, ParseError};
pub use target::Target;

//! The peer on PostgreSQL: the least that runs a command under a session's advisory lock.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;
use clap::Args;
use tokio_postgres::NoTls;

#[derive(Debug, Args)]
pub struct AdvisoryLock {
    url: String,
    key: i64,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl AdvisoryLock {
    /// This program in that role, lacking only its command.
    pub fn command(url: &str, key: usize) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["advisory-lock", url, &key.to_string(), "--"]);
        Ok(command)
    }

    pub fn main(&self) -> Result<()> {
        crate::runtime()?.block_on(async {
            let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute(&format!("SELECT pg_advisory_lock({})", self.key)).await?;
            Command::new(&self.command[0]).args(&self.command[1..]).status()?;
            Ok(())
        })
    }
}

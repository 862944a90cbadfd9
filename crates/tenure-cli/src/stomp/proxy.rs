//! `proxy`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use tenure::queue::Tls;
use tenure::queue::server::{Admission, Listener};

use crate::args::server;
use crate::failure::{self, Failure, Result};
use crate::listening::{Place, is_loopback, parse_address};
use crate::signals::Signals;

#[derive(Debug, Args)]
pub struct Proxy {
    /// The loopback IP:PORT at which clients connect
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: SocketAddr,
    /// Some of the nodes; it learns of the others from them
    #[arg(long, value_name = "HOST:PORT,…", required = true, value_delimiter = ',', value_parser = server)]
    servers: Vec<String>,
    /// Reach the nodes by TLS
    #[arg(long)]
    tls: bool,
    /// Reach the nodes by TLS, and trust only the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

impl Proxy {
    pub async fn run(self) -> Result<u8> {
        let mut signals = Signals::catch()?;
        if !is_loopback(self.listen) {
            return Err(Failure::usage(format!(
                "{} is not a loopback address; a proxy runs on its clients' own host",
                self.listen.ip()
            )));
        }
        let trust =
            self.ca.as_deref().map(Tls::with_ca_file).or_else(|| self.tls.then(Tls::system));
        let trust = trust.transpose().map_err(Failure::usage)?;
        let socket = Place::new(Some(self.listen), super::DEFAULT_PORT).bind()?;
        let listener = Listener::new(socket, Admission { trust, ..Admission::default() })?;
        super::announce(listener.address());
        listener.proxy(self.servers, async { _ = signals.ending().await }).await?;
        Ok(failure::DONE)
    }
}

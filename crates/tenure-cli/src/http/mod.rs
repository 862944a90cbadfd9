//! HTTP: a node's API and console, and the probes that `run` and `elect` serve too.
//!
//! It all runs on a thread of its own, so that no load delays the orders that the main thread sends
//! to guards.

mod access;
mod api;
mod brokers;
mod component;
mod config;
mod connections;
mod console;
mod extract;
mod gate;
mod metrics;
mod probes;
mod refusal;
mod remote;
mod repeats;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use tenure::queue::server::QueuesHandle;
use tenure::{Member, Name};
use tokio::sync::{oneshot, watch};

use self::access::Access;
use self::component::NodeServer;
pub use self::config::HttpConfig;
use self::config::Limits;
use self::gate::Gate;
use self::probes::Probes;
use self::repeats::Repeats;
use crate::config::ConfigFile;
use crate::failure::Result;
use crate::listening::{Place, is_loopback};
use crate::log;

const DEFAULT_PORT: u16 = 7468;
/// The lease whose holder coordinates.
const COORDINATOR: &str = "tenure/coordinator";

/// An address that is bound, and not yet served.
pub struct Listener {
    socket: TcpListener,
    url: String,
    limits: Limits,
    credentials: Credentials,
}

/// The tokens and the certificate that a listener goes by.
#[derive(Clone)]
pub struct Credentials {
    address: SocketAddr,
    access: watch::Sender<Arc<Access>>,
}

/// The thread that serves. Dropping it makes the thread wind down.
pub struct Serving {
    stop: watch::Sender<()>,
    ended: oneshot::Receiver<()>,
}

/// Tells handlers and connections that the server is stopping.
#[derive(Clone)]
struct Closing(watch::Receiver<()>);

impl Listener {
    /// Listens at `option`, or else where `file` says, or else on loopback.
    pub fn for_node(option: Option<SocketAddr>, file: &ConfigFile) -> Result<Self> {
        let mut listener = Self::bind(option.or(file.http.address(file)?), file)?;
        listener.url = file.http.advertised(file)?.unwrap_or(listener.url);
        Ok(listener)
    }

    /// The file's address is the node's, so `run` and `elect` listen only where their option says.
    pub fn for_probes(option: Option<SocketAddr>, file: &ConfigFile) -> Result<Option<Self>> {
        option.map(|address| Self::bind(Some(address), file)).transpose()
    }

    fn bind(chosen: Option<SocketAddr>, file: &ConfigFile) -> Result<Self> {
        let place = Place::new(chosen, DEFAULT_PORT);
        let (access, limits) = (Access::load(file, place.address)?, file.http.limits(file)?);
        let socket = place.bind()?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let scheme = if access.tls.is_some() { "https" } else { "http" };
        let url = if address.ip().is_unspecified() {
            let system = rustix::system::uname();
            format!("{scheme}://{}:{}", system.nodename().to_string_lossy(), address.port())
        } else {
            format!("{scheme}://{address}")
        };
        let credentials = Credentials { address, access: watch::Sender::new(Arc::new(access)) };
        Ok(Self { socket, url, limits, credentials })
    }

    /// Where others reach it.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn credentials(&self) -> Credentials {
        self.credentials.clone()
    }

    pub fn into_component(self, queues: Option<QueuesHandle>) -> NodeServer {
        NodeServer::new(self, queues)
    }

    /// Serves `/healthz`, `/leader/NAME` and `/metrics` for a member that stands by for `lease`.
    pub fn serve_probes(self, member: &Member, lease: &Name) -> io::Result<Serving> {
        let probes = Probes::of_member(member, lease);
        self.serve(|_| probes.routes().into())
    }

    fn serve(self, routes: impl FnOnce(Closing) -> Router) -> io::Result<Serving> {
        let Self { socket, limits, credentials: Credentials { address, access }, .. } = self;
        let (stop, (on_end, ended)) = (watch::Sender::new(()), oneshot::channel::<()>());
        let closing = Closing(stop.subscribe());
        let (is_loopback, repeats) = (is_loopback(address), Repeats::default());
        let gate = Gate { access, is_loopback, closing: closing.clone(), repeats };
        let router = routes(closing);
        std::thread::Builder::new().name("http".to_owned()).spawn(move || {
            let serve = connections::accept(socket, router, gate, limits.connections);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve)) {
                log::warn(format!("cannot serve HTTP: {error}"));
            }
            drop(on_end);
        })?;
        log::info(format!("listening for HTTP at {address}"));
        Ok(Serving { stop, ended })
    }
}

impl Credentials {
    /// Reads the tokens and the certificate again. They take effect when the result is called, so
    /// that a reload can fail as a whole.
    pub fn reread(&self, file: &ConfigFile) -> Result<impl FnOnce() + use<'_>> {
        let access = Access::load(file, self.address)?;
        Ok(|| _ = self.access.send_replace(Arc::new(access)))
    }
}

impl Closing {
    async fn begun(&self) {
        _ = self.0.clone().changed().await;
    }
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

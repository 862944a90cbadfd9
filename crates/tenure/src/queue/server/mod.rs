//! The STOMP listener: of a node, with the brokers behind it, or of a proxy.
//!
//! ```no_run
//! use tenure::node::Node;
//! use tenure::queue::server::{Admission, Listener};
//! use tenure::{Name, Store};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Store::open("postgres://app@db/jobs").await?.cluster("default")?;
//! let socket = std::net::TcpListener::bind("127.0.0.1:61613")?;
//! let queues = Listener::new(socket, Admission::default())?.into_component(Vec::new());
//! let node = Node::builder(&cluster, "a")?.component(Name::new("queues")?, queues).start().await?;
//! # Ok(())
//! # }
//! ```

mod admission;
mod backend;
mod component;
mod connection;
mod resuming;
mod stock;
mod transport;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
pub use tenure_queue::{Pattern, PatternError, Rights};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use self::admission::{Admission, User};
use self::backend::Backend;
pub use self::component::{Queues, QueuesHandle};
use self::connection::Connection;
use self::wire::PARTING_TIME;
use super::GroupOptions;
use super::dial::{Access, Dialler, Policy};

/// Past the limit, this many more connections are heard out, to be refused unless they are nodes'.
const SPARE_PLACES: usize = 128;

/// A socket that is bound, and not yet served.
pub struct Listener {
    socket: std::net::TcpListener,
    advertised: (String, bool),
    shared: Shared,
}

/// What a listener's connections go by.
struct Shared {
    address: SocketAddr,
    admission: watch::Sender<Arc<Admission>>,
    max_connections: usize,
    places: Arc<Semaphore>,
    trouble: Box<dyn Fn(&str) + Send + Sync>,
}

impl Listener {
    /// Fails if `socket` is not on loopback, unless `admission` has users and TLS.
    pub fn new(socket: std::net::TcpListener, admission: Admission) -> io::Result<Self> {
        let address = socket.local_addr()?;
        admission.check(address)?;
        socket.set_nonblocking(true)?;
        let reached_at = if address.ip().is_unspecified() {
            format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), address.port())
        } else {
            address.to_string()
        };
        let advertised = (reached_at, admission.tls.is_some());
        // A client may take a second file for its link to the owner, and the node needs its own.
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_connections = (files / 4).min(4096) as usize;
        let shared = Shared {
            address,
            admission: watch::Sender::new(Arc::new(admission)),
            max_connections,
            places: Arc::new(Semaphore::new(max_connections)),
            trouble: Box::new(|_| {}),
        };
        Ok(Self { socket, advertised, shared })
    }

    /// Where clients and other nodes reach it, as `HOST:PORT`, and whether by TLS. By default that
    /// is its own address, with the host's name in place of an unspecified one.
    pub fn advertise(mut self, address: String, is_tls: bool) -> Self {
        self.advertised = (address, is_tls);
        self
    }

    /// How many clients it serves at once. By default, a quarter of the limit on open files, up to
    /// 4096.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.shared.max_connections = count.min(Semaphore::MAX_PERMITS);
        self.shared.places = Arc::new(Semaphore::new(self.shared.max_connections));
        self
    }

    /// Hears of an owner that stays out of reach. It must not block.
    pub fn on_trouble(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.shared.trouble = Box::new(listener);
        self
    }

    /// The address that it is bound to.
    pub fn address(&self) -> SocketAddr {
        self.shared.address
    }

    /// The part of a node that serves here, and stands by for `groups` and for `default`.
    pub fn into_component(self, groups: Vec<GroupOptions>) -> Queues {
        Queues::new(self, groups)
    }

    /// Serves stock clients until `stop` resolves, and hides from them the failures of the nodes at
    /// `servers`. Each client's own login is passed on. With [`Admission::trust`], it reaches the
    /// nodes by TLS. If the future is dropped, so are the connections.
    pub async fn proxy(
        self,
        servers: Vec<String>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let access =
            Access { tls: self.shared.admission.borrow().trust.clone(), ..Access::default() };
        let backend = Backend::Proxy(Dialler::new(servers, access, Policy::default()));
        serve(TcpListener::from_std(self.socket)?, Arc::new(self.shared), backend, stop).await;
        Ok(())
    }
}

/// Stock clients end while their brokers can still take their last operations. Other nodes' links
/// last until the groups are handed over.
async fn serve(
    socket: TcpListener,
    shared: Arc<Shared>,
    backend: Backend,
    stop: impl Future<Output = ()>,
) {
    let [first, last] = [false; 2].map(watch::Sender::new);
    let mut wind_down = pin!(async {
        stop.await;
        first.send_replace(true);
        _ = timeout(PARTING_TIME, first.closed()).await;
        if let Backend::Node(entry) = &backend {
            entry.groups.stop().await;
        }
        last.send_replace(true);
    });
    let (spare, mut tasks) = (Arc::new(Semaphore::new(SPARE_PLACES)), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut wind_down => break,
            Some(_) = tasks.join_next() => continue,
            accepted = socket.accept() => accepted,
        };
        let Ok((tcp, _)) = accepted else {
            // Out of file descriptors, most likely, which trying at once would not cure.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let place = shared.places.clone().try_acquire_owned().map(Ok);
        let Ok(place) = place.or_else(|_| spare.clone().try_acquire_owned().map(Err)) else {
            continue;
        };
        let (shared, backend) = (shared.clone(), backend.clone());
        let (first, last) = (first.subscribe(), last.subscribe());
        tasks.spawn(Connection { shared, backend, place, first, last }.serve(tcp));
    }
    drop(socket);
    _ = timeout(PARTING_TIME / 4, tasks.join_all()).await;
}

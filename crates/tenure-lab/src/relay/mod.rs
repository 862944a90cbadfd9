//! A TCP relay on loopback that fails on request.

mod faults;
mod link;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::url::Url;
use faults::Switchboard;

/// Passes bytes between its clients and one server until told otherwise. Dropping it resets every connection.
///
/// A pattern is looked for within each chunk read from a client, so it cannot be found through TLS.
pub struct Relay {
    address: SocketAddr,
    url: String,
    board: Arc<Switchboard>,
    acceptor: Option<JoinHandle<()>>,
}

impl Relay {
    /// Relays to a loopback address.
    pub fn to(server: impl ToSocketAddrs) -> Result<Self> {
        let servers: Vec<_> = server.to_socket_addrs()?.collect();
        ensure!(
            servers.iter().all(|server| server.ip().is_loopback()),
            "the relay works on loopback only"
        );
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let board = Arc::new(Switchboard::default());
        let shared = Arc::clone(&board);
        let acceptor = thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.lock().closed).flatten() {
                // A failure resets the client, which is all that it would learn from a real network.
                let _ = link::open(client, &servers, &shared);
            }
        });
        Ok(Self { address, url: format!("tcp://{address}"), board, acceptor: Some(acceptor) })
    }

    /// Relays to the one `host:port` in a URL.
    pub fn for_url(url: &str) -> Result<Self> {
        let url = Url::parse(url)?;
        let mut relay =
            Self::to(url.address).with_context(|| format!("cannot relay to {}", url.address))?;
        relay.url = Url { address: &relay.address.to_string(), ..url }.join();
        Ok(relay)
    }

    /// The URL given to [`Relay::for_url`] with the relay's address in it, or else `tcp://` and that address.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Where the relay listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Holds the bytes of all connections, old and new, until [`Relay::thaw`].
    pub fn freeze(&self) {
        self.board.change(|faults| faults.frozen = true);
    }

    /// Ends a freeze and all stalls, sprung or not, and delivers what was held even if its sender has gone.
    pub fn thaw(&self) {
        self.board.change(|faults| {
            faults.frozen = false;
            faults.stall_on.clear();
            faults.links.values_mut().for_each(|link| link.stalled = false);
        });
    }

    /// Silently drops everything on present connections for good, and on new ones made before [`Relay::heal`].
    pub fn blackhole(&self) {
        self.board.change(|faults| {
            faults.blackholed = true;
            faults.links.values_mut().for_each(|link| link.dead = true);
        });
    }

    /// Lets new connections work again after [`Relay::blackhole`].
    pub fn heal(&self) {
        self.board.change(|faults| faults.blackholed = false);
    }

    /// Resets all present connections, at both ends. Held bytes are lost.
    pub fn cut(&self) {
        self.board.change(faults::Faults::cut_all);
    }

    /// Whether to reset new connections as they arrive. Present ones are not affected.
    pub fn refuse(&self, refusing: bool) {
        self.board.change(|faults| faults.refusing = refusing);
    }

    /// Holds the next request that contains `pattern`, and the rest of its connection, until [`Relay::thaw`].
    pub fn stall_next(&self, pattern: &[u8]) {
        self.board.change(|faults| faults.stall_on.push(pattern.to_vec()));
    }

    /// How many connections [`Relay::stall_next`] is holding.
    pub fn stalled(&self) -> usize {
        self.board.lock().links.values().filter(|link| link.stalled).count()
    }

    /// Passes the next request that contains `pattern`, and resets its connection when the server answers.
    pub fn lose_next_reply(&self, pattern: &[u8]) {
        self.board.change(|faults| faults.lose_reply_to.push(pattern.to_vec()));
    }

    /// Delays bytes by this much in each direction, so a round trip grows by twice as much.
    pub fn delay(&self, one_way: Duration) {
        self.board.change(|faults| faults.delay = one_way);
    }

    /// How many connections are open at either end.
    pub fn connections(&self) -> usize {
        self.board.lock().links.len()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.board.change(|faults| {
            faults.closed = true;
            faults.cut_all();
        });
        // Only a connection wakes a thread that is blocked in accept.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

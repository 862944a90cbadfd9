//! Who may connect, and the certificates that keep their passwords private.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tenure_queue::Rights;

use crate::Name;
use crate::queue::dial::Tls;

/// What a [`Listener`](super::Listener) asks of its clients. By default it asks nothing, which is
/// allowed only on loopback.
#[derive(Clone, Default)]
pub struct Admission {
    /// With none, anybody may connect and do anything.
    pub users: Vec<User>,
    /// With one, every connection must use TLS.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// Whether something in front of the listener encrypts for it.
    pub tls_by_proxy: bool,
    /// Whom it trusts when it connects to a node that uses TLS; the system's roots by default.
    pub trust: Option<Tls>,
}

/// Somebody who logs in with a password.
#[derive(Clone, PartialEq, Eq)]
pub struct User {
    name: Name,
    /// Digests are all of one length, so comparing them does not betray a password's.
    digest: [u8; 32],
    rights: Arc<Rights>,
}

/// Whom a connection acts for.
#[derive(Clone)]
pub(super) enum Identity {
    /// The listener has no users.
    Anybody,
    User(User),
    /// It has proved that it knows the cluster's secret.
    Insider,
}

impl User {
    /// The user whose `login` is `name`.
    pub fn new(name: Name, password: &str, rights: Rights) -> Self {
        Self { name, digest: Sha256::digest(password).into(), rights: Arc::new(rights) }
    }
}

impl Admission {
    /// Refuses what would leave a listener at `address` open to other hosts.
    pub(super) fn check(&self, address: SocketAddr) -> io::Result<()> {
        let is_private = self.tls.is_some() || self.tls_by_proxy;
        let is_exposed = self.tls_by_proxy || !address.ip().to_canonical().is_loopback();
        if is_exposed && (self.users.is_empty() || !is_private) {
            let flaw = format!("other hosts can reach {address}, so it needs users and TLS");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, flaw));
        }
        Ok(())
    }

    pub(super) fn identify(&self, login: &str, password: &str) -> Option<Identity> {
        if self.users.is_empty() {
            return Some(Identity::Anybody);
        }
        let offered: [u8; 32] = Sha256::digest(password).into();
        let fits = |user: &&User| user.digest.ct_eq(&offered).into();
        let user = self.users.iter().filter(fits).find(|user| user.name.as_str() == login);
        user.cloned().map(Identity::User)
    }

    /// Whether one who connected earlier would be let in on the same terms now.
    pub(super) fn still_admits(&self, identity: &Identity) -> bool {
        match identity {
            Identity::Anybody => self.users.is_empty(),
            Identity::User(user) => self.users.contains(user),
            Identity::Insider => true,
        }
    }
}

impl Identity {
    /// What the broker knows it as, which is nothing if it may do anything, and its rights.
    pub fn standing(&self) -> (String, Arc<Rights>) {
        match self {
            Self::User(user) if !user.rights.is_all() => {
                (user.name.as_str().to_owned(), user.rights.clone())
            }
            _ => (String::new(), Arc::new(Rights::all())),
        }
    }
}

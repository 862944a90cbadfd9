//! Reaching a broker over the network: one server here, and any of a cluster's in [`failover`].

mod connection;
mod failover;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tenure_queue::Group;

use self::connection::Connection;
pub use self::failover::{Choice, Policy};
pub(crate) use self::failover::{Dialler, Trail};
use super::carrier::{Link, link};
use crate::Escaped;

/// Who a client says it is.
#[derive(Clone, Default)]
pub enum Credentials {
    /// Nobody, for nodes that have no users.
    #[default]
    None,
    /// One of the nodes' users.
    Login {
        /// Its name.
        user: String,
        /// Its password, which only TLS hides on the way.
        password: String,
    },
    /// One who has the cluster's secret, and every right.
    Administrator([u8; 32]),
    /// A node of the cluster, which forwards a session.
    #[doc(hidden)]
    Node([u8; 32]),
}

/// Whom a client trusts to vouch for a node.
#[derive(Clone, Debug)]
pub struct Tls(Arc<ClientConfig>);

/// How to connect to a node.
#[derive(Clone, Debug)]
pub struct Access {
    /// Who connects.
    pub credentials: Credentials,
    /// Without it, nothing is encrypted.
    pub tls: Option<Tls>,
    /// How often each end shows that it lives: every second by default. A node that misses three
    /// is left. Zero turns that off.
    pub heart_beat: Duration,
}

/// Why a node could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", Escaped(.server), Escaped(.cause))]
pub struct DialError {
    /// Its address.
    pub server: String,
    /// What kind of failure it is.
    pub kind: DialErrorKind,
    cause: String,
}

/// What kind of failure a [`DialError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DialErrorKind {
    /// The node is down, silent, busy or leaving.
    Unreachable,
    /// What is at the address is not trusted, or is no node of this cluster.
    Unfit,
    /// The node does not accept the credentials.
    Credentials,
    /// The node refuses for good, for another reason.
    Refused,
}

/// A link to the broker of `group` at `address`. Its connection is a task of the current runtime.
pub(crate) async fn dial(address: &str, group: &Group, access: &Access) -> Result<Link, DialError> {
    let connection = Connection::open(address, group, access).await?;
    let (link, far_end) = link();
    tokio::spawn(
        async move { connection.carry(&far_end.replies, far_end.requests, None, drop).await },
    );
    Ok(link)
}

/// The host in `host:port`, without the brackets of an IPv6 address.
pub fn host_of(address: &str) -> Option<&str> {
    let (host, port) = address.rsplit_once(':')?;
    port.parse::<std::num::NonZeroU16>().ok()?;
    if let Some(inner) = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        return inner.contains(':').then_some(inner);
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    (!host.is_empty() && host.bytes().all(is_plain)).then_some(host)
}

impl Tls {
    /// Trusts the authorities that this system does.
    pub fn system() -> io::Result<Self> {
        Self::trusting(rustls_native_certs::load_native_certs().certs)
            .ok_or_else(|| io::Error::other("this system trusts no certificate authority"))
    }

    /// Trusts only the certificates in a PEM file.
    pub fn with_ca_file(path: &Path) -> io::Result<Self> {
        let refuse = |cause: &dyn fmt::Display| {
            io::Error::other(format!("cannot use {}: {cause}", path.display()))
        };
        let pem = std::fs::read(path).map_err(|error| refuse(&error))?;
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
        let roots: Result<_, _> = CertificateDer::pem_slice_iter(pem).collect();
        Self::trusting(roots.map_err(|error| refuse(&error))?)
            .ok_or_else(|| refuse(&"it has no certificate in PEM"))
    }

    fn trusting(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        let (usable, _) = roots.add_parsable_certificates(certificates);
        #[expect(deprecated, reason = "the other provider needs cmake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions");
        (usable > 0)
            .then(|| Self(config.with_root_certificates(roots).with_no_client_auth().into()))
    }
}

impl From<Arc<ClientConfig>> for Tls {
    fn from(config: Arc<ClientConfig>) -> Self {
        Self(config)
    }
}

impl Default for Access {
    fn default() -> Self {
        Self { credentials: Credentials::None, tls: None, heart_beat: Duration::from_secs(1) }
    }
}

impl DialError {
    fn new(server: &str, kind: DialErrorKind, cause: impl fmt::Display) -> Self {
        Self { server: server.to_owned(), kind, cause: cause.to_string() }
    }

    /// Whether another try, here or at another node, would fare no better.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, DialErrorKind::Credentials | DialErrorKind::Refused)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => to.write_str("None"),
            Self::Login { user, .. } => write!(to, "Login({user:?})"),
            Self::Administrator(_) => to.write_str("Administrator"),
            Self::Node(_) => to.write_str("Node"),
        }
    }
}

//! The rules that every listener keeps: loopback unless told otherwise, and no other address without
//! credentials and TLS.

mod setting;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub use self::setting::{Loose, Setting, Table, parse_address};
use crate::config::ConfigFile;
use crate::failure::{Failure, Result};

const SHORTEST_SECRET: usize = 16;

/// Where to listen.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: SocketAddr,
    is_chosen: bool,
}

/// What a listener's table says of keeping strangers out.
pub struct Guard<'a> {
    pub table: &'static str,
    /// What to add to the file to have credentials.
    pub credentials: &'static str,
    pub has_credentials: bool,
    pub certificate: &'a Option<Loose>,
    pub key: &'a Option<Loose>,
    pub tls_by_proxy: &'a Option<Loose>,
}

pub struct Encryption {
    pub config: Option<Arc<ServerConfig>>,
    pub by_proxy: bool,
}

impl Place {
    /// The `chosen` address, or else `usual_port` on loopback.
    pub fn new(chosen: Option<SocketAddr>, usual_port: u16) -> Self {
        let address = chosen.unwrap_or((Ipv4Addr::LOCALHOST, usual_port).into());
        Self { address, is_chosen: chosen.is_some() }
    }

    /// If the usual port is taken, any free one will do.
    pub fn bind(self) -> Result<TcpListener> {
        let Self { address, is_chosen } = self;
        let socket = match TcpListener::bind(address) {
            Err(error) if !is_chosen && error.kind() == ErrorKind::AddrInUse => {
                TcpListener::bind((address.ip(), 0))
            }
            bound => bound,
        };
        socket.map_err(|error| Failure::usage(format!("cannot listen at {address}: {error}")))
    }
}

impl Guard<'_> {
    /// Refuses what would leave a listener at `address` open to other hosts.
    pub fn check(&self, file: &ConfigFile, address: SocketAddr) -> Result<Encryption> {
        let Self { table, credentials, has_credentials, .. } = *self;
        let setting = |key: &str, value| Setting::of(file, &format!("{table}.{key}"), value);
        let config = tls(setting("certificate", self.certificate), setting("key", self.key))?;
        let by_proxy = match setting("tls_by_proxy", self.tls_by_proxy) {
            Some(it) if it.flag()? && !has_credentials => {
                return Err(it.refusal(format!("a proxy lets others in, so add {credentials}")));
            }
            Some(it) => it.flag()?,
            None => false,
        };
        let is_guarded = has_credentials && (config.is_some() || by_proxy);
        if is_guarded || is_loopback(address) {
            return Ok(Encryption { config, by_proxy });
        }
        let need = if has_credentials {
            format!(
                "TLS: set {table}.certificate and {table}.key, or {table}.tls_by_proxy if a proxy \
                 provides it"
            )
        } else {
            format!("credentials: add {credentials} to the config file")
        };
        let ip = address.ip();
        Err(Failure::usage(format!("{ip} is not a loopback address, so it needs {need}")))
    }
}

pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// The secret that is `inline` or in a `file`, and which of those gave it; `None` unless just one
/// of them is there.
pub fn secret<'a>(
    inline: Option<Setting<'a>>,
    file: Option<Setting<'a>>,
) -> Result<Option<(String, Setting<'a>)>> {
    let (secret, source) = match (inline, file) {
        (Some(it), None) => (it.text()?.to_owned(), it),
        (None, Some(it)) => (it.contents()?.trim().to_owned(), it),
        _ => return Ok(None),
    };
    if secret.len() < SHORTEST_SECRET || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(source.refusal(format!(
            "a secret is {SHORTEST_SECRET} or more ASCII characters without spaces; \
             `openssl rand -hex 32` makes one"
        )));
    }
    Ok(Some((secret, source)))
}

fn tls(
    certificate: Option<Setting<'_>>,
    key: Option<Setting<'_>>,
) -> Result<Option<Arc<ServerConfig>>> {
    let (certificate, key) = match (certificate, key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (certificate, key),
        (Some(it), None) | (None, Some(it)) => {
            return Err(it.refusal("TLS needs both `certificate` and `key`"));
        }
    };
    let chain: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(certificate.contents()?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| certificate.refusal("the file has no certificate in PEM"))?;
    let private = PrivateKeyDer::from_pem_slice(key.contents()?.as_bytes())
        .map_err(|_| key.refusal("the file has no unencrypted private key in PEM"))?;
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private))
        .map_err(|error| key.refusal(format!("it does not fit the certificate: {error}")))?;
    Ok(Some(Arc::new(config)))
}

//! Who may call, and the certificate that keeps their tokens private.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::Uri;
use ring::digest::{Digest, SHA256, digest};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;
use tenure::Name;
use tokio_rustls::TlsAcceptor;

use super::config::{Setting, TokenConfig};
use super::is_loopback;
use crate::config::ConfigFile;
use crate::failure::{Failure, Result};

const SHORTEST_SECRET: usize = 16;

pub struct Access {
    credentials: Vec<Credential>,
    pub tls: Option<TlsAcceptor>,
    pub advertised_host: Option<String>,
}

pub struct Credential {
    pub name: Name,
    pub role: Role,
    /// Digests are all of one length, so comparing them does not betray a secret's.
    digest: Digest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    ReadOnly,
    Admin,
}

impl Access {
    /// Refuses what would leave a listener at `address` open to other hosts.
    pub fn load(file: &ConfigFile, address: SocketAddr) -> Result<Self> {
        let host = |url: String| Some(url.parse::<Uri>().ok()?.host()?.to_owned());
        let advertised_host = file.http.advertised(file)?.and_then(host);
        let mut access = Self { credentials: Vec::new(), tls: tls(file)?, advertised_host };
        for (name, token) in file.http.tokens.iter() {
            access.add(file, name, token)?;
        }
        let has_proxy = match Setting::of(file, "tls_by_proxy", &file.http.tls_by_proxy) {
            Some(it) if it.flag()? && access.is_open() => {
                return Err(it.refusal("a proxy lets others in, so add an [http.token.NAME] table"));
            }
            Some(it) => it.flag()?,
            None => false,
        };
        let need = if access.is_open() {
            "credentials: add an [http.token.NAME] table to the config file"
        } else if access.tls.is_none() && !has_proxy {
            "TLS: set http.certificate and http.key, or http.tls_by_proxy if a proxy provides it"
        } else {
            return Ok(access);
        };
        if is_loopback(address) {
            return Ok(access);
        }
        Err(Failure::usage(format!(
            "{} is not a loopback address, so it needs {need}",
            address.ip()
        )))
    }

    /// Whether it asks for no token.
    pub fn is_open(&self) -> bool {
        self.credentials.is_empty()
    }

    pub fn identify(&self, secret: &[u8]) -> Option<&Credential> {
        let offered = digest(&SHA256, secret);
        self.credentials.iter().fold(None, |found, it| {
            if it.digest.as_ref().ct_eq(offered.as_ref()).into() { Some(it) } else { found }
        })
    }

    fn add(&mut self, file: &ConfigFile, name: &Name, token: &TokenConfig) -> Result<()> {
        let key = |key: &str| format!("token.{name}.{key}");
        let setting = Setting::new(file, &key("role"), &token.role);
        let role = match setting.text()? {
            "read-only" => Role::ReadOnly,
            "admin" => Role::Admin,
            _ => return Err(setting.refusal(r#"write "read-only" or "admin""#)),
        };
        let inline = Setting::of(file, &key("secret"), &token.secret);
        let (secret, source) = match (inline, Setting::of(file, &key("file"), &token.file)) {
            (Some(it), None) => (it.text()?.to_owned(), it),
            (None, Some(it)) => (it.contents()?.trim().to_owned(), it),
            _ => {
                let table = Setting::new(file, &format!("token.{name}"), &token.role);
                return Err(table.refusal("give either `secret` or `file`"));
            }
        };
        if secret.len() < SHORTEST_SECRET || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(source.refusal(format!(
                "a secret is {SHORTEST_SECRET} or more ASCII characters without spaces; \
                 `openssl rand -hex 32` makes one"
            )));
        }
        if let Some(twin) = self.identify(secret.as_bytes()) {
            return Err(source.refusal(format!("the token '{}' has the same secret", twin.name)));
        }
        let digest = digest(&SHA256, secret.as_bytes());
        self.credentials.push(Credential { name: name.clone(), role, digest });
        Ok(())
    }
}

fn tls(file: &ConfigFile) -> Result<Option<TlsAcceptor>> {
    let certificate = Setting::of(file, "certificate", &file.http.certificate);
    let (certificate, key) = match (certificate, Setting::of(file, "key", &file.http.key)) {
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
    Ok(Some(Arc::new(config).into()))
}

//! Who may call, and the certificate that keeps their tokens private.

use std::net::SocketAddr;

use axum::http::Uri;
use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;
use tenure::Name;
use tokio_rustls::TlsAcceptor;

use super::config::TokenConfig;
use crate::config::ConfigFile;
use crate::failure::Result;
use crate::listening::{Guard, Setting, secret};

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
        let mut access = Self { credentials: Vec::new(), tls: None, advertised_host };
        for (name, token) in file.http.tokens.iter() {
            access.add(file, name, token)?;
        }
        let guard = Guard {
            table: "http",
            credentials: "an [http.token.NAME] table",
            has_credentials: !access.is_open(),
            certificate: &file.http.certificate,
            key: &file.http.key,
            tls_by_proxy: &file.http.tls_by_proxy,
        };
        access.tls = guard.check(file, address)?.config.map(TlsAcceptor::from);
        Ok(access)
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
        let key = |key: &str| format!("http.token.{name}.{key}");
        let setting = Setting::new(file, &key("role"), &token.role);
        let role = match setting.text()? {
            "read-only" => Role::ReadOnly,
            "admin" => Role::Admin,
            _ => return Err(setting.refusal(r#"write "read-only" or "admin""#)),
        };
        let inline = Setting::of(file, &key("secret"), &token.secret);
        let table = Setting::new(file, &format!("http.token.{name}"), &token.role);
        let (secret, source) = secret(inline, Setting::of(file, &key("file"), &token.file))?
            .ok_or_else(|| table.refusal("give either `secret` or `file`"))?;
        if let Some(twin) = self.identify(secret.as_bytes()) {
            return Err(source.refusal(format!("the token '{}' has the same secret", twin.name)));
        }
        let digest = digest(&SHA256, secret.as_bytes());
        self.credentials.push(Credential { name: name.clone(), role, digest });
        Ok(())
    }
}

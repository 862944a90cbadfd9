//! The `[http]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use axum::http::Uri;
use serde::Deserialize;
use tenure::Name;

use crate::config::ConfigFile;
use crate::failure::Result;
use crate::listening::{Loose, Setting, Table};

/// Not `Debug`: it holds secrets.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    address: Option<Loose>,
    advertise: Option<Loose>,
    pub(super) certificate: Option<Loose>,
    pub(super) key: Option<Loose>,
    pub(super) tls_by_proxy: Option<Loose>,
    #[serde(default, rename = "token")]
    pub(super) tokens: Table<BTreeMap<Name, Table<TokenConfig>>>,
    max_connections: Option<Loose>,
    max_streams: Option<Loose>,
    max_members: Option<Loose>,
    max_leases: Option<Loose>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TokenConfig {
    pub role: Loose,
    pub secret: Option<Loose>,
    pub file: Option<Loose>,
}

/// How many of each a listener allows at once.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub connections: usize,
    pub streams: usize,
    pub members: usize,
    pub leases: usize,
}

impl HttpConfig {
    pub(super) fn address(&self, file: &ConfigFile) -> Result<Option<SocketAddr>> {
        Setting::of(file, "http.address", &self.address).map(|it| it.address()).transpose()
    }

    pub(super) fn advertised(&self, file: &ConfigFile) -> Result<Option<String>> {
        let parse = |it: Setting<'_>| {
            let url = it.text()?;
            let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
            if url.parse().is_ok_and(|url| is_web(&url)) && !url.contains(['@', '?', '#']) {
                Ok(url.trim_end_matches('/').to_owned())
            } else {
                Err(it.refusal("write a URL such as https://a.example.com:7468"))
            }
        };
        Setting::of(file, "http.advertise", &self.advertise).map(parse).transpose()
    }

    pub(super) fn limits(&self, file: &ConfigFile) -> Result<Limits> {
        let limit =
            |key, value, usual| Setting::of(file, key, value).map_or(Ok(usual), |it| it.count());
        Ok(Limits {
            // Half of the usual limit on open files, so that the node can still start its guards.
            connections: limit("http.max_connections", &self.max_connections, 512)?,
            streams: limit("http.max_streams", &self.max_streams, 32)?,
            members: limit("http.max_members", &self.max_members, 256)?,
            leases: limit("http.max_leases", &self.max_leases, 4096)?,
        })
    }

    /// A key that a running node cannot change, and that differs in `other`.
    pub fn fixed_key_changed_in(&self, other: &Self) -> Option<&'static str> {
        // Values are compared without their places in the file.
        let changes = [
            ("http.address", self.address != other.address),
            ("http.advertise", self.advertise != other.advertise),
            ("http.certificate", self.certificate.is_some() != other.certificate.is_some()),
            ("http.max_connections", self.max_connections != other.max_connections),
            ("http.max_streams", self.max_streams != other.max_streams),
            ("http.max_members", self.max_members != other.max_members),
            ("http.max_leases", self.max_leases != other.max_leases),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}

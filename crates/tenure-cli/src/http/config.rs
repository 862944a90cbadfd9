//! The `[http]` table.
//!
//! A secret can be mistyped into any place in it, and serde's complaints repeat what they find. So
//! values are read loosely, and judged here.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;

use axum::http::Uri;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use tenure::Name;
use toml::{Spanned, Value};

use crate::config::ConfigFile;
use crate::failure::{Failure, Result};

pub(super) type Loose = Spanned<Value>;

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

/// One value of the table, with what is needed to blame it.
pub(super) struct Setting<'a> {
    file: &'a ConfigFile,
    key: String,
    value: &'a Loose,
}

impl HttpConfig {
    pub(super) fn address(&self, file: &ConfigFile) -> Result<Option<SocketAddr>> {
        let parse = |it: Setting<'_>| {
            let port = it.value.get_ref().as_integer().map(|port| port.to_string());
            parse_address(port.as_deref().map_or_else(|| it.text(), Ok)?)
                .map_err(|cause| it.refusal(cause))
        };
        Setting::of(file, "address", &self.address).map(parse).transpose()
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
        Setting::of(file, "advertise", &self.advertise).map(parse).transpose()
    }

    pub(super) fn limits(&self, file: &ConfigFile) -> Result<Limits> {
        let limit = |key, value, usual| {
            let Some(it) = Setting::of(file, key, value) else { return Ok(usual) };
            let number = it.value.get_ref().as_integer().filter(|it| (0..=1_000_000).contains(it));
            let number = number.and_then(|number| usize::try_from(number).ok());
            number.ok_or_else(|| it.refusal("write a number from 0 to 1000000"))
        };
        Ok(Limits {
            // Half of the usual limit on open files, so that the node can still start its guards.
            connections: limit("max_connections", &self.max_connections, 512)?,
            streams: limit("max_streams", &self.max_streams, 32)?,
            members: limit("max_members", &self.max_members, 256)?,
            leases: limit("max_leases", &self.max_leases, 4096)?,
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

impl<'a> Setting<'a> {
    pub fn new(file: &'a ConfigFile, key: &str, value: &'a Loose) -> Self {
        Self { file, key: format!("http.{key}"), value }
    }

    pub fn of(file: &'a ConfigFile, key: &str, value: &'a Option<Loose>) -> Option<Self> {
        value.as_ref().map(|value| Self::new(file, key, value))
    }

    pub fn refusal(&self, cause: impl fmt::Display) -> Failure {
        self.file.refusal(self.value.span().start, &self.key, cause)
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.refusal("write it as a string in quotes"))
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.refusal("write true or false"))
    }

    /// The text of the file that it names.
    pub fn contents(&self) -> Result<String> {
        crate::config::read_unnamed(&self.file.folder().join(self.text()?))
            .map_err(|cause| self.refusal(format!("cannot read the file that it names: {cause}")))
    }
}

/// Reads `IP:PORT`, `localhost:PORT`, or a port on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:7468")
}

/// A table, which does not repeat whatever else stands in its place.
#[derive(Default)]
pub struct Table<T>(T);

struct TableVisitor<T>(PhantomData<T>);

impl<T> Deref for Table<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(TableVisitor(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for TableVisitor<T> {
    type Value = Table<T>;

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("a table")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Table<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Table)
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Table<T>, E> {
        Err(E::invalid_type(de::Unexpected::Other("a string"), &self))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Table<T>, E> {
        Err(E::invalid_type(de::Unexpected::Other("a number"), &self))
    }
}

//! The values in a listener's table.
//!
//! A secret can be mistyped into any place in it, and serde's complaints repeat what they find. So
//! values are read loosely, and judged here.

use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;

use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use toml::{Spanned, Value};

use crate::config::ConfigFile;
use crate::failure::{Failure, Result};

pub type Loose = Spanned<Value>;

/// One value of the table, with what is needed to blame it.
pub struct Setting<'a> {
    file: &'a ConfigFile,
    key: String,
    value: &'a Loose,
}

impl<'a> Setting<'a> {
    pub fn new(file: &'a ConfigFile, key: &str, value: &'a Loose) -> Self {
        Self { file, key: key.to_owned(), value }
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

    pub fn count(&self) -> Result<usize> {
        let number = self.value.get_ref().as_integer().filter(|it| (0..=1_000_000).contains(it));
        let number = number.and_then(|number| usize::try_from(number).ok());
        number.ok_or_else(|| self.refusal("write a number from 0 to 1000000"))
    }

    pub fn texts(&self) -> Result<Vec<&'a str>> {
        let items = self.value.get_ref().as_array();
        let texts = items.and_then(|items| items.iter().map(Value::as_str).collect());
        texts.ok_or_else(|| self.refusal("write a list of strings in quotes"))
    }

    pub fn address(&self) -> Result<SocketAddr> {
        let port = self.value.get_ref().as_integer().map(|port| port.to_string());
        parse_address(port.as_deref().map_or_else(|| self.text(), Ok)?)
            .map_err(|cause| self.refusal(cause))
    }

    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.file.folder().join(self.text()?))
    }

    /// The text of the file that it names.
    pub fn contents(&self) -> Result<String> {
        crate::config::read_unnamed(&self.path()?)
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

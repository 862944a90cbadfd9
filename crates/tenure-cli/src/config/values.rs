//! Durations and sizes, as a config file spells them.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tenure::parse_duration;

use crate::args::values::at_least_a_millisecond;

/// A duration as on the command line: `"500ms"`, or a number of seconds.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Span(pub Duration);

impl Span {
    pub(super) fn read<E: de::Error>(value: &toml::Value) -> Result<Self, E> {
        let text = match value {
            toml::Value::String(text) => text.clone(),
            toml::Value::Integer(seconds) => seconds.to_string(),
            toml::Value::Float(seconds) => seconds.to_string(),
            _ => String::new(),
        };
        parse_duration(&text).map(Self).map_err(E::custom)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(&toml::Value::deserialize(from)?)
    }
}

pub fn positive<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let Span(duration) = Span::deserialize(from)?;
    at_least_a_millisecond(duration).map(Some).map_err(de::Error::custom)
}

pub fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    const UNITS: [(&str, u64); 9] = [
        ("B", 1),
        ("kB", 1_000),
        ("MB", 1_000_000),
        ("GB", 1_000_000_000),
        ("TB", 1_000_000_000_000),
        ("KiB", 1 << 10),
        ("MiB", 1 << 20),
        ("GiB", 1 << 30),
        ("TiB", 1 << 40),
    ];
    let with_unit = |text: &str| {
        let (number, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
        let (_, bytes) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
        number.parse::<u64>().ok()?.checked_mul(*bytes)
    };
    let bytes = match toml::Value::deserialize(from)? {
        toml::Value::Integer(bytes) => bytes.try_into().ok(),
        toml::Value::String(text) => text.parse().ok().or_else(|| with_unit(text.trim())),
        _ => None,
    };
    let expected = r#"write a whole number of bytes, or a size such as "512MiB""#;
    bytes.map(Some).ok_or_else(|| de::Error::custom(expected))
}

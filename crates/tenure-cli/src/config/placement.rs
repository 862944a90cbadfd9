//! The keys that say where a service or a group of queues runs.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tenure::{LeaseConfig, Name};

use super::values::Span;

/// Adds the keys to a table's struct. With `#[serde(flatten)]`, errors would lose their key and line.
macro_rules! with_placement {
    ($(#[$attribute:meta])* $visibility:vis struct $table:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        $visibility struct $table {
            $($fields)*
            prefer: Option<tenure::Name>,
            #[serde(default, deserialize_with = "super::placement::candidates")]
            candidates: std::collections::BTreeSet<tenure::Name>,
            #[serde(default)]
            labels: std::collections::BTreeMap<tenure::Name, tenure::Name>,
            #[serde(default, deserialize_with = "super::placement::failback")]
            failback: Option<std::time::Duration>,
        }

        impl $table {
            fn placement(&self) -> tenure::node::Rules {
                tenure::node::Rules {
                    prefer: self.prefer.clone(),
                    candidates: self.candidates.clone(),
                    labels: self.labels.clone(),
                    failback: self.failback,
                    ..Default::default()
                }
            }
        }
    };
}
pub(super) use with_placement;

pub fn candidates<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeSet<Name>, D::Error> {
    let nodes = BTreeSet::deserialize(from)?;
    let refusal = || de::Error::custom("list at least one node, or leave it out to allow any");
    if nodes.is_empty() { Err(refusal()) } else { Ok(nodes) }
}

pub fn failback<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::Boolean(wanted) => Ok(wanted.then_some(LeaseConfig::DEFAULT_DURATION)),
        delay => Span::read(&delay).map(|Span(delay)| Some(delay)),
    }
}

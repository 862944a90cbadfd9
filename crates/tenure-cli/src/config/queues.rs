//! The `[queues.GROUP]` tables.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tenure::Name;
use tenure::node::Rules;
use tenure::queue::{BrokerSettings, Group, GroupOptions};
use toml::Spanned;

use super::ConfigFile;
use super::service::{candidates, failback, positive};
use crate::failure::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table for a group, such as [queues.default]")]
struct GroupConfig {
    prefer: Option<Name>,
    #[serde(default, deserialize_with = "candidates")]
    candidates: BTreeSet<Name>,
    #[serde(default)]
    labels: BTreeMap<Name, Name>,
    #[serde(default, deserialize_with = "failback")]
    failback: Option<Duration>,
    max_messages: Option<u64>,
    #[serde(default, deserialize_with = "size")]
    max_bytes: Option<u64>,
    max_queues: Option<usize>,
    delivery_limit: Option<u32>,
    #[serde(default, deserialize_with = "positive")]
    backoff: Option<Duration>,
    #[serde(default, deserialize_with = "positive")]
    longest_backoff: Option<Duration>,
    #[serde(default, deserialize_with = "positive")]
    replay_window: Option<Duration>,
    duplicate_window: Option<usize>,
}

impl ConfigFile {
    /// The groups of queues that it names.
    pub fn groups(&self) -> Result<Vec<GroupOptions>> {
        #[derive(Deserialize)]
        struct Groups {
            #[serde(default)]
            queues: BTreeMap<Group, Spanned<GroupConfig>>,
        }
        let Groups { queues } = self.parse()?;
        let groups = queues.into_iter().map(|(group, table)| {
            let (offset, options) = (table.span().start, table.into_inner().options(group));
            let refuse = |flaw| self.refusal(offset, &format!("queues.{}", options.group), flaw);
            options.check().map_err(refuse)?;
            Ok(options)
        });
        groups.collect()
    }
}

impl GroupConfig {
    fn options(self, group: Group) -> GroupOptions {
        let Self { prefer, candidates, labels, failback, .. } = self;
        let usual = BrokerSettings::default();
        let backoff = self.backoff.unwrap_or(usual.backoff);
        let settings = BrokerSettings {
            max_messages: self.max_messages.unwrap_or(usual.max_messages),
            max_bytes: self.max_bytes.unwrap_or(usual.max_bytes),
            max_queues: self.max_queues.unwrap_or(usual.max_queues),
            delivery_limit: self.delivery_limit.unwrap_or(usual.delivery_limit),
            backoff,
            longest_backoff: self.longest_backoff.unwrap_or(usual.longest_backoff.max(backoff)),
            replay_window: self.replay_window.unwrap_or(usual.replay_window),
            duplicate_window: self.duplicate_window.unwrap_or(usual.duplicate_window),
        };
        let rules = Rules { prefer, candidates, labels, failback, ..Rules::default() };
        GroupOptions { group, rules, settings }
    }
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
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

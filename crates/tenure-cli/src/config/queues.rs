//! The `[queues.GROUP]` tables.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tenure::queue::{BrokerSettings, Group, GroupOptions};
use toml::Spanned;

use super::ConfigFile;
use super::placement::with_placement;
use super::values::{positive, size};
use crate::failure::Result;

with_placement! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a table for a group, such as [queues.default]")]
    struct GroupConfig {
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
        GroupOptions { group, rules: self.placement(), settings }
    }
}

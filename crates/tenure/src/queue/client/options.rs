//! How a client connects, and how a consumer reads.

use std::time::Duration;

use tenure_queue::limits::{CREDIT_MESSAGES, NAME_BYTES};
use tenure_queue::protocol::Mode;
use tenure_queue::selector::Selector;

use super::{ClientError, Result};
use crate::queue::{Access, Credentials, Policy, Tls};

/// How a [`Client`](super::Client) finds its cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientOptions {
    /// Some of the nodes, as `host:port`. They name the others.
    pub servers: Vec<String>,
    /// The credentials, TLS and heart-beats.
    pub access: Access,
    /// Where each new session connects first.
    pub policy: Policy,
    /// A call fails when neither it nor any before it has been answered for so long: a minute by
    /// default. Keep it above the nodes' lease duration.
    pub timeout: Duration,
}

/// How a [`Consumer`](super::Consumer) reads.
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerOptions {
    pub(super) prefetch: u32,
    pub(super) selector: Option<String>,
    pub(super) mode: Mode,
}

impl ClientOptions {
    /// The defaults, with these nodes.
    pub fn new(servers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            servers: servers.into_iter().map(Into::into).collect(),
            access: Access::default(),
            policy: Policy::default(),
            timeout: Duration::from_secs(60),
        }
    }

    /// Connects as one of the nodes' users.
    #[must_use]
    pub fn login(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.access.credentials =
            Credentials::Login { user: user.into(), password: password.into() };
        self
    }

    /// Connects over TLS only.
    #[must_use]
    pub fn tls(mut self, tls: Tls) -> Self {
        self.access.tls = Some(tls);
        self
    }

    /// Sets [`Access::heart_beat`].
    #[must_use]
    pub fn heart_beat(mut self, interval: Duration) -> Self {
        self.access.heart_beat = interval;
        self
    }

    /// Sets the field.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Sets the field.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self { prefetch: 100, selector: None, mode: Mode::Consume }
    }
}

impl ConsumerOptions {
    /// How many messages may wait in this process for `receive`, within 4 MiB: 100 by default, and
    /// at most 32,767. With 0 each is fetched when it is asked for, which shares slow work fairly.
    pub fn prefetch(self, prefetch: u32) -> Self {
        Self { prefetch, ..self }
    }

    /// Takes only messages whose headers match this JMS selector.
    pub fn selector(self, selector: impl Into<String>) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// Reads a topic through the subscription `name`, which collects messages while it has no
    /// consumer, and has one at a time. One of that name with another topic, selector or kind is
    /// replaced, and its messages are dropped.
    pub fn durable(self, name: impl Into<String>) -> Self {
        self.named(name.into(), true, false)
    }

    /// As [`ConsumerOptions::durable`], and several consumers may compete for its messages.
    pub fn shared_durable(self, name: impl Into<String>) -> Self {
        self.named(name.into(), true, true)
    }

    /// Competes for a topic's messages in the subscription `name`, which ends with its last consumer.
    pub fn shared(self, name: impl Into<String>) -> Self {
        self.named(name.into(), false, true)
    }

    fn named(self, name: String, durable: bool, shared: bool) -> Self {
        Self { mode: Mode::Named { name, durable, shared }, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        // The broker would only say that it is not valid.
        self.selector.as_deref().map(Selector::parse).transpose()?;
        if self.prefetch > CREDIT_MESSAGES {
            Err(ClientError::Invalid("the prefetch is at most 32,767"))
        } else if self.selector.as_ref().is_some_and(|text| text.contains('\0')) {
            Err(ClientError::Invalid("a selector cannot have a NUL character"))
        } else if let Mode::Named { name, .. } = &self.mode {
            check_name(name)
        } else {
            Ok(())
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let rule = "a key, a duplicate id or a subscription's name is 1 to 255 bytes, without a NUL";
    let fits = (1..=NAME_BYTES).contains(&name.len()) && !name.contains('\0');
    fits.then_some(()).ok_or(ClientError::Invalid(rule))
}

//! CONNECT and CONNECTED, the list of servers, and the proof of the cluster's secret.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::reply::notice;
use super::{Violation, frame, maybe, needed};
use crate::Group;
use crate::protocol::SessionId;
use crate::stomp::headers::HeaderError;
use crate::stomp::{Frame, FrameWriter, HeartBeat, Version};

const PROTOCOL: &str = "1";
const PROOF: &str = "/tenure/proof";

/// A random number that is used once.
pub type Nonce = u128;

/// What one who has the cluster's secret connects as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It forwards a session whose rights it has checked.
    Node,
    /// A client with every right.
    Administrator,
}

/// What a resuming client's CONNECT has beyond a stock client's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    /// The group of its session.
    pub group: Group,
    /// What it claims to be in place of a login, and its challenge.
    pub role: Option<(Role, Nonce)>,
}

/// Where a group's clients can connect, as `host:port`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Servers {
    /// Every node.
    pub all: Vec<String>,
    /// The group's owner.
    pub owner: Option<String>,
    /// The node that takes over from it.
    pub failover: Option<String>,
}

/// All that both ends of one connection sign. It has no `Debug`, since it has the secret.
pub struct Challenge<'a> {
    /// The cluster's secret.
    pub secret: &'a [u8; 32],
    /// What the client claims to be.
    pub role: Role,
    /// The group that it asked for.
    pub group: &'a Group,
    /// The server's advertised address, so that a proof made for one server is of no use at another.
    pub address: &'a str,
    /// The client's nonce.
    pub client: Nonce,
    /// The server's.
    pub server: Nonce,
}

/// How a server answers a [`Hello`].
pub enum Welcome<'a> {
    /// The client is let in.
    Servers(&'a Servers),
    /// It has yet to prove its role.
    Challenge(&'a Challenge<'a>),
}

/// What a client reads in CONNECTED.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The server's heart-beats.
    pub heart_beat: HeartBeat,
    /// Its list, unless it sent a challenge.
    pub servers: Option<Servers>,
    /// Its nonce, if the client claimed a role.
    pub challenge: Option<Nonce>,
}

impl Role {
    fn as_str(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Administrator => "administrator",
        }
    }
}

impl Hello {
    /// Reads a CONNECT. A stock client's has no hello.
    pub fn read(frame: &Frame<'_>) -> Result<Option<Self>, Violation> {
        match frame.header("tenure-protocol") {
            None => return Ok(None),
            Some(PROTOCOL) => {}
            Some(_) => return Err(HeaderError::Invalid("tenure-protocol", PROTOCOL).into()),
        }
        if Version::negotiate(frame.header("accept-version")) != Some(Version::V1_2) {
            return Err(Violation::Rule("a resuming client speaks STOMP 1.2"));
        }
        let role = |name: &str| -> Result<_, HeaderError> {
            let role = [Role::Node, Role::Administrator].into_iter().find(|it| it.as_str() == name);
            let role = role.ok_or(HeaderError::Invalid("tenure-role", "node or administrator"))?;
            Ok((role, needed::<SessionId>(frame, "tenure-challenge")?.0))
        };
        let role = frame.header("tenure-role").map(role).transpose()?;
        Ok(Some(Self { group: maybe(frame, "tenure-group")?.unwrap_or_default(), role }))
    }

    /// Appends its CONNECT. `login` is a user and a password.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        host: &str,
        heart_beat: HeartBeat,
        login: Option<(&str, &str)>,
    ) {
        frame(out, "CONNECT")
            .header("accept-version", Version::V1_2.as_str())
            .header("host", host)
            .header("heart-beat", &heart_beat.to_string())
            .header("tenure-protocol", PROTOCOL)
            .header("tenure-group", self.group.as_str())
            .optional("login", login.map(|(user, _)| user))
            .optional("passcode", login.map(|(_, password)| password))
            .optional("tenure-role", self.role.map(|(role, _)| role.as_str()))
            .optional("tenure-challenge", self.role.map(|(_, nonce)| text(nonce)).as_deref())
            .end();
    }
}

impl Greeting {
    /// Reads a CONNECTED.
    pub fn read(frame: &Frame<'_>) -> Result<Self, Violation> {
        if frame.command != "CONNECTED" || frame.header("tenure-protocol") != Some(PROTOCOL) {
            return Err(Violation::Rule("it speaks STOMP, but not as a Tenure node does"));
        }
        let heart_beat = HeartBeat::parse(frame.header("heart-beat").unwrap_or("0,0"));
        Ok(Self {
            heart_beat: heart_beat.ok_or(HeaderError::Invalid("heart-beat", "two numbers"))?,
            servers: Servers::read(frame),
            challenge: maybe::<SessionId>(frame, "tenure-challenge")?.map(|it| it.0),
        })
    }
}

impl Servers {
    pub(super) fn read(frame: &Frame<'_>) -> Option<Self> {
        let all = frame.header("tenure-servers")?.split(',').filter(|it| !it.is_empty());
        Some(Self {
            all: all.map(String::from).collect(),
            owner: frame.header("tenure-owner").map(String::from),
            failover: frame.header("tenure-failover").map(String::from),
        })
    }

    fn write(&self, frame: FrameWriter<'_>) {
        frame
            .header("tenure-servers", &self.all.join(","))
            .optional("tenure-owner", self.owner.as_deref())
            .optional("tenure-failover", self.failover.as_deref())
            .end();
    }
}

impl Challenge<'_> {
    /// Whether `frame`, the first after CONNECTED, proves that the client has the secret.
    pub fn is_met_by(&self, frame: &Frame<'_>) -> bool {
        let is_proof = frame.command == "SEND" && frame.header("destination") == Some(PROOF);
        is_proof && self.is_signed("client", frame)
    }

    /// Appends the client's proof, but only if `connected` proves that the server has the secret.
    pub fn answer(&self, connected: &Frame<'_>, out: &mut Vec<u8>) -> bool {
        let is_proven = self.is_signed("server", connected);
        if is_proven {
            let proof = self.proof("client");
            frame(out, "SEND").header("destination", PROOF).header("tenure-proof", &proof).end();
        }
        is_proven
    }

    fn is_signed(&self, side: &str, frame: &Frame<'_>) -> bool {
        let given = frame.header("tenure-proof").unwrap_or_default();
        given.as_bytes().ct_eq(self.proof(side).as_bytes()).into()
    }

    fn proof(&self, side: &str) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.secret).expect("HMAC takes any key");
        let (client, server) = (text(self.client), text(self.server));
        for line in [side, self.role.as_str(), self.group.as_str(), self.address, &client, &server]
        {
            mac.update(line.as_bytes());
            mac.update(b"\n");
        }
        mac.finalize().into_bytes().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A nonce is written as a session's id is.
fn text(nonce: Nonce) -> String {
    SessionId(nonce).to_string()
}

/// Appends the CONNECTED that answers a [`Hello`].
pub fn write_connected(out: &mut Vec<u8>, heart_beat: HeartBeat, welcome: Welcome<'_>) {
    let frame = frame(out, "CONNECTED")
        .header("version", Version::V1_2.as_str())
        .header("heart-beat", &heart_beat.to_string())
        .header("tenure-protocol", PROTOCOL);
    match welcome {
        Welcome::Servers(servers) => servers.write(frame),
        Welcome::Challenge(challenge) => frame
            .header("tenure-challenge", &text(challenge.server))
            .header("tenure-proof", &challenge.proof("server"))
            .end(),
    }
}

/// Appends the notice of a new list.
pub fn write_servers(out: &mut Vec<u8>, servers: &Servers) {
    servers.write(notice(out, "servers"));
}

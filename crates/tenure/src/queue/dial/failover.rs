//! Which node to dial: the policy's choice at first, and after a failure the one that takes over.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use tenure_queue::Group;
use tenure_queue::stomp::resuming::Servers;
use tokio::time::{Instant, sleep};

use super::{Access, Connection, Credentials, DialError, DialErrorKind};
use crate::queue::carrier::{Dial, Link, link};
use crate::{lock, random};

/// A node that has not opened the session by now may be cut off from the owner, or the store.
const OPENING_TIME: Duration = Duration::from_secs(5);
/// The pause after a round of failures starts at the first, and doubles up to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
/// For so long, a node that has failed is nobody's first choice.
const SUSPICION: Duration = Duration::from_secs(30);

/// Where each new session connects first. After a failure, the cluster's own advice counts.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Policy {
    /// Each node in turn, starting at a random one.
    #[default]
    RoundRobin,
    /// Any node.
    Random,
    /// The first in the list.
    First,
    /// The group's owner once it is known, which saves a hop.
    Owner,
    /// The one at the index that this returns, modulo their number. See [`Policy::custom`].
    Custom(Arc<dyn Fn(&Choice<'_>) -> usize + Send + Sync>),
}

/// What a [`Policy`] chooses from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Choice<'a> {
    /// The configured nodes and then the others that the cluster has named, without those that
    /// have just failed. There is at least one.
    pub servers: &'a [String],
    /// The session's group.
    pub group: &'a Group,
    /// Its owner, if that is known.
    pub owner: Option<&'a str>,
}

/// Dials a cluster. Clones share what they learn of it.
#[derive(Clone)]
pub(crate) struct Dialler {
    access: Access,
    policy: Policy,
    atlas: Arc<Mutex<Atlas>>,
}

#[derive(Default)]
struct Atlas {
    configured: Vec<String>,
    /// The latest list from the cluster.
    listed: Vec<String>,
    /// Each group's owner and failover node.
    seats: BTreeMap<Group, [Option<String>; 2]>,
    suspects: BTreeMap<String, Instant>,
    turn: usize,
}

/// Where one session has been.
#[derive(Default)]
pub(crate) struct Trail {
    /// The node of its latest link.
    pub server: String,
    /// The latest failure.
    pub fault: Option<DialError>,
    first_choice: Option<String>,
    /// The nodes that have failed in this round, in order.
    tried: Vec<String>,
    rounds: u32,
    linked_at: Option<Instant>,
}

impl Policy {
    /// Your own. It runs in the call that needs a new session, so it must not block.
    pub fn custom(choose: impl Fn(&Choice<'_>) -> usize + Send + Sync + 'static) -> Self {
        Self::Custom(Arc::new(choose))
    }

    fn choose(&self, choice: &Choice<'_>, turn: usize) -> String {
        let index = match (self, choice.owner) {
            (Self::Owner, Some(owner)) => return owner.to_owned(),
            (Self::RoundRobin | Self::Owner, _) => turn,
            (Self::Random, _) => usize::from_ne_bytes(random()),
            (Self::First, _) => 0,
            (Self::Custom(choose), _) => choose(choice),
        };
        choice.servers[index % choice.servers.len()].clone()
    }
}

impl Atlas {
    fn learn(&mut self, group: &Group, Servers { all, owner, failover }: Servers) {
        if !all.is_empty() {
            self.listed = all;
        }
        self.seats.insert(group.clone(), [owner, failover]);
    }

    fn is_sound(&self, server: &str) -> bool {
        self.suspects.get(server).is_none_or(|since| since.elapsed() > SUSPICION)
    }

    fn suspect(&mut self, server: &str) {
        self.suspects.retain(|_, since| since.elapsed() <= SUSPICION);
        self.suspects.insert(server.to_owned(), Instant::now());
    }

    /// The best node that is not among `tried`. Of the suspects, that is the one that failed first.
    fn next(&self, group: &Group, tried: &[String]) -> Option<String> {
        let seat = self.seats.get(group).into_iter().flatten().flatten();
        let all = seat.chain(&self.listed).chain(&self.configured);
        let suspicion = |it: &&String| self.suspects.get(*it).filter(|_| !self.is_sound(it));
        all.filter(|server| !tried.contains(server)).min_by_key(suspicion).cloned()
    }
}

impl Dialler {
    /// For the cluster that `servers` are some nodes of.
    pub fn new(servers: Vec<String>, access: Access, policy: Policy) -> Self {
        let turn = u16::from_ne_bytes(random()).into();
        let atlas = Atlas { configured: servers, turn, ..Atlas::default() };
        Self { access, policy, atlas: Arc::new(Mutex::new(atlas)) }
    }

    /// The same, for somebody else.
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        Self { access: Access { credentials, ..self.access.clone() }, ..self.clone() }
    }

    /// Replaces the configured nodes.
    pub fn configure(&self, servers: Vec<String>) {
        lock(&self.atlas).configured = servers;
    }

    /// The configured nodes, and then the others that the cluster has named.
    pub fn servers(&self) -> Vec<String> {
        let Atlas { configured, listed, .. } = &*lock(&self.atlas);
        let others = listed.iter().filter(|server| !configured.contains(server));
        configured.iter().chain(others).cloned().collect()
    }

    /// Shakes hands with a node, to try the credentials and learn the list. It goes on until one
    /// answers.
    pub async fn check(&self) -> Result<(), DialError> {
        self.check_leaving(&Mutex::default()).await
    }

    /// As [`Dialler::check`], for one who may give up and want to know why.
    pub async fn check_leaving(&self, trail: &Mutex<Trail>) -> Result<(), DialError> {
        self.connect(&Group::default(), trail).await.map(drop)
    }

    /// The links of one session.
    pub fn for_group(&self, group: Group) -> Dial<DialError> {
        self.traced(group).0
    }

    /// As [`Dialler::for_group`], with where they lead.
    pub fn traced(&self, group: Group) -> (Dial<DialError>, Arc<Mutex<Trail>>) {
        let trail = Trail { first_choice: self.choose(&group), ..Trail::default() };
        let trail = Arc::new(Mutex::new(trail));
        let session = (self.clone(), group, trail.clone());
        let dial = move |failures| {
            let (dialler, group, trail) = session.clone();
            dialler.link(group, trail, failures).boxed()
        };
        (Box::new(dial), trail)
    }

    fn choose(&self, group: &Group) -> Option<String> {
        let mut servers = self.servers();
        let mut atlas = lock(&self.atlas);
        servers.retain(|server| atlas.is_sound(server));
        let owner = atlas.seats.get(group).and_then(|[owner, _]| owner.clone());
        let owner = owner.filter(|owner| atlas.is_sound(owner));
        atlas.turn = atlas.turn.wrapping_add(1);
        let turn = atlas.turn;
        // The policy may be the user's code.
        drop(atlas);
        let choice = Choice { servers: &servers, group, owner: owner.as_deref() };
        (!servers.is_empty()).then(|| self.policy.choose(&choice, turn))
    }

    async fn link(
        self,
        group: Group,
        trail: Arc<Mutex<Trail>>,
        failures: u32,
    ) -> Result<Link, DialError> {
        if failures > 0 && self.note_loss(&trail, failures) {
            sleep(PAUSES.0).await;
        }
        let connection = self.connect(&group, &trail).await?;
        let (link, far_end) = link();
        tokio::spawn(async move {
            let learn = |servers| lock(&self.atlas).learn(&group, servers);
            let (replies, time) = (far_end.replies, Some(OPENING_TIME));
            // The session hears of the failure when `replies` goes, and finds its cause noted.
            if let Err(fault) = connection.carry(&replies, far_end.requests, time, learn).await {
                lock(&trail).fault = Some(fault);
            }
        });
        Ok(link)
    }

    /// Says whether the link was so brief that dialling again at once could be a busy loop.
    fn note_loss(&self, trail: &Mutex<Trail>, failures: u32) -> bool {
        let trail = &mut *lock(trail);
        if failures == 1 {
            (trail.tried, trail.rounds) = (Vec::new(), 0);
        }
        trail.tried.push(trail.server.clone());
        lock(&self.atlas).suspect(&trail.server);
        trail.linked_at.is_some_and(|at| at.elapsed() < PAUSES.0)
    }

    async fn connect(&self, group: &Group, trail: &Mutex<Trail>) -> Result<Connection, DialError> {
        let mut unfit = 0;
        loop {
            let next = {
                let trail = &mut *lock(trail);
                trail.first_choice.take().or_else(|| lock(&self.atlas).next(group, &trail.tried))
            };
            let Some(server) = next else {
                let pause = lock(trail).end_round(std::mem::take(&mut unfit))?;
                sleep(pause).await;
                continue;
            };
            let opened = Connection::open(&server, group, &self.access).await;
            let (trail, atlas) = (&mut *lock(trail), &mut *lock(&self.atlas));
            match opened {
                Ok(mut connection) => {
                    atlas.suspects.remove(&server);
                    if let Some(servers) = connection.servers.take() {
                        atlas.learn(group, servers);
                    }
                    (trail.server, trail.linked_at) = (server, Some(Instant::now()));
                    return Ok(connection);
                }
                Err(fault) if fault.is_fatal() => return Err(fault),
                Err(fault) => {
                    unfit += usize::from(fault.kind == DialErrorKind::Unfit);
                    atlas.suspect(&server);
                    trail.tried.push(server);
                    trail.fault = Some(fault);
                }
            }
        }
    }
}

impl Trail {
    /// The pause before the next round. There is none if every node was `unfit` from the start:
    /// then it is the client that is set up wrongly.
    fn end_round(&mut self, unfit: usize) -> Result<Duration, DialError> {
        let is_hopeless = unfit == self.tried.len() && self.linked_at.is_none();
        if let Some(fault) = self.fault.as_ref().filter(|_| is_hopeless) {
            return Err(fault.clone());
        }
        let pause = (PAUSES.0 * (1 << self.rounds.min(10))).min(PAUSES.1);
        self.tried.clear();
        self.rounds = self.rounds.saturating_add(1);
        // Clients that lost a node together should not come back together.
        let [share] = random();
        Ok(pause / 2 + pause * u32::from(share) / 512)
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(match self {
            Self::RoundRobin => "RoundRobin",
            Self::Random => "Random",
            Self::First => "First",
            Self::Owner => "Owner",
            Self::Custom(_) => "Custom",
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    /// It was given `x` and `b`, and has heard of `a` to `d`.
    fn dialler(policy: Policy) -> Dialler {
        let dialler = Dialler::new(names("x b"), Access::default(), policy);
        let (owner, failover) = (Some("c".to_owned()), Some("d".to_owned()));
        let servers = Servers { all: names("a b c d"), owner, failover };
        lock(&dialler.atlas).learn(&Group::default(), servers);
        dialler
    }

    fn choices(dialler: &Dialler, count: usize) -> Vec<String> {
        (0..count).map(|_| dialler.choose(&Group::default()).unwrap()).collect()
    }

    #[test]
    fn each_policy_chooses_as_it_says() {
        let all = BTreeSet::from_iter(names("a b c d x"));
        assert_eq!(choices(&dialler(Policy::First), 2), names("x x"));
        assert_eq!(choices(&dialler(Policy::Owner), 2), names("c c"));
        assert_eq!(choices(&dialler(Policy::custom(|it| it.servers.len() + 1)), 2), names("b b"));
        assert_eq!(BTreeSet::from_iter(choices(&dialler(Policy::Random), 500)), all);
        assert_eq!(BTreeSet::from_iter(choices(&dialler(Policy::RoundRobin), 5)), all);
        let starts = (0..500).flat_map(|_| choices(&dialler(Policy::RoundRobin), 1));
        assert_eq!(BTreeSet::from_iter(starts), all);
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_failed_comes_last_for_a_while() {
        let dialler = dialler(Policy::Owner);
        let round = || {
            let mut tried = Vec::new();
            while let Some(server) = lock(&dialler.atlas).next(&Group::default(), &tried) {
                tried.push(server);
            }
            tried
        };
        lock(&dialler.atlas).suspect("c");
        assert_eq!(round(), names("d a b x c"));
        assert!(!choices(&dialler, 10).contains(&"c".to_owned()));
        sleep(SUSPICION * 2).await;
        assert_eq!(round(), names("c d a b x"));
    }
}

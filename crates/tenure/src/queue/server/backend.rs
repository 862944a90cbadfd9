//! How a listener's sessions reach their brokers.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use tenure_queue::Group;
use tenure_queue::protocol::{Closure, Parting, QueueStatus, Reply, SessionId};
use tenure_queue::session::Session;
use tenure_queue::stomp::resuming::Servers;

use super::Shared;
use super::stock::Opener;
use crate::queue::carrier::{Carried, Carrier, Dial, Link};
use crate::queue::dial::{Access, Credentials, Dialler, Tls, dial};
use crate::queue::groups::{Groups, Route, Server, Topology};
use crate::{Name, lock};

/// A usual failover is over by then, so only a lasting fault is reported.
const OUTAGE_TIME: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) enum Backend {
    Node(Entry),
    Proxy(Dialler),
}

/// A node, as the place where clients come in.
#[derive(Clone)]
pub(super) struct Entry {
    pub groups: Groups,
    pub shared: Arc<Shared>,
    /// What it advertises.
    pub address: Arc<str>,
    pub is_tls: bool,
    pub outages: Arc<Mutex<BTreeMap<Group, Outage>>>,
}

/// An owner that could not be reached when it was last tried.
pub(super) struct Outage {
    owner: Name,
    report_at: Instant,
}

pub(super) fn random() -> u128 {
    u128::from_le_bytes(crate::random())
}

impl Backend {
    /// Opens the sessions of a stock client, who is `user` to a node's broker.
    pub fn opener(self, user: String) -> Opener {
        Box::new(move |group| {
            let dial = match &self {
                Self::Node(entry) => in_words(entry.dial(group.clone(), true)),
                Self::Proxy(dialler) => in_words(dialler.for_group(group.clone())),
            };
            Carrier::new(Session::new(SessionId(random()), user.clone()), dial)
        })
    }
}

fn in_words<E: ToString + 'static>(mut dial: Dial<E>) -> Dial<String> {
    Box::new(move |failures| dial(failures).map_err(|error| error.to_string()).boxed())
}

impl Entry {
    pub fn dial(&self, group: Group, is_stock: bool) -> Dial<Closure> {
        let entry = self.clone();
        Box::new(move |failures| entry.clone().link(group.clone(), failures, is_stock).boxed())
    }

    async fn link(self, group: Group, mut failures: u32, is_stock: bool) -> Result<Link, Closure> {
        loop {
            let owner = match self.groups.route(&group, failures, is_stock).await? {
                Route::Local(link) => return Ok(link),
                Route::Remote(owner) => owner,
            };
            match self.forward(&owner, &group).await {
                Ok(link) => {
                    lock(&self.outages).remove(&group);
                    return Ok(link);
                }
                Err(cause) => self.note_outage(&owner, &group, &cause),
            }
            failures = failures.saturating_add(1);
        }
    }

    fn note_outage(&self, owner: &Server, group: &Group, cause: &str) {
        let (now, mut outages) = (Instant::now(), lock(&self.outages));
        let fresh = || Outage { owner: owner.label.clone(), report_at: now + OUTAGE_TIME };
        let outage = outages.entry(group.clone()).or_insert_with(fresh);
        if outage.owner != owner.label {
            *outage = fresh();
        } else if outage.report_at <= now {
            outage.report_at = now + 4 * OUTAGE_TIME;
            let label = &owner.label;
            (self.shared.trouble)(&format!(
                "cannot reach node {label}, which owns the queues of group {group}: {cause}"
            ));
        }
    }

    async fn forward(&self, owner: &Server, group: &Group) -> Result<Link, String> {
        if owner.address == *self.address {
            return Err(format!(
                "{} is this node's address too; on several hosts, each node needs one that the \
                 others can reach",
                owner.address
            ));
        }
        let tls = owner.tls.then(|| self.trust()).transpose().map_err(|error| error.to_string())?;
        let credentials = Credentials::Node(self.groups.secret());
        let access = Access { credentials, tls, ..Access::default() };
        dial(&owner.address, group, &access).await.map_err(|error| error.to_string())
    }

    pub fn trust(&self) -> std::io::Result<Tls> {
        self.shared.admission.borrow().trust.clone().map_or_else(Tls::system, Ok)
    }

    /// The servers that a client of `group` can use now, and each change of them.
    pub fn servers(&self, group: Group) -> (Servers, BoxStream<'static, Servers>) {
        let (mut topology, is_tls) = (self.groups.topology(), self.is_tls);
        let first = servers(&topology.borrow_and_update(), &group, is_tls);
        let state = (topology, group, first.clone());
        let changes = stream::unfold(state, move |(mut topology, group, last)| async move {
            let next = |it: &Topology| servers(it, &group, is_tls);
            let changed = next(&topology.wait_for(|it| next(it) != last).await.ok()?.clone());
            Some((changed.clone(), (topology, group, changed)))
        });
        (first, changes.chain(stream::pending()).boxed())
    }

    /// Asks the owner of `group` for its queues.
    pub async fn inspect(self, group: Group) -> Option<Vec<QueueStatus>> {
        let mut session = Session::new(SessionId(random()), String::new());
        session.inspect();
        let mut carrier = Carrier::new(session, self.dial(group, true));
        let mut report = None;
        loop {
            match poll_fn(|context| carrier.poll_next(context)).await {
                Carried::Event(Reply::Report(queues)) => {
                    report = Some(queues);
                    carrier.session.close(Parting::Orderly);
                }
                Carried::Event(Reply::Closed(_)) | Carried::Failed(_) => return report,
                Carried::Event(_) | Carried::Interrupted => {}
            }
        }
    }
}

fn servers(topology: &Topology, group: &Group, is_tls: bool) -> Servers {
    let address = |server: &Server| (server.tls == is_tls).then(|| server.address.clone());
    let seat = topology.groups.get(group);
    Servers {
        all: topology.servers.iter().filter_map(address).collect(),
        owner: seat.and_then(|seat| address(seat.owner.as_ref()?)),
        failover: seat.and_then(|seat| address(seat.failover.as_ref()?)),
    }
}

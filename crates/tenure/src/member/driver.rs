//! Runs a member's machine against its store and its kernel.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenure_core::member::Outgoing;
use tokio::task::{AbortHandle, JoinSet};

use super::state::Shared;
use super::stopwatch::{Lap, Stopwatch};
use crate::basis::{Hint, Outcome, Reply, Standing};
use crate::os::{self, Fate};
use crate::{Cluster, MemberId, MemberInfo, StoreError};

pub async fn run(cluster: Cluster, shared: Arc<Shared>) {
    let basis = &cluster.store.basis;
    let mut id = shared.read(|machine, _| machine.profile().id);
    let mut hints = basis.hints(id).fuse();
    let mut calls = FuturesUnordered::new();
    let (mut neighbours, mut stopwatch) = (Neighbours::default(), Stopwatch::default());
    while !shared.has_left() {
        let (current, deadline) = shared.drive(|machine, now| {
            while let Some(outgoing) = machine.poll_call(now) {
                calls.push(send(&cluster, stopwatch.start(now, &outgoing.call), outgoing));
            }
            neighbours.retain(|member| machine.sightings().contains(member));
            (machine.profile().id, machine.next_deadline())
        });
        if current != id {
            (id, hints) = (current, basis.hints(current).fuse());
        }
        tokio::select! {
            Some((number, lap, result)) = calls.next() => {
                if let Ok(reply) = &result {
                    stopwatch.reply(shared.clock.now(), lap, reply, |it| shared.measure(it));
                }
                let seen = result.iter().flat_map(members_in);
                let dead: Vec<_> = seen.filter_map(|member| neighbours.check(member)).collect();
                shared.drive(|machine, now| {
                    dead.into_iter().for_each(|member| machine.handle_death(now, member));
                    machine.handle_reply(now, number, result);
                });
            }
            Some(hint) = hints.next() => {
                stopwatch.hint(shared.clock.now(), &hint);
                shared.nudged.send_if_modified(|()| hint == Hint::Look);
                shared.drive(|machine, now| machine.handle_hint(now, &hint));
            }
            Some(Ok(member)) = neighbours.deaths.join_next() => {
                shared.drive(|machine, now| machine.handle_death(now, member));
            }
            () = shared.changed.notified() => {}
            () = shared.clock.sleep_until(deadline) => {}
        }
    }
}

async fn send(
    cluster: &Cluster,
    lap: Lap,
    outgoing: Outgoing,
) -> (u64, Lap, Result<Reply, StoreError>) {
    let result = tokio::select! {
        biased;
        result = cluster.store.basis.call(&cluster.name, outgoing.call) => result,
        () = cluster.store.clock.sleep_until(Some(outgoing.deadline)) => Err(StoreError::timed_out()),
    };
    (outgoing.number, lap, result)
}

/// The members that stand in this one's way, or are overdue.
fn members_in(reply: &Reply) -> Vec<&MemberInfo> {
    fn holder(standing: &Standing) -> Option<&MemberInfo> {
        if let Standing::Behind(holder) = standing { Some(holder) } else { None }
    }
    match reply {
        Reply::Overdue(members) => members.iter().collect(),
        Reply::Survey(_, standings) => standings.iter().filter_map(|(_, it)| holder(it)).collect(),
        Reply::Written(written) => {
            let holders = written.outcomes.iter().filter_map(|outcome| match outcome {
                Outcome::Granted(_) => None,
                Outcome::Busy(holder) => Some(holder),
                Outcome::Waiting(standing) => holder(standing),
            });
            holders.collect()
        }
        _ => Vec::new(),
    }
}

/// Watched members on this kernel, which proves their death the moment it happens.
#[derive(Default)]
struct Neighbours {
    watches: HashMap<MemberId, AbortHandle>,
    deaths: JoinSet<MemberId>,
}

impl Neighbours {
    /// Returns the member's id if it is dead, and otherwise watches it if it can.
    fn check(&mut self, member: &MemberInfo) -> Option<MemberId> {
        let id = member.id();
        let process =
            member.profile.process.as_ref().filter(|_| !self.watches.contains_key(&id))?;
        match os::fate(process) {
            Fate::Dead => return Some(id),
            Fate::Unknown => {}
            Fate::Alive(life) => {
                let death = async move {
                    life.ended().await;
                    id
                };
                self.watches.insert(id, self.deaths.spawn(death));
            }
        }
        None
    }

    fn retain(&mut self, wanted: impl Fn(MemberId) -> bool) {
        self.watches.extract_if(|&id, _| !wanted(id)).for_each(|(_, watch)| watch.abort());
    }
}

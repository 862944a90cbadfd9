//! The guard process. It writes no log, since a write can block and a deadline cannot.

use std::time::Duration;

use tenure::supervise::StopReason;
use tenure::{Clock, Cluster, MemberId, Store};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;

use super::job::Job;
use super::linux;
use super::protocol::{Brief, Channel, Ending, Order, Report};
use crate::failure::{self, Failure, Result};

/// A command that ends sooner never needs the guard's connection.
const CONNECT_AFTER: Duration = Duration::from_millis(50);

struct Guard {
    channel: Channel<Order, Report>,
    children: Signal,
    member: Option<MemberId>,
    orphaned: bool,
}

pub async fn main(socket: i32) -> Result<u8> {
    let socket = linux::become_guard(socket)
        .map_err(|_| Failure::usage("the guard is started by `tenure lock` and `tenure run`"))?;
    let (channel, children) = (Channel::new(socket)?, signal(SignalKind::child())?);
    let mut guard = Guard { channel, children, member: None, orphaned: false };
    let Some(Order::Brief(brief)) = guard.channel.receive().await else { return Ok(failure::DONE) };
    let mut connection = None;
    while !guard.orphaned {
        match guard.channel.receive().await {
            Some(Order::Member(member)) => guard.member = Some(member),
            Some(Order::Start { token, valid_until }) => {
                let job = Job::start(&brief, token, valid_until);
                connection.get_or_insert_with(|| connect_ahead(&brief));
                let ending = match job {
                    Ok(job) => guard.supervise(job).await,
                    Err(ending) => ending,
                };
                guard.channel.send(&Report::Ended(ending));
            }
            Some(Order::Dismiss) => return Ok(failure::DONE),
            // It was meant for a run that has just ended.
            Some(_) => {}
            None => guard.orphaned = true,
        }
    }
    if let Some(member) = guard.member {
        // If the store cannot be told, the lease lapses.
        _ = declare_dead(&brief, connection, member).await;
    }
    Ok(failure::DONE)
}

impl Guard {
    async fn supervise(&mut self, mut job: Job<'_>) -> Ending {
        loop {
            if let Some(ending) = job.act() {
                return ending;
            }
            tokio::select! {
                biased;
                _ = self.children.recv() => job.reap().iter().for_each(|it| self.channel.send(it)),
                order = self.channel.receive(), if !self.orphaned => self.obey(&mut job, order),
                () = Clock::SYSTEM.sleep_until(job.supervisor.next_deadline()) => {}
            }
        }
    }

    fn obey(&mut self, job: &mut Job<'_>, order: Option<Order>) {
        let now = Clock::SYSTEM.now();
        match order {
            Some(Order::Extend(valid_until)) => job.extend(valid_until),
            Some(Order::Stop(reason)) => job.supervisor.handle_stop(now, reason),
            Some(Order::Signal(number)) => job.forward(number),
            Some(Order::Resume) => job.resume(),
            Some(Order::Member(member)) => self.member = Some(member),
            Some(Order::Brief(_) | Order::Start { .. }) => {}
            Some(Order::Dismiss) | None => {
                self.orphaned = true;
                job.supervisor.handle_stop(now, StopReason::Orphaned);
            }
        }
    }
}

/// Connecting takes longer than all the rest of a takeover, so it is done while the wrapper is well.
fn connect_ahead(brief: &Brief) -> JoinHandle<tenure::Result<Cluster>> {
    let (store, cluster) = (brief.store.clone(), brief.cluster.clone());
    tokio::spawn(async move {
        tokio::time::sleep(CONNECT_AFTER).await;
        let cluster = Store::open(&store).await?.cluster(cluster)?;
        // Nobody has this id. The call has the server prepare for the one that matters.
        _ = cluster.declare_dead(MemberId::new(0)).await;
        Ok(cluster)
    })
}

async fn declare_dead(
    brief: &Brief,
    connection: Option<JoinHandle<tenure::Result<Cluster>>>,
    member: MemberId,
) -> tenure::Result<()> {
    if let Some(connection) = connection.filter(JoinHandle::is_finished)
        && let Ok(Ok(cluster)) = connection.await
    {
        return cluster.declare_dead(member).await;
    }
    Store::open(&brief.store).await?.cluster(&brief.cluster)?.declare_dead(member).await
}

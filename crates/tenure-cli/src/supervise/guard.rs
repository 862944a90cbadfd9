//! The guard process. It writes no log, since a write can block and a deadline cannot.

use std::time::Duration;

use futures_util::future::OptionFuture;
use rustix::process::WaitOptions;
use tenure::supervise::StopReason;
use tenure::{Clock, Cluster, MemberId, Moment, Store, Token};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;

use super::job::Job;
use super::protocol::{Brief, Channel, Ending, Order, Place, Report};
use super::roll::{Mark, Roll};
use super::{LINGER, WARM_UP_AFTER, linux};
use crate::failure::{self, Failure, Result};

struct Guard {
    channel: Channel<Order, Report>,
    children: Signal,
    /// Not for a node, which has work of its own that may outlast the signal.
    wrapper_dies: Option<Signal>,
    member: Option<MemberId>,
    orphaned: bool,
    next_brief: Option<Box<Brief>>,
}

/// The descriptor in `tenure guard N`. A guard starts with every command, so it skips the parser.
pub fn socket_argument() -> Option<i32> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|word| word == "guard")?;
    arguments.next()?.to_str()?.parse().ok()
}

pub async fn main(socket: i32) -> Result<u8> {
    let socket = linux::become_guard(socket)
        .map_err(|_| Failure::usage("the guard is started by `tenure lock`, `run` and `serve`"))?;
    let (channel, children) = (Channel::new(socket)?, signal(SignalKind::child())?);
    let mut guard = Guard {
        channel,
        children,
        wrapper_dies: None,
        member: None,
        orphaned: false,
        next_brief: None,
    };
    // If the store cannot be told, the leases lapse.
    let result = match guard.channel.receive().await {
        Some(Order::Brief(brief)) => guard.serve(brief).await,
        Some(Order::Watch { place, mark, limit }) => guard.watch(&place, mark, limit).await,
        _ => Ok(()),
    };
    Ok(result.map_or(failure::OTHER, |()| failure::DONE))
}

impl Guard {
    async fn serve(&mut self, mut brief: Box<Brief>) -> Result<()> {
        let roll = brief.mark.map(|mark| Roll::inherit(mark.file).map(|roll| (roll, mark.offset)));
        let (roll, mut connection) = (roll.transpose()?, None);
        if roll.is_none() {
            self.wrapper_dies = Some(linux::watch_parent()?);
        }
        if brief.descriptors.is_some() {
            linux::limit_descriptors(brief.descriptors);
        }
        if brief.plan.chore.is_some() {
            linux::withhold_descriptors()?;
        }
        while let Some((token, valid_until)) = self.next_start().await {
            brief = self.next_brief.take().unwrap_or(brief);
            let job = Job::start(&brief, token, valid_until);
            if roll.is_none() && connection.is_none() {
                connection = connect_ahead(&brief.place);
            }
            let (ending, stays) = match job {
                Ok(job) => self.supervise(job).await,
                Err(ending) => (ending, false),
            };
            self.channel.send(&Report::Ended(ending));
            if stays {
                self.outlast_children().await;
                break;
            }
        }
        match (roll, self.member) {
            _ if !self.orphaned => Ok(()),
            (Some((roll, offset)), _) => Ok(roll.set(offset, false)?),
            (None, member) => declare_dead(&brief.place, connection, member).await,
        }
    }

    async fn watch(&mut self, place: &Place, mark: Mark, limit: Duration) -> Result<()> {
        let (roll, connection) = (Roll::inherit(mark.file)?, connect_ahead(place));
        self.next_start().await;
        if self.orphaned && roll.cleared(limit).await {
            declare_dead(place, connection, self.member).await?;
        }
        Ok(())
    }

    /// `None` once the guard is dismissed or orphaned.
    async fn next_start(&mut self) -> Option<(Token, Moment)> {
        while !self.orphaned {
            match self.channel.receive().await {
                Some(Order::Member(member)) => self.member = Some(member),
                Some(Order::Start { token, valid_until }) => return Some((token, valid_until)),
                Some(Order::Brief(brief)) => self.next_brief = Some(brief),
                Some(Order::Dismiss) => break,
                // It was meant for a run that has just ended.
                Some(_) => {}
                None => self.orphaned = true,
            }
        }
        None
    }

    /// Returns how the run ended, and whether it has left processes that are to go on.
    async fn supervise(&mut self, mut job: Job<'_>) -> (Ending, bool) {
        loop {
            if let Some(ending) = job.act() {
                let (cut, stays) = (job.cut, job.left_running);
                if let Some(capture) = job.capture.take() {
                    self.channel.send(&Report::Captured { output: capture.finish(), cut, stays });
                }
                return (ending, stays);
            }
            let deadline = job.next_deadline();
            let death = OptionFuture::from(self.wrapper_dies.as_mut().map(Signal::recv));
            tokio::select! {
                biased;
                _ = self.children.recv() => job.reap().iter().for_each(|it| self.channel.send(it)),
                order = self.channel.receive(), if !self.orphaned => self.obey(&mut job, order),
                Some(_) = death, if !self.orphaned => self.obey(&mut job, None),
                () = Clock::SYSTEM.sleep_until(deadline) => {}
                report = job.read_output() => report.iter().for_each(|it| self.channel.send(it)),
            }
        }
    }

    /// Stays their parent, or the node would inherit them and take them for a dead guard's.
    async fn outlast_children(&mut self) {
        while let Ok(reaped) = rustix::process::wait(WaitOptions::NOHANG) {
            if reaped.is_none() {
                tokio::select! {
                    _ = self.children.recv() => {}
                    order = self.channel.receive(), if !self.orphaned => self.orphaned = order.is_none(),
                }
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
            Some(Order::Brief(_) | Order::Watch { .. } | Order::Start { .. }) => {}
            Some(Order::Dismiss) | None => {
                self.orphaned = true;
                job.supervisor.handle_stop(now, StopReason::Orphaned);
            }
        }
    }
}

/// Connecting to a server takes longer than all the rest of a takeover, so it is done while the
/// wrapper is well.
fn connect_ahead(place: &Place) -> Option<JoinHandle<tenure::Result<Cluster>>> {
    if place.store.starts_with("sqlite:") {
        return None;
    }
    let (store, cluster) = (place.store.clone(), place.cluster.clone());
    Some(tokio::spawn(async move {
        tokio::time::sleep(WARM_UP_AFTER).await;
        let cluster = Store::open(&store).await?.cluster(cluster)?;
        cluster.store().warm_up().await;
        Ok(cluster)
    }))
}

async fn declare_dead(
    place: &Place,
    connection: Option<JoinHandle<tenure::Result<Cluster>>>,
    member: Option<MemberId>,
) -> Result<()> {
    let Some(member) = member else { return Ok(()) };
    if let Some(connection) = connection.filter(JoinHandle::is_finished)
        && let Ok(Ok(cluster)) = connection.await
    {
        cluster.declare_dead(member).await?;
        tokio::time::sleep(LINGER).await;
        return Ok(());
    }
    Ok(Store::open(&place.store).await?.cluster(&place.cluster)?.declare_dead(member).await?)
}

//! Standing in line for one group, owning it, and handing it over.

use std::sync::Arc;
use std::time::Duration;

use tenure_queue::broker::{Charter, Ending};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::GroupOptions;
use super::directory::Directory;
use super::serving::{self, Door};
use super::topology::group_lease;
use crate::node::Chronicle;
use crate::{Name, Successor, Term};

/// How long a new group waits for its preferred node, as a service does.
const LONGEST_COURTESY: Duration = Duration::from_secs(2);
/// An operator's move is on record well within this.
const LEAST_FAILBACK: Duration = Duration::from_secs(1);
/// How long a node that is handing over waits for the store to confirm the release.
const RELEASE_TIME: Duration = Duration::from_secs(3);

pub async fn stand(
    directory: Arc<Directory>,
    options: GroupOptions,
    door: watch::Sender<Option<Door>>,
    stopping: watch::Receiver<bool>,
) {
    let (node, group, lease) = (&directory.node, &options.group, group_lease(&options.group));
    let stop = || async { _ = stopping.clone().wait_for(|&stop| stop).await };
    let (mut was_cut_short, mut chronicle) = (false, Chronicle::new(node.member()));
    tokio::select! {
        () = stop() => return,
        () = give_way(&directory, &options) => {}
    }
    loop {
        let granted = async {
            loop {
                until_fit(&directory, true).await;
                tokio::select! {
                    guard = node.member().acquire(&lease) => break guard,
                    () = until_fit(&directory, false) => {}
                }
            }
        };
        let guard = tokio::select! {
            biased;
            () = stop() => return,
            guard = granted => if let Ok(guard) = guard { guard } else { return },
        };
        let (entrance, visits) = mpsc::unbounded_channel();
        door.send_replace(Some(entrance));
        chronicle.record(&guard);
        node.report_queue_group(group.as_str(), true);
        directory.hurry();
        let resignation = async {
            tokio::select! {
                () = stop() => {}
                () = guard.asked() => {}
                () = until_fit(&directory, false) => {}
                () = fail_back(&directory, &options, &guard) => {}
            }
            door.send_replace(None);
        };
        let charter = Charter {
            patient: was_cut_short || node.has_just_lapsed(),
            ..Charter::new(group.clone(), lease.clone(), guard.token(), options.settings)
        };
        let ending = serving::serve(node, &guard, charter, visits, resignation).await;
        was_cut_short = ending != Some(Ending::Resigned);
        door.send_replace(None);
        _ = timeout(RELEASE_TIME, guard.release()).await;
        node.report_queue_group(group.as_str(), false);
        directory.hurry();
    }
}

/// Lets the preferred node be the first in line, if it starts at about the same time.
async fn give_way(directory: &Directory, options: &GroupOptions) {
    let member = directory.node.member();
    if options.rules.prefer.as_ref().is_some_and(|label| *label != member.label()) {
        let (mut topology, longest) =
            (directory.topology.subscribe(), member.config().duration() / 5);
        let is_taken = topology.wait_for(|it| it.groups.contains_key(&options.group));
        _ = timeout(longest.min(LONGEST_COURTESY), is_taken).await;
    }
}

/// Resolves when whether the node may own a group is as `wanted`.
async fn until_fit(directory: &Directory, wanted: bool) {
    let mut looks = directory.leases.subscribe();
    loop {
        let is_drained = directory.node.is_drained();
        if (!is_drained && !directory.is_out_of_reach()) == wanted {
            return;
        }
        tokio::select! {
            _ = looks.changed() => {}
            () = directory.node.until_drained(!is_drained) => {}
        }
    }
}

/// Asks for a handover to the preferred node once that has been in line for long enough. It never
/// resolves: the request ends the term.
async fn fail_back(directory: &Directory, options: &GroupOptions, term: &Term) {
    let (member, rules) = (directory.node.member(), &options.rules);
    let home = rules.prefer.as_ref().filter(|label| **label != member.label());
    let Some((home, delay)) = home.zip(rules.failback) else { return std::future::pending().await };
    let (mut looks, mut seen) = (directory.leases.subscribe(), None::<(_, Instant)>);
    while looks.changed().await.is_ok() {
        let standby = looks.borrow().iter().find(|it| it.name == *term.name()).and_then(|lease| {
            lease.roster().find(|standby| standby.label() == home).map(|standby| standby.id())
        });
        seen = standby.map(|id| seen.filter(|(old, _)| *old == id).unwrap_or((id, Instant::now())));
        let Some((id, since)) = seen else { continue };
        let left = delay.max(LEAST_FAILBACK).saturating_sub(since.elapsed());
        if !left.is_zero() {
            // The next look may be much further off than that.
            if timeout(left, looks.clone().changed()).await.is_err() {
                directory.hurry();
            }
            continue;
        }
        match member.cluster().is_pinned(&options.group, term.token()).await {
            Ok(true) => break,
            Ok(false) => {
                let successor =
                    Successor::Named(Name::new(id.to_string()).expect("an id is a name"));
                _ = member.cluster().hand_over(term.name(), &successor).await;
            }
            Err(_) => {}
        }
    }
    std::future::pending().await
}

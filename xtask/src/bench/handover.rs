//! From asking a healthy holder to let go, to the start of the successor's command.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::contender::Contender;
use super::report::{Figure, Times};
use super::rig::Rig;
use super::takeover::{SETTLE, etcdctl, start_etcd};
use crate::process::run;
use crate::sql::StoreKind;

/// What starts a handover, once it has been made ready.
enum Trigger {
    /// TERM to the holder's first process.
    Holder,
    /// TERM to its command, since etcdctl passes no signal on.
    Command,
    Operator(Command),
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (url, _etcd) = (rig.fresh_store(StoreKind::Postgres)?, start_etcd(rig)?);
    let [mut stopped, mut stopped_etcd, mut moved, mut moved_etcd] = <[Times; 4]>::default();
    for number in 0..rig.size(20, 2) {
        let [first, second] = &["stopped", "moved"].map(|way| format!("{way}{number}"));
        let etcd_lock = |name: &str| etcdctl(&["lock", name, "--"]);
        stopped.add(round(|| rig.tenure_run(&url, first), || Ok(Trigger::Holder))?);
        stopped_etcd.add(round(|| etcd_lock(first), || Ok(Trigger::Command))?);
        let mut handover = rig.tenure(&url);
        handover.args(["handover", second]);
        moved.add(round(|| rig.tenure_run(&url, second), || Ok(Trigger::Operator(handover)))?);
        moved_etcd.add(round(|| etcd_lock(second), || delete_holder(second))?);
    }
    Ok(vec![
        Figure::race(
            "planned handover, by TERM to the holder",
            &stopped,
            "`etcdctl lock`",
            &stopped_etcd,
        )
        .within_times(1.0),
        Figure::race(
            "planned handover, by `tenure handover`",
            &moved,
            "`etcdctl del`, which leaves the old command running",
            &moved_etcd,
        )
        .within_times(1.0),
    ])
}

fn round(
    locker: impl Fn() -> Command,
    ready: impl FnOnce() -> Result<Trigger>,
) -> Result<Duration> {
    let mut holder = Contender::spawn(locker())?;
    holder.started()?;
    let mut standby = Contender::spawn(locker())?;
    thread::sleep(SETTLE);
    let (trigger, tree) = (ready()?, holder.tree());
    let command = tree.last().context("the holder has ended")?;

    let asked = Instant::now();
    match trigger {
        Trigger::Holder => _ = tree[0].signal(Signal::TERM),
        Trigger::Command => _ = command.signal(Signal::TERM),
        Trigger::Operator(mut operator) => _ = run(&mut operator)?,
    }
    standby.started_after(asked)
}

fn delete_holder(name: &str) -> Result<Trigger> {
    let oldest = ["--sort-by=CREATE", "--order=ASCEND", "--limit=1", "--keys-only"];
    let key = run(etcdctl(&["get", "--prefix", &format!("{name}/")]).args(oldest))?;
    Ok(Trigger::Operator(etcdctl(&["del", key.trim()])))
}

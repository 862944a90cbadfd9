//! From kill -9 of the holder to the start of the successor's command.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use tenure::LeaseConfig;
use tenure_lab::PgBouncer;

use super::AdvisoryLock;
use super::contender::Contender;
use super::report::{Figure, Times, time};
use super::rig::{Rig, side_by_side};
use crate::process::{self, Family, run, wait_until};
use crate::sql::StoreKind;

/// Enough that the 99th percentile is not the worst.
const ROUNDS: usize = 120;
/// SQLite and PgBouncer are timed in one round of so many.
const SELDOM: usize = 6;
/// Each takes most of a lease, so they run side by side.
const ETCD_ROUNDS: usize = 3;
/// For a standby to connect and get in line.
pub const SETTLE: Duration = Duration::from_millis(120);
/// etcd's usual address, which is free in the sandbox.
const ETCD: &str = "http://127.0.0.1:2379";

#[derive(Default)]
struct Takeovers {
    times: Times,
    /// How often the old command was still running when the new one had started.
    overlaps: usize,
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let postgres = rig.fresh_store(StoreKind::Postgres)?;
    let sqlite = rig.fresh_store(StoreKind::Sqlite)?;
    let bouncer = PgBouncer::start(&rig.postgres, &rig.fresh_store(StoreKind::Postgres)?, 4)?;
    let [mut direct, mut advisory, mut file, mut pooled] = <[Takeovers; 4]>::default();
    let poll = LeaseConfig::default().poll_interval();
    for round in 0..rig.size(ROUNDS, 2) {
        let lease = &format!("lease{round}");
        direct.round(poll, || Ok(rig.tenure_run(&postgres, lease)))?;
        advisory.round(Duration::ZERO, || AdvisoryLock::command(&postgres, round))?;
        if round % SELDOM == 0 {
            file.round(poll, || Ok(rig.tenure_run(&sqlite, lease)))?;
            pooled.round(poll, || Ok(rig.tenure_run(&bouncer.url(), lease)))?;
        }
    }
    let _server = start_etcd(rig)?;
    let ttl = format!("--ttl={}", LeaseConfig::DEFAULT_DURATION.as_secs());
    let rounds = side_by_side(0..ETCD_ROUNDS, |round| {
        take_over(poll, || Ok(etcdctl(&["lock", &ttl, &format!("lease{round}"), "--"])))
    })?;
    let overlaps_of_etcd = rounds.iter().filter(|(_, overlap)| *overlap).count();
    let etcd =
        Takeovers { times: rounds.iter().map(|it| it.0).collect(), overlaps: overlaps_of_etcd };

    let race = |store, ours: &Takeovers, peer, theirs: &Takeovers| {
        Figure::race(format!("takeover after kill -9, {store}"), &ours.times, peer, &theirs.times)
    };
    let [our_tail, their_tail] = [&direct, &advisory].map(|it| it.times.percentile(99));
    let tail = Figure::new("takeover after kill -9, PostgreSQL, 99th percentile", time(our_tail))
        .beside(format!("advisory lock: {}", time(their_tail)));
    let under_a_second = pooled.times.worst() < Duration::from_secs(1);
    let ours = overlaps(&[&direct, &file, &pooled]);
    let theirs = format!(
        "advisory lock: {}; `etcdctl lock`: {}",
        overlaps(&[&advisory]),
        overlaps(&[&etcd])
    );
    Ok(vec![
        race("PostgreSQL", &direct, "advisory lock", &advisory).within_times(2.0),
        Figure { ratio: Some(our_tail.div_duration_f64(their_tail)), ..tail }.within_times(5.0),
        race("PostgreSQL", &direct, "`etcdctl lock`", &etcd),
        race("SQLite", &file, "advisory lock", &advisory),
        Figure::new("takeover after kill -9, PgBouncer in transaction mode", &pooled.times)
            .target("worst under 1 s", under_a_second),
        Figure::new("old command still running beside the new", ours)
            .beside(theirs)
            .target("never", direct.overlaps + file.overlaps + pooled.overlaps == 0),
    ])
}

impl Takeovers {
    fn round(&mut self, poll: Duration, locker: impl Fn() -> Result<Command>) -> Result<()> {
        let (time, overlap) = take_over(poll, locker)?;
        self.times.add(time);
        self.overlaps += usize::from(overlap);
        Ok(())
    }
}

/// Also says whether the old command was still running.
fn take_over(poll: Duration, locker: impl Fn() -> Result<Command>) -> Result<(Duration, bool)> {
    let mut holder = Contender::spawn(locker()?)?;
    holder.started()?;
    let standby = Contender::spawn(locker()?)?;
    // The kill falls anywhere between two of the standby's polls.
    thread::sleep(SETTLE + poll.mul_f64(fastrand::f64()));
    kill(holder, standby)
}

/// The time until the standby's command starts, and whether the holder's was still running.
pub fn kill(holder: Contender, mut standby: Contender) -> Result<(Duration, bool)> {
    let tree = holder.tree();
    let command = tree.last().context("the holder has ended")?;

    let killed = Instant::now();
    tree[0].signal(Signal::KILL);
    let time = standby.started_after(killed)?;

    let overlap = process::parent(command.id).is_some();
    tree.iter().for_each(|process| _ = process.signal(Signal::KILL));
    Ok((time, overlap))
}

fn overlaps(all: &[&Takeovers]) -> String {
    let overlaps: usize = all.iter().map(|it| it.overlaps).sum();
    format!("{overlaps} of {}", all.iter().map(|it| it.times.len()).sum::<usize>())
}

pub fn start_etcd(rig: &Rig) -> Result<Family> {
    let mut etcd = Command::new("etcd");
    etcd.args(["--listen-client-urls", ETCD, "--advertise-client-urls", ETCD]);
    etcd.arg("--data-dir").arg(rig.fresh_path()).stdout(Stdio::null()).stderr(Stdio::null());
    let server = Family::spawn(&mut etcd).context("install etcd-server and etcd-client")?;
    run(&mut etcdctl(&["version"])).context("install etcd-client")?;
    wait_until("etcd answers", Duration::from_secs(30), || {
        Ok(run(&mut etcdctl(&["endpoint", "health"])).is_ok())
    })?;
    Ok(server)
}

pub fn etcdctl(arguments: &[&str]) -> Command {
    let mut etcdctl = Command::new("etcdctl");
    etcdctl.env("ETCDCTL_API", "3").args(["--endpoints", ETCD]).args(arguments);
    etcdctl
}

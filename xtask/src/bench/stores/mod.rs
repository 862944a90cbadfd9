//! Each further store: takeover, lock cycles beside its ecosystem's own client, and idle traffic.

mod idle;
mod mysql;
mod subjects;

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use tenure::LeaseConfig;

use self::subjects::Subject;
use super::contender::Contender;
use super::report::{Figure, Rates, Times};
use super::rig::Rig;
use super::{locks, takeover};
use crate::process::{run, wait_until};
use crate::sql::StoreKind;

const TAKEOVERS: usize = 7;

pub fn measure(rig: &Rig, kind: StoreKind) -> Result<Vec<Figure>> {
    let subject = Subject::start(kind)?;
    run(rig.tenure(&subject.url).arg("leases"))?;
    // First, while the server has heard of no other client.
    let idle = idle::measure(rig, &subject)?;
    let cycles = cycles(rig, &subject)?;
    Ok([takeovers(rig, &subject)?].into_iter().chain(cycles).chain(idle).collect())
}

fn takeovers(rig: &Rig, Subject { kind, url, .. }: &Subject) -> Result<Figure> {
    let (mut times, mut overlaps) = (Times::default(), 0);
    for round in 0..rig.size(TAKEOVERS, 2) {
        let lease = &format!("lease{round}");
        let mut holder = Contender::spawn(rig.tenure_run(url, lease))?;
        holder.started()?;
        let standby = Contender::spawn(rig.tenure_run(url, lease))?;
        wait_for_standby(rig, url, lease)?;
        // The kill falls anywhere between two polls of a standby that has no watch.
        let poll = LeaseConfig::default().poll_interval();
        thread::sleep(takeover::SETTLE + poll.mul_f64(fastrand::f64()));
        let (time, overlap) = takeover::kill(holder, standby)?;
        times.add(time);
        overlaps += usize::from(overlap);
    }
    let holds = times.worst() < LeaseConfig::DEFAULT_DURATION / 10 && overlaps == 0;
    let what = format!("takeover after kill -9, {}", kind.name());
    Ok(Figure::new(what, format!("{times}; {overlaps} overlapped"))
        .target("worst under a tenth of the lease, no overlap", holds))
}

fn wait_for_standby(rig: &Rig, url: &str, lease: &str) -> Result<()> {
    wait_until("the standby is in line", Duration::from_secs(60), || {
        let owner = run(rig.tenure(url).args(["owner", lease, "--json"]))?;
        Ok(serde_json::from_str::<serde_json::Value>(&owner)?["standbys"][0].is_string())
    })
}

fn cycles(rig: &Rig, subject: &Subject) -> Result<Vec<Figure>> {
    let (round, rounds, mut figures) = (rig.round() / 2, rig.rounds(), Vec::new());
    let warm_up = rig.size(subject.warm_up, Duration::from_millis(200));
    let many = format!("{} tasks with their own names", subject.tasks);
    // The most clients first, since they warm the server's compiler best.
    for (clients, who) in [(subject.tasks, many.as_str()), (1, "1 client")] {
        let cycles = tenure_lab::Cycles { clients, names: clients, warm_up, round, rounds };
        let theirs = subject.peers.iter().map(|peer| (peer.count)(cycles));
        let theirs = theirs.collect::<Result<Vec<_>>>()?;
        locks::cycles(&subject.url, clients, warm_up / 2)?;
        let ours = (0..rounds).map(|_| locks::cycles(&subject.url, clients, round));
        let ours = rates(ours.collect::<Result<_>>()?);
        for (peer, theirs) in subject.peers.iter().zip(theirs) {
            ensure!(theirs.iter().any(|rate| *rate > 0.0), "{} finished no cycle", peer.name);
            let what = format!("lock cycles on {}, {who}", subject.kind.name());
            let figure = Figure::rates(what, &ours, peer.name, &rates(theirs));
            figures.push(if peer.is_durable { figure.at_least(1.0) } else { figure });
        }
    }
    Ok(figures)
}

fn rates(rounds: Vec<f64>) -> Rates {
    let mut rates = Rates::default();
    rounds.into_iter().for_each(|rate| rates.add(rate));
    rates
}

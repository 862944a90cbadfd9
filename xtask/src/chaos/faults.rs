//! Each kind of fault: how it starts, and how it ends.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use rustix::process::Signal;

use super::fleet::{self, GUARD, WRAPPER};
use super::network::Filter;
use super::workload::Request;
use super::{Lab, journal};
use crate::process::Family;
use crate::sql::{Sql, StoreKind};

/// Wall-clock steps in seconds, from less than a lease to more than a year.
const STEPS: [i64; 5] = [1, 5, 900, 90_000, 40_000_000];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill(Part),
    Freeze(Part),
    Terminate,
    Ask(Request),
    Relay(RelayFault),
    Firewall(Filter),
    StepHostClock,
    StepStoreClock,
    RestartStore,
    CrashStore,
    LockStore,
}

/// Which processes of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Wrapper,
    Guard,
    Both,
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelayFault {
    Hold,
    Blackhole,
    Cut,
    LoseReply,
}

/// What a fault occupies while it lasts. Faults on different targets overlap freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Member(usize),
    Uplink(usize),
    HostClock(usize),
    StoreClock,
    Store,
    Operator,
}

/// A fault in force.
pub struct Injected {
    pub target: Target,
    pub detail: String,
    pub end: End,
}

/// Ends a fault, and says whether it had hit anything.
pub type End = Box<dyn FnOnce(&mut Lab) -> Result<bool>>;

impl Fault {
    pub fn all_for(store: StoreKind) -> Vec<Self> {
        let mut all = Vec::from([Part::Wrapper, Part::Guard, Part::Both].map(Self::Kill));
        all.extend([Part::Wrapper, Part::Guard, Part::Everything].map(Self::Freeze));
        all.extend([Self::Terminate, Self::Ask(Request::Handover), Self::Ask(Request::Release)]);
        all.push(Self::StepHostClock);
        match store {
            // A file has no network, no server, and no clock but its members'.
            StoreKind::Sqlite => all.push(Self::LockStore),
            StoreKind::Postgres => {
                use {Filter::*, RelayFault::*};
                all.extend([Self::StepStoreClock, Self::RestartStore, Self::CrashStore]);
                all.extend([Hold, Blackhole, Cut, LoseReply].map(Self::Relay));
                all.extend([DropBothWays, DropToStore, DropFromStore, Reset].map(Self::Firewall));
            }
        }
        all
    }

    /// How long it lasts, in leases: some end before a lease does, and some after.
    pub fn length(self, lease: Duration, rng: &mut Rng) -> Duration {
        let leases = match self {
            Self::Kill(_) | Self::Terminate => 0.0,
            Self::Ask(_) => 1.5,
            // These stop all work, so most are short.
            Self::RestartStore | Self::CrashStore | Self::LockStore => 1.5 * rng.f64().powi(3),
            Self::StepHostClock | Self::StepStoreClock => 1.0 + 2.0 * rng.f64(),
            Self::Freeze(_) | Self::Relay(_) | Self::Firewall(_) => 0.2 + 1.8 * rng.f64(),
        };
        lease.mul_f64(leases)
    }

    /// `None` if there is nothing to hit just now, or its target is among the `busy`.
    pub fn inject(self, lab: &mut Lab, busy: &[Target], rng: &mut Rng) -> Result<Option<Injected>> {
        let Some(member) = self.pick_member(lab, rng) else { return Ok(None) };
        let host = lab.fleet.members[member].host;
        let (target, mut detail) = match self {
            Self::Kill(_) | Self::Freeze(_) | Self::Terminate => {
                (Target::Member(member), lab.fleet.members[member].name.clone())
            }
            Self::Relay(_) | Self::Firewall(_) => {
                (Target::Uplink(host), lab.hosts[host].name.clone())
            }
            Self::StepHostClock => (Target::HostClock(host), lab.hosts[host].name.clone()),
            Self::StepStoreClock => (Target::StoreClock, "store".into()),
            Self::RestartStore | Self::CrashStore | Self::LockStore => {
                (Target::Store, "store".into())
            }
            Self::Ask(_) => (Target::Operator, lab.hosts[host].name.clone()),
        };
        if busy.contains(&target) {
            return Ok(None);
        }
        let end = match self {
            Self::Kill(part) => signal(lab, member, part, Signal::KILL),
            Self::Freeze(part) => signal(lab, member, part, Signal::STOP),
            Self::Terminate => signal(lab, member, Part::Wrapper, Signal::TERM),
            Self::Ask(request) => ask(lab, host, request, rng)?,
            Self::Relay(fault) => disturb_relay(lab, host, fault)?,
            Self::Firewall(filter) => {
                lab.hosts[host].uplink()?.network.filter(filter)?;
                Box::new(move |lab: &mut Lab| lab.hosts[host].uplink()?.network.clear())
            }
            Self::StepHostClock | Self::StepStoreClock => {
                let step = STEPS[rng.usize(..STEPS.len())] * if rng.bool() { 1 } else { -1 };
                detail += &format!(" by {step:+} s");
                set_clock(lab, target, step)?;
                Box::new(move |lab: &mut Lab| set_clock(lab, target, 0).map(|()| true))
            }
            Self::RestartStore | Self::CrashStore => {
                let server = lab.store.server()?;
                if self == Self::CrashStore {
                    server.crash()?
                } else {
                    server.stop()?
                }
                Box::new(|lab: &mut Lab| lab.store.server()?.start_again().map(|()| true))
            }
            Self::LockStore => {
                let sql = Sql::connect(lab.store.url())?;
                // A frozen member may have the lock already.
                let locked = sql.execute("PRAGMA busy_timeout = 100; BEGIN IMMEDIATE").is_ok();
                Box::new(move |_: &mut Lab| Ok(locked && sql.execute("ROLLBACK").is_ok()))
            }
        };
        Ok(Some(Injected { target, detail, end }))
    }

    /// Mostly one that runs a command, where a fault does most harm.
    fn pick_member(self, lab: &Lab, rng: &mut Rng) -> Option<usize> {
        let any = rng.usize(..5) == 0
            || matches!(self, Self::StepStoreClock | Self::RestartStore | Self::CrashStore);
        let mut members = Vec::from_iter(0..lab.fleet.members.len());
        rng.shuffle(&mut members);
        members
            .into_iter()
            .find(|&member| any || fleet::is_working(&lab.fleet.members[member].tree()))
    }
}

fn signal(lab: &Lab, member: usize, part: Part, signal: Signal) -> End {
    let mut victims = lab.fleet.members[member].tree();
    victims.retain(|process| match part {
        Part::Wrapper => process.depth == WRAPPER,
        Part::Guard => process.depth == GUARD,
        Part::Both => process.depth <= GUARD,
        Part::Everything => true,
    });
    if part == Part::Both {
        // Neither may get to act on the other's death.
        victims.iter().for_each(|process| _ = process.signal(Signal::STOP));
    }
    victims.retain(|process| process.signal(signal));
    Box::new(move |_| {
        if signal == Signal::STOP {
            // Commands first: one that has outlived its lease gets its chance to do harm.
            victims.iter().rev().for_each(|process| _ = process.signal(Signal::CONT));
        }
        Ok(!victims.is_empty())
    })
}

fn ask(lab: &Lab, host: usize, request: Request, rng: &mut Rng) -> Result<End> {
    let log = lab.records.join("operator.log");
    let mut log = File::options().create(true).append(true).open(log)?;
    let arguments = lab.workload.request(request, rng);
    writeln!(log, "at {:?}: {arguments:?}", journal::now())?;
    let mut tenure = lab.hosts[host].tenure();
    let mut operator = Family::spawn(tenure.args(arguments).stdout(log.try_clone()?).stderr(log))?;
    Ok(Box::new(move |_| Ok(operator.0.try_wait()?.is_some_and(|status| status.success()))))
}

fn disturb_relay(lab: &Lab, host: usize, fault: RelayFault) -> Result<End> {
    let relay = &lab.hosts[host].uplink()?.relay;
    let in_use = relay.connections() > 0;
    match fault {
        RelayFault::Hold => relay.freeze(),
        RelayFault::Blackhole => relay.blackhole(),
        RelayFault::Cut => {
            relay.refuse(true);
            relay.cut();
        }
        // The next change of a lease, the next heartbeat, and the next commit of a command.
        RelayFault::LoseReply => [r#""write""#, r#""renew""#, "COMMIT"]
            .iter()
            .for_each(|it| relay.lose_next_reply(it.as_bytes())),
    }
    Ok(Box::new(move |lab| {
        let relay = &lab.hosts[host].uplink()?.relay;
        relay.thaw();
        relay.heal();
        relay.refuse(false);
        Ok(in_use)
    }))
}

fn set_clock(lab: &Lab, target: Target, offset: i64) -> Result<()> {
    match target {
        Target::HostClock(host) => lab.hosts[host].clock.set(offset),
        _ => lab.store.clock()?.set(offset),
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |detail: &dyn fmt::Debug| -> String {
            let spaced = |letter: char| [letter.is_uppercase().then_some(' '), Some(letter)];
            let spaced: String = format!("{detail:?}").chars().flat_map(spaced).flatten().collect();
            spaced.trim().to_lowercase()
        };
        match self {
            Self::Kill(part) => write!(to, "kill: {}", words(part)),
            Self::Freeze(part) => write!(to, "freeze: {}", words(part)),
            Self::Ask(request) => write!(to, "operator: {}", words(request)),
            Self::Relay(fault) => write!(to, "relay: {}", words(fault)),
            Self::Firewall(filter) => write!(to, "firewall: {}", words(filter)),
            plain => to.write_str(&words(plain)),
        }
    }
}

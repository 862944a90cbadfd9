//! Each kind of fault: how it starts, and how it ends.

use std::fmt;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::process::Signal;
use tenure_lab::Relay;

use super::Lab;
use super::fleet::{GUARD, WRAPPER};
use super::network::Filter;
use super::workload::{Order, Request};
use crate::process;
use crate::sql::{Sql, StoreKind};

/// Wall-clock steps in seconds, from less than a lease to more than a year.
const STEPS: [i64; 5] = [1, 5, 900, 90_000, 40_000_000];
/// The longest pause between the deaths of two nodes, in milliseconds: about one recovery.
const LONGEST_RECOVERY: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill(Part),
    Freeze(Part),
    KillCoordinator,
    /// The second dies while the first is being recovered from.
    KillTwoNodes,
    Terminate,
    Reload,
    Ask(Request),
    Relay(RelayFault),
    /// Between a member and those whom it serves.
    Inlet(RelayFault),
    Firewall(Filter),
    StepHostClock,
    StepStoreClock,
    RestartStore,
    CrashStore,
    LockStore,
}

/// Which processes of a member. A node is the wrapper of several guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Wrapper,
    Guard,
    OneGuard,
    Sentinel,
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
    Inlet(usize),
    HostClock(usize),
    StoreClock,
    Store,
    Operator(Request),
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
            StoreKind::Postgres => all.extend([Self::StepStoreClock, Self::RestartStore]),
            StoreKind::Mysql => all.push(Self::StepStoreClock),
            _ => {}
        }
        if store != StoreKind::Sqlite {
            use {Filter::*, RelayFault::*};
            all.push(Self::CrashStore);
            all.extend([Hold, Blackhole, Cut, LoseReply].map(Self::Relay));
            all.extend([DropBothWays, DropToStore, DropFromStore, Reset].map(Self::Firewall));
        }
        all
    }

    /// How long it lasts, in leases: some end before a lease does, and some after.
    pub fn length(self, lease: Duration, rng: &mut Rng) -> Duration {
        let leases = match self {
            // The wrapper is left in peace while it clears up; `Both` is the fault for the other case.
            Self::Kill(Part::Guard | Part::OneGuard) => 0.25,
            Self::Kill(_) | Self::KillCoordinator | Self::KillTwoNodes => 0.0,
            Self::Terminate | Self::Reload => 0.0,
            Self::Ask(_) => 1.5,
            // These stop all work, so most are short.
            Self::RestartStore | Self::CrashStore | Self::LockStore => 1.5 * rng.f64().powi(3),
            Self::StepHostClock | Self::StepStoreClock => 1.0 + 2.0 * rng.f64(),
            Self::Freeze(_) | Self::Relay(_) | Self::Inlet(_) | Self::Firewall(_) => {
                0.2 + 1.8 * rng.f64()
            }
        };
        lease.mul_f64(leases)
    }

    /// `None` if there is nothing to hit just now, or its target is among the `busy`.
    pub fn inject(self, lab: &mut Lab, busy: &[Target], rng: &mut Rng) -> Result<Option<Injected>> {
        let Some(member) = self.pick_member(lab, rng) else { return Ok(None) };
        let host = lab.fleet.members[member].host;
        let (target, mut detail) = self.target(lab, member);
        if busy.contains(&target) {
            return Ok(None);
        }
        let end = match self {
            Self::Kill(part) => signal(lab, member, part, Signal::KILL, rng),
            Self::KillCoordinator => signal(lab, member, Part::Wrapper, Signal::KILL, rng),
            Self::KillTwoNodes => kill_two(lab, member, busy, &mut detail, rng),
            Self::Freeze(part) => signal(lab, member, part, Signal::STOP, rng),
            Self::Terminate => signal(lab, member, Part::Wrapper, Signal::TERM, rng),
            Self::Reload => {
                lab.workload.reconfigure(rng)?;
                signal(lab, member, Part::Wrapper, Signal::HUP, rng)
            }
            Self::Ask(request) => {
                let Some(order) = lab.workload.order(request, rng) else { return Ok(None) };
                ask(lab, host, order)?
            }
            Self::Relay(fault) | Self::Inlet(fault) => disturb_relay(lab, target, fault)?,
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
                lab.store.stop(self == Self::RestartStore)?;
                Box::new(|lab: &mut Lab| lab.store.start_again().map(|()| true))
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

    /// What it occupies when aimed at `member`, and the name of that.
    fn target(self, lab: &Lab, member: usize) -> (Target, String) {
        let host = lab.fleet.members[member].host;
        let host_name = lab.hosts[host].name.clone();
        match self {
            Self::Kill(_)
            | Self::KillCoordinator
            | Self::KillTwoNodes
            | Self::Freeze(_)
            | Self::Terminate
            | Self::Reload => (Target::Member(member), lab.fleet.members[member].name.clone()),
            Self::Relay(_) | Self::Firewall(_) => (Target::Uplink(host), host_name),
            Self::Inlet(_) => (Target::Inlet(host), host_name),
            Self::StepHostClock => (Target::HostClock(host), host_name),
            Self::StepStoreClock => (Target::StoreClock, "store".into()),
            Self::RestartStore | Self::CrashStore | Self::LockStore => {
                (Target::Store, "store".into())
            }
            Self::Ask(request) => (Target::Operator(request), host_name),
        }
    }

    /// Mostly one that has work, where a fault does most harm.
    fn pick_member(self, lab: &Lab, rng: &mut Rng) -> Option<usize> {
        let any = match self {
            Self::KillCoordinator => return coordinator(lab),
            Self::StepStoreClock | Self::RestartStore | Self::CrashStore => true,
            // HUP ends a process that has only just started.
            Self::Reload => false,
            _ => rng.usize(..5) == 0,
        };
        // With no process of Tenure's left to act, nothing ends one that has left its group.
        let disables_all = matches!(self, Self::Kill(Part::Both) | Self::Freeze(Part::Everything));
        let mut members = Vec::from_iter(lab.fleet.members.iter().enumerate());
        members.retain(|(_, member)| !(disables_all && lab.workload.may_stray_on(member.host)));
        rng.shuffle(&mut members);
        let hosts = if any { None } else { lab.workload.working_hosts() };
        let picked = members.into_iter().find(|(_, it)| any || it.has_work(hosts.as_deref()));
        picked.map(|(number, _)| number)
    }
}

fn coordinator(lab: &Lab) -> Option<usize> {
    let host = lab.workload.coordinator()?;
    lab.fleet.members.iter().position(|member| member.host == host)
}

/// The second is the coordinator if it can be, since that is who does the recovering.
fn kill_two(lab: &Lab, first: usize, busy: &[Target], detail: &mut String, rng: &mut Rng) -> End {
    let mut others = Vec::from_iter(0..lab.fleet.members.len());
    rng.shuffle(&mut others);
    let second = coordinator(lab).into_iter().chain(others).find(|&member| {
        let is_up = !lab.fleet.members[member].tree().is_empty();
        member != first && is_up && !busy.contains(&Target::Member(member))
    });
    let Some(second) = second else { return Box::new(|_| Ok(false)) };
    let pause = Duration::from_millis(rng.u64(..LONGEST_RECOVERY));
    *detail += &format!(", and {} after {pause:?}", lab.fleet.members[second].name);
    let first = signal(lab, first, Part::Wrapper, Signal::KILL, rng);
    thread::sleep(pause);
    let second = signal(lab, second, Part::Wrapper, Signal::KILL, rng);
    Box::new(|lab| Ok(first(lab)? && second(lab)?))
}

fn signal(lab: &Lab, member: usize, part: Part, signal: Signal, rng: &mut Rng) -> End {
    let mut victims = lab.fleet.members[member].tree();
    let chosen = match part {
        Part::OneGuard => rng.choice(process::service_guards(&victims)),
        Part::Sentinel => process::sentinel(&victims),
        _ => None,
    };
    victims.retain(|process| match part {
        Part::Wrapper => process.depth == WRAPPER,
        Part::Guard => process.depth == GUARD,
        Part::OneGuard | Part::Sentinel => Some(process.id) == chosen,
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

fn ask(lab: &Lab, host: usize, Order { give, undo }: Order) -> Result<End> {
    let mut command = lab.operator.give(&lab.hosts[host], &give)?;
    Ok(Box::new(move |lab| {
        let done = command.0.try_wait()?.is_some_and(|status| status.success());
        undo.into_iter().for_each(|undo| lab.operator.take_back(undo, done));
        Ok(done)
    }))
}

fn relay_of(lab: &Lab, target: Target) -> Result<&Relay> {
    let relay = match target {
        Target::Uplink(host) => Some(&lab.hosts[host].uplink()?.relay),
        Target::Inlet(host) => lab.workload.inlet(host),
        _ => None,
    };
    relay.context("there is no relay to disturb")
}

fn disturb_relay(lab: &Lab, target: Target, fault: RelayFault) -> Result<End> {
    let relay = relay_of(lab, target)?;
    let in_use = relay.connections() > 0;
    match fault {
        RelayFault::Hold => relay.freeze(),
        RelayFault::Blackhole => relay.blackhole(),
        RelayFault::Cut => {
            relay.refuse(true);
            relay.cut();
        }
        RelayFault::LoseReply => {
            let of_queues = matches!(target, Target::Inlet(_));
            let requests =
                if of_queues { &["COMMIT", "SEND\n"] } else { lab.store.telling_requests() };
            requests.iter().for_each(|it| relay.lose_next_reply(it.as_bytes()));
        }
    }
    Ok(Box::new(move |lab| {
        let relay = relay_of(lab, target)?;
        relay.thaw();
        relay.heal();
        relay.refuse(false);
        Ok(in_use)
    }))
}

fn set_clock(lab: &Lab, target: Target, offset: i64) -> Result<()> {
    match target {
        Target::HostClock(host) => lab.hosts[host].clock.set(offset),
        _ => lab.store.set_clock(offset),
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
            Self::Inlet(fault) => write!(to, "inlet: {}", words(fault)),
            Self::Firewall(filter) => write!(to, "firewall: {}", words(filter)),
            plain => to.write_str(&words(plain)),
        }
    }
}

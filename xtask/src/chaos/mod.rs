//! The fault lab. docs/contributing/fault-lab.md has the method.
//!
//! A [`Workload`] says what to run and judges what came of it. The rest knows only of hosts, of
//! `tenure` processes on them, and of faults.

mod clock;
mod counter;
mod cron;
mod faults;
mod fleet;
mod host;
mod journal;
mod leases;
mod network;
mod nodes;
mod operator;
mod queues;
mod schedule;
mod store;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use fastrand::Rng;
use tenure::Capability;

use self::counter::Plant;
pub use self::counter::Worker;
use self::cron::Cron;
use self::faults::Fault;
use self::fleet::Fleet;
use self::host::Host;
use self::journal::Journal;
use self::leases::Leases;
pub use self::network::Network;
use self::nodes::Nodes;
use self::operator::Operator;
use self::queues::Queues;
use self::schedule::Schedule;
use self::store::Store;
use self::workload::{Audit, Workload};
use crate::cargo;
use crate::sandbox::{Inside, Sandbox};
use crate::sql::StoreKind;

const HOSTS: u8 = 4;
/// Short, so that many faults outlast a lease.
const LEASE_DURATION: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(20);
/// How long a lab without faults may take to show progress.
const PATIENCE: Duration = Duration::from_secs(30);
/// For how many leases the kinds of fault that have hit too seldom are dealt again, after the time is up.
const OVERTIME: u32 = 20;
/// A workload that has not done enough stays under faults for at most this many times as long.
const MOST_STRETCH: u32 = 10;
/// The folder with the history and the logs.
const RECORDS: &str = "records";

#[derive(Debug, Args)]
pub struct Options {
    /// What the hosts run
    #[arg(long, default_value = "leases")]
    workload: WorkloadKind,
    /// The store to start
    #[arg(long, default_value = "postgres")]
    store: StoreKind,
    /// How long to inject faults
    #[arg(long, value_name = "N", default_value = "60")]
    seconds: u32,
    /// For `queues`: how many to pass in that time. Faults go on until they have passed
    #[arg(long, value_name = "N", default_value = "1000000")]
    messages: u64,
    /// Picks the faults and the workload [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Break a promise on purpose, to see the lab fail
    #[arg(long, value_name = "BUG")]
    plant: Option<Plant>,
    /// The tenure to test [default: a fresh debug build]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Keep the history and the logs of a run that passes, too
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum WorkloadKind {
    /// `tenure run` and `tenure lock`
    Leases,
    /// `tenure serve`, with services
    Nodes,
    /// `tenure serve`, with a crontab
    Cron,
    /// `tenure serve`, with clients of its queues
    Queues,
}

/// All that faults act on.
struct Lab {
    fleet: Fleet,
    hosts: Vec<Host>,
    store: Store,
    workload: Box<dyn Workload>,
    operator: Operator,
    journal: Journal,
}

pub fn main(options: &Options) -> Result<ExitCode> {
    let passed = match Inside::enter()? {
        Some(inside) => experiment(options, &inside)?,
        None => launch(options)?,
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn launch(options: &Options) -> Result<bool> {
    ensure!(
        matches!(options.workload, WorkloadKind::Leases) || options.store.has(Capability::Records),
        "{} keeps no records, so it runs only the workload of leases",
        options.store.name()
    );
    let binary = options.binary.clone().map_or_else(|| cargo::build("tenure-cli", "dev"), Ok)?;
    let mut sandbox = Sandbox::new(&std::env::current_exe()?, &binary)?;
    if options.store == StoreKind::Postgres {
        store::use_faked_postgres(&mut sandbox)?;
    }
    let ended = sandbox.run()?;
    let records = ended.folder.path().join(RECORDS);
    if (options.keep || !ended.status.success()) && records.exists() {
        let kept = tempfile::Builder::new().prefix("tenure-chaos-").tempdir()?.keep();
        fs::rename(records, &kept)?;
        println!("history and logs: {}", kept.display());
    }
    Ok(ended.status.success())
}

fn experiment(options: &Options, inside: &Inside) -> Result<bool> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let Options { workload, store, seconds, .. } = options;
    println!("fault lab: {workload:?} on {}, {seconds} s, seed {seed}", store.name());
    let mut rng = Rng::with_seed(seed);
    let records = inside.folder.join(RECORDS);
    fs::create_dir(&records)?;
    let mut lab = Lab::build(options, inside, &records, &mut rng)?;
    let faults = [Fault::all_for(options.store), lab.workload.own_faults()].concat();
    let mut schedule = Schedule::new(faults, rng.fork());

    let stalled = lab.demand_progress("at the start")?;
    ensure!(stalled.is_empty(), "{}; is the machine overloaded?", stalled.join(", "));
    let faulty = Duration::from_secs(options.seconds.into());
    let start = Instant::now();
    // No fault is dealt while a server starts, which takes some of them many leases.
    let elapsed = |lab: &Lab| start.elapsed() - lab.store.time_starting();
    let limit = |lab: &Lab| faulty * if lab.workload.has_done_enough() { 1 } else { MOST_STRETCH };
    while elapsed(&lab) < limit(&lab) {
        schedule.step(&mut lab)?;
        lab.tick()?;
    }
    while !schedule.shortfalls(faulty).is_empty()
        && elapsed(&lab) < faulty + lab.store.lease() * OVERTIME
    {
        schedule.catch_up(&mut lab, faulty)?;
        lab.tick()?;
    }
    let mut violations = lab.workload.audit_faulty_time();
    schedule.heal(&mut lab)?;
    violations.extend(lab.demand_progress("after healing")?);
    violations.extend(lab.demand_order("after healing")?);
    let moves = lab.workload.audit_moves(faulty);
    // The holders may be well and every standby stuck.
    lab.fleet.stop_working(lab.workload.as_ref());
    violations.extend(lab.demand_progress("after the holders were stopped")?);
    violations.extend(lab.demand_order("after the holders were stopped")?);
    violations.extend(lab.demand("unfinished", |workload| workload.wind_down())?);
    lab.fleet.stop_all();
    lab.store.save_log(&records)?;

    let mut work = Vec::new();
    for audit in [lab.workload.audit(faulty), moves] {
        // What was found so far must not be lost with a store that no longer answers.
        let audit = audit.unwrap_or_else(|error| Audit {
            work: Vec::new(),
            violations: vec![format!("no audit: {error:#}")],
        });
        work.extend(audit.work);
        violations.extend(audit.violations);
    }
    violations.extend(lab.fleet.crashes()?);
    violations.extend(schedule.shortfalls(faulty));
    print_table("faults", schedule.counts());
    print_table("work", work);
    print_violations(&violations);
    fs::write(records.join("violations.txt"), violations.join("\n"))?;
    Ok(violations.is_empty())
}

impl Lab {
    fn build(options: &Options, inside: &Inside, records: &Path, rng: &mut Rng) -> Result<Self> {
        let journal = Journal::open(&records.join("history.jsonl"))?;
        let store = Store::start(options.store, inside)?;
        let hosts = (0..HOSTS).map(|number| Host::build(number, &store, inside));
        let hosts: Vec<_> = hosts.collect::<Result<_>>()?;
        let (url, plant) = (store.url(), options.plant);
        let workload: Box<dyn Workload> = match options.workload {
            WorkloadKind::Leases => Box::new(Leases::start(&store, &journal, plant, rng.fork())?),
            WorkloadKind::Cron => Box::new(Cron::start(url, &journal, plant)?),
            WorkloadKind::Nodes => {
                Box::new(Nodes::start(&store, &journal, plant, inside, rng.fork())?)
            }
            WorkloadKind::Queues => {
                Box::new(Queues::start(url, &hosts, &journal, options, rng.fork())?)
            }
        };
        let fleet = Fleet::new(HOSTS.into(), workload.roles(), records, rng);
        let operator = Operator::new(records)?;
        Ok(Self { fleet, hosts, store, workload, operator, journal })
    }

    fn tick(&mut self) -> Result<()> {
        self.fleet.tend(&self.hosts, self.workload.as_ref(), &self.journal)?;
        self.operator.tend(&self.hosts)?;
        thread::sleep(TICK);
        Ok(())
    }

    fn demand_progress(&mut self, when: &str) -> Result<Vec<String>> {
        let since = journal::now();
        self.demand(&format!("no progress {when}"), |workload| workload.stalled(since))
    }

    fn demand_order(&mut self, when: &str) -> Result<Vec<String>> {
        self.demand(&format!("unsettled {when}"), |workload| workload.unsettled())
    }

    /// Waits until there are no `flaws`. Those that outlast its patience are violations of that sort.
    fn demand(
        &mut self,
        sort: &str,
        flaws: impl Fn(&dyn Workload) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        let start = Instant::now();
        loop {
            (0..10).try_for_each(|_| self.tick())?;
            let flaws = flaws(self.workload.as_ref())?;
            if flaws.is_empty() || start.elapsed() > PATIENCE {
                return Ok(flaws.iter().map(|flaw| format!("{sort}: {flaw}")).collect());
            }
            self.operator.take_back_again();
        }
    }
}

fn print_table(title: &str, counts: Vec<(String, usize)>) {
    println!("{title}:");
    counts.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
}

/// A few of each sort; violations.txt has all.
fn print_violations(violations: &[String]) {
    println!("violations: {}", violations.len());
    let mut sorted: Vec<_> = violations.iter().collect();
    let sort = |violation: &str| violation.split(':').next().map(str::to_owned);
    sorted.sort_by_key(|violation| sort(violation));
    for alike in sorted.chunk_by(|one, other| sort(one) == sort(other)) {
        alike.iter().take(5).for_each(|violation| println!("  {violation}"));
        if alike.len() > 5 {
            println!("  and {} more like those", alike.len() - 5);
        }
    }
}

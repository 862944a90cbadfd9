//! The long runs: many seeds of the simulator, one seed with its trace, the model check, or a large
//! cluster.

use std::cell::Cell;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{panic, thread};

use clap::{Parser, Subcommand};
use stateright::{Checker, Expectation, Model};
use tenure_sim::model::{Bounds, LeaseModel};
use tenure_sim::scale::{self, Size};
use tenure_sim::{Tally, queues, replay_command, runs_jobs, runs_nodes, simulate, trace};

/// Failures beyond this many are counted, and not shown.
const SHOWN: usize = 20;

/// Runs Tenure's state machines in a seeded world, and checks its promises.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Print what happens in the run of one seed.
    #[arg(long, conflicts_with = "seeds")]
    trace: bool,
    /// Skip the seeds that run no nodes.
    #[arg(long)]
    nodes_only: bool,
    /// Skip the seeds that run no scheduled jobs.
    #[arg(long, conflicts_with = "nodes_only")]
    jobs_only: bool,
    /// How many threads to use.
    #[arg(long, global = true, default_value = "1")]
    threads: NonZeroUsize,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Check every state of three members within bounds.
    Model {
        /// How many ticks pass; the lease duration is three.
        #[arg(long, default_value_t = 8)]
        ticks: u32,
        /// How many stalls, late requests, releases and losses of history a path has.
        #[arg(long, default_value_t = 1)]
        disturbances: u8,
        /// The last tick in which a disturbance may begin [default: any].
        #[arg(long)]
        onset: Option<u32>,
    },
    /// Run seeds of the world of queues.
    Queues {
        /// The first seed.
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How many seeds to run.
        #[arg(long, default_value_t = 1)]
        seeds: u64,
        /// Print what happens.
        #[arg(long, conflicts_with = "seeds")]
        trace: bool,
    },
    /// Measure a large cluster's load on the store, when idle and in a recovery.
    Scale {
        /// How many nodes.
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(3..=5_000))]
        nodes: u16,
        /// How many services.
        #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u16).range(1..))]
        services: u16,
    },
}

thread_local! {
    static SEED: Cell<Option<u64>> = const { Cell::new(None) };
}

fn main() -> ExitCode {
    let Arguments { seed, seeds, trace: tracing, nodes_only, jobs_only, threads, command } =
        Arguments::parse();
    name_the_seed_of_a_panic();
    let started = Instant::now();
    let passed = match command {
        Some(Command::Model { ticks, disturbances, onset }) => {
            let onset = onset.unwrap_or(ticks);
            check_model(Bounds { ticks, disturbances, onset }, threads.get())
        }
        Some(Command::Queues { seed, seeds, trace }) => {
            run_queues(seed..seed.saturating_add(seeds), trace)
        }
        Some(Command::Scale { nodes, services }) => {
            let figures = scale::measure(Size { nodes: nodes.into(), services: services.into() });
            figures
                .inspect(|it| print!("{it}"))
                .inspect_err(|failure| println!("{failure}"))
                .is_ok()
        }
        None => {
            // A trace is often piped into a reader that stops early.
            if tracing && writeln!(io::stdout(), "{}", trace(seed).trace.join("\n")).is_err() {
                return ExitCode::FAILURE;
            }
            let seeds = seed..seed.saturating_add(seeds);
            let is_wanted =
                |&seed: &u64| runs_jobs(seed) || !jobs_only && (!nodes_only || runs_nodes(seed));
            run_seeds(seeds.filter(is_wanted), threads.get())
        }
    };
    println!("took {:.1?}", started.elapsed());
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A release build aborts on a panic, so the seed has to be told before that.
fn name_the_seed_of_a_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        SEED.get().into_iter().for_each(|seed| eprintln!("replay: {}", replay_command(seed)));
    }));
}

fn run_seeds(seeds: impl Iterator<Item = u64> + Clone + Send, threads: usize) -> bool {
    let (mut tally, violations) = (Tally::default(), AtomicUsize::new(0));
    thread::scope(|scope| {
        let shares = (0..threads).map(|nth| seeds.clone().skip(nth).step_by(threads));
        let workers = shares.map(|share| scope.spawn(|| run_share(share, &violations)));
        for worker in workers.collect::<Vec<_>>() {
            tally += &worker.join().expect("a run catches its own panic");
        }
    });
    let violations = violations.into_inner();
    println!("{tally}{} seeds, {violations} violations", seeds.count());
    violations == 0
}

fn run_share(seeds: impl Iterator<Item = u64>, violations: &AtomicUsize) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        SEED.set(Some(seed));
        let report = simulate(seed);
        tally += &report.tally;
        if let Some(violation) = report.violation
            && violations.fetch_add(1, Ordering::Relaxed) < SHOWN
        {
            println!("seed {seed}: {violation}\n  replay: {}", replay_command(seed));
        }
    }
    tally
}

fn run_queues(seeds: Range<u64>, is_traced: bool) -> bool {
    let (mut counts, mut violations) = (queues::Counts::new(), 0);
    for seed in seeds.clone() {
        let report = queues::simulate(seed, is_traced);
        _ = write!(io::stdout(), "{}", report.trace);
        report
            .counts
            .into_iter()
            .for_each(|(what, count)| *counts.entry(what).or_default() += count);
        violations += usize::from(report.violation.is_some());
        if let Some(violation) = report.violation.filter(|_| violations <= SHOWN) {
            println!("seed {seed}: {violation}\n  replay: {}", queues::replay_command(seed));
        }
    }
    counts.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    println!("{} seeds, {violations} violations", seeds.count());
    violations == 0
}

fn check_model(bounds: Bounds, threads: usize) -> bool {
    let checker = LeaseModel::new(bounds).checker().threads(threads).spawn_dfs().join();
    let mut passed = true;
    for property in checker.model().properties() {
        let verdict = match (property.expectation, checker.discovery(property.name)) {
            (Expectation::Sometimes, Some(_)) => Ok("reached"),
            (Expectation::Sometimes, None) => Err("NOT REACHED".to_owned()),
            (_, None) => Ok("holds"),
            (_, Some(path)) => Err(format!("VIOLATED by {:?}", path.into_actions())),
        };
        passed &= verdict.is_ok();
        println!("{}: {}", property.name, verdict.map_or_else(|failure| failure, str::to_owned));
    }
    println!("{} states within {bounds:?}", checker.unique_state_count());
    passed
}

//! Benchmarks, each beside its peer in the same run. docs/benchmarks.md has the method.
//!
//! To add a row, write a module with a `measure` function and name it in [`Row`].

mod advisory;
mod chart;
mod contender;
mod cron;
mod distance;
mod frozen;
mod growth;
mod handover;
mod idle_node;
mod jms;
mod lock;
mod locks;
mod many_leases;
mod memory;
mod node_recovery;
mod queues;
mod report;
mod results;
mod rig;
mod rows;
mod store_load;
mod stores;
mod takeover;
mod trio;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};

pub use self::advisory::AdvisoryLock;
pub use self::growth::Grow;
pub use self::locks::LockLoop;
use self::report::Figure;
use self::results::{Measured, Results};
use self::rig::Rig;
use self::rows::Row;
use crate::cargo;
use crate::sandbox::{Inside, Sandbox};

/// Tells a sandbox which row is its own.
const ROW: &str = "XTASK_ROW";
/// Where in its folder a sandbox leaves the figures.
const FIGURES: &str = "figures.json";

#[derive(Debug, Args)]
pub struct Options {
    /// What to measure [default: all but false-takeovers]
    #[arg(value_name = "ROW")]
    rows: Vec<Row>,
    /// The tenure to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Do little work, and build nothing if given --binary. It tries the rows; the figures mean nothing
    #[arg(long)]
    small: bool,
    /// Do not build this program optimised, though the rows of the library run in it
    #[arg(long, requires = "binary")]
    no_build: bool,
    /// Keep each row's figures, the table and the chart here, and leave docs/ alone [default:
    /// target/bench, and the chart in docs/performance.svg]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
    /// Measure nothing, and make the table and the chart from the figures that are kept
    #[arg(long, conflicts_with = "rows")]
    report: bool,
}

pub fn main(options: &Options) -> Result<ExitCode> {
    if let Some(inside) = Inside::enter()? {
        return measure_inside(inside, options.small).map(|()| ExitCode::SUCCESS);
    }
    let results = Results::open(options.results.as_deref(), options.small)?;
    let measured = options.report || measure_all(options, &results)?;
    let [table, chart] = results.publish()?;
    eprintln!("wrote {} and {}", table.display(), chart.display());
    Ok(if measured { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// False if some row failed. Each has a sandbox of its own, so that none can spoil the next.
fn measure_all(options: &Options, results: &Results) -> Result<bool> {
    let binary =
        options.binary.clone().map_or_else(|| cargo::build("tenure-cli", "release"), Ok)?;
    let as_it_is = options.no_build || options.small || !cfg!(debug_assertions);
    let xtask = if as_it_is { env::current_exe()? } else { cargo::build("xtask", "release")? };
    // Copies, so that a build during the run changes nothing.
    let programs = tempfile::tempdir()?;
    let [own_xtask, own_binary] = ["xtask", "tenure"].map(|name| programs.path().join(name));
    fs::copy(xtask, &own_xtask)?;
    fs::copy(&binary, &own_binary).with_context(|| binary.display().to_string())?;

    println!("{}", report::HEADER);
    let mut all_measured = true;
    for row in if options.rows.is_empty() { Row::usual() } else { options.rows.clone() } {
        let (start, mut sandbox) = (Instant::now(), Sandbox::new(&own_xtask, &own_binary)?);
        sandbox.env(ROW, Path::new(&row.name()));
        let measured = match row.prepare(&mut sandbox) {
            Ok(()) => read_figures(sandbox.run()?.folder.path()),
            Err(error) => Err(error),
        };
        let measured = measured.unwrap_or_else(|error| {
            eprintln!("{}: {error:#}", row.name());
            all_measured = false;
            let figure = Figure::new(format!("`{}`", row.name()), "**could not be measured**");
            Measured { machine: String::new(), load: String::new(), figures: vec![figure] }
        });
        measured.figures.iter().for_each(|figure| println!("{figure}"));
        results.keep(row, &measured)?;
        eprintln!("{} took {:.0?}", row.name(), start.elapsed());
    }
    Ok(all_measured)
}

fn read_figures(folder: &Path) -> Result<Measured> {
    Ok(serde_json::from_slice(&fs::read(folder.join(FIGURES)).ok().context("no figures")?)?)
}

fn measure_inside(inside: Inside, small: bool) -> Result<()> {
    let row = Row::from_str(&env::var(ROW)?, false).map_err(|error| anyhow!(error))?;
    give_up_after(row.patience());
    let (file, machine, load) = (inside.folder.join(FIGURES), report::machine()?, report::load()?);
    let figures = row.measure(&Rig::start(inside, small)?)?;
    Ok(fs::write(file, serde_json::to_vec(&Measured { machine, load, figures })?)?)
}

fn give_up_after(patience: Duration) {
    thread::spawn(move || {
        thread::sleep(patience);
        eprintln!("gave up after {patience:?}");
        std::process::exit(1);
    });
}

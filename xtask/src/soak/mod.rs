//! A long run under a steady mixed load, in which nothing may grow. docs/benchmarks.md has the method.

mod load;
mod site;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use clap::Args;

use self::load::Load;
use self::site::Site;
use self::verdict::Sample;
use crate::cargo;
use crate::sandbox::{Inside, Sandbox};

/// In each third of the run.
const SAMPLES: u32 = 40;

#[derive(Debug, Args)]
pub struct Options {
    /// How long it lasts. The first third is for warming up, and PostgreSQL needs some minutes of that
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// The tenure to run [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn main(options: &Options) -> Result<ExitCode> {
    let passed = match Inside::enter()? {
        Some(inside) => soak(inside, Duration::from_secs(60) * options.minutes)?,
        None => {
            let binary = options.binary.clone();
            let binary = binary.map_or_else(|| cargo::build("tenure-cli", "release"), Ok)?;
            Sandbox::new(&env::current_exe()?, &binary)?.run()?.status.success()
        }
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn soak(inside: Inside, length: Duration) -> Result<bool> {
    let site = Arc::new(Site::start(inside)?);
    let load = Load::start(&site)?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    for number in 0..=3 * SAMPLES {
        let due = length * number / (3 * SAMPLES);
        thread::sleep(due.saturating_sub(start.elapsed()));
        let sample = Sample { at: start.elapsed(), levels: site.levels()?, work: load.work()? };
        if number % (SAMPLES / 10) == 0 {
            eprintln!("{sample}");
        }
        samples.push(sample);
    }
    let (table, holds) = verdict::judge(&samples);
    let failures = load.failures();
    println!("{table}\n\n{failures} calls failed.");
    let passed = holds && failures == 0;
    if !passed {
        eprintln!("{}", site.log());
    }
    println!("The soak {}.", if passed { "passed" } else { "failed" });
    Ok(passed)
}

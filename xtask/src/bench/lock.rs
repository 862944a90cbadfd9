//! The whole life of a process that takes a free lock, runs `true`, and lets go.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::report::{Figure, Times};
use super::rig::Rig;
use crate::sql::StoreKind;

const WARM_UP: usize = 10;
const ROUNDS: usize = 300;

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut tenure = rig.tenure(&rig.fresh_store(StoreKind::Sqlite)?);
    tenure.args(["lock", "x", "--", "true"]);
    let mut flock = Command::new("flock");
    flock.arg(rig.fresh_path()).arg("true");

    let (mut ours, mut theirs) = (Times::default(), Times::default());
    for round in 0..WARM_UP + rig.size(ROUNDS, 10) {
        let pair = (time(&mut tenure)?, time(&mut flock)?);
        if round >= WARM_UP {
            ours.add(pair.0);
            theirs.add(pair.1);
        }
    }
    let figure = Figure::race("`tenure lock x -- true`, SQLite", &ours, "`flock`", &theirs);
    Ok(vec![figure.within_times(4.0)])
}

fn time(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
    let taken = start.elapsed();
    ensure!(status.success(), "{} ended with {status}", command.get_program().display());
    Ok(taken)
}

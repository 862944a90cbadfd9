//! Processes that all want one name, again and again.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use tenure::{LeaseConfig, Member, Store};

use crate::process::Family;

/// For all the processes to get in line, before the counting begins.
const RUN_UP: Duration = Duration::from_millis(300);

/// One process of a [`Line`]. For each time that it reads, it takes turns until then, and prints them.
#[derive(Debug, Args)]
pub struct LockLoop {
    url: String,
}

/// By the host's monotonic clock.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Turn {
    process: u32,
    asked: Duration,
    /// When the store had confirmed its place in line.
    in_line: Duration,
    granted: Duration,
}

pub struct Line {
    url: String,
    processes: Vec<(Family, Lines<BufReader<ChildStdout>>)>,
}

pub struct Round {
    /// Grants a second that went to another process than the one before.
    pub rate: f64,
    pub grants: usize,
    /// How many were in line before another had asked, and yet came after it.
    pub overtaken: usize,
}

impl Line {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), processes: Vec::new() }
    }

    pub fn grow_to(&mut self, processes: usize) -> Result<()> {
        while self.processes.len() < processes {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["lock-loop", &self.url]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut family = Family::spawn(&mut command)?;
            let mut lines = BufReader::new(family.0.stdout.take().context("no pipe")?).lines();
            lines.next().context("a process could not join")??;
            self.processes.push((family, lines));
        }
        Ok(())
    }

    pub fn round(&mut self, time: Duration) -> Result<Round> {
        let from = now() + RUN_UP;
        let until = from + time;
        for (family, _) in &mut self.processes {
            writeln!(family.0.stdin.as_mut().context("no pipe")?, "{}", until.as_micros())?;
        }
        let mut turns: Vec<Turn> = Vec::new();
        for (_, lines) in &mut self.processes {
            let printed = lines.next().context("a process has ended")??;
            turns.extend(serde_json::from_str::<Vec<Turn>>(&printed)?);
        }
        turns.sort_by_key(|turn| turn.granted);
        let hand_offs = turns.windows(2).filter(|pair| pair[0].process != pair[1].process);
        let counted = hand_offs.filter(|pair| (from..until).contains(&pair[1].granted)).count();
        let rate = counted as f64 / time.as_secs_f64();
        Ok(Round { rate, grants: turns.len(), overtaken: overtaken(&turns) })
    }
}

/// Of turns in the order of their grants.
fn overtaken(turns: &[Turn]) -> usize {
    let mut latest_served = Duration::ZERO;
    let is_overtaken = |turn: &&Turn| {
        latest_served = latest_served.max(turn.asked);
        latest_served > turn.in_line
    };
    turns.iter().filter(is_overtaken).count()
}

impl LockLoop {
    pub fn main(&self) -> Result<()> {
        let runtime = crate::runtime()?;
        let member = runtime.block_on(async {
            let cluster = Store::open(&self.url).await?.cluster("default")?;
            cluster.join("bench", LeaseConfig::default()).await
        })?;
        println!("joined");
        for line in io::stdin().lines() {
            let turns =
                runtime.block_on(take_turns(&member, Duration::from_micros(line?.parse()?)));
            println!("{}", serde_json::to_string(&turns?)?);
        }
        Ok(())
    }
}

async fn take_turns(member: &Member, until: Duration) -> Result<Vec<Turn>> {
    let (process, mut turns) = (std::process::id(), Vec::new());
    while now() < until {
        let (asked, standby) = (now(), member.stand_by("contended")?);
        standby.obstacle().await;
        let (in_line, guard) = (now(), standby.granted().await?);
        turns.push(Turn { process, asked, in_line, granted: now() });
        guard.release().await?;
    }
    Ok(turns)
}

fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_waiter_that_was_in_line_before_another_asked_can_be_overtaken() {
        let turn = |times: [u64; 3]| {
            let [asked, in_line, granted] = times.map(Duration::from_millis);
            Turn { process: 0, asked, in_line, granted }
        };
        assert_eq!(overtaken(&[turn([2, 3, 5]), turn([1, 4, 6])]), 0);
        assert_eq!(overtaken(&[turn([3, 4, 5]), turn([1, 2, 6])]), 1);
    }
}

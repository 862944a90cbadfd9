//! The peer in a failover: two ActiveMQ brokers on one KahaDB folder, and the failover client.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::bench::jms::CLASS_PATH;
use crate::bench::report::Times;
use crate::bench::rig::Rig;
use crate::process::{Family, run};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/activemq/Pair.java");
/// The sandbox has a network of its own, so these are free.
const BROKERS: [&str; 2] = ["tcp://127.0.0.1:61616", "tcp://127.0.0.1:61617"];
/// For a broker that has begun to start to reach the lock.
const SETTLE: Duration = Duration::from_millis(1500);

struct Program {
    family: Family,
    lines: Lines<BufReader<ChildStdout>>,
}

/// From kill -9 of the active broker until the client has sent a message and got it back.
pub fn pauses(rig: &Rig) -> Result<Times> {
    let libraries = env::var(CLASS_PATH).context("clients/jms was not built")?;
    let (classes, data) = (rig.fresh_path(), rig.fresh_path().display().to_string());
    run(Command::new("javac").args(["-proc:none", "-cp", &libraries, SOURCE, "-d"]).arg(&classes))?;
    let class_path = format!("{}:{libraries}", classes.display());
    let broker = |number: usize| -> Result<Program> {
        let mut broker = Program::start(&class_path, &["broker", BROKERS[number % 2], &data])?;
        broker.expect("starting").and(Ok(broker))
    };
    let eager = "initialReconnectDelay=10&useExponentialBackOff=false";
    let url = format!("failover:({})?{eager}", BROKERS.join(","));
    let (mut active, mut client) = (broker(0)?, Program::start(&class_path, &["client", &url])?);
    client.echo("first")?;

    let mut pauses = Times::default();
    for round in 1..=rig.rounds() {
        let standby = broker(round)?;
        thread::sleep(SETTLE);
        client.echo(&format!("before {round}"))?;
        let killed = Instant::now();
        active.family.0.kill()?;
        client.echo(&format!("after {round}"))?;
        pauses.add(killed.elapsed());
        active = standby;
    }
    Ok(pauses)
}

impl Program {
    fn start(class_path: &str, arguments: &[&str]) -> Result<Self> {
        let mut java = Command::new("java");
        java.args(["-Xmx512m", "-cp", class_path, "Pair"]).args(arguments);
        let java = java.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut family = Family::spawn(java)?;
        let lines = BufReader::new(family.0.stdout.take().context("no pipe")?).lines();
        Ok(Self { family, lines })
    }

    fn echo(&mut self, line: &str) -> Result<()> {
        writeln!(self.family.0.stdin.as_mut().context("no pipe")?, "{line}")?;
        self.expect(line)
    }

    fn expect(&mut self, line: &str) -> Result<()> {
        let found = self.lines.by_ref().map_while(Result::ok).any(|printed| printed == line);
        ensure!(found, "ActiveMQ's program ended before it printed '{line}'");
        Ok(())
    }
}

//! Other ecosystems' own clients, built by `install` from the folder `peers`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use crate::process::{PATIENCE, command, run};
use crate::tools::tool;
use crate::{KubeApi, java};

/// A foreign participant in an election. It ends when dropped, or when this process does.
///
/// It prints `joined`, `leader`, `follower` and `resigned`. client-go's also prints `sees ID` for
/// each new holder.
pub struct Elector {
    child: Child,
    output: Receiver<String>,
    lines: Vec<String>,
    /// Which lines [`Elector::wait_for`] has returned for.
    awaited: Vec<usize>,
    errors: tempfile::NamedTempFile,
}

impl Elector {
    /// Starts a Curator `LeaderLatch` at `path`, and waits until its node exists. `hosts` may end
    /// in a chroot, and `digest` is `user:password`.
    pub fn curator(
        hosts: &str,
        path: &str,
        id: &str,
        session: Duration,
        digest: Option<&str>,
    ) -> Result<Self> {
        Self::start(curator("Latch")?.args([hosts, path, id, &millis(session)]).args(digest))
    }

    /// Starts a client-go elector for the Lease `name`. `lease` is a whole number of seconds.
    pub fn client_go(
        api: &KubeApi,
        namespace: &str,
        name: &str,
        id: &str,
        lease: Duration,
    ) -> Result<Self> {
        Self::start(client_go("elect", api, namespace)?.args([name, id, &millis(lease)]))
    }

    fn start(program: &mut Command) -> Result<Self> {
        let errors = tempfile::NamedTempFile::new()?;
        program.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen()?);
        let mut child = program.spawn()?;
        let printed = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sender, output) = mpsc::channel();
        thread::spawn(move || {
            printed.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut elector = Self { child, output, lines: Vec::new(), awaited: Vec::new(), errors };
        elector.wait_for("joined")?;
        Ok(elector)
    }

    /// Waits for a line. Each line that is printed satisfies one call.
    pub fn wait_for(&mut self, line: &str) -> Result<()> {
        self.next(line, |printed| printed == line).map(drop)
    }

    fn next(&mut self, what: &str, matches: impl Fn(&str) -> bool) -> Result<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let is_new = |index: &usize| !self.awaited.contains(index);
            let found = (0..self.lines.len()).filter(is_new).find(|&at| matches(&self.lines[at]));
            if let Some(index) = found {
                self.awaited.push(index);
                return Ok(self.lines[index].clone());
            }
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => self.lines.push(line),
                Err(_) => {
                    let errors = std::fs::read_to_string(self.errors.path())?;
                    bail!("the elector did not print '{what}', but {:?}\n{errors}", self.lines)
                }
            }
        }
    }

    /// All that it has printed.
    pub fn lines(&mut self) -> &[String] {
        self.lines.extend(self.output.try_iter());
        &self.lines
    }

    /// Whether its last word on the matter was `leader`.
    pub fn is_leader(&mut self) -> bool {
        let is_change =
            |line: &&String| matches!(line.as_str(), "leader" | "follower" | "resigned");
        self.lines().iter().rfind(is_change).is_some_and(|line| line == "leader")
    }

    /// Curator only: the ids of those in the election, the leader first.
    pub fn participants(&mut self) -> Result<Vec<String>> {
        self.order("participants")?;
        let line = self.next("participants", |line| line.starts_with("participants\t"))?;
        Ok(line.split_terminator('\t').skip(1).map(String::from).collect())
    }

    /// Curator only: the id of the leader.
    pub fn leader(&mut self) -> Result<String> {
        const LED_BY: &str = "led by\t";
        self.order("leader")?;
        Ok(self.next(LED_BY, |line| line.starts_with(LED_BY))?.split_off(LED_BY.len()))
    }

    /// Leaves the election cleanly, and keeps running.
    pub fn resign(&mut self) -> Result<()> {
        self.order("resign")?;
        self.wait_for("resigned")
    }

    /// Enters the election again after [`Elector::resign`].
    pub fn join(&mut self) -> Result<()> {
        self.order("join")?;
        self.wait_for("joined")
    }

    fn order(&mut self, order: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("the elector has ended")?, "{order}")?)
    }

    /// Stops it with SIGSTOP, or lets it go on.
    pub fn set_frozen(&mut self, frozen: bool) -> Result<()> {
        anyhow::ensure!(self.child.try_wait()?.is_none(), "the elector has ended");
        let signal = if frozen { Signal::STOP } else { Signal::CONT };
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }
}

impl Drop for Elector {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// Counts how many times a second an ecosystem's own clients take and release their lock.
#[derive(Clone, Copy)]
pub struct Cycles {
    /// Each has a connection of its own, unless its own name lets it do better on a shared one.
    pub clients: usize,
    /// As many as there are clients, or 1 to have them contend.
    pub names: usize,
    /// How long they cycle before the count begins. Java needs some seconds.
    pub warm_up: Duration,
    /// How long each count lasts.
    pub round: Duration,
    /// How many rates to return.
    pub rounds: usize,
}

impl Cycles {
    /// With Curator's `InterProcessMutex`.
    pub fn curator(self, hosts: &str) -> Result<Vec<f64>> {
        self.count_both_ways(curator("Cycles")?.arg(hosts))
    }

    /// With the `Mutex` of etcd's concurrency package.
    pub fn etcd_go(self, hosts: &str) -> Result<Vec<f64>> {
        self.count_both_ways(command(tool("etcd-go")?.join("etcd-go")).arg(hosts))
    }

    /// With client-go's `LeaseLock`, sending what its elector sends.
    pub fn client_go(self, api: &KubeApi) -> Result<Vec<f64>> {
        self.count(&mut client_go("cycles", api, "default")?)
    }

    /// With a program that takes the fields as its last arguments and prints the rates.
    pub(crate) fn count(self, program: &mut Command) -> Result<Vec<f64>> {
        program.args([self.clients, self.names].map(|number| number.to_string()));
        program.args([self.warm_up, self.round].map(millis)).arg(self.rounds.to_string());
        rates(program)
    }

    fn count_both_ways(self, program: &mut Command) -> Result<Vec<f64>> {
        let apart = self.count(program)?;
        if self.clients == 1 || self.names < self.clients {
            return Ok(apart);
        }
        let shared = rates(program.env("SHARE", "1"))?;
        Ok(if shared.iter().sum::<f64>() > apart.iter().sum() { shared } else { apart })
    }
}

fn rates(program: &mut Command) -> Result<Vec<f64>> {
    run(program)?.lines().map(|rate| Ok(rate.parse()?)).collect()
}

fn curator(main_class: &str) -> Result<Command> {
    let mut java = command("java");
    java.env("LANG", "C.UTF-8").args(java::arguments(
        512,
        &java::class_path("curator")?,
        main_class,
    ));
    Ok(java)
}

fn client_go(mode: &str, api: &KubeApi, namespace: &str) -> Result<Command> {
    let mut program = command(tool("client-go")?.join("client-go"));
    program.arg(mode).arg(api.kubeconfig("admin")).arg(namespace);
    Ok(program)
}

fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}

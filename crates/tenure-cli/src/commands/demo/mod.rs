//! `demo`: three real nodes on a temporary store, and the death of their leader.

mod audience;
mod report;
mod stage;
mod traffic;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tenure::cron::{Outcome, RunRecord, Timestamp};
use tenure::node::{NodeState, Overview};
use tenure::queue::{Client, ClientOptions};
use tenure::{Cluster, Escaped, LeaseConfig, Name, Store, format_duration};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};

use self::audience::Audience;
use self::report::{Report, Start, millis, tally};
use self::stage::Stage;
use self::traffic::{Ledger, PER_SECOND, QUEUE};
use crate::args::Global;
use crate::failure::{self, Failure, Result};
use crate::output;
use crate::signals::Signals;

const NODES: [&str; 3] = ["a", "b", "c"];
/// As in `tenure.toml`.
const CLUSTER: &str = "demo";
/// Long enough to open the console, and watch the kill there.
const TIME_TO_LOOK: Duration = Duration::from_secs(30);
/// A node coordinates only once it has been up this long, which is no part of a takeover's time.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// For each step.
const PATIENCE: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(50);

struct Demo<'a> {
    stage: &'a mut Stage,
    audience: Audience,
    cluster: Cluster,
    starts: Lines<BufReader<pipe::Receiver>>,
    ledger: &'a RefCell<Ledger>,
}

pub async fn demo(global: &Global) -> Result<u8> {
    let Global { store, config, cluster, id, json, .. } = global;
    if store.is_some() || config.is_some() || cluster.is_some() || id.is_some() {
        return Err(Failure::usage(
            "the demo has a store and nodes of its own; leave out --store, --config, --cluster and \
             --id, or try a store with `tenure doctor`",
        ));
    }
    let mut signals = Signals::catch()?;
    let (mut stage, printed) = Stage::new()?;
    let is_over = Cell::new(false);
    let outcome = tokio::select! {
        outcome = play(&mut stage, printed, Audience::new(*json), &is_over) => outcome,
        signal = signals.ending() => match is_over.get() {
            true => Ok(()),
            false => Err(Failure::silent(failure::of_signal(signal))),
        },
    };
    outcome.and(stage.clear().await)?;
    if !json {
        output::prose("The nodes and their store are gone. `tenure --help` shows where to go on.")?;
    }
    Ok(failure::DONE)
}

async fn play(
    stage: &mut Stage,
    printed: pipe::Receiver,
    audience: Audience,
    is_over: &Cell<bool>,
) -> Result<()> {
    audience.tell("Starting three nodes, a, b and c, on a temporary SQLite store.")?;
    let cluster = Store::open(&stage.store()).await?.cluster(CLUSTER)?;
    let (ledger, starts) = (RefCell::default(), BufReader::new(printed).lines());
    let mut demo = Demo { stage, audience, cluster, starts, ledger: &ledger };
    let (first, client) = demo.assemble().await?;
    let story = async {
        tokio::join!(demo.introduce(&first), sleep(SETTLING_TIME)).0?;
        let report = demo.kill_the_leader(first).await?;
        demo.conclude(&report).await?;
        is_over.set(true);
        demo.audience.prompt("Press Enter to end the demo.").await
    };
    tokio::select! {
        told = story => told,
        Err(failure) = traffic::flow(&client, &ledger) => Err(failure),
    }
}

impl Demo<'_> {
    /// The first node starts alone, so that it has all the work to lose.
    async fn assemble(&mut self) -> Result<(Start, Client)> {
        self.stage.start(NODES[0])?;
        let first = self.next_start().await?;
        self.until("the first node to lead", async || {
            let topology = self.cluster.queue_topology().await?;
            let has_queues = topology.groups.values().any(|seat| seat.owner.is_some());
            Ok(self.overview().await?.coordinator.filter(|_| has_queues))
        })
        .await?;
        NODES[1..].iter().try_for_each(|label| self.stage.start(label))?;
        let servers = self.until("the other nodes", async || {
            let nodes = self.overview().await?.nodes;
            let active = nodes.iter().filter(|node| node.state == NodeState::Active).count();
            let servers = self.cluster.queue_topology().await?.servers;
            Ok((active == NODES.len()).then_some(servers))
        });
        let options = ClientOptions::new(servers.await?.into_iter().map(|it| it.address));
        Ok((first, Client::connect(options).await?))
    }

    async fn introduce(&mut self, Start { node, process, .. }: &Start) -> Result<()> {
        self.success_after(Timestamp::UNIX_EPOCH).await?;
        self.until("messages", async || Ok((self.ledger.borrow().sent >= 10).then_some(())))
            .await?;
        let rows = [
            ["service", "relay", &format!("runs on {node}, as process {process}")],
            ["job", "report", "runs every second, on one of the nodes"],
            ["queue", QUEUE, &format!("is on {node}, and gets {PER_SECOND} messages a second")],
        ];
        self.audience.show(["WORK", "NAME", "NOW"], rows.map(|row| row.map(str::to_owned)))?;
        self.audience.tell("The console is at:")?;
        self.audience.offer(self.console().await?)?;
        if self.audience.is_person() {
            let store = self.stage.store();
            let store = shlex::try_quote(&store).map_err(Failure::usage)?;
            self.audience.tell("Every command works too, in another terminal:")?;
            self.audience
                .offer(format!("tenure status --cluster {CLUSTER} --store {}", Escaped(&store)))?;
        }
        let wait = format_duration(TIME_TO_LOOK);
        let prompt =
            format!("Open the console, and watch: the leader is killed in {wait}, or on Enter.");
        timeout(TIME_TO_LOOK, self.audience.prompt(prompt)).await.unwrap_or(Ok(()))
    }

    async fn kill_the_leader(&mut self, mut before: Start) -> Result<Report> {
        // The user may have moved the service meanwhile.
        while let Some(Ok(Some(line))) = self.starts.next_line().now_or_never() {
            before = Start::parse(&line).unwrap_or(before);
        }
        let (killed_at, since) = (Timestamp::now(), Instant::now());
        let process = self.stage.kill(&before.node)?;
        let messages_queued_at_kill = {
            let mut ledger = self.ledger.borrow_mut();
            ledger.outage = Some((since, None));
            ledger.missing(ledger.sent)
        };
        self.audience.tell(format!("Killed {}, the leader: kill -9 {process}", before.node))?;
        let after = self.next_start().await?;
        let takeover = since.elapsed();

        let pause = async || Ok(self.ledger.borrow().outage.and_then(|(_, pause)| pause));
        let pause = self.until("the queue to move", pause).await?;
        let (job_node, runs) = self.success_after(killed_at).await?;
        let messages_sent = self.ledger.borrow().sent;
        let missing = || self.ledger.borrow().missing(messages_sent);
        // Whatever has not arrived by the end of the wait is reported as lost.
        _ = self.until("every message", async || Ok((missing() == 0).then_some(()))).await;
        Ok(Report {
            before,
            after,
            takeover_ms: millis(takeover),
            queue_pause_ms: millis(pause),
            messages_sent,
            messages_queued_at_kill,
            messages_lost: missing(),
            messages_repeated: self.ledger.borrow().duplicates,
            ticks: tally(&runs),
            job_node,
        })
    }

    async fn conclude(&self, report: &Report) -> Result<()> {
        if self.audience.wants_json {
            output::json(report)?;
        }
        self.audience.show(["WORK", "AFTER THE KILL"], report.rows())?;
        if !report.is_sound() {
            let cause = "the takeover broke a promise; unless you purged the queue, this is a bug";
            return Err(Failure::new(failure::OTHER, cause));
        }
        self.audience.tell(format!(
            "Only the node died, so its guard stopped the command and told the store at once. When \
             a whole host fails, the others wait for its lease to run out: {} by default.",
            format_duration(LeaseConfig::DEFAULT_DURATION)
        ))?;
        if self.audience.is_person() {
            self.audience
                .tell("The other two nodes go on. The console shows what moved, and why:")?;
            self.audience.offer(self.console().await?)?;
        }
        Ok(())
    }

    /// That of the last live node, which is not the one to be killed.
    async fn console(&self) -> Result<String> {
        let nodes = self.overview().await?.nodes;
        let live = nodes.into_iter().rfind(|node| node.state != NodeState::Down);
        Ok(format!("{}/", Escaped(&live.and_then(|node| node.address).unwrap_or_default())))
    }

    async fn overview(&self) -> Result<Overview> {
        Ok(self.cluster.controller()?.overview().await?)
    }

    async fn next_start(&mut self) -> Result<Start> {
        let line = timeout(PATIENCE, self.starts.next_line()).await;
        let start = line.ok().transpose()?.flatten().and_then(|line| Start::parse(&line));
        start.ok_or_else(|| self.gave_up("the service to start"))
    }

    /// Where the first tick after `instant` succeeded, and every tick through that one.
    async fn success_after(&self, instant: Timestamp) -> Result<(Name, Vec<RunRecord>)> {
        self.until("the job to run", async || {
            let mut runs = self.cluster.cron()?.runs(None, usize::MAX).await?;
            let is_it =
                |run: &&RunRecord| run.scheduled > instant && run.outcome == Outcome::Succeeded;
            let first = runs.iter().filter(is_it).min_by_key(|run| run.scheduled).cloned();
            Ok(first.and_then(|first| {
                runs.retain(|run| run.scheduled <= first.scheduled);
                Some((first.node?, runs))
            }))
        })
        .await
    }

    async fn until<T>(&self, what: &str, look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
        let since = Instant::now();
        while since.elapsed() < PATIENCE {
            if let Some(found) = look().await? {
                return Ok(found);
            }
            sleep(POLL).await;
        }
        Err(self.gave_up(what))
    }

    fn gave_up(&self, what: &str) -> Failure {
        let (time, said) = (format_duration(PATIENCE), self.stage.last_words());
        Failure::new(
            failure::OTHER,
            format!("waited {time} for {what}; the nodes last said: {said}"),
        )
    }
}

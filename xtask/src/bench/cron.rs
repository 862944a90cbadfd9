//! 10,000 jobs on three nodes: how late they start, and what they cost in memory and in the store.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join_all, try_join_all};
use rustix::fs::{CWD, Mode, mkfifoat};
use tenure::Store;
use tenure::cron::{Crontab, Job, Run, Schedule, TimeZone, Timestamp};
use tenure::node::Node;
use tenure_lab::Postgres;

use super::memory::mebibytes;
use super::report::{Figure, Times, time};
use super::rig::{Rig, STORES, side_by_side};
use super::store_load::{Load, TOLERANCE, watch};
use crate::process::{self, Family, wait_until};
use crate::sql::StoreKind;

const NODES: usize = 3;
const JOBS: usize = 10_000;
/// The seconds whose starts count.
const WINDOW: i64 = 10;
const LIMIT: Duration = Duration::from_millis(100);
const LIMIT_MIB: f64 = 100.0;
const PATIENCE: Duration = Duration::from_secs(60);
const IDLE: &str = "0 0 0 29 2 *";

/// A tick, and when its run first did something.
type Sign = (Timestamp, Timestamp);

/// Six jobs in ten are due once a minute, a hundredth of all jobs on each second. The rest are idle.
fn fields(number: usize) -> String {
    if number % 100 < 60 { format!("{} * * * * *", number % 100) } else { IDLE.to_owned() }
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for kind in STORES {
        let what =
            format!("start of a function, {JOBS} jobs, 100 due each second, {}", kind.name());
        figures.push(lateness(what, &functions(rig, kind)?));
        let ((_, few_mib), (late, mib)) =
            (commands(rig, kind, JOBS / 10)?, commands(rig, kind, JOBS)?);
        let what = format!("start of a command, {JOBS} jobs, 100 due each second, {}", kind.name());
        let bare = bare_commands(rig)?.percentile(99);
        let figure = lateness(what, &late).beside(format!("100 bare shells: p99 {}", time(bare)));
        figures.push(Figure { ratio: Some(late.percentile(99).div_duration_f64(bare)), ..figure });
        let what = format!("memory of a node with {JOBS} jobs, {}", kind.name());
        let figure = Figure::new(what, format!("RSS {mib:.1} MiB"))
            .beside(format!("with {} jobs: {few_mib:.1} MiB", JOBS / 10))
            .target(
                format!("under {LIMIT_MIB} MiB, within 10 times"),
                mib < LIMIT_MIB.min(10.0 * few_mib),
            );
        figures.push(Figure { ratio: Some(mib / few_mib), ..figure });
    }
    let loads = side_by_side([10, JOBS], idle_load)?;
    let (few, many) = (&loads[0], &loads[1]);
    let figure = Figure::new(format!("idle load a second, {NODES} nodes, {JOBS} jobs"), many);
    let figure = figure.beside(format!("with 10 jobs: {few}"));
    figures.push(
        figure.target(format!("each within {TOLERANCE} times"), many.is_within(TOLERANCE, few)),
    );
    Ok(figures)
}

fn lateness(what: String, late: &Times) -> Figure {
    let p99 = late.percentile(99);
    let figure = Figure::new(what, format!("p99 {}; {late}", time(p99)));
    figure.target(format!("p99 within {}", time(LIMIT)), p99 <= LIMIT)
}

/// How late each tick of the window was. It begins when the nodes have had time to settle.
fn collect(signs: &Receiver<Sign>, jobs: usize) -> Result<Times> {
    signs.recv_timeout(PATIENCE).context("no job started")?;
    let (first, mut late) = (Timestamp::now().as_second() + 3, Times::default());
    while late.len() < jobs / 100 * WINDOW as usize {
        let (tick, at) = signs.recv_timeout(PATIENCE).context("the jobs have stalled")?;
        if at.as_second() > first + WINDOW + 70 {
            // A tick that has not started by now was missed, and counts as late as any can be.
            late.add(PATIENCE);
        } else if (first..first + WINDOW).contains(&tick.as_second()) {
            late.add(since(tick, at)?);
        }
    }
    Ok(late)
}

fn since(earlier: Timestamp, later: Timestamp) -> Result<Duration> {
    let micros = u64::try_from(later.as_microsecond() - earlier.as_microsecond());
    Ok(Duration::from_micros(micros.context("a job started early")?))
}

async fn start_nodes(url: &str, crontab: &Crontab) -> Result<Vec<Node>> {
    let start = async |number| {
        let cluster = Store::open(url).await?.cluster("default")?;
        Node::builder(&cluster, format!("node{number}"))?.crontab(crontab.clone()).start().await
    };
    Ok(try_join_all((0..NODES).map(start)).await?)
}

fn functions(rig: &Rig, kind: StoreKind) -> Result<Times> {
    let (url, (report, signs)) = (rig.fresh_store(kind)?, mpsc::channel());
    let job = |number| {
        let (schedule, report) = (Schedule::parse(&fields(number), TimeZone::UTC)?, report.clone());
        Ok(Job::new(format!("job{number}"), schedule, move |run: Run| {
            std::future::ready(report.send((run.scheduled(), Timestamp::now())))
        })?)
    };
    let crontab = Crontab::new((0..JOBS).map(job).collect::<Result<Vec<_>>>()?)?;
    crate::runtime()?.block_on(async {
        let nodes = start_nodes(&url, &crontab).await?;
        let late = tokio::task::spawn_blocking(move || collect(&signs, JOBS)).await?;
        join_all(nodes.into_iter().map(Node::shutdown)).await;
        late
    })
}

/// Times each line that is written to a new pipe at `path`.
fn listen(path: &Path) -> Result<Receiver<Sign>> {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    // As a writer too, it never sees the pipe end.
    let (pipe, (report, signs)) =
        (File::options().read(true).write(true).open(path)?, mpsc::channel());
    thread::spawn(move || {
        let mut ticks = BufReader::new(pipe).lines().map_while(|line| line.ok()?.parse().ok());
        ticks.try_for_each(|tick| report.send((tick, Timestamp::now())))
    });
    Ok(signs)
}

/// Also returns the most resident memory of a node.
fn commands(rig: &Rig, kind: StoreKind, jobs: usize) -> Result<(Times, f64)> {
    let (url, file, pipe) = (rig.fresh_store(kind)?, rig.fresh_path(), rig.fresh_path());
    let line = |number| {
        let command = format!("echo $TENURE_SCHEDULED >{}", pipe.display());
        format!("# tenure: seconds name=job{number}\n{} {command}\n", fields(number))
    };
    fs::write(&file, format!("CRON_TZ=UTC\n{}", String::from_iter((0..jobs).map(line))))?;
    let signs = listen(&pipe)?;
    let spawn = |number| {
        let mut serve = rig.tenure(&url);
        serve.args(["serve", "--id", &format!("node{number}"), "--crontab"]).arg(&file);
        let log = File::create(rig.fresh_path())?;
        Family::spawn(serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log))
    };
    let nodes = (0..NODES).map(spawn).collect::<Result<Vec<_>>>()?;
    let late = collect(&signs, jobs)?;
    let most = nodes.iter().try_fold(0.0, |most, node| {
        let own = process::tree(&node.0).first().context("a node has ended")?.id;
        anyhow::Ok(mebibytes(own, "Rss:")?.max(most))
    });
    Ok((late, most?))
}

/// The same command, started a hundred times at once with nothing around it.
fn bare_commands(rig: &Rig) -> Result<Times> {
    let (pipe, mut late) = (rig.fresh_path(), Times::default());
    let signs = listen(&pipe)?;
    for _ in 0..WINDOW {
        let command = format!("echo {} >{}", Timestamp::now(), pipe.display());
        let shells = (0..100).map(|_| Command::new("/bin/sh").args(["-c", &command]).spawn());
        for mut shell in shells.collect::<Result<Vec<_>, _>>()? {
            shell.wait()?;
            let (tick, at) = signs.recv_timeout(PATIENCE)?;
            late.add(since(tick, at)?);
        }
    }
    Ok(late)
}

fn idle_load(jobs: usize) -> Result<Load> {
    // Autovacuum's work would be counted as the nodes'.
    let server = Postgres::builder().setting("autovacuum", "off").start()?;
    let (url, outside) = (server.fresh_database()?, server.admin_url("postgres"));
    let schedule = Schedule::parse(IDLE, TimeZone::UTC)?;
    let job = |number| Job::new(format!("job{number}"), schedule.clone(), |_| async {});
    let crontab = Crontab::new((0..jobs).map(job).collect::<Result<Vec<_>, _>>()?)?;
    crate::runtime()?.block_on(async {
        let nodes = start_nodes(&url, &crontab).await?;
        let (cron, runtime) =
            (nodes[0].member().cluster().cron()?, tokio::runtime::Handle::current());
        let load = tokio::task::spawn_blocking(move || {
            wait_until("every node has the crontab in force", PATIENCE, || {
                let nodes = runtime.block_on(cron.list())?.nodes;
                Ok(nodes.iter().filter(|node| node.in_force).count() == NODES)
            })?;
            watch(&url, &outside)
        });
        let load = load.await?;
        join_all(nodes.into_iter().map(Node::shutdown)).await;
        load
    })
}

//! One JMS program, in transactions of 100, through Tenure on PostgreSQL and through ActiveMQ.

use std::env;
use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::report::Figure;
use super::rig::Rig;
use crate::process::{Family, run, wait_until};
use crate::sql::StoreKind;

/// Hands [`build`]'s result to [`measure`], since Maven cannot download in the sandbox.
pub const CLASS_PATH: &str = "XTASK_JMS_CLASS_PATH";

const MESSAGES: u32 = 200_000;
/// Less than the messages weigh, so a client whose memory is not bounded fails.
const HEAP_MIB: u32 = 48;
/// The sandbox has a network of its own, so it is free.
const ADDRESS: &str = "127.0.0.1:61616";

struct Run {
    sent: f64,
    received: f64,
    heap_mib: f64,
}

/// Compiles the provider and fetches the peer.
pub fn build() -> Result<PathBuf> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../clients/jms");
    let mut maven = Command::new("mvn");
    maven.args(["--batch-mode", "--quiet", "-Pbench", "test-compile"]).current_dir(&project);
    let status = maven.stdout(std::io::stderr()).status().context("cannot run mvn")?;
    ensure!(status.success(), "Maven could not build clients/jms");
    let target = project.join("target");
    let libraries = fs::read_to_string(target.join("bench.classpath"))?;
    let own = ["classes", "test-classes"].map(|folder| target.join(folder));
    Ok(env::join_paths(own.into_iter().chain(env::split_paths(&libraries)))?.into())
}

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let mut node = rig.tenure(&rig.fresh_store(StoreKind::Postgres)?);
    node.args(["serve", "--stomp", ADDRESS]);
    let ours = through(rig, node, "dev.tenure.jms.TenureConnectionFactory", "tenure")?;

    // KahaDB, the default store, syncs its journal at every commit.
    let data = rig.fresh_path();
    let uri = format!("broker:(tcp://{ADDRESS})?useJmx=false&dataDirectory={}", data.display());
    let mut broker = java("-Xmx1g")?;
    broker.args(["activemq", &uri]);
    let theirs = through(rig, broker, "org.apache.activemq.ActiveMQConnectionFactory", "tcp")?;

    let rate = |what, ours: f64, theirs: f64| {
        let what = format!("JMS, {what} in transactions of 100, PostgreSQL");
        let figure = Figure::new(what, format!("{ours:.0} a second"))
            .beside(format!("ActiveMQ: {theirs:.0} a second"));
        Figure { ratio: Some(ours / theirs), ..figure }.at_least(1.0)
    };
    let what = format!("JMS client's live heap, with {} messages waiting", messages(rig) / 2);
    let heap = Figure::new(what, format!("{:.1} MiB", ours.heap_mib))
        .beside(format!("ActiveMQ: {:.1} MiB", theirs.heap_mib));
    Ok(vec![
        rate("sent", ours.sent, theirs.sent),
        rate("received", ours.received, theirs.received),
        Figure { ratio: Some(ours.heap_mib / theirs.heap_mib), ..heap },
    ])
}

fn messages(rig: &Rig) -> u32 {
    rig.size(MESSAGES, MESSAGES / 100)
}

fn through(rig: &Rig, mut server: Command, factory: &str, scheme: &str) -> Result<Run> {
    let log = rig.fresh_path();
    let _server = Family::spawn(server.stderr(File::create(&log)?))?;
    wait_until("the broker listens", Duration::from_secs(60), || {
        Ok(TcpStream::connect(ADDRESS).is_ok())
    })
    .with_context(|| fs::read_to_string(&log).unwrap_or_default())?;
    let mut client = java(&format!("-Xmx{HEAP_MIB}m"))?;
    client.args(["client", factory, &format!("{scheme}://{ADDRESS}"), &messages(rig).to_string()]);
    let printed = run(&mut client)?;
    let numbers: Vec<f64> = printed.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [sent, received, heap] = numbers[..] else { bail!("the client printed {printed}") };
    Ok(Run { sent, received, heap_mib: heap / f64::from(1 << 20) })
}

fn java(heap: &str) -> Result<Command> {
    let class_path = env::var_os(CLASS_PATH).context("clients/jms was not built")?;
    let mut java = Command::new("java");
    java.args([heap, "-cp"]).arg(class_path).arg("dev.tenure.jms.Benchmark");
    Ok(java)
}

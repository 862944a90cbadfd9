//! What an idle cluster of nodes costs PostgreSQL, by the server's own statistics.

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use tenure::Store;
use tenure::node::{Controller, Ending, Node, NodeState, Overview, Service, ServiceState};
use tenure_lab::Postgres;
use tokio::time::{sleep, timeout};

use super::report::Figure;
use super::rig::{Rig, side_by_side};
use crate::sql::Sql;

const NODES: [usize; 2] = [10, 50];
const SERVICES: [usize; 2] = [50, 1000];
/// A server process may keep its counts to itself for ten seconds.
const FLUSH: Duration = Duration::from_secs(11);
const WINDOW: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(120);
/// How much more load twenty times the services may bring, and still count as none.
pub const TOLERANCE: f64 = 1.25;

/// Transactions, rows read and rows written, each per second.
pub struct Load([f64; 3]);

pub fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let ([few_nodes, nodes], [few_services, services]) =
        rig.size((NODES, SERVICES), ([1, 5], [5, 100]));
    let sizes = [(nodes, services), (nodes, few_services), (few_nodes, services)];
    // Each has a server of its own, and these are counts, which a neighbour does not change.
    let loads = side_by_side(sizes, |(nodes, services)| idle_load(nodes, services))?;
    let [full, fewer_services, fewer_nodes] = [0, 1, 2].map(|size| &loads[size]);
    let figure = |nodes, services, load: &Load| {
        Figure::new(format!("idle load a second, {nodes} nodes, {services} services"), load)
    };
    let flat = format!("each within {TOLERANCE} times that of {few_services} services");
    let falling = format!("each under half that of {nodes} nodes");
    Ok(vec![
        figure(nodes, few_services, fewer_services),
        figure(nodes, services, full).target(flat, full.is_within(TOLERANCE, fewer_services)),
        figure(few_nodes, services, fewer_nodes).target(falling, fewer_nodes.is_within(0.5, full)),
    ])
}

fn idle_load(nodes: usize, services: usize) -> Result<Load> {
    // Autovacuum's work would be counted as the nodes'.
    let server = Postgres::builder().setting("fsync", "on").setting("autovacuum", "off");
    let server = server.setting("max_connections", "500").start()?;
    let (url, outside) = (server.fresh_database()?, server.admin_url("postgres"));
    crate::runtime()?.block_on(async {
        let controller = Store::open(&url).await?.cluster("default")?.controller()?;
        let starting = try_join_all((0..nodes).map(|number| start_node(&url, number, services)));
        let running = timeout(PATIENCE, starting).await.context("the nodes did not start")??;
        let placed = timeout(PATIENCE, until_whole(&controller, nodes, services)).await;
        placed.context("the services did not all start")?;

        let last_event = controller.events(1).await?;
        let load = tokio::task::spawn_blocking(move || watch(&url, &outside)).await??;
        ensure!(controller.events(1).await? == last_event, "the cluster was not idle");
        // Their server is about to go, so a failure to say goodbye spoils nothing.
        _ = timeout(PATIENCE, join_all(running.into_iter().map(Node::shutdown))).await;
        Ok(load)
    })
}

async fn start_node(url: &str, number: usize, services: usize) -> Result<Node> {
    let cluster = Store::open(url).await?.cluster("default")?;
    let mut builder = Node::builder(&cluster, format!("node{number}"))?;
    for number in 0..services {
        let wait = |term: tenure::Term, stop: tenure::node::Stop| async move {
            tokio::select! {
                () = stop.requested() => Ending::Stopped,
                () = term.stopping() => Ending::Stopped,
            }
        };
        builder = builder.service(Service::from_fn(format!("service{number}"), wait)?);
    }
    Ok(builder.start().await?)
}

async fn until_whole(controller: &Controller, nodes: usize, services: usize) {
    let is_whole = |overview: Overview| {
        let active = overview.nodes.iter().filter(|it| it.state == NodeState::Active);
        let running = overview.services.iter().filter(|it| it.state == ServiceState::Running);
        (active.count(), running.count()) == (nodes, services)
    };
    // While all the nodes start, a read may time out.
    while !controller.overview().await.is_ok_and(is_whole) {
        sleep(Duration::from_millis(200)).await;
    }
}

/// Reads the counts from `outside`, another database, so that reading adds nothing to them.
pub fn watch(url: &str, outside: &str) -> Result<Load> {
    let database = {
        let inside = Sql::connect(url)?;
        // As autovacuum would have by now, and the plans depend on it.
        inside.execute("VACUUM ANALYZE")?;
        inside.integer("SELECT oid FROM pg_database WHERE datname = current_database()")?
    };
    let query = format!(
        "SELECT xact_commit + xact_rollback, tup_returned, tup_inserted + tup_updated + tup_deleted
         FROM pg_stat_database WHERE datid = {database}"
    );
    let outside = Sql::connect(outside)?;
    thread::sleep(FLUSH);
    let (before, start) = (outside.rows(&query)?.concat(), Instant::now());
    thread::sleep(WINDOW);
    let (after, seconds) = (outside.rows(&query)?.concat(), start.elapsed().as_secs_f64());
    let load = Load(std::array::from_fn(|at| (after[at] - before[at]) as f64 / seconds));
    ensure!(load.0.iter().all(|rate| *rate > 0.0), "the server did not count heartbeats: {load}");
    Ok(load)
}

impl Load {
    pub fn is_within(&self, times: f64, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| *own <= times * other)
    }
}

impl fmt::Display for Load {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [transactions, read, written] = self.0;
        write!(to, "{transactions:.1} transactions, {read:.0} rows read, {written:.1} written")
    }
}

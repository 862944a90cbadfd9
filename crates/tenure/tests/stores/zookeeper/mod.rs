//! ZooKeeper.

mod access;
mod failures;
mod latches;

use std::time::Duration;

use tenure::basis::Level;
use tenure::{Capability, LeaseConfig, Store, StoreErrorKind, conformance};
use tenure_lab::{Server, ZooKeeper, shared_zookeeper};
use zookeeper_client::{Acls, Client, CreateMode, Error};

use crate::support::*;

/// A path of its own on the shared server, and an operator's client.
struct Place {
    host: String,
    path: String,
    url: String,
    client: Client,
}

impl Place {
    async fn new() -> Self {
        let (host, path) = shared_zookeeper();
        let client = connect(&host, None).await;
        Self { url: format!("zk://{host}{path}"), host, path, client }
    }

    /// In the order of their names, and none if the node is absent.
    async fn children(&self, below: &str) -> Vec<String> {
        let listed = self.client.list_children(&format!("{}{below}", self.path)).await;
        let mut children = if listed == Err(Error::NoNode) { Vec::new() } else { listed.unwrap() };
        children.sort();
        children
    }

    async fn make(&self, below: &str, data: &[u8], acl: Acls<'_>) {
        let (path, options) =
            (format!("{}{below}", self.path), CreateMode::Persistent.with_acls(acl));
        self.client.create(&path, data, &options).await.unwrap();
    }
}

async fn connect(hosts: &str, login: Option<&str>) -> Client {
    let client = Client::connector().with_session_timeout(PATIENCE).connect(hosts).await.unwrap();
    if let Some(login) = login {
        client.auth("digest", login.as_bytes()).await.unwrap();
    }
    client
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn it_conforms() {
    let store = Store::open(&Place::new().await.url).await.unwrap();
    conformance::run(&store).await.unwrap_or_else(|failure| panic!("{failure}"));
    assert_fails(store.require(Capability::Records), StoreErrorKind::Unsupported, "PostgreSQL");
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn it_conforms_through_separate_handles_and_leaves_no_document_behind() {
    let place = Place::new().await;
    let open = async || Store::open(&place.url).await.unwrap();
    let handles = [open().await, open().await, open().await];
    conformance::run_apart(&handles).await.unwrap_or_else(|failure| panic!("{failure}"));
    let clusters = place.children("/.tenure/clusters").await;
    assert!(!clusters.is_empty());
    for cluster in clusters {
        for folder in ["members", "stakes", "asks", "leases", "latches/x"] {
            let left = place.children(&format!("/.tenure/clusters/{cluster}/{folder}")).await;
            assert_eq!(left, NONE, "in {folder}");
        }
    }
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_store_of_another_format_or_with_a_damaged_record_is_refused() {
    let place = Place::new().await;
    let member = join(&place.url, "a", steady()).await;
    let _held = acquire(&member, "job").await;
    place.make("/.tenure/clusters/default/leases/odd", b"{}", Acls::anyone_all()).await;
    assert_fails(member.cluster().owner("odd").await, StoreErrorKind::Damaged, "leases/odd");

    let store = format!("{}/.tenure/store", place.path);
    place.client.set_data(&store, br#"{"format":2}"#, None).await.unwrap();
    assert_fails(Store::open(&place.url).await, StoreErrorKind::Config, "format 2");
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_duration_fits_the_session_that_the_server_grants() {
    let server = ZooKeeper::builder().setting("maxSessionTimeout", "8000").start().unwrap();
    let seconds = |it| LeaseConfig::from_duration(Duration::from_secs(it)).unwrap();
    for (wanted, given) in [(600, 6), (8, 6), (6, 6), (5, 5)] {
        let member = join(&server.url(), "a", seconds(wanted)).await;
        assert_eq!(member.config(), seconds(given));
    }
    let findings = open(&server.url()).await.diagnose(seconds(5)).await.unwrap();
    let finding = |check| findings.iter().find(|it| it.check == check).unwrap();
    assert!(finding("servers").found.contains("standalone"), "{findings:?}");
    assert!(finding("sessions").found.contains("at most 6s"), "{findings:?}");
    let levels = ["servers", "sessions", "access"].map(|check| finding(check).level);
    assert_eq!(levels, [Level::Ok, Level::Warning, Level::Warning]);
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn an_idle_standby_sends_only_its_heartbeats() {
    let server = ZooKeeper::start().unwrap();
    let millis = Duration::from_millis;
    let config = |renew| LeaseConfig::new(millis(60_000), millis(renew), millis(10)).unwrap();
    let holder = join(&server.url(), "a", config(50)).await;
    let held = acquire(&holder, "x").await;
    let idle = join(&server.url(), "b", config(30_000)).await;
    let standby = idle.stand_by("x").unwrap();
    standby.obstacle().await.unwrap();

    let client = connect(&server.hosts(), None).await;
    let tickets = client.list_children("/tenure/x").await.unwrap();
    let ticket = tickets.iter().find(|it| it.ends_with("01")).unwrap();
    let (_, stat) = client.get_data(&format!("/tenure/x/{ticket}")).await.unwrap();
    let requests = || {
        let (all, session) =
            (server.ask(0, "cons").unwrap(), format!("={:#x},", stat.ephemeral_owner));
        let own = all.lines().find(|line| line.contains(&session)).unwrap();
        own.split([',', '=']).skip_while(|it| *it != "recved").nth(1).unwrap().to_owned()
    };
    let beats = async |count| {
        for _ in 0..count {
            held.extended_past(holder.timing().unwrap().expires_at()).await.unwrap();
        }
    };
    // Its watches take a few requests to start.
    until("the standby is silent through ten of the holder's heartbeats", async || {
        let before = requests();
        beats(10).await;
        requests() == before
    })
    .await;
    drop(held);
    soon("the standby hears of the release", standby.granted())
        .await
        .unwrap()
        .release()
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_standby_outwaits_a_silent_holder_from_watches_alone() {
    let place = Place::new().await;
    let relay = tenure_lab::Relay::to(&place.host).unwrap();
    let holder = join(&format!("zk://{}{}", relay.address(), place.path), "a", brief()).await;
    let held = acquire(&holder, "x").await;
    // No heartbeat of its own reads the holder's within the test.
    let seconds = Duration::from_secs;
    let config = LeaseConfig::new(seconds(90), seconds(80), Duration::from_millis(25)).unwrap();
    let idle = join(&place.url, "b", config).await;
    let standby = idle.stand_by("x").unwrap();
    standby.obstacle().await.unwrap();
    _ = held.extended_past(tenure::Clock::SYSTEM.now() + brief().duration()).await;
    relay.blackhole();
    let next = soon("the silent holder is succeeded", standby.granted()).await.unwrap();
    assert!(!held.is_valid() && next.token() > held.token());
    assert_eq!(place.children("/x").await.len(), 1);
}

//! Connections, watches and servers that fail.

use serde_json::json;
use tenure::LeaseConfig;
use tenure_lab::{KubeApi, Relay, Server};

use super::{Kubeconfig, Namespace, calm, renews, until};
use crate::support::*;

fn behind_a_relay(namespace: &Namespace) -> (Relay, Kubeconfig) {
    let relay = Relay::to(namespace.api.address()).unwrap();
    let text = namespace.api.kubeconfig_text("admin", &relay.address().to_string());
    (relay, Kubeconfig::new(&text))
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_standby_follows_although_its_watch_fell_silent() {
    let namespace = Namespace::new();
    let (relay, file) = behind_a_relay(&namespace);
    let a = join(&namespace.url, "a", calm()).await;
    let b = join(&file.url(&namespace.name), "b", LeaseConfig::default()).await;
    let (held, own) = (acquire(&a, "x").await, acquire(&b, "own").await);
    let standby = b.stand_by("x").unwrap();
    soon("b is in line", standby.obstacle()).await.unwrap();
    renews(&own, LeaseConfig::default()).await;

    relay.blackhole();
    relay.heal();
    held.release().await.unwrap();
    drop(soon("b follows", standby.granted()).await.unwrap());
    assert!(own.is_valid(), "dead connections cost it its lease");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_holder_keeps_its_lease_on_a_slow_server() {
    let namespace = Namespace::new();
    let (relay, file) = behind_a_relay(&namespace);
    let member = join(&file.url(&namespace.name), "a", calm()).await;
    let held = acquire(&member, "x").await;
    // Every request then looks lost, and heartbeats overlap.
    relay.delay(std::time::Duration::from_millis(300));
    for _ in 0..2 {
        renews(&held, calm()).await;
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_claim_that_lands_late_strands_no_lease() {
    let namespace = Namespace::new();
    let (relay, file) = behind_a_relay(&namespace);
    let member = join(&file.url(&namespace.name), "a", calm()).await;
    let held = acquire(&member, "x").await;
    let mut claim = namespace.lease("x").unwrap();
    claim["metadata"]["resourceVersion"].take();
    held.release().await.unwrap();

    relay.refuse(true);
    relay.cut();
    failure(member.try_acquire("x").await);
    relay.refuse(false);
    let other = acquire(&member, "other").await;
    // The write of the claim that it gave up arrives only now.
    namespace.request("POST", "", &claim.to_string()).unwrap();
    until("the grant is gone", async || namespace.lease("x").is_none()).await;
    assert!(other.is_valid());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_sweep_finishes_an_end_that_was_cut_short() {
    let namespace = Namespace::new();
    let slow = LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap();
    let ended = join(&namespace.url, "ended", slow).await;
    let _held = acquire(&ended, "x").await;
    let objects = namespace.objects();
    let named = |kind| objects.iter().find(|name| name.starts_with(kind)).unwrap();
    namespace.request("DELETE", &format!("/{}", named("tenure.member.")), "").unwrap();

    let _sweeper = join(&namespace.url, "sweeper", brief()).await;
    let is_gone = |name| namespace.lease(name).is_none();
    until("it is tidied", async || is_gone("x") && is_gone(named("tenure.stakes."))).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn another_format_is_refused() {
    let namespace = Namespace::new();
    join(&namespace.url, "a", calm()).await.leave().await.unwrap();
    let store = namespace.objects().into_iter().find(|it| it.starts_with("tenure.store."));
    let patch = json!({"metadata": {"annotations": {"tenure.dev/body": r#"{"format":2}"#}}});
    namespace.request("PATCH", &format!("/{}", store.unwrap()), &patch.to_string()).unwrap();
    let refused = tenure::Store::open(&namespace.url).await;
    assert_fails(refused, tenure::StoreErrorKind::Config, "the store has format 2");
}

/// A server takes seconds to start, so these share one that nothing else uses.
#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn on_a_server_of_its_own() {
    let mut api = KubeApi::start().unwrap();
    members_send_only_what_they_must(&api).await;
    a_restore_pauses_grants_and_no_token_falls(&mut api).await;
}

async fn members_send_only_what_they_must(api: &KubeApi) {
    let sent = |kinds: [&[&str]; 3]| {
        let counts = api.lease_requests().unwrap();
        kinds.map(|verbs| verbs.iter().filter_map(|&verb| counts.get(verb)).sum::<u64>())
    };
    let counts = || sent([&["GET", "LIST", "WATCH"], &["POST", "DELETE"], &["PUT"]]);
    let (a, b) = (join(&api.url(), "a", calm()).await, join(&api.url(), "b", calm()).await);
    let (held, standby) = (acquire(&a, "x").await, b.stand_by("x").unwrap());
    soon("b is in line", standby.obstacle()).await.unwrap();

    // A server that is starved shows a heartbeat late, and is then read. Polling would never rest.
    until("heartbeats pass with nothing else", async || {
        let before = counts();
        renews(&held, calm()).await;
        renews(&held, calm()).await;
        let after = counts();
        after[..2] == before[..2] && after[2] > before[2]
    })
    .await;
    until("five lock cycles take ten requests", async || {
        let before = counts();
        for _ in 0..5 {
            acquire(&b, "y").await.release().await.unwrap();
        }
        let after = counts();
        // Heartbeats are PUTs too.
        after[0] == before[0] && after[1] == before[1] + 10 && after[2] < before[2] + 10
    })
    .await;
    for member in [b, a] {
        member.leave().await.unwrap();
    }
}

async fn a_restore_pauses_grants_and_no_token_falls(api: &mut KubeApi) {
    let [kept_url, lost_url] = ["kept", "lost"].map(|namespace| {
        api.create_namespace(namespace).unwrap();
        api.url_for("admin", namespace)
    });
    // One member is in the backup and outlasts the outage. The other is neither, and joins again.
    let survivor = join(&kept_url, "survivor", calm()).await;
    let kept = acquire(&survivor, "kept").await;
    join(&lost_url, "first", brief()).await.leave().await.unwrap();
    let snapshot = api.etcd_mut().snapshot().unwrap();
    renews(&kept, calm()).await;

    let busy = join(&lost_url, "busy", calm()).await;
    for _ in 0..100 {
        acquire(&busy, "x").await.release().await.unwrap();
    }
    let returner = join(&lost_url, "returner", brief()).await;
    let last = acquire(&busy, "x").await.token();
    busy.leave().await.unwrap();
    api.kill().unwrap();
    api.etcd_mut().restore(&snapshot).unwrap();
    api.revive().unwrap();
    assert!(acquire(&returner, "x").await.token() > last);

    // The survivor has lost nothing but heartbeats, and that is enough to tell.
    renews(&kept, calm()).await;
    let cluster = survivor.cluster();
    let findings = cluster.diagnose(calm()).await.unwrap();
    assert!(findings.iter().any(|it| it.found.contains("grants are paused")), "{findings:?}");
    until("it vouches", async || cluster.check("kept", kept.token()).await.unwrap()).await;
}

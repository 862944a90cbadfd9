//! Kubernetes, on a real API server. Every URL names a kubeconfig of the test's own.

mod access;
mod failures;
mod mixed;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tenure::{Clock, Guard, LeaseConfig, Store, conformance};
use tenure_lab::KubeApi;

use crate::support::{pause, soon};

/// Each look at the server costs a process and a handshake, so it looks seldom.
async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    crate::support::until(what, async || {
        pause(250).await;
        holds().await
    })
    .await;
}

/// Timings that no test outlasts, with heartbeats that a busy server keeps up with.
fn calm() -> LeaseConfig {
    let millis = Duration::from_millis;
    LeaseConfig::new(millis(120_000), millis(1000), millis(100)).unwrap()
}

/// Waits until a heartbeat that is sent from now on is confirmed.
async fn renews(guard: &Guard, config: LeaseConfig) {
    let validity = config.timing(Clock::SYSTEM.now()).expires_at();
    let extended = soon("a heartbeat is confirmed", guard.extended_past(validity)).await;
    assert!(extended.is_some(), "the lease was lost: {}", guard.lost().await);
}

struct Kubeconfig(TempDir);

impl Kubeconfig {
    fn new(text: &str) -> Self {
        let file = Self(tempfile::tempdir().unwrap());
        file.write(text);
        file
    }

    fn write(&self, text: &str) {
        std::fs::write(self.beside("config"), text).unwrap();
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn url(&self, namespace: &str) -> String {
        format!("kubernetes://{namespace}?kubeconfig={}", self.beside("config").display())
    }
}

/// A namespace of its own, on a server that the tests which run together share.
struct Namespace {
    api: Arc<KubeApi>,
    name: String,
    url: String,
}

impl Namespace {
    fn new() -> Self {
        static SHARED: Mutex<Weak<KubeApi>> = Mutex::new(Weak::new());
        let api = {
            let mut shared = SHARED.lock().unwrap();
            let api = shared.upgrade().unwrap_or_else(|| Arc::new(KubeApi::start().unwrap()));
            *shared = Arc::downgrade(&api);
            api
        };
        let name = format!("test-{}", fastrand::u64(..));
        api.create_namespace(&name).unwrap();
        Self { url: api.url_for("admin", &name), api, name }
    }

    fn request(&self, method: &str, rest: &str, body: &str) -> Option<Value> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases{rest}", self.name);
        match self.api.request(method, &path, body) {
            Ok(answer) => Some(serde_json::from_str(&answer).unwrap()),
            Err(error) if error.to_string().contains(": 404 ") => None,
            Err(error) => panic!("{error}"),
        }
    }

    fn lease(&self, name: &str) -> Option<Value> {
        self.request("GET", &format!("/{name}"), "")
    }

    /// The names of all its Leases.
    fn objects(&self) -> Vec<String> {
        let list = self.request("GET", "", "").unwrap();
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
        list["items"].as_array().unwrap().iter().map(name).collect()
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn kubernetes_conforms() {
    let namespace = Namespace::new();
    let store = Store::open(&namespace.url).await.unwrap();
    conformance::run(&store).await.unwrap_or_else(|failure| panic!("{failure}"));
    let mut left = namespace.objects();
    let stays = ["tenure.store.", "tenure.cluster.", "tenure.turn."];
    left.retain(|name| !stays.iter().any(|kind| name.starts_with(kind)));
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn kubernetes_conforms_between_processes() {
    let namespace = Namespace::new();
    let open = async || Store::open(&namespace.url).await.unwrap();
    let handles = [open().await, open().await, open().await];
    conformance::run_apart(&handles).await.unwrap_or_else(|failure| panic!("{failure}"));
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_scratch_cluster_leaves_nothing() {
    let namespace = Namespace::new();
    let scratch = Store::open(&namespace.url).await.unwrap().scratch();
    let member = scratch.cluster().join("a", calm()).await.unwrap();
    let _held = crate::support::acquire(&member, "x").await;
    member.leave().await.unwrap();
    scratch.remove().await.unwrap();
    let left = namespace.objects();
    assert!(matches!(&left[..], [only] if only.starts_with("tenure.store.")), "{left:?}");
}

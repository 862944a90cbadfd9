//! Kubernetes, on a real API server. Every URL names a kubeconfig of the test's own.

use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;
use tenure::{Store, conformance};
use tenure_lab::KubeApi;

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
        Some(serde_json::from_str(&self.api.request(method, &path, body).ok()?).unwrap())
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

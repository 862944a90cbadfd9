//! The binary on a real Kubernetes API server.
//!
//! A site's processes have its home and none of the machine's variables, so they find no other.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tenure_lab::{Elector, KubeApi};

use crate::harness::{LONG, Launch, SHORT, Site, TENURE, until};

const EXAMPLE: &str = include_str!("../../../../examples/kubernetes.yaml");
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A server takes seconds to start, so these share one.
#[test]
#[ignore = "needs kube-apiserver and root: run cargo xtask test"]
fn on_kubernetes() {
    let api = &KubeApi::start().unwrap();
    type Case = fn(&KubeApi, &str);
    let cases: [(&str, Case); 5] = [
        ("kills", leadership_passes_to_client_go_and_back_on_a_kill),
        ("freeze", client_go_waits_out_a_frozen_holder),
        ("pod", a_pod_needs_only_the_role_in_the_example_and_follows_its_token),
        ("example", the_deployment_in_the_example_fails_over),
        ("files", kubeconfigs_are_found_as_kubectl_finds_them),
    ];
    std::thread::scope(|scope| {
        for (namespace, case) in cases {
            api.create_namespace(namespace).unwrap();
            scope.spawn(move || case(api, namespace));
        }
    });
}

fn spec(api: &KubeApi, namespace: &str) -> Value {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/job");
    serde_json::from_str::<Value>(&api.request("GET", &path, "").unwrap()).unwrap()["spec"].take()
}

fn await_renewals(api: &KubeApi, namespace: &str, count: usize) {
    let mut seen = std::collections::HashSet::new();
    until("the lease is renewed", || {
        std::thread::sleep(Duration::from_millis(400));
        seen.insert(spec(api, namespace)["renewTime"].to_string());
        seen.len() > count
    });
}

fn elector(api: &KubeApi, namespace: &str) -> Elector {
    Elector::client_go(api, namespace, "job", "go", Duration::from_secs(6)).unwrap()
}

fn leadership_passes_to_client_go_and_back_on_a_kill(api: &KubeApi, namespace: &str) {
    let site = Site::on(&api.url_for("admin", namespace));
    // Its lease outlasts every wait, so only its guard can have freed it.
    let a = site.run("a", "5m").script("begin; idle").start();
    let first = site.began(1, "a");
    let mut go = elector(api, namespace);
    let identity = spec(api, namespace)["holderIdentity"].as_str().unwrap().to_owned();
    go.wait_for(&format!("sees {identity}")).unwrap();
    a.signal(Signal::KILL);
    go.wait_for("leader").unwrap();

    let _b = site.standby("b", SHORT);
    assert_eq!(site.owner("job")["holder"], "go");
    for command in ["release job", "handover job"] {
        site.tenure(command).finish().exits(1).says("'go', which is not a Tenure member");
    }
    await_renewals(api, namespace, 9);
    assert!(go.is_leader() && site.runs().len() == 1, "a live holder was displaced");
    go.kill().unwrap();
    assert!(site.began(2, "b").token > first.token);
}

fn client_go_waits_out_a_frozen_holder(api: &KubeApi, namespace: &str) {
    let site = Site::on(&api.url_for("admin", namespace));
    let a = site.run("a", SHORT).script("begin; idle").start();
    let first = site.began(1, "a");
    let mut go = elector(api, namespace);
    await_renewals(api, namespace, 8);
    assert!(!go.is_leader(), "a live holder was displaced");

    site.freeze(&[a.id(), first.guard]);
    go.wait_for("leader").unwrap();
    assert!(!crate::harness::is_alive(first.command));
    crate::harness::signal(first.guard, Signal::CONT);
    a.signal(Signal::CONT);
    site.await_standbys("job", &["a"]);
    assert!(go.is_leader());
    go.resign().unwrap();
    assert!(site.began(2, "a").token > first.token);
}

/// `tenure`, with the site's folder `account` where a pod has its service account. Only that
/// process and its children see the mount.
fn in_a_pod(site: &Site, api: &KubeApi, words: &str) -> Launch {
    let script = format!(
        r#"mount -t tmpfs tmpfs /var/run && mkdir -p $(dirname {ACCOUNT}) &&
        ln -s "$HOME/account" {ACCOUNT} && exec "$@""#
    );
    let address = api.address();
    let (host, port) = address.split_once(':').unwrap();
    let pod = site.program("unshare --mount --propagation private sh -c").arg(script).arg("sh");
    let pod = pod.env("KUBERNETES_SERVICE_HOST", host).env("KUBERNETES_SERVICE_PORT", port);
    pod.arg(TENURE).words(words)
}

/// Applies the example, and returns a site that has its service account.
fn apply_the_example(api: &KubeApi, namespace: &str) -> Site {
    EXAMPLE.split("---\n").for_each(|manifest| api.create(namespace, manifest).unwrap());
    let site = Site::on("kubernetes://");
    site.write("account/token", api.service_account_token(namespace, "tenure").unwrap());
    site.write("account/namespace", namespace);
    site.write("account/ca.crt", fs::read(api.ca_file()).unwrap());
    until("the role is in force", || in_a_pod(&site, api, "leases").finish().status == Some(0));
    site
}

/// The lab has no kubelet, so this starts what the stored Deployment says.
fn the_deployment_in_the_example_fails_over(api: &KubeApi, namespace: &str) {
    let site = apply_the_example(api, namespace);
    let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/report");
    // The server drops a misspelt field unless it is told to be strict.
    let strictly = format!("{path}?dryRun=All&fieldValidation=Strict");
    api.request("PUT", &strictly, EXAMPLE.rsplit("---\n").next().unwrap()).unwrap();
    let stored: Value = serde_json::from_str(&api.request("GET", &path, "").unwrap()).unwrap();
    let pod = &stored["spec"]["template"]["spec"];
    assert_eq!(pod["serviceAccountName"], "tenure");
    let start = |label| {
        let arguments = pod["containers"][0]["args"].as_array().unwrap();
        let launch = in_a_pod(&site, api, "").without("TENURE_STORE").label(label);
        arguments.iter().fold(launch, |launch, it| launch.arg(it.as_str().unwrap())).start()
    };
    let a = start("a");
    until("a reports", || a.stdout().contains("reporting with token"));
    let b = start("b");
    b.logged("waiting for 'report'");
    assert_eq!(b.stdout(), "");
    a.signal(Signal::TERM);
    until("b reports", || b.stdout().contains("reporting with token"));
}

fn a_pod_needs_only_the_role_in_the_example_and_follows_its_token(api: &KubeApi, namespace: &str) {
    let site = apply_the_example(api, namespace);
    let old = site.read("account/token");
    let tenure = |words| in_a_pod(&site, api, words);

    let doctor = tenure("doctor --ttl 2m").finish().exits(0).stdout;
    assert!(doctor.contains("service account") && doctor.contains("may do all"), "{doctor}");
    let once = || tenure("lock daily --once-per 1h -- echo ran").finish().exits(0).stdout;
    assert_eq!([once(), once()], ["ran\n", ""]);
    let run = |label| tenure("run job --ttl 10s").label(label).script("begin; idle").start();
    let _a = run("a");
    site.began(1, "a");
    let b = run("b");
    b.logged("waiting for 'job'");

    // A new account of the same name voids the tokens of the old.
    let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/tenure");
    api.request("DELETE", &account, "").unwrap();
    api.create(namespace, EXAMPLE.split("---\n").next().unwrap()).unwrap();
    site.write("account/token", api.service_account_token(namespace, "tenure").unwrap());
    until("the old token is void", || {
        std::thread::sleep(Duration::from_millis(500));
        !api.accepts(&old)
    });
    await_renewals(api, namespace, 1);
    assert_eq!(site.story(), ["a began"]);
    tenure("handover job --to b").finish().exits(0);
    site.began(2, "b");
}

fn kubeconfigs_are_found_as_kubectl_finds_them(api: &KubeApi, namespace: &str) {
    let site = Site::on(&format!("kubernetes://{namespace}"));
    let lock = || site.lock("a", LONG).words("-- true");
    lock().finish().refuses(2, "there is no ~/.kube/config");
    site.write(".kube/config", api.kubeconfig_text("bob", &api.address()));
    lock().finish().refuses(2, "missing rights");

    site.write("choice", "current-context: lab\n");
    let list = format!("missing:choice:{}", api.kubeconfig("admin").display());
    let proxy = "http://proxy.invalid";
    lock().env("KUBECONFIG", &list).env("HTTPS_PROXY", proxy).finish().exits(0);
    lock().env("KUBECONFIG", "missing").finish().refuses(2, "KUBECONFIG names no file");

    let relay = tenure_lab::Relay::to(api.address()).unwrap();
    relay.refuse(true);
    site.write("cut", api.kubeconfig_text("admin", &relay.address().to_string()));
    let cut = site.tenure("leases").store("kubernetes://?kubeconfig=cut").env("KUBECONFIG", &list);
    cut.finish().refuses(69, "cannot reach Kubernetes");
}

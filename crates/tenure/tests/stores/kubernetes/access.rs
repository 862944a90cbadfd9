//! URLs, kubeconfigs, credentials and rights.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use tenure::StoreErrorKind::{Config, Unreachable};
use tenure::basis::Level;
use tenure::{LeaseConfig, Store};
use tenure_lab::{Authority, Relay};

use super::{Kubeconfig, Namespace, calm};
use crate::support::*;

const SECRET: &str = "hunter2";

fn kubeconfig(server: &str) -> String {
    format!(
        "current-context: here
contexts: [{{name: here, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{server: '{server}', insecure-skip-tls-verify: true}}}}]
users: [{{name: u, user: {{token: {SECRET}}}}}]
"
    )
}

async fn refusal(url: &str, kind: tenure::StoreErrorKind, words: &str) {
    let error = failure(Store::open(url).await);
    let message = error.to_string();
    assert!(error.kind() == kind && message.contains(words), "{url}: {error:?}");
    assert!(!message.contains(SECRET), "{message}");
}

#[tokio::test]
async fn mistakes_in_the_url_and_the_kubeconfig_are_named() {
    let unused = TcpListener::bind("127.0.0.1:0").unwrap();
    let good = kubeconfig(&format!("https://{}", unused.local_addr().unwrap()));
    let file = Kubeconfig::new(&good);
    let url = file.url("apps");
    for (url, words) in [
        (format!("{url}&token={SECRET}"), "no option 'token'"),
        (format!("{url}&context="), "'context' takes one value"),
        (format!("{url}&context=there"), "no context 'there'"),
        (format!("{url}.missing"), "there is no kubeconfig"),
        (file.url("Apps"), "lower-case"),
        (file.url(&format!("me:{SECRET}@host")), "comes from a kubeconfig"),
    ] {
        refusal(&url, Config, words).await;
    }
    for (text, words) in [
        (good.replace("}}]\n", "]\n"), "malformed"),
        (good.replace(&format!("{{token: {SECRET}}}"), SECRET), "line 4 is malformed"),
        (good.replace("current-context: here", ""), "no current context"),
        (good.replace("server:", "proxy-url: 'http://proxy.invalid', server:"), "proxy-url"),
        (good.replace(&format!("token: {SECRET}"), "tokenFile: missing"), "token file"),
    ] {
        file.write(&text);
        refusal(&url, Config, words).await;
    }
}

#[tokio::test]
async fn a_server_that_is_silent_or_hangs_up_is_unreachable() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = Relay::to(silent.local_addr().unwrap()).unwrap();
    closed.refuse(true);
    for address in [closed.address(), silent.local_addr().unwrap()] {
        let file = Kubeconfig::new(&kubeconfig(&format!("https://{address}")));
        refusal(&file.url(""), Unreachable, &format!("cannot reach Kubernetes at {address}")).await;
    }
}

/// It answers as a server does that lacks a whole API.
#[tokio::test]
async fn a_server_without_leases_is_unsupported() {
    let old = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = Kubeconfig::new(&kubeconfig(&format!("http://{}", old.local_addr().unwrap())));
    let server = std::thread::spawn(move || {
        let (mut client, _) = old.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        let body = r#"{"kind":"Status","reason":"NotFound","details":{},"code":404}"#;
        write!(client, "HTTP/1.1 404 Not Found\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    });
    refusal(&file.url(""), Config, "unsupported server version").await;
    server.join().unwrap().unwrap();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn credentials_of_each_kind_work_and_bad_ones_are_named() {
    let namespace = Namespace::new();
    let (api, file) = (&namespace.api, Kubeconfig::new(""));
    let (url, admin) = (file.url(&namespace.name), api.kubeconfig_text("admin", &api.address()));
    let user = |user: &str| admin.replace(&format!("token: {}", api.token("admin")), user);
    let plugin = |token: &str, ending: &str| {
        let answer = format!(r#"{{"kind":"ExecCredential","status":{{"token":"{token}"}}}}"#);
        fs::write(file.beside("plugin"), format!("echo '{answer}'; {ending}")).unwrap();
        let (script, version) = (file.beside("plugin"), "client.authentication.k8s.io/v1");
        user(&format!("exec: {{apiVersion: {version}, command: sh, args: [{}]}}", script.display()))
    };

    api.grant("carol", &namespace.name, &["get"]).unwrap();
    let carol = api.authority().issue("carol", &[]).unwrap();
    fs::write(file.beside("carol.crt"), carol.certificate).unwrap();
    fs::write(file.beside("carol.key"), carol.key).unwrap();
    fs::write(file.beside("token"), format!("{}\r\n", api.token("admin"))).unwrap();
    for text in [
        user("client-certificate: carol.crt\n    client-key: carol.key"),
        user("tokenFile: token"),
        plugin(&api.token("admin"), ""),
        format!("\u{feff}{}", admin.replace('\n', "\r\n")),
    ] {
        file.write(&text);
        Store::open(&url).await.unwrap_or_else(|error| panic!("{text}: {error}"));
    }

    let other = file.beside("other.crt");
    fs::write(&other, Authority::new().unwrap().root_certificate()).unwrap();
    let distrust = admin.replace(api.ca_file().to_str().unwrap(), other.to_str().unwrap());
    for (text, words) in [
        (user(&format!("token: {SECRET}")), "refused the credentials of the kubeconfig's context"),
        (plugin(SECRET, "exit 3"), "its plugin ended with exit status: 3"),
        (distrust, "invalid peer certificate"),
    ] {
        file.write(&text);
        refusal(&url, Config, words).await;
    }
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn missing_rights_and_a_missing_namespace_are_named() {
    let namespace = Namespace::new();
    let (api, url) = (&namespace.api, namespace.api.url_for("alice", &namespace.name));
    refusal(&url, Config, "missing rights").await;
    let nowhere = open(&api.url_for("admin", "nowhere")).await;
    assert_fails(nowhere.join("a", steady()).await, Config, "there is no namespace 'nowhere'");

    api.grant("alice", &namespace.name, &["get", "list"]).unwrap();
    let cluster = open(&url).await;
    assert_fails(cluster.join("a", steady()).await, Config, "cannot create resource");
    let grants = async || {
        let findings = cluster.diagnose(LeaseConfig::default()).await.unwrap();
        let grants = findings.into_iter().find(|it| it.check == "grants").unwrap();
        (grants.level, grants.found)
    };
    let lacking = "the user may not watch, create, update, delete leases";
    assert_eq!(grants().await, (Level::Problem, lacking.to_owned()));

    // Without a watch it works by polling.
    api.grant("alice", &namespace.name, &["create", "update", "delete"]).unwrap();
    assert_eq!(grants().await.0, Level::Warning);
    let (a, b) = (join(&url, "a", calm()).await, join(&url, "b", calm()).await);
    let (held, standby) = (acquire(&a, "x").await, b.stand_by("x").unwrap());
    soon("b is in line", standby.obstacle()).await.unwrap();
    held.release().await.unwrap();
    drop(soon("b follows", standby.granted()).await.unwrap());
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
async fn a_running_member_keeps_its_context() {
    let namespace = Namespace::new();
    let relay = Relay::to(namespace.api.address()).unwrap();
    let text = namespace.api.kubeconfig_text("admin", &relay.address().to_string());
    let context = |name, user| {
        let inside = format!("cluster: lab, user: {user}, namespace: {}", namespace.name);
        format!("- {{name: {name}, context: {{{inside}}}}}\n")
    };
    let contexts = format!("contexts:\n{}{}", context("mine", "admin"), context("other", "nobody"));
    let text = text.replace("contexts:\n", &contexts);
    let using = |name| text.replace("current-context: lab", &format!("current-context: {name}"));
    let file = Kubeconfig::new(&using("mine"));
    let member = join(&file.url(""), "a", calm()).await;

    file.write(&using("other"));
    refusal(&file.url(""), Config, "missing rights").await;
    Store::open(&format!("{}&context=mine", file.url(""))).await.unwrap();
    let mut events = member.events();
    relay.refuse(true);
    relay.cut();
    soon("a call fails", events.next()).await;
    relay.refuse(false);
    let guard = acquire(&member, "x").await;
    super::renews(&guard, calm()).await;
    assert!(namespace.lease("x").is_some());
}

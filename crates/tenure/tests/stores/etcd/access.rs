//! URLs, TLS and users.

use tenure::Store;
use tenure::StoreErrorKind::{Config, Unreachable};
use tenure::basis::Level;
use tenure_lab::{Authority, Etcd, Relay, Server};

use super::etcdctl;
use crate::support::*;

#[tokio::test]
async fn a_wrong_url_is_named_without_its_password() {
    for (url, words) in [
        ("etcd:host", "write etcd://"),
        ("etcd://", "write etcd://"),
        ("etcd://127.0.0.1:1,", "write etcd://"),
        ("etcd://me:hunter2/x@127.0.0.1:1", "percent-encode"),
        ("etcd://me:hunter2?x@127.0.0.1:1", "percent-encode"),
        ("etcd://me:1?hunter2=x@127.0.0.1:1", "percent-encode"),
        ("etcd://127.0.0.1:1/apps,127.0.0.1:2", "after the last"),
        ("etcd://me@127.0.0.1:1", "one password"),
        ("etcd://me:hunter2@127.0.0.1:1?ssl=true", "no option 'ssl'"),
        ("etcd://127.0.0.1:1?tls=maybe", "can only be 'true'"),
        ("etcd://127.0.0.1:1?cert=a.crt", "go together"),
        ("etcd://127.0.0.1:1?cacert=/no/such/file", "cannot read cacert /no/such/file"),
    ] {
        let error = failure(Store::open(url).await);
        let text = error.to_string();
        assert!(error.kind() == Config && text.contains(words), "{url}: {error:?}");
        assert!(!text.contains("hunter2"), "{text}");
        assert_eq!(Store::url_may_hold_secret(url), url.contains("hunter2"), "{url}");
    }
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn users_and_rights_are_checked_and_the_password_is_read_again() {
    let mut server = Etcd::start().unwrap();
    for order in [
        "user add root:root",
        "user add app:hunter2",
        "user add guest:hunter2",
        "role add app",
        "role grant-permission app --prefix readwrite /apps/",
        "user grant-role app app",
        "user grant-role root root",
        "auth enable",
    ] {
        etcdctl(&server, &order.split(' ').collect::<Vec<_>>());
    }
    let relay = Relay::to(server.hosts()).unwrap();
    let url = |login: &str, rest: &str| format!("etcd://{login}{}/apps{rest}", relay.address());
    assert_fails(Store::open(&url("", "")).await, Config, "wants a user");
    assert_fails(
        Store::open(&url("app:wrong@", "")).await,
        Config,
        "refuses the user or the password",
    );
    assert_fails(Store::open(&url("guest:hunter2@", "")).await, Config, "needs readwrite");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("password");
    std::fs::write(&file, "\u{feff}hunter2\r\n").unwrap();
    let member =
        join(&url("app@", &format!("?password-file={}", file.display())), "a", steady()).await;
    let held = acquire(&member, "x").await;
    let findings = member.cluster().diagnose(steady()).await.unwrap();
    let warned: Vec<_> =
        findings.iter().filter(|it| it.level != Level::Ok).map(|it| it.check).collect();
    assert!(findings[0].found.starts_with("etcd 3.") && warned == ["security"], "{findings:?}");

    etcdctl(&server, &["--user=root:root", "role", "add", "unrelated"]);
    renews(&held).await;
    let mut passwd = server.etcdctl();
    passwd.args(["--user=root:root", "user", "passwd", "--interactive=false", "app"]);
    std::fs::write(&file, "new\n").unwrap();
    assert!(passwd.stdin(std::fs::File::open(&file).unwrap()).output().unwrap().status.success());
    relay.cut();
    renews(&held).await;

    server.kill().unwrap();
    let direct = format!("etcd://app:new@{}", server.hosts());
    assert_fails(Store::open(&direct).await, Unreachable, "cannot reach etcd at 127.0.0.1");
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn tls_verifies_both_ends() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let server = Etcd::builder().tls(&authority).client_certificates().start().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        format!("{name}={}", folder.path().join(name).display())
    };
    let identity = authority.issue("app", &[]).unwrap();
    let own = format!("{}&{}", file("cert", &identity.certificate), file("key", &identity.key));
    let trusting = |authority: &Authority| {
        format!("{}?{}", server.url(), file("cacert", &authority.root_certificate()))
    };
    assert_fails(Store::open(&format!("{}&{own}", trusting(&other))).await, Config, "certificate");
    assert_fails(Store::open(&format!("{}?tls=true", server.url())).await, Config, "certificate");
    assert!(failure(Store::open(&trusting(&authority)).await).to_string().contains("ertificate"));
    assert_fails(Store::open(&server.url()).await, Unreachable, "if it has TLS");
    let member = join(&format!("{}&{own}", trusting(&authority)), "a", steady()).await;
    renews(&acquire(&member, "x").await).await;
}

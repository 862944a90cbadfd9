//! URLs, TLS, logins, rights, and brokers that will not do.

use std::fs;

use tenure::basis::Level;
use tenure::{Store, StoreErrorKind};
use tenure_lab::{Authority, PASSWORD};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{shared, store_error};
use crate::support::*;

const SECRET: &str = "hunter2";

async fn refuses(url: &str, kind: StoreErrorKind, cause: &str) {
    let error = store_error(Store::open(url).await);
    let text = error.to_string();
    assert!(error.kind() == kind && text.contains(cause), "{url}: {error:?}");
    assert!(!text.contains(SECRET) && !text.contains(PASSWORD), "{text}");
}

async fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[tokio::test]
async fn a_wrong_url_is_refused_by_its_cause() {
    let (_listener, host) = listener().await;
    for (url, cause) in [
        ("kafka:HOST", "a Kafka URL is"),
        ("kafka://", "a Kafka URL is"),
        ("kafka://HOST,", "a Kafka URL is"),
        ("kafka://HOST/topic", "a Kafka URL is"),
        ("kafka://app:hunter2", "a Kafka URL is"),
        ("kafka://app:1?hunter2=@HOST", "a Kafka URL is"),
        ("kafka://HOST?password=hunter2", "no option 'password'"),
        ("kafka://HOST?tls=yes", "true or false"),
        ("kafka://HOST?tls=true&tls=false", "exactly one value"),
        ("kafka://HOST?tls=false&cacert=ca.pem", "contradicts"),
        ("kafka://HOST?cert=me.pem", "go together"),
        ("kafka://app@HOST", "SASL needs"),
        ("kafka://HOST?sasl=plain", "SASL needs"),
        ("kafka://app:hunter2@HOST?sasl=plain", "as it is"),
        ("kafka://app:hunter2@HOST?sasl=gssapi", "scram-sha-256"),
        ("kafka://app@HOST?password-file=/nonexistent", "cannot read password-file"),
        ("kafka://app@HOST?password-file=nonexistent", "/crates/tenure/nonexistent"),
        ("kafka://HOST?cacert=/nonexistent", "/nonexistent"),
        ("kafka://HOST?journal=a b", "'journal'"),
        ("kafka://HOST?journal=__coordination_state", "'journal'"),
        ("kafka://HOST?stagger=soon", "'stagger'"),
    ] {
        refuses(&url.replace("HOST", &host), StoreErrorKind::Config, cause).await;
    }
    assert!(Store::url_may_hold_secret("kafka://app:hunter2@a:1,b:2"));
    assert!(!Store::url_may_hold_secret("kafka://a:1,b:2?tls=true"));
}

#[tokio::test]
async fn a_broker_that_is_silent_or_hangs_up_is_unreachable() {
    let ((_silent, silent), (rude, hangs_up)) = (listener().await, listener().await);
    tokio::spawn(async move { while rude.accept().await.is_ok() {} });
    let urls = [&silent, &hangs_up].map(|host| format!("kafka://app:{SECRET}@{host}"));
    let secured = format!("{}?tls=true", urls[1]);
    tokio::join!(
        refuses(&urls[0], StoreErrorKind::Unreachable, &silent),
        refuses(&urls[1], StoreErrorKind::Unreachable, &hangs_up),
        refuses(&secured, StoreErrorKind::Unreachable, &hangs_up),
    );
}

/// It has what Kafka 2.8 had, and answers in the oldest form.
#[tokio::test]
async fn an_old_broker_is_named_as_such() {
    let (listener, host) = listener().await;
    tokio::spawn(async move {
        let (mut client, _) = listener.accept().await.unwrap();
        while let Ok(length) = client.read_u32().await {
            let mut request = vec![0; length as usize];
            client.read_exact(&mut request).await.unwrap();
            let code = if request[2..4] == [0, 0] { 0 } else { 35 };
            let fields: [i16; 12] = [code, 0, 3, 18, 0, 0, 1, 0, 12, 3, 0, 11];
            let body = [&request[4..8], &fields.map(i16::to_be_bytes).concat()].concat();
            client.write_u32(body.len() as u32).await.unwrap();
            client.write_all(&body).await.unwrap();
        }
    });
    refuses(&format!("kafka://{host}"), StoreErrorKind::Config, "is not supported").await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn a_frozen_first_host_does_not_block_the_others() {
    let (shared, (_silent, silent)) = (shared(), listener().await);
    let url = shared.url("second-host").replace("//", &format!("//{silent},"));
    renews(&acquire(&join(&url, "a", steady()).await, "second-host").await).await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn tls_and_each_kind_of_login_work_and_wrong_ones_are_named() {
    let (shared, folder) = (shared(), tempfile::tempdir().unwrap());
    let file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let roots = file("ca.pem", &shared.authority.root_certificate());
    let identity = shared.authority.issue("admin", &[]).unwrap();
    let (cert, key) = (file("me.pem", &identity.certificate), file("me.key", &identity.key));
    let password = file("password", &format!("{PASSWORD}\r\n"));
    let url = |user: &str, listener, options: &str| {
        format!("kafka://{user}{}?journal=secured&{options}", shared.kafka.hosts(listener))
    };
    let (admin, wrong) = (format!("admin:{PASSWORD}@"), format!("admin:{SECRET}@"));
    for url in [
        url(&admin, "SASL_PLAINTEXT", ""),
        url(&admin, "SASL_PLAINTEXT", "sasl=plain&tls=false"),
        url(&admin, "SASL_SSL", &format!("sasl=plain&cacert={roots}")),
        url(
            "admin@",
            "SASL_SSL",
            &format!("sasl=SCRAM-SHA-256&cacert={roots}&password-file={password}"),
        ),
        url("", "SSL", &format!("cacert={roots}&cert={cert}&key={key}")),
    ] {
        let member = join(&url, "a", steady()).await;
        acquire(&member, "secured").await.release().await.unwrap();
        member.leave().await.unwrap();
    }

    let others = file("other.pem", &Authority::new().unwrap().root_certificate());
    for (url, cause) in [
        (url(&wrong, "SASL_PLAINTEXT", ""), "refused the credentials"),
        (url(&wrong, "SASL_SSL", &format!("sasl=plain&cacert={roots}")), "refused the credentials"),
        (url(&admin, "SASL_SSL", &format!("cacert={others}")), "TLS with Kafka"),
        (url(&admin, "SASL_SSL", "tls=true"), "TLS with Kafka"),
        (url("", "SSL", &format!("cacert={roots}")), "TLS with Kafka"),
    ] {
        refuses(&url, StoreErrorKind::Config, cause).await;
    }
    refuses(&url("", "SASL_PLAINTEXT", ""), StoreErrorKind::Unreachable, "SASL").await;
}

#[tokio::test]
#[ignore = "needs Kafka: run cargo xtask test"]
async fn the_documented_rights_suffice_and_missing_ones_are_named() {
    let shared = shared();
    let admin = join(&shared.url("guarded"), "admin", steady()).await;
    let hosts = shared.kafka.hosts("SASL_PLAINTEXT");
    let url = format!("kafka://alice:{PASSWORD}@{hosts}?journal=guarded");
    refuses(&url, StoreErrorKind::Config, "lacks the right to describe the topic").await;

    shared.ask("allow alice topic guarded read write");
    shared.ask("allow alice topic __coordination_state read write");
    shared.ask("allow alice transactional_id permitted write");
    until("the rights apply", async || Store::open(&url).await.is_ok()).await;
    let alice = join(&url, "alice", steady()).await;
    until("they all apply", async || alice.try_acquire("permitted").await.is_ok()).await;
    renews(&acquire(&alice, "permitted").await).await;

    let error = store_error(alice.try_acquire("forbidden").await);
    assert_eq!(error.kind(), StoreErrorKind::Config);
    assert!(error.to_string().contains("right to use the transactional id 'forbidden'"), "{error}");
    let _waiting = alice.stand_by("forbidden").unwrap();
    let _taken = acquire(&admin, "forbidden").await;

    let findings = alice.cluster().diagnose(steady()).await.unwrap();
    let bad: Vec<_> =
        findings.iter().filter(|it| it.level != Level::Ok).map(|it| it.check).collect();
    assert_eq!(bad, ["trimming", "settings", "settings", "encryption"]);
}

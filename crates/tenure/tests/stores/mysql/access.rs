//! URLs, credentials and TLS.

use std::fs;
use std::net::TcpListener;

use tenure::StoreErrorKind::{Config, Unreachable};
use tenure::{Store, StoreErrorKind};
use tenure_lab::{
    Authority, MariaDb, PASSWORD, Relay, Server, database_name, mysql, shared_mysql_admin_url,
    shared_mysql_database,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{acquire, failure, join, open, renews, steady, until};

async fn refused(url: &str, kind: StoreErrorKind, words: &str) {
    let error = failure(Store::open(url).await);
    let text = error.to_string();
    assert!(error.kind() == kind && text.contains(words), "{url}: {error:?}");
    assert!(!text.contains(PASSWORD) && !text.contains("hunter2"), "{text}");
}

#[tokio::test]
async fn a_wrong_url_is_refused_without_its_password() {
    for (rest, words) in [
        ("", "/DATABASE"),
        ("/db?sslmode=require", "no option 'sslmode'"),
        ("/db?ssl-mode=maybe", "VERIFY_IDENTITY"),
        ("/db?ssl-mode=REQUIRED&ssl_mode=DISABLED", "given twice"),
        ("/db?ssl-mode=VERIFY_CA", "needs ssl-ca"),
        ("/db?ssl-mode=required&ssl-ca=ca.pem", "would ignore ssl-ca"),
        ("/db?ssl-cert=me.pem", "go together"),
        ("/db?ssl-mode=PREFERRED&ssl-cert=me.pem&ssl-key=me.key", "could ignore ssl-cert"),
        ("/db?ssl-ca=/nonexistent/ca.pem", "cannot read ssl-ca"),
        ("/db?ssl-ca=nonexistent.pem", "/crates/tenure/nonexistent.pem"),
        ("/db?password-file=secret", "not both"),
        ("/db?socket=/nonexistent&ssl-mode=REQUIRED", "no TLS on a socket"),
        ("/db?socket=/nonexistent", "must be localhost"),
        (":port/db", "NAME:PORT"),
        (",/db", "NAME:PORT"),
    ] {
        let url = format!("mysql://me:hunter2@127.0.0.1{rest}");
        assert!(Store::url_may_hold_secret(&url));
        refused(&url, Config, words).await;
    }
    for spilled in ["a/hunter2", "a?hunter2=b"] {
        refused(&format!("mariadb://me:{spilled}@127.0.0.1/db"), Config, "percent-encode").await;
    }
    refused("mysql://me:hunter2@/db?socket=/nonexistent", Unreachable, "cannot reach MySQL").await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn each_cause_of_a_failed_log_in_is_named() {
    let url = shared_mysql_database();
    refused(&url.replace(PASSWORD, "hunter2"), Config, "refused the credentials").await;
    refused(&format!("{url}2"), Config, "Access denied").await;
    refused(&format!("{}2", shared_mysql_admin_url(&url)), Config, "Unknown database").await;
    let relay = Relay::for_url(&url).unwrap();
    relay.refuse(true);
    refused(&relay.url(), Unreachable, "cannot reach MySQL").await;
}

/// The real server, with another version in its greeting.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn an_old_server_is_refused() {
    let relay = Relay::for_url(&shared_mysql_database()).unwrap();
    for (version, shown) in
        [("5.7.44", "5.7.44"), ("8.0.28", "8.0.28"), ("5.5.5-10.5.9-MariaDB", "10.5.9")]
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url =
            relay.url().replace(&relay.address().to_string(), &address) + "?ssl-mode=DISABLED";
        let mut server = TcpStream::connect(relay.address()).await.unwrap();
        tokio::spawn(async move {
            let mut greeting = vec![0; server.read_u32_le().await.unwrap() as usize];
            server.read_exact(&mut greeting).await.unwrap();
            greeting.splice(1..greeting.iter().position(|&it| it == 0).unwrap(), version.bytes());
            let (mut client, _) = listener.accept().await.unwrap();
            client.write_u32_le(greeting.len() as u32).await.unwrap();
            client.write_all(&greeting).await.unwrap();
            _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        });
        refused(&url, Config, &format!("unsupported version {shown}")).await;
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_frozen_first_host_does_not_block_the_next() {
    let (url, frozen) = (shared_mysql_database(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = url.replace('@', &format!("@{},", frozen.local_addr().unwrap()));
    renews(&acquire(&join(&url, "a", steady()).await, "x").await).await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn the_password_file_is_read_again() {
    let (url, file) = (shared_mysql_database(), tempfile::NamedTempFile::new().unwrap());
    let relay = Relay::for_url(&url).unwrap();
    fs::write(&file, format!("{PASSWORD}\n")).unwrap();
    let bare = relay.url().replace(&format!(":{PASSWORD}"), "");
    let member =
        join(&format!("{bare}?password-file={}", file.path().display()), "a", steady()).await;
    let guard = acquire(&member, "x").await;
    let change = format!("ALTER USER {} IDENTIFIED BY 'a@b/c?d% é'", database_name(&url));
    mysql(&shared_mysql_admin_url(&url), &change).unwrap();
    fs::write(&file, "\u{feff}a@b/c?d% é\r\n").unwrap();
    relay.cut();
    renews(&guard).await;
    open(&url.replace(PASSWORD, "a@b%2Fc%3Fd%25%20é")).await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn tls_is_as_strict_as_its_mode() {
    let (authority, folder) = (Authority::new().unwrap(), tempfile::tempdir().unwrap());
    let identity = authority.issue("server", &["localhost"]).unwrap();
    let server = MariaDb::builder().tls(&authority, &identity).start().unwrap();
    let save = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let right = save("right", &authority.root_certificate());
    let wrong = save("wrong", &Authority::new().unwrap().root_certificate());
    let url = |options: &str| format!("{}?{options}", server.url());
    let by_name = |options: &str| url(options).replace("127.0.0.1", "localhost");
    let demand =
        |what| server.sql(&format!("ALTER USER {} REQUIRE {what}", database_name(&url(""))));

    demand("SSL").unwrap();
    refused(&url("ssl-mode=DISABLED"), Config, "refused the credentials").await;
    for options in ["", "ssl-mode=REQUIRED", &format!("ssl-ca={right}")] {
        open(&url(options)).await;
    }
    refused(&url(&format!("ssl-ca={wrong}")), Config, "TLS with").await;
    refused(&url(&format!("ssl-ca={}", save("empty", ""))), Config, "TLS with").await;
    let identified = format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={right}");
    open(&by_name(&identified)).await;
    refused(&url(&identified), Config, "not valid for name").await;
    refused(&by_name("ssl-mode=VERIFY_IDENTITY"), Config, "TLS with").await;

    demand("X509").unwrap();
    refused(&by_name(&identified), Config, "refused the credentials").await;
    let client = authority.issue("client", &[]).unwrap();
    let (certificate, key) = (save("certificate", &client.certificate), save("key", &client.key));
    let member = join(
        &by_name(&format!("{identified}&ssl-cert={certificate}&ssl-key={key}")),
        "a",
        steady(),
    )
    .await;
    renews(&acquire(&member, "x").await).await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_server_without_tls_serves_only_modes_that_allow_it() {
    let server = MariaDb::builder().setting("loose_auto_generate_certs", "OFF").start().unwrap();
    refused(&format!("{}?ssl-mode=REQUIRED", server.url()), Config, "offers no TLS").await;
    open(&server.url()).await;
    let (database, socket) = (server.url(), server.socket());
    let name = database_name(&database);
    let url = format!("mysql://{name}:{PASSWORD}@/{name}?socket={}", socket.display());
    renews(&acquire(&join(&url, "a", steady()).await, "x").await).await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn tls_is_preferred_as_soon_as_the_server_has_it() {
    let plain = MariaDb::builder().setting("loose_auto_generate_certs", "OFF");
    let (mut server, authority) = (plain.start().unwrap(), Authority::new().unwrap());
    let cluster = open(&server.url()).await;
    let findings = async || format!("{:?}", cluster.diagnose(steady()).await);
    assert!(findings().await.contains("the server offers no TLS"));
    server.add_tls(&authority, &authority.issue("server", &["localhost"]).unwrap()).unwrap();
    server.stop().unwrap();
    server.revive().unwrap();
    until("it has TLS", async || findings().await.contains("TLS, without a check")).await;
}

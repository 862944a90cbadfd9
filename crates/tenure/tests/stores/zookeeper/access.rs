//! URLs, credentials, ACLs, and servers that will not do.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use tenure::StoreErrorKind::{Config, Unreachable};
use tenure::basis::Level;
use tenure::{Store, StoreErrorKind};
use tenure_lab::Relay;
use zookeeper_client::{Acl, Acls, AuthId, Error, Permission};

use super::{Place, connect};
use crate::support::*;

const SECRET: &str = "hunter2";

async fn refused(url: &str, kind: StoreErrorKind, words: &str) {
    let error = failure(Store::open(url).await);
    assert!(error.kind() == kind && error.to_string().contains(words), "{url}: {error:?}");
    assert!(!format!("{error:?}").contains(SECRET), "{error:?}");
    assert!(!url.contains(SECRET) || Store::url_may_hold_secret(url), "{url}");
}

impl Place {
    fn url_as(&self, login: &str) -> String {
        format!("zk://{login}@{}{}", self.host, self.path)
    }
}

#[tokio::test]
async fn a_url_that_is_wrong_is_refused_without_its_secret() {
    for (url, words) in [
        ("zk:127.0.0.1", "write zk://"),
        ("zk:///path", "write zk://"),
        ("zk://127.0.0.1:1,/path", "write zk://"),
        ("zk://127.0.0.1:port", "write zk://"),
        ("zk://me:hunter2/x@127.0.0.1:1", "percent-encode"),
        ("zk://me:1?hunter2=x@127.0.0.1:1", "percent-encode"),
        ("zk://me:hunter2@127.0.0.1:1/a//b", "path"),
        ("zk://me:hunter2@127.0.0.1:1/a/..", "path"),
        ("zk://127.0.0.1:1/a,127.0.0.1:2", "after the last"),
        ("zk://me@127.0.0.1:1", "one password"),
        ("zk://me:hunter2@127.0.0.1:1?password-file=x", "one password"),
        (
            "zk://me@127.0.0.1:1?password-file=/no/such/file",
            "cannot read password-file /no/such/file",
        ),
        ("zk://127.0.0.1:1?tls=true", "no option 'tls'"),
        ("zookeeper://127.0.0.1:1?password=hunter2", "no option 'password'"),
    ] {
        refused(url, Config, words).await;
    }
}

#[tokio::test]
async fn servers_that_refuse_are_unreachable() {
    let unused = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::to(unused.local_addr().unwrap()).unwrap();
    relay.refuse(true);
    let hosts = format!("{0},{0}", relay.address());
    refused(&format!("zk://me:{SECRET}@{hosts}/a"), Unreachable, &hosts).await;
}

/// Answers as 3.5 does, up to the first request that came with 3.6.
fn serve_as_of_old(mut client: TcpStream) -> std::io::Result<()> {
    const PING: [u8; 4] = 11_i32.to_be_bytes();
    const UNIMPLEMENTED: i32 = -6;
    for number in 0.. {
        let mut length = [0; 4];
        client.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        client.read_exact(&mut request)?;
        let status = if request[4..8] == PING { 0 } else { UNIMPLEMENTED };
        let reply = match number {
            // The version, the timeout, the session, its password, and whether it is read-only.
            0 => [&[0; 4], &request[12..16], &[1; 8], &[0, 0, 0, 16], &[0; 17]].concat(),
            _ => [&request[..4], &[0; 8], &status.to_be_bytes()].concat(),
        };
        client.write_all(&[&(reply.len() as u32).to_be_bytes(), &reply[..]].concat())?;
    }
    Ok(())
}

#[tokio::test]
async fn an_old_server_is_named_as_such() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("zk://{}/a", listener.local_addr().unwrap());
    std::thread::spawn(move || serve_as_of_old(listener.accept()?.0));
    refused(&url, Config, "Tenure needs 3.6 or later").await;
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn a_path_that_a_user_makes_is_that_users_alone() {
    let place = Place::new().await;
    let member = join(&place.url_as("me:a%2Fb%40c:d"), "a", steady()).await;
    let _held = (acquire(&member, "g").await, acquire(&member, "/p/g").await);
    for node in ["", "/g", "/p/g", "/.tenure", "/.tenure/clusters/default/leases/g"] {
        let read = place.client.get_data(&format!("{}{node}", place.path)).await;
        assert_eq!(read, Err(Error::NoAuth), "{node}");
    }
    refused(&place.url, Config, "without credentials").await;
    refused(&place.url_as("me:hunter2"), Config, "'me' permission to read").await;
    let findings = member.cluster().diagnose(steady()).await.unwrap();
    assert!(findings.iter().any(|it| it.check == "access" && it.level == Level::Ok));

    // The file is read for each connection.
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}a/b@c:d\r\n").unwrap();
    let url = format!("{}?password-file={}", place.url_as("me"), file.path().display());
    let cluster = open(&url).await;
    assert_eq!(cluster.owner("g").await.unwrap().unwrap().holder.id(), member.id());
    std::fs::write(&file, SECRET).unwrap();
    assert_fails(cluster.join("b", steady()).await, Config, "the password is wrong");
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn under_an_open_path_a_user_guards_only_its_documents() {
    let place = Place::new().await;
    place.make("", b"", Acls::anyone_all()).await;
    let member = join(&place.url_as("me:right"), "a", steady()).await;
    let _held = acquire(&member, "g").await;
    let ticket = place.children("/g").await.remove(0);
    assert_eq!(place.client.get_data(&format!("{}/g/{ticket}", place.path)).await.unwrap().0, b"a");
    place.make("/g/latch-0000000009", b"anyone", Acls::anyone_all()).await;
    refused(&place.url_as("me:hunter2"), Config, "the password is wrong").await;
}

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn new_nodes_have_the_rights_of_the_path() {
    let mut place = Place::new().await;
    place.client = connect(&place.host, Some("one:1")).await;
    place.client.auth("digest", b"two:2").await.unwrap();
    let everyone = Acl::new(Permission::READ, AuthId::anyone());
    place.make("", b"", Acls::new(&[Acl::new(Permission::ALL, AuthId::authed()), everyone])).await;
    refused(&place.url_as("guest:hunter2"), Config, "'guest' permission to create").await;

    let one = join(&place.url_as("one:1"), "one", steady()).await;
    let two = join(&place.url_as("two:2"), "two", steady()).await;
    for name in ["g", "/p/g", "/g"] {
        acquire(&one, name).await.release().await.unwrap();
        acquire(&two, name).await.release().await.unwrap();
    }
    let (_held, guest) = (acquire(&one, "g").await, open(&place.url).await);
    assert_eq!(guest.leases().await.unwrap().len(), 1);
    assert_fails(guest.join("guest", steady()).await, Config, "permission to write");
    assert_fails(guest.revoke("g").await, Config, "denies permission");
}

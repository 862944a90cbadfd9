//! TLS and WebSocket.

use rustix::process::Signal;
use tenure_lab::Authority;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Message};

use super::access::{PASSWORD, users};
use super::stomp::{Stomp, frame, tcp};
use super::{Broker, CONFIG};
use crate::harness::{Site, TlsStream, over_tls};

pub const TLS: &str = "[stomp]\ncertificate = 'node.crt'\nkey = 'node.key'\nca = 'root.crt'\n";

/// Writes the files that [`TLS`] names.
pub fn certify(site: &Site) -> Authority {
    let authority = Authority::new().unwrap();
    let identity = authority.issue("node", &[&site.host]).unwrap();
    site.write(".config/tenure/node.crt", identity.certificate);
    site.write(".config/tenure/node.key", identity.key);
    site.write(".config/tenure/root.crt", authority.root_certificate());
    authority
}

fn tls(node: &Broker, authority: &Authority) -> TlsStream {
    over_tls(tcp(&node.address), node.address.split_once(':').unwrap().0, authority)
}

/// The status of the answer to a page's request for a WebSocket.
fn status_for(node: &Broker, host: &str, origin: &str) -> u16 {
    let mut request = format!("ws://{host}/").into_client_request().unwrap();
    request.headers_mut().insert("origin", origin.parse().unwrap());
    match tungstenite::client(request, tcp(&node.address)) {
        Ok((_, response)) => response.status().as_u16(),
        Err(tungstenite::HandshakeError::Failure(tungstenite::Error::Http(it))) => {
            it.status().as_u16()
        }
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn clients_nodes_and_proxies_speak_tls_and_a_reload_replaces_the_certificate() {
    let site = Site::sqlite();
    let old = certify(&site);
    site.write(CONFIG, TLS);
    let [owner, other] = site.cluster(["a", "b"]);
    Stomp::open(&owner.address).say("CONNECT").error("only TLS");
    let mut client = Stomp::over(tls(&other, &old));
    client.say("CONNECT|accept-version:1.2").expect("CONNECTED");
    let proxy = site.tenure("proxy --listen 0 --ca .config/tenure/root.crt --servers");
    let proxy = Broker::of(proxy.arg(&owner.address));
    let large = "x".repeat(1 << 20);
    proxy.client().send("/queue/q", &large);
    assert!(client.consume("/queue/q").expect("MESSAGE").text() == large);

    let new = certify(&site);
    other.process.signal(Signal::HUP);
    other.process.logged("reloaded");
    client.send("/queue/other", "its connection stays");
    assert!(tungstenite::client("ws://127.0.0.1/", tls(&other, &old)).is_err());
    let (mut web, _) = tungstenite::client("ws://127.0.0.1/", tls(&other, &new)).unwrap();
    web.send(Message::text(frame("CONNECT", ""))).unwrap();
    assert!(web.read().unwrap().to_text().unwrap().starts_with("CONNECTED\n"));
}

#[test]
fn a_websocket_takes_frames_cut_anywhere_and_gives_each_in_a_message_of_its_own() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut request = format!("ws://{}/any/path", node.address).into_client_request().unwrap();
    request.headers_mut().insert("sec-websocket-protocol", "v10.stomp,v12.stomp".parse().unwrap());
    let (mut web, response) = tungstenite::client(request, tcp(&node.address)).unwrap();
    assert_eq!(response.headers()["sec-websocket-protocol"], "v12.stomp");
    let sends = b"ion:/queue/q\n\ntext\0SEND\ndestination:/queue/q\ncontent-length:2\n\n\0\xff\0";
    for message in [
        Message::text("CONNECT\naccept-version:1.2\n\n\0SEND\ndestinat"),
        Message::Ping(Vec::new().into()),
        Message::binary(sends.to_vec()),
        Message::text(frame("SUBSCRIBE|id:s|destination:/queue/q|receipt:r", "")),
    ] {
        web.send(message).unwrap();
    }
    let mut messages = std::iter::repeat_with(|| web.read().unwrap()).filter(|it| !it.is_pong());
    for (is_text, start, end) in [
        (true, "CONNECTED\n", &b"\n\n\0"[..]),
        (true, "RECEIPT\n", b"\n\n\0"),
        (true, "MESSAGE\n", b"\n\ntext\0"),
        (false, "MESSAGE\n", b"\n\n\0\xff\0"),
    ] {
        let message = messages.next().unwrap();
        assert_eq!(message.is_text(), is_text, "{message:?}");
        let data = message.into_data();
        assert!(data.starts_with(start.as_bytes()) && data.ends_with(end), "{data:?}");
    }
    web.send(Message::text(frame("DISCONNECT", ""))).unwrap();
    assert!(web.read().unwrap().is_close());
}

#[test]
fn a_foreign_page_reaches_only_a_listener_that_asks_for_a_password() {
    let site = Site::sqlite();
    let open = Broker::start(&site, "a");
    let proxy = site.proxy(&[&open]);
    for broker in [&open, &proxy] {
        let own = &broker.address;
        assert_eq!(status_for(broker, own, &format!("http://{own}")), 101);
        for origin in ["https://page.test", "http://localhost:3000", "null"] {
            assert_eq!(status_for(broker, own, origin), 403, "{origin}");
        }
        assert_eq!(status_for(broker, "rebound.test:1", "http://rebound.test:1"), 403);
        let form = format!("POST / HTTP/1.1\r\n\r\n{}", frame("CONNECT", ""));
        Stomp::open(own).write(form).error("not STOMP");
    }
    site.write(CONFIG, users());
    let guarded = Broker::start(&site, "b");
    assert_eq!(status_for(&guarded, &guarded.address, "https://page.test"), 101);
    // A STOMP frame is escaped, as a CONNECT frame is not.
    let passcode = PASSWORD.replace('\\', r"\\").replace(':', r"\c");
    let hello = format!("STOMP|accept-version:1.2|login:ops|passcode:{passcode}");
    Stomp::open(&guarded.address).say(&hello).expect("CONNECTED");
}

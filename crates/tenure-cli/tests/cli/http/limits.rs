//! Requests that are too large, too slow or too many.

use std::io::{Read, Write};

use super::access::{TLS, certify};
use super::client::Server;
use super::configure;
use crate::harness::{Site, until};

const POST: &str = "POST /api/v1/release HTTP/1.1\r\ncontent-type: application/json\r\n";

#[track_caller]
fn assert_refusal(answer: &str, status: u16, code: &str) {
    assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(code), "{answer}");
}

#[test]
fn what_is_too_large_is_refused() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let much = "x".repeat(70_000);
    let announced = format!("{POST}content-length: 999999999\r\n\r\n");
    assert_refusal(&node.raw(&announced), 413, "too_large");
    let chunked = format!("{POST}transfer-encoding: chunked\r\n\r\n{:x}\r\n{much}", much.len());
    assert_refusal(&node.raw(&chunked), 413, "too_large");
    let answer = node.raw(&format!("GET / HTTP/1.1\r\nlong: {}\r\n\r\n", &much[..20_000]));
    assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
}

#[test]
fn what_is_too_slow_is_cut_off() {
    let site = Site::sqlite();
    let node = Server::node(&site, "a");
    let slow_body = format!("{POST}content-length: 10\r\n\r\n{{");
    let [head, body, silent, idle] = std::thread::scope(|scope| {
        let requests = [POST, &slow_body, "", "GET /healthz HTTP/1.1\r\n\r\n"];
        let client = &node.client;
        requests.map(|it| scope.spawn(move || client.raw(it))).map(|it| it.join().unwrap())
    });
    assert_refusal(&head, 408, "too_slow");
    assert_refusal(&body, 408, "too_slow");
    assert_eq!(silent, "");
    assert!(idle.ends_with("ok\n"), "{idle}");
}

#[test]
fn a_stalled_handshake_is_cut_off() {
    let site = Site::sqlite();
    certify(&site);
    configure(&site, TLS);
    assert_eq!(Server::node(&site, "a").raw("\x16\x03\x01"), "");
}

#[test]
fn connections_are_bounded() {
    let site = Site::sqlite();
    configure(&site, "http.max_connections = 1");
    let node = Server::node(&site, "a");
    // A stream is never idle, so it keeps its place.
    let mut first = node.connect();
    first.write_all(b"GET /api/v1/events/stream HTTP/1.1\r\n\r\n").unwrap();
    first.read_exact(&mut [0]).unwrap();
    node.get("/healthz").refuses(429, "too_many");
    drop(first);
    until("its place is free", || node.get("/healthz").status == 200);
}

//! Each of the relay's faults, seen from both ends.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tenure_lab::{Relay, wait_until};

const LIMIT: Duration = Duration::from_secs(60);

struct Bench {
    relay: Relay,
    listener: TcpListener,
}

impl Bench {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { relay: Relay::to(listener.local_addr().unwrap()).unwrap(), listener }
    }

    /// The client's and the server's end of a new connection.
    fn connect(&self) -> (TcpStream, TcpStream) {
        let ends =
            (TcpStream::connect(self.relay.address()).unwrap(), self.listener.accept().unwrap().0);
        ends.0.set_read_timeout(Some(LIMIT)).unwrap();
        ends.1.set_read_timeout(Some(LIMIT)).unwrap();
        ends
    }
}

fn send(mut end: &TcpStream, text: &str) {
    end.write_all(text.as_bytes()).unwrap();
}

#[track_caller]
fn expect(mut end: &TcpStream, text: &str) {
    let mut received = vec![0; text.len()];
    end.read_exact(&mut received).unwrap();
    assert_eq!(received, text.as_bytes());
}

/// A slow machine can only make this pass, never fail.
#[track_caller]
fn expect_silence(mut end: &TcpStream) {
    end.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    assert_eq!(end.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    end.set_read_timeout(Some(LIMIT)).unwrap();
}

#[track_caller]
fn expect_reset(mut end: &TcpStream) {
    assert_eq!(end.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_freeze_holds_old_and_new_connections_and_outlasts_the_sender() {
    let bench = Bench::new();
    let (old_client, old_server) = bench.connect();
    bench.relay.freeze();
    let (new_client, mut new_server) = bench.connect();
    send(&old_server, "reply");
    send(&new_client, "last words");
    drop(new_client);
    send(&new_server, "to nobody");
    expect_silence(&old_client);
    expect_silence(&new_server);

    bench.relay.thaw();
    expect(&old_client, "reply");
    expect(&new_server, "last words");
    assert_eq!(new_server.read(&mut [0]).unwrap(), 0);
}

#[test]
fn blackholed_connections_stay_dead_after_healing() {
    let bench = Bench::new();
    let (client, server) = bench.connect();
    bench.relay.blackhole();
    let latecomer = TcpStream::connect(bench.relay.address()).unwrap();
    wait_until("the latecomer is accepted", LIMIT, || {
        (bench.relay.connections() == 2).then_some(())
    });
    bench.relay.heal();
    send(&client, "lost");
    send(&latecomer, "lost");
    drop(client);
    expect_silence(&server);
    expect_silence(&latecomer);

    let (client, server) = bench.connect();
    send(&client, "alive");
    expect(&server, "alive");
}

#[test]
fn a_cut_or_a_drop_resets_both_ends() {
    let bench = Bench::new();
    let (client, server) = bench.connect();
    bench.relay.cut();
    expect_reset(&client);
    expect_reset(&server);

    let (client, server) = bench.connect();
    bench.relay.freeze();
    send(&client, "held");
    drop(bench);
    expect_reset(&client);
    expect_reset(&server);
}

#[test]
fn refusing_spares_present_connections() {
    let bench = Bench::new();
    let (client, server) = bench.connect();
    bench.relay.refuse(true);
    // The reset may come before the connect has returned.
    let refused =
        TcpStream::connect(bench.relay.address()).and_then(|mut stream| stream.read(&mut [0]));
    assert!(!matches!(refused, Ok(1)));
    assert_eq!(bench.relay.connections(), 1);
    send(&client, "still here");
    expect(&server, "still here");

    bench.relay.refuse(false);
    let (client, server) = bench.connect();
    send(&server, "welcome");
    expect(&client, "welcome");
}

#[test]
fn a_stall_catches_one_request_and_its_connection() {
    let bench = Bench::new();
    let ((caught, caught_server), (other, other_server)) = (bench.connect(), bench.connect());
    bench.relay.stall_next(b"renew");
    send(&caught, "read");
    expect(&caught_server, "read");
    send(&caught, "a renewal");
    wait_until("the request is held", LIMIT, || (bench.relay.stalled() == 1).then_some(()));
    send(&caught, " and more");
    send(&other, "a renewal");
    expect(&other_server, "a renewal");
    expect_silence(&caught_server);

    bench.relay.thaw();
    expect(&caught_server, "a renewal and more");
    assert_eq!(bench.relay.stalled(), 0);
}

#[test]
fn a_lost_reply_follows_a_delivered_request() {
    let bench = Bench::new();
    bench.relay.lose_next_reply(b"commit");
    let (client, server) = bench.connect();
    send(&client, "commit");
    expect(&server, "commit");
    send(&server, "done");
    expect_reset(&client);

    let (client, server) = bench.connect();
    send(&client, "commit");
    expect(&server, "commit");
    send(&server, "done");
    expect(&client, "done");
}

#[test]
fn a_delay_holds_bytes_until_it_is_shortened() {
    let bench = Bench::new();
    let (client, server) = bench.connect();
    bench.relay.delay(Duration::from_secs(3600));
    send(&client, "slow");
    expect_silence(&server);
    bench.relay.delay(Duration::from_millis(100));
    expect(&server, "slow");
}

#[test]
fn a_url_changes_only_in_its_address() {
    let bench = Bench::new();
    let url = |address| format!("postgres://app:pw@{address}/jobs?application_name=a@b");
    let relay = Relay::for_url(&url(bench.listener.local_addr().unwrap())).unwrap();
    assert_eq!(relay.url(), url(relay.address()));
}

#[test]
#[should_panic(expected = "waiting until pigs fly")]
fn waiting_in_vain_says_for_what() {
    wait_until("pigs fly", Duration::ZERO, || None::<()>);
}

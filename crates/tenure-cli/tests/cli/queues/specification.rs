//! What STOMP 1.0, 1.1 and 1.2 ask of a server.

use std::io::BufRead;
use std::net::Shutdown;

use super::Broker;
use super::stomp::{Stomp, frame};
use crate::harness::Site;

#[test]
fn the_newest_common_version_is_chosen() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    for (hello, version) in [
        ("CONNECT", "1.0"),
        ("CONNECT|accept-version:1.0,1.1|host:a", "1.1"),
        ("STOMP|accept-version:1.2, 1.1,2.0|host:a|login:any|passcode:any", "1.2"),
    ] {
        assert_eq!(&Stomp::open(&node.address).say(hello).expect("CONNECTED")["version"], version);
    }
    let error = Stomp::open(&node.address).say("CONNECT|accept-version:2.0").error("versions");
    assert_eq!(&error["version"], "1.0,1.1,1.2");
    Stomp::open(&node.address).say("SEND|destination:/queue/a").error("must be CONNECT");
    Stomp::open(&node.address).say("CONNECT|accept-version:1.1|heart-beat:x").error("heart-beat");
}

#[test]
fn headers_and_bodies_arrive_as_each_version_writes_them() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut readers = ["1.0", "1.1", "1.2"].map(|version| {
        let mut reader = Stomp::connect(&node.address, &format!("accept-version:{version}"));
        reader.call("SUBSCRIBE|id:1|destination:/topic/t", "");
        reader
    });
    let mut sender = node.client();
    sender.write("\r\n\nSEND\r\ndestination:/topic/t\r\ndestination:/topic/other\r\n");
    sender.write("a\\cb: x\\cy\\\\z\\nack\\c1\\r\r\nü:1\r\nü:2\r\ncontent-length:4\r\n\r\n");
    sender.write(b"\0\xff\n\0\0\n").send("/topic/t", "text");
    let escaped = [" x:y\\z\\nack:1\\r", " x\\cy\\\\z\\nack\\c1\r", " x\\cy\\\\z\\nack\\c1\\r"];
    for (reader, escaped) in readers.iter_mut().zip(escaped) {
        let bytes = reader.expect("MESSAGE");
        assert_eq!([&bytes["a\\cb"], &bytes["ü"], &bytes["subscription"]], [escaped, "1", "1"]);
        assert_eq!((&bytes["destination"], &bytes.body[..]), ("/topic/t", &b"\0\xff\n\0"[..]));
        assert_eq!(reader.message("text").get("content-length"), None);
    }
}

#[test]
fn a_client_of_1_0_needs_no_ids_and_may_pad_its_headers() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut old = Stomp::connect(&node.address, "login: guest");
    old.call("SEND|destination: /queue/q |path:C:\\new", "one");
    let message = old.call("SUBSCRIBE|destination: /queue/q|ack: client", "").message("one");
    assert_eq!(&message["path"], "C:\\new");
    old.call(&format!("ACK|message-id: {}", &message["message-id"]), "");
    old.call("UNSUBSCRIBE|destination:/queue/q", "").send("/queue/q", "two");
    node.await_counts("/queue/q", 1, 0);
}

#[test]
fn each_ack_mode_settles_what_it_should() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    for (version, mode, left) in [
        ("1.2", "auto", &[][..]),
        ("1.2", "client", &["3"]),
        ("1.1", "client", &["3"]),
        ("1.2", "client-individual", &["1", "3"]),
        ("1.1", "client-individual", &["1", "3"]),
    ] {
        let queue = format!("/queue/{version}-{mode}");
        let mut client = Stomp::connect(&node.address, &format!("accept-version:{version}"));
        client.send(&queue, "1").send(&queue, "2").send(&queue, "3");
        client.call(&format!("SUBSCRIBE|id:s|ack:{mode}|destination:{queue}"), "");
        let [_, second, _] = ["1", "2", "3"].map(|body| client.message(body));
        assert_eq!([&second["redelivered"], &second["JMSXDeliveryCount"]], ["false", "1"]);
        match version {
            "1.1" => {
                client.say(&format!("ACK|subscription:s|message-id:{}", &second["message-id"]))
            }
            _ => client.ack(&second),
        };
        assert!(client.call("DISCONNECT", "").next().is_none());

        let mut next = node.client();
        next.send(&queue, "end").call(&format!("SUBSCRIBE|id:s|destination:{queue}"), "");
        for body in left {
            assert_eq!(&next.message(body)["redelivered"], "true", "{queue}");
        }
        next.message("end");
    }
}

#[test]
fn a_stale_acknowledgement_changes_nothing_and_keeps_the_connection() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let (mut client, mut stranger) = (node.client(), node.client());
    let first = client.send("/queue/q", "job").consume("/queue/q").message("job");
    let second = client.say(&format!("NACK|id:{}", &first["ack"])).message("job");
    assert_eq!([&second["message-id"], &second["JMSXDeliveryCount"]], [&first["message-id"], "2"]);

    client.ack(&first).call(&format!("NACK|id:{}", &first["ack"]), "");
    stranger.send("/queue/other", "").ack(&second);
    assert_eq!(node.queue("/queue/q")["held"], 1);
    client.ack(&second).ack(&second).call(&format!("NACK|id:{}", &second["ack"]), "");
    client.send("/queue/q", "next").message("next");
    assert_eq!(node.queue("/queue/q")["delayed"], 0);
}

#[test]
fn a_transaction_takes_effect_at_its_commit_or_never() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    let input = client.send("/queue/in", "input").consume("/queue/in").message("input");
    let mut output = node.client();
    output.consume("/queue/out");
    for (name, end) in [("first", "ABORT"), ("second", "COMMIT")] {
        client.say(&format!("BEGIN|transaction:{name}"));
        client.call(&format!("SEND|destination:/queue/out|transaction:{name}"), name);
        client.call(&format!("ACK|id:{}|transaction:{name}", &input["ack"]), "");
        assert_eq!(node.queue("/queue/in")["held"], 1);
        client.call(&format!("{end}|transaction:{name}"), "");
    }
    output.message("second");
    assert_eq!(node.queue("/queue/in")["held"], 0);

    // Were this committed, its input would have had two outputs.
    client.say("BEGIN|transaction:t").say("SEND|destination:/queue/out|transaction:t");
    client.say(&format!("ACK|id:{}|transaction:t", &input["ack"]));
    assert_eq!(
        &client.say("COMMIT|transaction:t|receipt:r").error("rolled back")["receipt-id"],
        "r"
    );
    let mut left_open = node.client();
    left_open.say("BEGIN|transaction:t").say("SEND|destination:/queue/out|transaction:t");
    left_open.call("DISCONNECT", "");
    output.send("/queue/out", "last").message("last");
}

#[test]
fn what_a_client_sent_before_it_hung_up_is_stored_and_answered_in_order() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut client = node.client();
    let send = |n| frame(&format!("SEND|destination:/queue/q|receipt:{n}"), "x");
    client.write((0..500).map(send).collect::<String>());
    client.stream.get_ref().shutdown(Shutdown::Write).unwrap();
    (0..500).for_each(|n| _ = client.receipt(&n.to_string()));
    assert!(client.next().is_none());
    node.client().write(frame("SEND|destination:/queue/q", "x").repeat(500));
    node.await_counts("/queue/q", 1000, 0);
}

#[test]
fn heart_beats_flow_and_a_silent_client_loses_its_messages() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut listener = Stomp::open(&node.address);
    let connected = listener.say("CONNECT|accept-version:1.2|heart-beat:0,1").expect("CONNECTED");
    assert_eq!(&connected["heart-beat"], "100,0");
    (0..3).for_each(|_| assert_eq!(listener.stream.skip_until(b'\n').unwrap(), 1));

    let mut silent = Stomp::connect(&node.address, "accept-version:1.2|heart-beat:700,0");
    silent.send("/queue/q", "job").consume("/queue/q").message("job");
    silent.error("no heart-beat");
    assert_eq!(silent.beats, 0);
    assert_eq!(&listener.consume("/queue/q").message("job")["redelivered"], "true");
}

#[test]
fn a_bad_frame_gets_an_error_that_names_it_and_closes_only_its_connection() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let mut bystander = node.client();
    let (send, subscribe) = ("SEND|destination:/queue/q", "SUBSCRIBE|id:1|destination:/queue/q");
    for (head, complaint) in [
        ("hello".to_owned(), "not STOMP"),
        ("PUBLISH".to_owned(), "PUBLISH is not a command"),
        ("CONNECT".to_owned(), "connected already"),
        ("SEND".to_owned(), "no destination header"),
        ("SEND|destination:orders".to_owned(), "/queue/NAME"),
        ("SEND|destination:/queue/a@nowhere".to_owned(), "group nowhere"),
        ("SUBSCRIBE|id:1|destination:/topic/a.>".to_owned(), "wildcards"),
        ("SUBSCRIBE|destination:/queue/q".to_owned(), "no id header"),
        ("UNSUBSCRIBE|id:7".to_owned(), "no subscription '7'"),
        ("ACK|id:nonsense".to_owned(), "no message 'nonsense'"),
        ("NACK|id:1-1-4-0-0|requeue:false".to_owned(), "requeue header is not supported"),
        ("COMMIT|transaction:t".to_owned(), "no open transaction 't'"),
        ("BEGIN|transaction:t||\0BEGIN|transaction:t".to_owned(), "transaction 't' already"),
        ("BEGIN|transaction:t||body\0".to_owned(), "only SEND has a body"),
        (format!("{send}|no colon"), "NAME"),
        (format!("{send}|a:\\t"), "undefined escape"),
        (format!("{send}|content-length:-1"), "content-length"),
        (format!("{send}|content-length:1||é"), "counts bytes"),
        (format!("{send}|transaction:t"), "no open transaction"),
        (format!("{send}|priority:10"), "0 to 9"),
        (format!("{send}|persistent:yes"), "true or false"),
        (format!("{send}|AMQ_SCHEDULED_CRON:* * * * *"), "AMQ_SCHEDULED_CRON header is not"),
        (format!("{send}|AMQ_SCHEDULED_REPEAT:2"), "AMQ_SCHEDULED_REPEAT header is not"),
        (format!("{subscribe}|ack:manual"), "client-individual"),
        (format!("{subscribe}|activemq.exclusive:true"), "activemq.exclusive header is not"),
        (format!("{subscribe}|activemq.subscriptionName:n"), "only for a topic"),
        (format!("{subscribe}|selector:a = = 1"), "selector"),
        (format!("{subscribe}||\0{subscribe}"), "subscription '1' already"),
    ] {
        let mut client = node.client();
        client.write(frame("SEND|destination:/queue/before|receipt:r", "") + &frame(&head, ""));
        let error = client.receipt("r").error(complaint);
        assert_eq!(error["message"].matches(complaint).count(), 1, "{:?}", error.headers);
    }
    bystander.consume("/queue/q").send("/queue/q", "only").message("only");
}

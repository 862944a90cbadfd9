//! The stored format, by property and by example.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenure_core::records::Write;
use tenure_queue::protocol::*;
use tenure_queue::stored::{self, Offsets};
use tenure_queue::{Attributes, Message};

use crate::rig::*;

/// Records of format 1, as `every_kind_of_record` leaves them: a key and its value in hexadecimal.
const FORMAT_1: &str = include_str!("format-1.txt");

fn every_kind_of_record() -> Rig {
    let mut rig = Rig::with(|it| it.delivery_limit = 2);
    let client = rig.client_of("user");
    let attributes =
        Attributes { key: Some("key"), expires: Some(START * 2), ..Attributes::default() };
    let message = Message::new(attributes, [("name", "value")].into_iter(), b"full").unwrap();
    let durable = Mode::Named { name: "audit".to_owned(), durable: true, shared: false };
    rig.subscribe_with(client, "/topic/t", 0, durable, Some("JMSPriority = 4")).unwrap();
    (0..510).for_each(|_| rig.send(client, "/topic/unheard", &[""]));
    rig.send(client, "/topic/t", &["copied"]);
    rig.post(
        client,
        Posting { duplicate_id: Some("id".to_owned()), ..Posting::new(place("q"), message) },
    );
    rig.post(client, Posting { delay: Duration::from_secs(9), ..plain("q", "delayed") });
    rig.send(client, "q", &["acknowledged", "waiting"]);
    rig.subscribe(client, "q", 2);
    let held = rig.take(client);
    rig.judge(client, Verdict::Release, &held[..1]);
    rig.judge(client, Verdict::Ack, &held[1..]);
    rig.apply(client, Operation::Redrive(place("none")));
    rig.move_group();
    rig
}

fn dump(rig: &mut Rig) -> String {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    rig.records("").iter().map(|it| format!("{}={}\n", it.key, hex(&it.value))).collect()
}

#[test]
fn what_is_written_is_still_format_1() {
    let written = dump(&mut every_kind_of_record());
    assert!(written == FORMAT_1, "a change of format needs a new number and a reader:\n{written}");
}

#[test]
fn a_group_of_format_1_opens_whole() {
    let mut rig = Rig::new();
    for (key, hex) in FORMAT_1.lines().map(|line| line.split_once('=').unwrap()) {
        let bytes =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        rig.write(Write::Put { key: key.to_owned(), value: bytes.collect() });
    }
    rig.crash();
    rig.pass(Duration::from_secs(10));
    let client = rig.adopt(tenure_queue::session::Session::new(SessionId(99), String::new()));
    rig.post(client, Posting { duplicate_id: Some("id".to_owned()), ..plain("q", "duplicate") });
    let got = rig.drain("q");
    assert_eq!(bodies(&got), ["full", "waiting", "delayed"]);
    assert_eq!((got[0].count(), got[0].message.header("name")), (2, Some("value")));
    assert_eq!(got[0].message.attributes().key, Some("key"));
    assert_eq!(rig.status("/topic/t").waiting, 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn offsets_are_a_set_that_survives_storing(
        steps in prop::collection::vec((any::<bool>(), 0..400_u64, 1..150_u64), 0..20),
    ) {
        let (mut offsets, mut model) = (Offsets::default(), BTreeSet::new());
        for (adds, start, length) in steps {
            let other: Offsets = (start..start + length).collect();
            if adds { offsets.unite(&other) } else { offsets.subtract(&other) }
            (start..start + length).for_each(|it| _ = if adds { model.insert(it) } else { model.remove(&it) });
        }
        prop_assert_eq!(offsets.len(), model.len() as u64);
        for at in 0..600 {
            prop_assert_eq!(offsets.contains(at), model.contains(&at));
            prop_assert_eq!(offsets.first_from(at), model.range(at..).next().copied());
            prop_assert_eq!(offsets.last_before(at), model.range(..at).next_back().copied());
        }
        let stored = postcard::to_stdvec(&offsets).unwrap();
        prop_assert_eq!(postcard::from_bytes::<Offsets>(&stored).unwrap(), offsets);
    }

    #[test]
    fn any_message_comes_out_of_the_store_as_it_went_in(
        priority in 0..10_u8,
        expires in prop::option::of(START + 1..u64::MAX),
        key in prop::option::of(".{0,20}"),
        headers in prop::collection::vec((".{0,9}", ".{0,30}"), 0..4),
        body in prop::collection::vec(any::<u8>(), 0..300),
    ) {
        let priority = priority.try_into().unwrap();
        let attributes = Attributes { persistent: true, priority, expires, key: key.as_deref() };
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut rig = Rig::new();
        let client = rig.client();
        rig.post(client, Posting::new(place("q"), Message::new(attributes, pairs.clone(), &body).unwrap()));
        rig.crash();
        let message = rig.drain("q").remove(0).message;
        prop_assert_eq!((message.attributes(), message.body()), (attributes, &body[..]));
        prop_assert!(message.headers().eq(pairs));
    }
}

#[test]
fn a_change_to_any_byte_of_any_record_is_reported() {
    let mut original = every_kind_of_record();
    // The record before the checkpoint's is kept only for the next commit to expect.
    let records =
        original.records("").into_iter().filter(|it| !it.key.ends_with("j/0000000000000512"));
    for (record, at) in records.flat_map(|it| (0..it.value.len()).map(move |at| (it.clone(), at))) {
        let mut value = record.value;
        value[at] = value[at].wrapping_add(1 << (at % 8));
        // Past its checksum too, nothing panics.
        stored::check(&value[5..]);
        let mut rig = Rig::new();
        rig.store = original.store.clone();
        rig.write(Write::Put { key: record.key.clone(), value });
        rig.crash();
        if rig.broker.statuses().is_some() {
            let client =
                rig.adopt(tenure_queue::session::Session::new(SessionId(99), String::new()));
            rig.pass(Duration::from_secs(10));
            let durable = Mode::Named { name: "audit".to_owned(), durable: true, shared: false };
            rig.subscribe_with(client, "/topic/t", 9, durable, Some("JMSPriority = 4")).unwrap();
            rig.subscribe(client, "q", 9);
        }
        assert!(rig.troubles.iter().any(|it| it.contains(&record.key)), "{} at {at}", record.key);
    }
}

#[test]
fn the_id_of_a_delivery_is_shown_as_it_was_read() {
    for text in ["7-1-4-0-2", "7-1-4-0~2"] {
        assert_eq!(text.parse::<DeliveryId>().unwrap().to_string(), text);
    }
}

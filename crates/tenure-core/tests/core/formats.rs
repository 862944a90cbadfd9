//! Seeded property tests of what is typed, sent and stored.

use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tenure_core::basis::{Call, Reply};
use tenure_core::member::MemberMachine;
use tenure_core::rules::{self, ClusterRow, MemberRow, MemoryState, StoreRow, Tables, TurnRow};
use tenure_core::{Epoch, Token, format_duration, parse_duration};

use crate::bench::{Bench, at, millis, name, profile};

/// One call of a conversation: the member as it awaited the reply, and the store before the call.
#[derive(Clone, Debug)]
struct Exchange {
    member: MemberMachine,
    store: MemoryState,
    elapsed: u64,
    number: u64,
    call: Call,
    reply: Reply,
}

fn exchange(bench: &mut Bench, number: u64, call: Call) -> Exchange {
    let (member, store, reply) = (bench.member.clone(), bench.store.clone(), bench.apply(&call));
    bench.member.handle_reply(bench.now(), number, Ok(reply.clone()));
    Exchange { member, store, elapsed: bench.elapsed, number, call, reply }
}

/// A member holds one lease, takes another from a silent rival, and lives through lost history.
fn conversation() -> Vec<Exchange> {
    let (mut bench, mut exchanges) = (Bench::new(), Vec::new());
    let (own, other) = (name("own \"é\""), name("other"));
    bench.member = MemberMachine::new(at(0), profile(7), Duration::ZERO);
    bench.member.acquire(at(0), &other, false).unwrap();
    bench.settle();
    bench.member = Bench::new().member;
    let claim = bench.member.acquire(at(0), &own, false).unwrap();
    bench.member.acquire(at(0), &other, true).unwrap();
    let mut backup = bench.store.clone();
    for second in 0..30 {
        bench.elapsed = second * 1_001;
        match second {
            1 => _ = bench.member.acquire(bench.now(), &other, false).unwrap(),
            13 => backup = bench.store.clone(),
            14 | 15 => _ = bench.member.publish(bench.now(), &own, claim, "value".into()),
            _ => {}
        }
        if second == 15 {
            bench.store = backup.clone();
        }
        while let Some(outgoing) = bench.member.poll_call(bench.now()) {
            exchanges.push(exchange(&mut bench, outgoing.number, outgoing.call));
        }
    }
    let (token, _) = bench.member.validity(bench.now(), &own, claim).unwrap();
    let calls = [
        Call::Ask { name: own.clone(), token, successor: Some(profile(7).id) },
        Call::Read { name: own.clone() },
        Call::List { after: Some(other), until: None },
        Call::Turn { name: own, period: millis(5), caller: profile(1).id },
        Call::Survey { member: profile(7).id },
    ];
    exchanges.extend(calls.map(|call| exchange(&mut bench, 0, call)));
    exchanges
}

fn extreme() -> impl Strategy<Value = i64> {
    let token = Token::MAX.get();
    prop_oneof![select(vec![i64::MIN, -1, 0, 1, token, token + 1, i64::MAX]), any::<i64>()]
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        6 => extreme().prop_map(Value::from),
        1 => select(vec![json!(null), json!(true), json!(false), json!(u64::MAX), json!(1e300)]),
        1 => ".{0,40}".prop_map(Value::from),
    ];
    prop_oneof![8 => leaf.clone(), 1 => prop::collection::vec(leaf, 0..3).prop_map(Value::from)]
}

fn leaves(json: &mut Value) -> Vec<&mut Value> {
    match json {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// `original` with one value of its JSON replaced, if that still reads; it then round-trips.
fn mutate<T>(original: &T, place: Index, value: Value) -> Option<T>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let mut json = serde_json::to_value(original).unwrap();
    let mut leaves = leaves(&mut json);
    let place = place.index(leaves.len().max(1));
    **leaves.get_mut(place)? = value;
    let mutant: T = serde_json::from_value(json).ok()?;
    let written = serde_json::to_value(&mutant).unwrap();
    let again: T = serde_json::from_value(written.clone()).unwrap();
    assert_eq!(serde_json::to_value(again).unwrap(), written);
    Some(mutant)
}

/// Hands the member a reply, and lets it run on against a sound store without spinning.
fn carry_on(exchange: Exchange, reply: Reply) {
    let Exchange { member, store, elapsed, number, .. } = exchange;
    let mut bench = Bench { member, store, elapsed };
    bench.member.handle_reply(bench.now(), number, Ok(reply));
    for step in [0, 300, 3_000, 30_000] {
        bench.elapsed += step;
        let (now, wall) = (bench.now(), 1_800_000_000_000_000 + bench.elapsed as i64 * 1_000);
        for calls in 0.. {
            assert!(calls < 100, "the member never rests");
            let Some(outgoing) = bench.member.poll_call(now) else { break };
            let result = rules::apply(&mut bench.tables(), wall, &outgoing.call);
            bench.member.handle_reply(now, outgoing.number, result.map(|it| it.reply));
        }
        assert!(bench.member.next_deadline().is_none_or(|deadline| deadline > now));
    }
}

#[test]
fn every_call_and_reply_round_trips() {
    let (mut calls, mut replies) = (HashSet::new(), HashSet::new());
    for Exchange { call, reply, .. } in conversation() {
        let [call_json, reply_json] = [json!(call), json!(reply)].map(|json| json.to_string());
        assert_eq!(serde_json::from_str::<Call>(&call_json).unwrap(), call);
        assert_eq!(serde_json::from_str::<Reply>(&reply_json).unwrap(), reply);
        calls.insert(std::mem::discriminant(&call));
        replies.insert(std::mem::discriminant(&reply));
    }
    assert_eq!((calls.len(), replies.len()), (11, 8), "the conversation lacks a variant");
}

#[test]
fn durations_read_as_people_type_them() {
    for (text, expected) in
        [("500ms", 500), (" 10s ", 10_000), ("1h30m", 5_400_000), ("2.5", 2_500)]
    {
        assert_eq!(parse_duration(text), Ok(millis(expected)), "{text}");
    }
    for text in ["", ".", "-1", "1e3", "inf", "1.2.3", "soon", "18446744073709551615s 1000ms"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    assert_eq!(format_duration(Duration::from_micros(90_001_999)), "1m30s1ms");
}

proptest! {
    #![proptest_config(Config {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_written_duration_reads_back(seconds: u64, shift in 0..64, nanos in 0..1_000_000_000_u32) {
        let written = format_duration(Duration::new(seconds >> shift, nanos));
        let rounded = Duration::new(seconds >> shift, nanos - nanos % 1_000_000);
        prop_assert_eq!(parse_duration(&written), Ok(rounded));
    }

    #[test]
    fn any_text_is_a_duration_or_an_error(
        text in r"([0-9]{0,21}(\.[0-9]{0,21})? ?(ns|us|ms|s|m|h|d|w|M|y|é)?){0,3}|.{0,20}",
    ) {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert!(duration - parse_duration(&format_duration(duration)).unwrap() < millis(1));
        }
    }

    #[test]
    fn torn_json_is_an_error(exchange in select(conversation()), cut: Index, junk in ".{0,9}") {
        for json in [json!(exchange.call), json!(exchange.reply)] {
            let json = json.to_string().into_bytes();
            let torn = [&json[..cut.index(json.len())], b"\0", junk.as_bytes()].concat();
            prop_assert!(serde_json::from_slice::<Call>(&torn).is_err());
            prop_assert!(serde_json::from_slice::<Reply>(&torn).is_err());
        }
    }

    #[test]
    fn a_member_survives_a_mutated_reply(
        exchange in select(conversation()), place: Index, value in any_json(),
    ) {
        if let Some(reply) = mutate(&exchange.reply, place, value) {
            carry_on(exchange, reply);
        }
    }

    #[test]
    fn a_member_survives_the_reply_to_another_call(
        exchange in select(conversation()), other in select(conversation()),
    ) {
        carry_on(exchange, other.reply);
    }

    #[test]
    fn the_rules_survive_a_mutated_call(
        mut exchange in select(conversation()), place: Index, value in any_json(), wall in extreme(),
    ) {
        let call = mutate(&exchange.call, place, value).unwrap_or(exchange.call.clone());
        let applied = rules::apply(&mut exchange.store.tables(&name("default")), wall, &call);
        if let Ok(applied) = applied {
            carry_on(exchange, applied.reply);
        }
    }

    #[test]
    fn extreme_rows_stop_neither_rules_nor_member(
        mut exchange in select(conversation()), table in 0..4, [a, b, c] in [extreme(), extreme(), extreme()],
    ) {
        let tables = &mut exchange.store.tables(&name("default"));
        match table {
            0 => tables.put_store(&StoreRow { last_number: a, epoch: Epoch(b) }),
            1 => {
                let longest = Duration::from_secs(c as u64);
                tables.put_cluster(&ClusterRow { open_epoch: Epoch(a), opened_at: b, longest, longest_at: c })
            }
            2 => {
                let (beat, seq) = (a as u64, c as u64);
                tables.put_member(&MemberRow { profile: profile(1), beat, beat_at: b, seq, epoch: Epoch(c) })
            }
            _ => {
                let row = TurnRow { caller: profile(7).id, started_at: a, expires_at: b };
                tables.put_turn(&name("own \"é\""), &row)
            }
        }
        .unwrap();
        if let Ok(applied) = rules::apply(tables, 1_800_000_000_000_000, &exchange.call) {
            carry_on(exchange, applied.reply);
        }
    }
}

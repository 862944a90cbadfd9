use std::time::{Duration, Instant};

use krafka::__private::protocol::Record;
use tenure_core::rules::MemoryState;

use super::entry::{Decoded, Entry, State, Step};
use super::layout::{self, Change, LeaseRecord, Signature, name_of, partition_of, role_of};
use super::role::{Role, View};
use crate::basis::{Batch, Call, Claim, Profile, Publication, Reply};
use crate::{LeaseConfig, MemberId, Name, Token};

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

fn profile(id: u128, label: &str) -> Profile {
    let config = LeaseConfig::default();
    Profile { id: MemberId::new(id), label: name(label), config, process: None }
}

fn lease(member: &str) -> Change {
    let (granted_at, deadline) = (1_700_000_000_000, 1_700_000_030_000);
    let member = member.to_owned();
    Change::Lease(Some(LeaseRecord { member, producer_id: 4242, epoch: 7, granted_at, deadline }))
}

fn registration(member: &str) -> Change {
    Change::Registration { member: member.to_owned(), at: Some(1_700_000_000_000) }
}

#[test]
fn records_are_krabkas_published_vectors() {
    let lease_key = "00000001000A636F6E74726F6C6C65720000";
    let registration_key = "00000000000A636F6E74726F6C6C657200066E6F64652D31";
    let lease_value = "000000066E6F64652D31000000000000109200070000018BCFE568000000018BCFE5DD30";
    for (change, key, value) in [
        (registration("node-1"), registration_key, Some("000000066E6F64652D310000018BCFE56800")),
        (lease("node-1"), lease_key, Some(lease_value)),
        (Change::Registration { member: "node-1".into(), at: None }, registration_key, None),
        (Change::Lease(None), lease_key, None),
    ] {
        let record = change.encode("controller");
        assert_eq!(hex(record.key.as_ref().unwrap()), key);
        assert_eq!(record.value.as_deref().map(hex).as_deref(), value);
        assert_eq!(Change::decode(&record), Some(("controller".into(), change)));
    }
    let roles = ["controller", "dispatcher", "role-a", "role-b"];
    assert_eq!(roles.map(|role| partition_of(role.as_bytes(), 16)), [12, 10, 10, 12]);
}

#[test]
fn a_record_that_is_cut_short_says_nothing() {
    let Record { key, value, .. } = lease("node-1").encode("controller");
    let (key, value) = (key.unwrap(), value.unwrap());
    let keys = (0..key.len()).map(|end| (key.slice(..end), value.clone()));
    for (key, value) in keys.chain((0..value.len()).map(|end| (key.clone(), value.slice(..end)))) {
        assert_eq!(Change::decode(&Record::new(Some(key), Some(value))), None);
    }
}

#[test]
fn no_two_leases_share_a_role() {
    let (fits, long) = ("x".repeat(249), "x".repeat(250));
    let hashed = role_of(&name("default"), &name(&long));
    let leases = [
        ("default", "b/c", Some("b/c")),
        ("default", &fits, Some(fits.as_str())),
        ("a", "b/c", Some("tenure/a/b/c")),
        ("default", "tenure/a/b/c", Some("tenure/default/tenure/a/b/c")),
        ("default", &hashed, Some(&format!("tenure/default/{hashed}"))),
        ("a/b", "c", None),
        ("/", &hashed[8..], None),
        ("default", &long, None),
        ("a", &long, None),
    ];
    let mut roles = std::collections::BTreeSet::new();
    for (cluster, lease, readable) in leases {
        let role = role_of(&name(cluster), &name(lease));
        assert!(readable.map_or(role.starts_with("tenure//"), |it| it == role), "{role}");
        assert_eq!(name_of(&name(cluster), &role), readable.map(|_| name(lease)));
        assert_eq!(name_of(&name("other"), &role), None);
        assert!(role.len() <= 249 && roles.insert(role));
    }
    let member = Signature::new(7).member(&profile(1, &"é".repeat(256)));
    assert!(member.len() <= 249 && Signature::new(7).is_on(&member));
    assert!(!Signature::new(8).is_on(&member));
}

#[test]
fn a_free_role_is_left_to_each_earlier_standby_for_one_stagger() {
    let (start, signature) = (Instant::now(), Signature::new(7));
    let own = signature.member(&profile(1, "own"));
    let mut role = Role::default();
    let members = ["holder", "first", "second", &own, "later"];
    for (change, offset) in members.map(registration).into_iter().chain([lease("holder")]).zip(0..)
    {
        role.apply(change, offset, start);
    }
    let view = |role: &Role, millis| View {
        name: "role".into(),
        role: role.clone(),
        signature: signature.clone(),
        at: start + Duration::from_millis(millis),
        clock: i64::MAX,
        stagger: Duration::from_secs(5),
    };
    // The record asks for 30 s, which no clock's reading shortens.
    assert!(view(&role, 31_499).foreign_holder().is_some());
    assert!(view(&role, 31_500).foreign_holder().is_none());
    assert!(view(&role, 41_499).is_anothers_turn(&own));
    assert!(!view(&role, 41_500).is_anothers_turn(&own));
    assert!(view(&role, 41_500).is_anothers_turn("not registered"));

    role.apply(Change::Lease(None), 6, start + Duration::from_secs(1));
    assert!(view(&role, 10_999).is_anothers_turn(&own));
    assert!(!view(&role, 11_000).is_anothers_turn(&own));
    assert_eq!(view(&role, 11_000).passed_by(&own).len(), 3);
}

/// Its calls depend on nothing but the state, so they are the same in every run.
fn scripted_call(state: &mut MemoryState, number: u64) -> Call {
    let dice = layout::digest("dice", &number.to_string());
    let member = MemberId::new(u128::from(dice[0] % 4));
    let lease = |index: usize| name(["a", "b", "c"][usize::from(dice[index] % 3)]);
    let tables: &mut dyn tenure_core::rules::Tables = &mut state.tables(&name("default"));
    let token = tables.lease(&lease(1)).unwrap().map_or(Token::MAX, |row| row.token);
    let (epoch, coin) =
        (tables.store().unwrap().epoch, |index: usize| dice[index].is_multiple_of(2));
    let late = number.saturating_sub(u64::from(dice[2] % 4) * 5);
    match dice[3] % 32 {
        0..4 => Call::Join { profile: profile(u128::from(dice[0] % 4), "member"), number: late },
        4..9 => Call::Renew { member, beat: late },
        9 => Call::End { member, beat: coin(4).then_some(late) },
        10 => Call::Forget { known: coin(4).then_some(epoch) },
        11..13 => Call::Ask { name: lease(1), token, successor: Some(member) },
        13..15 => Call::Turn { name: lease(1), period: Duration::from_secs(9), caller: member },
        _ => Call::Write(Batch {
            member,
            after: 0,
            seq: late,
            floor: 0,
            open: coin(4).then_some(epoch),
            releases: vec![lease(5)],
            claims: vec![Claim { name: lease(6), wait: coin(7), jump: coin(8) }],
            publications: vec![Publication { name: lease(1), token, value: number.to_string() }],
            affirm: coin(9).then_some(epoch),
            audit: false,
        }),
    }
}

/// Processes of two versions that replay one journal differently would both grant a lease. If this
/// fails, either undo the change to the rules or to their types, or raise the journal's format.
#[test]
fn format_1_is_written_and_replayed_as_it_always_was() {
    let mut state = State { generation: 1, tables: MemoryState::default() };
    let (mut digest, mut applied) = (String::new(), 0);
    for number in 1..2000 {
        let call = scripted_call(&mut state.tables, number);
        let queues = Vec::from_iter((number % 11 == 0).then(|| name("a")));
        let record =
            Entry::Step(Step { nonce: number, cluster: name("default"), call, queues }).encode();
        let Decoded::Entry(entry) = Entry::decode(&record) else { panic!("unreadable") };
        let Entry::Step(step) = *entry else { panic!("not a step") };
        let now = 1_700_000_000_000_000 + number as i64 * 700_000;
        let reply = step.apply(&mut state.tables.tables(&step.cluster), now).unwrap().reply;
        applied += usize::from(matches!(reply, Reply::Written(_)));
        let snapshot = serde_json::to_string(&state).unwrap();
        assert_eq!(serde_json::from_str::<State>(&snapshot).unwrap().tables, state.tables);
        digest = hex(&layout::digest(&(digest + &hex(&record.value.unwrap())), &snapshot));
    }
    assert!(applied > 400, "only {applied} batches applied");
    assert_eq!(digest, "F74D5562B6D6C399957166AE313F365AAAD2ECEA2D78D9D9E6F84E5DA545E9AE");
}

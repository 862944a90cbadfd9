use std::time::Duration;

use tenure_core::records::Write;
use tenure_queue::protocol::*;

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

fn flip_a_bit(rig: &mut Rig, prefix: &str, nth: usize) -> (String, Write) {
    let mut record = rig.records(prefix).remove(nth);
    let repair = Write::Put { key: record.key.clone(), value: record.value.clone() };
    *record.value.last_mut().unwrap() ^= 1;
    rig.write(Write::Put { key: record.key.clone(), value: record.value });
    (record.key, repair)
}

#[test]
fn a_takeover_reads_little_of_a_long_backlog_which_is_then_paged_in_order() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.flood(client, "q", 60_000, 250);
    rig.bytes_read = 0;
    rig.crash();
    assert!(rig.bytes_read < 20_000, "{}", rig.bytes_read);
    let numbers =
        bodies(&rig.drain("q")).into_iter().map(|it| it.parse().unwrap()).collect::<Vec<u32>>();
    assert!(numbers.into_iter().eq(0..60_000));
    assert!(rig.bytes_read < 17_000_000, "each chunk is read once: {}", rig.bytes_read);
    rig.pass(SECOND);
    assert!(rig.records("m/").is_empty());
}

#[test]
fn space_comes_back_around_messages_that_stay_even_after_a_crash() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.flood(client, "q", 10_000, 250);
    rig.subscribe(client, "q", 10_000);
    let (stay, go): (Vec<_>, Vec<_>) =
        rig.take(client).into_iter().partition(|it| it.id.message.offset % 500 == 7);
    rig.judge(client, Verdict::Ack, &go);
    rig.crash();
    rig.pass(SECOND * 5);
    assert!(rig.stored_bytes("m/") < 20 * 300, "{}", rig.stored_bytes("m/"));
    rig.crash();
    assert_eq!(bodies(&rig.drain("q")), bodies(&stay));
}

#[test]
fn the_journal_stays_short_and_no_record_is_written_twice() {
    let mut rig = Rig::new();
    let client = rig.client();
    (0..3000).for_each(|number| rig.send(client, "q", &[&number.to_string()]));
    assert!(rig.records("j/").len() <= 514 && rig.records("s/").len() == 1);
    let writes = rig.commits.iter().flat_map(|commit| &commit.writes);
    let keys: Vec<_> = writes
        .filter_map(|it| if let Write::Put { key, .. } = it { Some(key) } else { None })
        .collect();
    assert_eq!(keys.iter().collect::<std::collections::BTreeSet<_>>().len(), keys.len());
    rig.crash();
    assert_eq!(rig.drain("q").len(), 3000);
    rig.pass(SECOND);
    assert!(rig.records("m/").is_empty());
}

#[test]
fn a_checkpoint_of_several_commits_is_used_only_when_it_is_whole() {
    let mut rig = Rig::new();
    let client = rig.client();
    let once = |id: u32| {
        Operation::Send(Posting { duplicate_id: Some(id.to_string()), ..plain("/topic/t", "") })
    };
    (0..100_000).for_each(|id| _ = rig.submit(client, once(id)));
    rig.post(client, plain("q", "kept"));
    let is_part = |write: &Write, part| matches!(write, Write::Put { key, .. } if key.contains("/s/") && key.ends_with(part));
    while !rig.commits.last().unwrap().writes.iter().any(|it| is_part(it, "1")) {
        rig.post(client, plain("/topic/t", ""));
    }
    for whole in [true, false] {
        if !whole {
            rig.store = Default::default();
            let commits = rig.commits.clone();
            let last =
                commits.iter().rposition(|it| it.writes.iter().any(|it| is_part(it, "1"))).unwrap();
            commits[..last].iter().flat_map(|it| it.writes.clone()).for_each(|it| rig.write(it));
        }
        rig.crash();
        assert_eq!((rig.status("q").waiting, &rig.troubles[..]), (1, &[][..]));
    }
}

#[test]
fn a_damaged_chunk_stops_its_queue_until_it_is_restored_or_given_up() {
    let mut rig = Rig::new();
    let client = rig.client();
    ["a", "b", "c", "d"].into_iter().for_each(|body| rig.send(client, "q", &[body]));
    let (key, repair) = flip_a_bit(&mut rig, "m/", 1);
    let missing = rig.records("m/").remove(2).key;
    rig.write(Write::delete(&missing));
    rig.crash();
    assert_eq!(bodies(&rig.drain("q")), ["a"]);
    assert_eq!(rig.clients[1].ended, [Some(Refusal::Damaged)]);
    assert_eq!(rig.status("q").damaged, [key.clone(), missing]);
    assert!(
        rig.troubles[0].contains(&key) && rig.troubles[1].contains("missing"),
        "{:?}",
        rig.troubles
    );
    rig.write(repair);
    rig.pass(SECOND * 2);
    assert_eq!(bodies(&rig.drain("q")), ["b"]);
    rig.connect(client);
    let discard = Operation::DiscardDamaged(Target::Queue(place("q")));
    assert_eq!(rig.apply(client, discard), Some(Outcome::Counted(1)));
    assert_eq!((bodies(&rig.drain("q")), rig.troubles.len()), (vec!["d"], 2));
}

#[test]
fn a_damaged_delayed_chunk_is_reported_and_kept() {
    let mut rig = Rig::new();
    let client = rig.client();
    for (body, seconds) in [("a", 1), ("b", 2)] {
        rig.post(client, Posting { delay: SECOND * seconds, ..plain("q", body) });
    }
    let (key, _) = flip_a_bit(&mut rig, "d/", 0);
    rig.pass(SECOND * 3);
    assert_eq!((bodies(&rig.drain("q")), rig.status("q").damaged), (vec!["b"], vec![key]));
    let discard = Operation::DiscardDamaged(Target::Queue(place("q")));
    assert_eq!(rig.apply(client, discard), Some(Outcome::Counted(1)));
    assert!(rig.records("d/").is_empty());
}

#[test]
fn a_damaged_journal_or_checkpoint_serves_nobody_until_it_is_restored() {
    for (prefix, nth) in [("j/", 5), ("s/", 0)] {
        let mut rig = Rig::new();
        let client = rig.client();
        (0..600).for_each(|_| rig.send(client, "q", &["x"]));
        let (key, repair) = flip_a_bit(&mut rig, prefix, nth);
        rig.crash();
        rig.pass(SECOND * 5);
        let turned_away = rig.client();
        assert_eq!(rig.clients[turned_away].closed, Some(Closure::Damaged));
        assert!(matches!(&rig.troubles[..], [only] if only.contains(&key)), "{:?}", rig.troubles);
        rig.write(repair);
        rig.pass(SECOND * 3);
        assert_eq!(rig.drain("q").len(), 600);
    }
}

#[test]
fn a_missing_delayed_chunk_is_reported_and_taken_once_it_is_back() {
    let mut rig = Rig::new();
    let client = rig.client();
    for queue in ["restored", "lost"] {
        rig.post(client, Posting { delay: SECOND, ..plain(queue, "a") });
    }
    let record = rig.records("d/").remove(0);
    rig.write(Write::delete_under("queues/default/d/"));
    rig.pass(SECOND * 5);
    assert!(rig.troubles.len() == 2 && rig.troubles[0].contains("missing"), "{:?}", rig.troubles);
    rig.write(Write::Put { key: record.key, value: record.value });
    let discard = Operation::DiscardDamaged(Target::Queue(place("lost")));
    assert_eq!(rig.apply(client, discard), Some(Outcome::Counted(1)));
    rig.pass(SECOND * 5);
    assert_eq!(bodies(&rig.drain("restored")), ["a"]);
    assert!(
        rig.broker.statuses().unwrap().iter().all(|it| it.damaged.is_empty() && it.delayed == 0)
    );
}

#[test]
fn a_deleted_backlog_goes_over_several_commits_and_under_any_owner() {
    let mut rig = Rig::new();
    let client = rig.client();
    (0..2500).for_each(|_| rig.send(client, "q", &["x"]));
    assert_eq!(rig.apply(client, Operation::Delete(Target::Queue(place("q")))), None);
    assert_eq!(rig.records("m/").len(), 2500);
    let commits = rig.commits.len();
    rig.crash();
    assert_eq!((rig.records("m/").len(), rig.commits.len() - commits), (0, 3));
}

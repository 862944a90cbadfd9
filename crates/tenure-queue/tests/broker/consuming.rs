use std::time::Duration;

use tenure_queue::protocol::*;
use tenure_queue::{Attributes, Message};

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

fn keyed(body: &str) -> Posting {
    posting("q", body, Attributes { key: Some(&body[..1]), ..Attributes::default() })
}

#[test]
fn consumers_take_turns_within_their_credit() {
    let mut rig = Rig::new();
    let (one, two) = (rig.client(), rig.client());
    rig.subscribe(one, "q", 2);
    let id = rig.subscribe(two, "q", 3);
    rig.flood(one, "q", 7, 1);
    let (first, second) = (rig.take(one), rig.take(two));
    assert_eq!((bodies(&first), bodies(&second)), (vec!["0", "2"], vec!["1", "3", "4"]));
    rig.grant(two, id, 1);
    assert_eq!(bodies(&rig.take(two)), ["5"]);
    assert_eq!((rig.status("q").held, rig.status("q").waiting), (6, 1));
}

#[test]
fn a_nacked_message_pauses_longer_each_time_then_is_dead_lettered_and_can_be_redriven() {
    let mut rig = Rig::with(|it| (it.delivery_limit, it.backoff) = (3, SECOND));
    let client = rig.client();
    rig.send(client, "q", &["bad"]);
    rig.subscribe(client, "q", 10);
    for count in 1..=3 {
        let delivery = rig.take(client);
        assert_eq!(delivery[0].count(), count);
        rig.judge(client, Verdict::Nack, &delivery);
        rig.crash();
        rig.connect(client);
        rig.pass(SECOND * count - SECOND / 10);
        assert!(rig.clients[client].deliveries.is_empty());
        rig.pass(SECOND / 10);
    }
    rig.subscribe_with(client, "q.dead", 5, Mode::Browse(None), None).unwrap();
    let letter = rig.take(client).remove(0).message;
    assert_eq!(letter.header("original-destination"), Some("/queue/q"));
    assert_eq!(letter.header("dead-reason"), Some("3 deliveries failed"));
    assert_eq!(rig.apply(client, Operation::Redrive(place("q.dead"))), Some(Outcome::Counted(1)));
    let again = rig.take(client).remove(0);
    assert_eq!((again.count(), again.message), (1, plain("q", "bad").message));
}

#[test]
fn a_forged_origin_leads_no_dead_letter_into_another_queue() {
    let mut rig = Rig::new();
    let client = rig.client();
    let headers = [("original-destination", "/queue/payments")].into_iter();
    let message = Message::new(Attributes::default(), headers, b"x").unwrap();
    rig.post(client, Posting::new(place("q.dead"), message));
    assert_eq!(rig.apply(client, Operation::Redrive(place("q.dead"))), Some(Outcome::Counted(0)));
    assert_eq!(rig.status("q.dead").waiting, 1);
}

#[test]
fn only_the_message_that_kills_its_consumers_is_dead_lettered_however_slowly_it_does() {
    for time_to_die in [Duration::ZERO, SECOND * 5] {
        let mut rig = Rig::with(|it| it.delivery_limit = 2);
        let (producer, mut done) = (rig.client(), Vec::new());
        rig.send(producer, "q", &["a", "poison", "b", "c"]);
        for _ in 0..8 {
            let consumer = rig.client();
            rig.subscribe(consumer, "q", 10);
            while let held @ [_, ..] = &rig.take(consumer)[..] {
                if bodies(held).contains(&"poison") {
                    rig.pass(time_to_die);
                    break;
                }
                rig.judge(consumer, Verdict::Ack, held);
                done.extend_from_slice(held);
            }
            rig.close(consumer, Parting::Died);
        }
        assert_eq!(bodies(&done), ["a", "b", "c"]);
        assert_eq!(bodies(&rig.drain("q.dead")), ["poison"]);
    }
}

#[test]
fn a_consumer_that_settles_only_in_batches_gets_a_dead_ones_messages_in_the_end() {
    let mut rig = Rig::new();
    let (dead, batcher) = (rig.client(), rig.client());
    rig.flood(dead, "q", 5, 1);
    rig.subscribe(dead, "q", 5);
    rig.close(dead, Parting::Died);
    rig.subscribe(batcher, "q", 5);
    assert_eq!(bodies(&rig.take(batcher)), ["0"]);
    rig.pass(SECOND * 3);
    assert_eq!(bodies(&rig.take(batcher)), ["1", "2", "3", "4"]);
}

#[test]
fn a_stale_settlement_changes_nothing() {
    let mut rig = Rig::new();
    let (client, stranger) = (rig.client(), rig.client());
    rig.send(client, "q", &["x"]);
    rig.subscribe(client, "q", 5);
    let first = rig.take(client);
    rig.judge(client, Verdict::Retry, &first);
    let second = rig.take(client);
    for verdict in [Verdict::Ack, Verdict::Nack, Verdict::Unseen] {
        rig.judge(client, verdict, &first);
        rig.judge(stranger, verdict, &second);
    }
    assert_eq!((rig.status("q").held, rig.take(client).len()), (1, 0));
    rig.judge(client, Verdict::Ack, &second);
    assert_eq!(rig.status("q").bytes, 0);
}

#[test]
fn a_key_stays_with_one_consumer_and_waits_for_its_failed_message() {
    let mut rig = Rig::new();
    let (one, two) = (rig.client(), rig.client());
    rig.subscribe(one, "q", 100);
    rig.subscribe(two, "q", 100);
    ["a1", "b1", "b2", "a2"].into_iter().for_each(|body| rig.post(one, keyed(body)));
    let (first, second) = (rig.take(one), rig.take(two));
    assert_eq!((bodies(&first), bodies(&second)), (vec!["a1", "a2"], vec!["b1", "b2"]));
    rig.judge(one, Verdict::Ack, &first[..1]);
    rig.judge(one, Verdict::Nack, &first[1..]);
    ["a3", "b3"].into_iter().for_each(|body| rig.post(one, keyed(body)));
    assert!(rig.take(one).is_empty());
    rig.pass(SECOND);
    assert_eq!(bodies(&rig.take(one)), ["a2", "a3"]);
    rig.crash();
    [one, two].into_iter().for_each(|client| rig.connect(client));
    rig.post(one, keyed("b4"));
    assert!(rig.take(one).is_empty());
    rig.close(two, Parting::Orderly);
    assert_eq!(bodies(&rig.take(one)), ["b1", "b2", "b3", "b4"]);
}

#[test]
fn a_selector_finds_its_messages_behind_more_than_memory_holds() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.send(client, "q", &[&*"x".repeat(200_000); 300]);
    rig.post(client, keyed("wanted"));
    rig.crash();
    rig.connect(client);
    rig.subscribe_with(client, "q", 5, Mode::Consume, Some("JMSXGroupID = 'w'")).unwrap();
    let wanted = rig.take(client);
    assert_eq!(bodies(&wanted), ["wanted"]);
    let read = rig.bytes_read;
    rig.judge(client, Verdict::Retry, &wanted);
    assert_eq!((rig.take(client).len(), rig.bytes_read), (1, read));
}

#[test]
fn a_browser_goes_on_where_it_was_and_makes_no_queue() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.flood(client, "q", 4, 1);
    let id = rig.subscribe_with(client, "q", 2, Mode::Browse(None), None).unwrap();
    rig.crash();
    rig.connect(client);
    rig.grant(client, id, 10);
    assert_eq!(bodies(&rig.take(client)), ["0", "1", "2", "3"]);
    rig.subscribe_with(client, "none", 2, Mode::Browse(None), None).unwrap();
    assert_eq!(rig.clients[client].ended, [None, None]);
    assert_eq!((rig.broker.statuses().unwrap().len(), rig.status("q").waiting), (1, 4));
}

#[test]
fn a_purge_takes_all_but_what_is_held() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.send(client, "q", &["held", "nacked", "waiting"]);
    rig.post(client, Posting { delay: SECOND, ..plain("q", "delayed") });
    rig.post(
        client,
        posting("q", "fleeting", Attributes { persistent: false, ..Default::default() }),
    );
    rig.subscribe(client, "q", 2);
    let got = rig.take(client);
    rig.judge(client, Verdict::Nack, &got[1..]);
    let target = || Target::Queue(place("q"));
    assert_eq!(rig.apply(client, Operation::Purge(target())), Some(Outcome::Counted(4)));
    assert_eq!(rig.status("q").bytes, got[0].message.size() as u64);
    assert_eq!(rig.apply(client, Operation::Delete(target())), refused(Refusal::InUse));
    rig.close(client, Parting::Orderly);
    rig.pass(SECOND * 2);
    assert_eq!(bodies(&rig.drain("q")), ["held"]);
}

#[test]
fn a_message_of_another_subscription_is_not_blamed_with_the_poison() {
    let mut rig = Rig::with(|it| it.delivery_limit = 1);
    let producer = rig.client();
    rig.send(producer, "a", &["innocent"]);
    rig.send(producer, "b", &["poison"]);
    for _ in 0..3 {
        let consumer = rig.client();
        ["a", "b"].into_iter().for_each(|queue| _ = rig.subscribe(consumer, queue, 5));
        let held = rig.take(consumer);
        if bodies(&held) == ["innocent"] {
            rig.judge(consumer, Verdict::Ack, &held);
        }
        rig.close(consumer, Parting::Died);
    }
    assert_eq!((rig.drain("a.dead").len(), rig.status("a").waiting), (0, 0));
    assert_eq!(bodies(&rig.drain("b.dead")), ["poison"]);
}

#[test]
fn a_redrive_goes_through_when_the_queue_and_its_dead_letters_are_both_full() {
    let mut rig = Rig::with(|it| (it.delivery_limit, it.max_messages) = (1, 1));
    let client = rig.client();
    rig.subscribe(client, "q", 2);
    for body in ["a", "b"] {
        rig.send(client, "q", &[body]);
        let held = rig.take(client);
        rig.judge(client, Verdict::Nack, &held);
    }
    assert_eq!(rig.apply(client, Operation::Redrive(place("q.dead"))), Some(Outcome::Counted(1)));
    assert_eq!(bodies(&rig.drain("q")), ["a"]);
    assert_eq!(bodies(&rig.drain("q.dead")), ["b"]);
}

use std::time::Duration;

use tenure_core::records::Write;
use tenure_queue::Attributes;
use tenure_queue::protocol::*;

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

fn transaction(sends: Vec<Posting>, acks: &[Delivery]) -> Operation {
    let settlements = acks.iter().map(|it| (Verdict::Ack, it.id)).collect();
    Operation::Transaction(Box::new(Transaction { sends, settlements }))
}

#[test]
fn nothing_is_confirmed_or_delivered_before_the_store_has_it() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.subscribe(client, "q", 10);
    rig.store_is_down = true;
    let number = rig.submit(client, Operation::Send(plain("q", "one")));
    rig.pass(SECOND * 20);
    assert!(rig.clients[client].heard < number && rig.take(client).is_empty());
    rig.store_is_down = false;
    rig.pass(SECOND);
    assert_eq!(rig.clients[client].heard, number);
    assert_eq!(bodies(&rig.take(client)), ["one"]);
}

#[test]
fn higher_priorities_go_first_and_each_keeps_its_order() {
    let mut rig = Rig::new();
    let client = rig.client();
    for (body, priority) in [("low", 0), ("a", 4), ("high", 9), ("b", 4)] {
        let priority = priority.try_into().unwrap();
        rig.post(client, posting("q", body, Attributes { priority, ..Attributes::default() }));
    }
    rig.crash();
    assert_eq!(bodies(&rig.drain("q")), ["high", "a", "b", "low"]);
}

#[test]
fn a_delayed_message_comes_when_it_is_due_under_any_owner() {
    let mut rig = Rig::new();
    let client = rig.client();
    for (body, seconds) in [("late", 9), ("soon", 2), ("then", 5)] {
        rig.post(client, Posting { delay: SECOND * seconds, ..plain("q", body) });
    }
    assert_eq!((rig.status("q").delayed, rig.status("q").waiting), (3, 0));
    rig.pass(SECOND * 2);
    assert!(rig.drain("q").is_empty());
    rig.pass(SECOND / 50);
    assert_eq!(bodies(&rig.drain("q")), ["soon"]);
    rig.crash();
    rig.pass(SECOND * 3);
    assert_eq!(bodies(&rig.drain("q")), ["then"]);
    rig.pass(SECOND * 4);
    assert_eq!(bodies(&rig.drain("q")), ["late"]);
    assert!(rig.records("d/").is_empty());
}

#[test]
fn an_expired_message_goes_with_or_without_a_consumer() {
    let mut rig = Rig::new();
    let client = rig.client();
    let until = |time| Attributes { expires: Some(START + time), ..Attributes::default() };
    for queue in ["read", "unread"] {
        rig.post(client, posting(queue, "brief", until(100)));
        rig.post(client, posting(queue, "longer", until(5000)));
        rig.post(client, plain(queue, "lasting"));
    }
    rig.pass(SECOND / 10);
    assert_eq!(bodies(&rig.drain("read")), ["longer", "lasting"]);
    rig.crash();
    rig.pass(SECOND);
    assert_eq!(rig.status("unread").waiting, 2);
    rig.pass(SECOND * 5);
    assert_eq!((rig.status("unread").waiting, rig.records("m/").len()), (1, 1));
}

#[test]
fn a_callers_id_is_stored_once_per_destination_across_producers_and_owners() {
    let mut rig = Rig::with(|it| it.duplicate_window = 3);
    let once = |to, id: &str| Posting { duplicate_id: Some(id.to_owned()), ..plain(to, id) };
    let first = rig.client();
    let twice = transaction(vec![once("q", "a"), once("q", "a"), once("other", "a")], &[]);
    assert_eq!(rig.apply(first, twice), None);
    rig.crash();
    let second = rig.client();
    ["a", "b", "a", "c", "a"].into_iter().for_each(|id| rig.post(second, once("q", id)));
    assert_eq!(bodies(&rig.drain("q")), ["a", "b", "c", "a"]);
    assert_eq!(bodies(&rig.drain("other")), ["a"]);
}

#[test]
fn a_callers_id_does_not_outlast_a_message_that_is_not_persistent() {
    let mut rig = Rig::new();
    let client = rig.client();
    let fleeting = posting("q", "x", Attributes { persistent: false, ..Attributes::default() });
    rig.post(client, Posting { duplicate_id: Some("id".to_owned()), ..fleeting });
    rig.crash();
    assert_eq!(rig.drain("q").len(), 1);
}

#[test]
fn a_full_queue_holds_its_producer_back_and_nobody_else() {
    let mut rig = Rig::with(|it| it.max_messages = 3);
    let (producer, other) = (rig.client(), rig.client());
    rig.send(producer, "q", &["1", "2", "3", "4", "5"]);
    rig.pass(SECOND * 5);
    assert_eq!((rig.clients[producer].heard, rig.status("q").waiting), (3, 3));
    rig.post(other, plain("elsewhere", "x"));
    assert_eq!(bodies(&rig.drain("q")), ["1", "2", "3", "4", "5"]);
}

#[test]
fn a_transaction_that_makes_its_own_room_does_not_wait_for_itself() {
    let mut rig = Rig::with(|it| it.max_messages = 1);
    let client = rig.client();
    rig.send(client, "q", &["old"]);
    rig.subscribe(client, "q", 5);
    let old = rig.take(client);
    assert_eq!(rig.apply(client, transaction(vec![plain("q", "new")], &old)), None);
    assert_eq!(bodies(&rig.take(client)), ["new"]);
}

#[test]
fn a_refused_transaction_stores_nothing_and_gives_its_messages_back() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.send(client, "in", &["job"]);
    rig.subscribe(client, "in", 5);
    let job = rig.take(client);
    let across = transaction(vec![plain("out", "a"), plain("out@other", "b")], &job);
    assert_eq!(rig.apply(client, across), refused(Refusal::OtherGroup));
    assert!(rig.drain("out").is_empty());
    rig.pass(SECOND);
    assert_eq!(rig.take(client)[0].count(), 2);
}

#[test]
fn the_largest_operations_fit_in_commits_and_larger_ones_are_refused() {
    let mut rig = Rig::new();
    let clients = [rig.client(), rig.client(), rig.client()];
    let large = plain("q", &"x".repeat((4 << 20) - 1));
    for client in clients {
        rig.submit(client, transaction(vec![large.clone(); 2], &[]));
    }
    let scattered = (1..=10_000).map(|it| Posting { delay: SECOND * it, ..plain("later", "x") });
    assert_eq!(rig.apply(clients[0], transaction(scattered.collect(), &[])), None);
    assert_eq!(rig.apply(clients[0], transaction(vec![large; 3], &[])), refused(Refusal::TooLarge));
    rig.crash();
    assert_eq!((rig.drain("q").len(), rig.status("later").delayed), (6, 10_000));
}

#[test]
fn idle_queues_make_room_for_new_ones_and_others_do_not() {
    let mut rig = Rig::with(|it| it.max_queues = 2);
    let client = rig.client();
    rig.send(client, "a", &["x"]);
    rig.send(client, "b", &["x"]);
    assert_eq!(rig.apply(client, Operation::Send(plain("c", "x"))), refused(Refusal::TooMany));
    rig.drain("a");
    let both = transaction(vec![plain("a", "x"), plain("c", "x")], &[]);
    assert_eq!(rig.apply(client, both), refused(Refusal::TooMany));
    rig.post(client, plain("c", "x"));
}

#[test]
fn the_outbox_is_taken_whatever_the_order_of_its_commits_and_around_a_bad_record() {
    let mut rig = Rig::new();
    let enqueue = |rig: &mut Rig, number: u32, value: &str| {
        rig.write(Write::Put { key: format!("queues/default/o/{number:04}"), value: value.into() });
        rig.pass(SECOND);
    };
    enqueue(&mut rig, 3, "{\"destination\":\"/queue/q\"}\nsecond");
    assert_eq!(bodies(&rig.drain("q")), ["second"]);
    enqueue(&mut rig, 1, "nonsense");
    enqueue(&mut rig, 2, "{\"destination\":\"/queue/q\",\"headers\":{\"a\":\"b\"}}\nfirst");
    let first = rig.drain("q");
    assert_eq!((bodies(&first), first[0].message.header("a")), (vec!["first"], Some("b")));
    assert_eq!(rig.records("o/").len(), 1);
    assert!(matches!(&rig.troubles[..], [only] if only.contains("o/0001")), "{:?}", rig.troubles);
}

#[test]
fn a_gap_in_the_numbers_closes_the_link() {
    let mut rig = Rig::new();
    let client = rig.client();
    let link = rig.clients[client].link.unwrap();
    rig.broker.handle_request(link, Request::Apply(2, Operation::Send(plain("q", "x"))));
    rig.settle();
    assert_eq!(rig.clients[client].closed, Some(Closure::Violation));
    assert!(rig.drain("q").is_empty());
}

#[test]
fn the_queues_that_a_transaction_makes_count_towards_its_size() {
    let mut rig = Rig::new();
    let client = rig.client();
    (0..3).for_each(|_| _ = rig.subscribe(client, "/topic/t", 0));
    let many = (0..9990).map(|number| plain(&format!("{number:0255}"), &"x".repeat(50)));
    let sends = [plain("/topic/t", &"x".repeat(3_100_000))].into_iter().chain(many).collect();
    assert_eq!(rig.apply(client, transaction(sends, &[])), refused(Refusal::TooLarge));
    rig.post(client, plain("q", "the group goes on"));
}

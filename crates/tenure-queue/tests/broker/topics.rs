use std::time::Duration;

use tenure_core::records::Write;
use tenure_queue::Attributes;
use tenure_queue::protocol::*;

use crate::rig::*;

const TOPIC: &str = "/topic/t";
const REPLIES: &str = "/remote-temp-queue/r";

fn durable() -> Mode {
    Mode::Named { name: "audit".to_owned(), durable: true, shared: false }
}

#[test]
fn a_durable_subscription_collects_and_a_plain_one_lasts_as_long_as_its_session() {
    let mut rig = Rig::new();
    let (producer, keeper, passer) = (rig.client(), rig.client(), rig.client());
    rig.send(producer, TOPIC, &["unheard"]);
    rig.subscribe_with(keeper, TOPIC, 0, durable(), None).unwrap();
    let id = rig.subscribe(passer, TOPIC, 0);
    rig.close(keeper, Parting::Orderly);
    rig.send(producer, TOPIC, &["one"]);
    rig.crash();
    [producer, passer].into_iter().for_each(|client| rig.connect(client));
    rig.grant(passer, id, 5);
    assert_eq!(bodies(&rig.take(passer)), ["one"]);
    rig.cut(passer);
    rig.pass(Duration::from_secs(4));
    rig.send(producer, TOPIC, &["two"]);
    assert_eq!(rig.broker.statuses().unwrap().len(), 1);
    rig.subscribe_with(producer, TOPIC, 5, durable(), None).unwrap();
    assert_eq!(bodies(&rig.take(producer)), ["one", "two"]);
}

#[test]
fn a_named_subscription_is_its_makers_and_is_replaced_only_while_unread() {
    let mut rig = Rig::new();
    let [first, second, stranger] = ["a", "a", "b"].map(|user| rig.client_of(user));
    let in_use = Err(Outcome::Refused(Refusal::InUse));
    let id = rig.subscribe_with(first, TOPIC, 0, durable(), None).unwrap();
    rig.send(first, TOPIC, &["old"]);
    assert_eq!(rig.subscribe_with(second, TOPIC, 5, durable(), None), in_use);
    assert_eq!(rig.subscribe_with(first, "/topic/other", 5, durable(), None), in_use);
    rig.apply(first, Operation::Unsubscribe(id));
    let delete = Operation::Delete(Target::Subscription("audit".to_owned()));
    assert_eq!(rig.apply(stranger, delete), refused(Refusal::Forbidden));
    rig.subscribe_with(second, TOPIC, 5, durable(), Some("JMSPriority > 4")).unwrap();
    let priority = 5.try_into().unwrap();
    rig.send(first, TOPIC, &["unwanted"]);
    rig.post(first, posting(TOPIC, "urgent", Attributes { priority, ..Attributes::default() }));
    assert_eq!(bodies(&rig.take(second)), ["urgent"]);
}

#[test]
fn a_shared_subscription_that_is_not_durable_ends_with_its_last_consumer() {
    let mut rig = Rig::new();
    let clients = [rig.client(), rig.client()];
    let shared = || Mode::Named { name: "pool".to_owned(), durable: false, shared: true };
    for client in clients {
        rig.subscribe_with(client, TOPIC, 5, shared(), None).unwrap();
    }
    rig.send(clients[0], TOPIC, &["a", "b"]);
    assert_eq!(clients.map(|client| rig.take(client).len()), [1, 1]);
    rig.close(clients[0], Parting::Orderly);
    assert_eq!(bodies(&rig.take(clients[1])), ["a"]);
    rig.close(clients[1], Parting::Orderly);
    rig.pass(Duration::from_secs(1));
    assert!(rig.broker.statuses().unwrap().is_empty() && rig.records("m/").is_empty());
}

#[test]
fn a_temporary_queue_outlasts_an_owner_and_not_its_session() {
    let mut rig = Rig::new();
    let (asker, answerer) = (rig.client_of("asker"), rig.client_of("answerer"));
    assert_eq!(rig.apply(asker, Operation::Create(place(REPLIES))), None);
    rig.send(answerer, REPLIES, &["answer"]);
    rig.crash();
    [asker, answerer].into_iter().for_each(|client| rig.connect(client));
    let forbidden = Err(Outcome::Refused(Refusal::Forbidden));
    assert_eq!(rig.subscribe_with(answerer, REPLIES, 1, Mode::Consume, None), forbidden);
    rig.subscribe(asker, REPLIES, 1);
    assert_eq!(bodies(&rig.take(asker)), ["answer"]);
    rig.close(asker, Parting::Died);
    let late = Operation::Send(plain(REPLIES, "late"));
    assert_eq!(rig.apply(answerer, late), refused(Refusal::NotFound));
}

/// The operations are stored, and their client hears nothing before a takeover.
fn in_doubt(rig: &mut Rig, client: usize, operations: impl IntoIterator<Item = Operation>) {
    operations.into_iter().for_each(|operation| _ = rig.submit(client, operation));
    rig.loses_answer = true;
    rig.settle();
    rig.crash();
    rig.connect(client);
    assert!(rig.clients[client].session.is_settled() && rig.clients[client].outcomes.is_empty());
}

#[test]
fn a_subscription_in_doubt_keeps_what_was_sent_after_it() {
    let mut rig = Rig::new();
    let (client, id) = (rig.client(), SubscriptionId(1));
    let subscription =
        Subscription { id, destination: place(TOPIC), selector: None, mode: Mode::Consume };
    let subscribe = Operation::Subscribe(Box::new(subscription));
    in_doubt(&mut rig, client, [subscribe, Operation::Send(plain(TOPIC, "echo"))]);
    rig.grant(client, id, 1);
    assert_eq!(bodies(&rig.take(client)), ["echo"]);
}

#[test]
fn a_deletion_in_doubt_is_not_undone_by_the_replay() {
    let mut rig = Rig::new();
    let client = rig.client();
    let named = rig.subscribe_with(client, TOPIC, 1, durable(), None).unwrap();
    let own = rig.subscribe(client, TOPIC, 1);
    rig.apply(client, Operation::Create(place(REPLIES)));
    let targets = [Target::Subscription("audit".to_owned()), Target::Queue(place(REPLIES))];
    let operations = [named, own].map(Operation::Unsubscribe).into_iter();
    in_doubt(&mut rig, client, operations.chain(targets.map(Operation::Delete)));
    assert_eq!((rig.broker.statuses().unwrap(), &rig.clients[client].ended), (vec![], &vec![]));
}

#[test]
fn a_client_that_is_back_too_late_is_told_of_the_gap_and_replaces_nothing() {
    let mut rig = Rig::new();
    let (late, heir) = (rig.client(), rig.client());
    rig.subscribe_with(late, TOPIC, 1, durable(), None).unwrap();
    rig.subscribe(late, TOPIC, 1);
    rig.cut(late);
    rig.pass(Duration::from_secs(4));
    rig.subscribe_with(heir, "/topic/other", 0, durable(), None).unwrap();
    rig.send(heir, "/topic/other", &["kept"]);
    rig.close(heir, Parting::Orderly);
    rig.connect(late);
    assert_eq!(rig.clients[late].ended, [Some(Refusal::Lapsed); 2]);
    let shared = Mode::Named { name: "audit".to_owned(), durable: true, shared: true };
    let unsuitable = Err(Outcome::Refused(Refusal::Unsuitable));
    assert_eq!(rig.subscribe_with(late, "/topic/other", 0, shared, None), unsuitable);
    assert_eq!(rig.status("/topic/other").waiting, 1);
}

#[test]
fn a_large_message_from_the_outbox_reaches_every_subscription_once_and_in_its_place() {
    let mut rig = Rig::new();
    let client = rig.client();
    let subscriptions = [(); 4].map(|()| rig.subscribe(client, TOPIC, 0));
    for (number, size) in [(1, 4_000_000), (2, 1)] {
        let value = format!(
            "{{\"destination\":\"{TOPIC}\",\"duplicate_id\":\"{number}\"}}\n{}",
            "x".repeat(size)
        );
        rig.write(Write::Put { key: format!("queues/default/o/{number}"), value: value.into() });
    }
    rig.loses_answer = true;
    rig.broker.handle_nudge();
    rig.settle();
    rig.crash();
    rig.connect(client);
    rig.pass(Duration::from_secs(1));
    for id in subscriptions {
        rig.grant(client, id, 5);
        let sizes: Vec<_> = rig.take(client).iter().map(|it| it.message.body().len()).collect();
        assert_eq!(sizes, [4_000_000, 1]);
    }
}

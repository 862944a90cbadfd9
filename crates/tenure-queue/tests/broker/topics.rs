use std::time::Duration;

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

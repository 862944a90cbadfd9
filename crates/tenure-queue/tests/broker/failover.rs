use std::time::Duration;

use tenure_core::records;
use tenure_queue::Attributes;
use tenure_queue::broker::Ending;
use tenure_queue::protocol::*;
use tenure_queue::session::Session;

use crate::rig::*;

const SECOND: Duration = Duration::from_secs(1);

fn commit(acks: &[Delivery], body: &str) -> Operation {
    let settlements = acks.iter().map(|it| (Verdict::Ack, it.id)).collect();
    Operation::Transaction(Box::new(Transaction { sends: vec![plain("out", body)], settlements }))
}

fn fleeting(body: &str) -> Posting {
    posting("q", body, Attributes { persistent: false, ..Attributes::default() })
}

/// A consumer that holds "0" and "1", and "2" waits.
fn holding() -> (Rig, usize, Vec<Delivery>) {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.flood(client, "q", 3, 1);
    rig.subscribe(client, "q", 2);
    let held = rig.take(client);
    (rig, client, held)
}

#[test]
fn a_queue_waits_for_the_replay_and_then_the_open_transaction_commits() {
    let (mut rig, client, held) = holding();
    rig.crash();
    let rival = rig.client();
    rig.subscribe(rival, "q", 10);
    rig.subscribe(rival, "other", 10);
    rig.send(rival, "other", &["not held up"]);
    rig.pass(SECOND * 2);
    assert_eq!(bodies(&rig.take(rival)), ["not held up"]);
    rig.connect(client);
    let rest = rig.take(rival);
    assert_eq!((bodies(&rest), rest[0].count(), rest[0].token.get()), (vec!["2"], 1, 2));
    assert_eq!(rig.apply(client, commit(&held, "done")), None);
    assert!(rig.clients[client].revoked.is_empty());
}

#[test]
fn a_late_claim_is_revoked_and_its_transaction_refused() {
    let (mut rig, client, held) = holding();
    rig.crash();
    rig.pass(SECOND * 4);
    rig.connect(client);
    assert_eq!(rig.clients[client].revoked, [held[0].id, held[1].id]);
    assert_eq!(rig.apply(client, commit(&held, "late")), refused(Refusal::Revoked));
    let again = rig.drain("q");
    assert_eq!((bodies(&again), again[0].count()), (vec!["0", "1", "2"], 2));
    assert!(rig.drain("out").is_empty());
}

#[test]
fn the_replay_window_does_not_run_while_the_store_is_down() {
    let (mut rig, client, held) = holding();
    rig.crash();
    rig.store_is_down = true;
    rig.pass(SECOND * 30);
    rig.store_is_down = false;
    rig.pass(SECOND);
    rig.connect(client);
    assert_eq!(rig.apply(client, commit(&held, "done")), None);
}

#[test]
fn an_operation_in_doubt_has_one_answer_from_any_owner() {
    let (mut rig, client, held) = holding();
    rig.loses_answer = true;
    let stale = Delivery { id: DeliveryId { returns: 7, ..held[1].id }, ..held[1].clone() };
    let done = rig.submit(client, commit(&held[..1], "once"));
    let undone = rig.submit(client, commit(&[stale], "never"));
    rig.settle();
    assert!(rig.clients[client].heard < done);
    rig.crash();
    rig.connect(client);
    assert_eq!(rig.clients[client].outcomes, [(undone, Outcome::Refused(Refusal::Revoked))].into());
    assert_eq!(bodies(&rig.drain("out")), ["once"]);
}

#[test]
fn a_commit_whose_answer_is_lost_applies_once_and_no_late_copy_ever_does() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.loses_answer = true;
    rig.send(client, "q", &["once"]);
    rig.pass(SECOND);
    assert_eq!(bodies(&rig.drain("q")), ["once"]);
    (0..1100).for_each(|_| rig.send(client, "other", &["x"]));
    for commit in rig.commits.clone() {
        assert_eq!(rig.request(&records::Request::Commit(commit)), records::Answer::Conflict);
    }
}

#[test]
fn messages_that_are_not_persistent_cost_no_commit_outlast_a_move_and_not_a_crash() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.send(client, "q", &["kept"]);
    let commits = rig.commits.len();
    ["held", "moved"].into_iter().for_each(|body| rig.post(client, fleeting(body)));
    assert_eq!(rig.commits.len(), commits);
    let id = rig.subscribe(client, "q", 2);
    rig.move_group();
    rig.connect(client);
    ["lost in hand", "lost"].into_iter().for_each(|body| rig.post(client, fleeting(body)));
    rig.grant(client, id, 2);
    rig.crash();
    rig.connect(client);
    rig.send(client, "q", &["new"]);
    let held = rig.take(client);
    assert_eq!(bodies(&held), ["kept", "held", "moved", "lost in hand"]);
    assert_eq!(rig.apply(client, commit(&held, "done")), None);
    assert_eq!(bodies(&rig.drain("q")), ["new"]);
}

#[test]
fn an_old_link_cannot_take_a_session_back_nor_can_another_user() {
    let mut rig = Rig::new();
    let open = |attempt, user: &str| {
        Session::relay(Open {
            session: SessionId(9),
            attempt,
            user: user.to_owned(),
            ..Open::default()
        })
    };
    let (first, second) = (rig.adopt(open(1, "a")), rig.adopt(open(2, "a")));
    assert_eq!(rig.clients[first].closed, Some(Closure::Superseded));
    rig.crash();
    let (zombie, thief) = (rig.adopt(open(1, "a")), rig.adopt(open(3, "b")));
    assert_eq!(rig.clients[zombie].closed, Some(Closure::Superseded));
    assert_eq!(rig.clients[thief].closed, Some(Closure::Foreign));
    rig.connect(second);
    rig.post(second, plain("q", "x"));
}

#[test]
fn a_forgotten_session_is_told_that_its_send_is_in_doubt() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.loses_answer = true;
    rig.send(client, "q", &["once"]);
    rig.crash();
    rig.pass(SECOND * 3610);
    rig.connect(client);
    assert_eq!(rig.clients[client].outcomes, [(1, Outcome::Refused(Refusal::Forgotten))].into());
    rig.post(client, plain("q", "next"));
    assert_eq!(bodies(&rig.drain("q")), ["once", "next"]);
}

#[test]
fn a_store_that_has_gone_back_ends_the_owner_and_no_old_id_settles_a_new_message() {
    let mut rig = Rig::new();
    let client = rig.client();
    rig.subscribe(client, "q", 1);
    let backup = rig.store.clone();
    rig.send(client, "q", &["forgotten"]);
    let old = rig.take(client);
    rig.store = backup;
    rig.send(client, "q", &["retried"]);
    assert_eq!(rig.broker.poll_ending(), Some(Ending::Diverged));
    rig.crash();
    rig.connect(client);
    rig.judge(client, Verdict::Ack, &old);
    let new = rig.drain("q");
    assert_eq!(
        (bodies(&new), new[0].id.message.offset),
        (vec!["retried"], old[0].id.message.offset)
    );
    assert_ne!(new[0].id.message, old[0].id.message);
}

#[test]
fn a_message_that_was_in_memory_only_is_not_settled_twice_by_a_late_consumer() {
    let mut rig = Rig::new();
    let (late, prompt) = (rig.client(), rig.client());
    rig.post(late, fleeting("job"));
    rig.subscribe(late, "q", 1);
    let held = rig.take(late);
    rig.cut(late);
    rig.pass(SECOND * 4);
    rig.subscribe(prompt, "q", 1);
    let again = rig.take(prompt);
    assert_eq!(rig.apply(prompt, commit(&again, "prompt")), None);
    rig.move_group();
    rig.connect(late);
    assert_eq!(rig.apply(late, commit(&held, "late")), refused(Refusal::Revoked));
}

#[test]
fn a_revoked_delivery_never_comes_again_under_its_id() {
    let (mut rig, client, first) = holding();
    rig.judge(client, Verdict::Release, &first[..1]);
    rig.grant(client, SubscriptionId(1), 1);
    let revoked = rig.take(client).remove(0);
    rig.crash();
    rig.pass(SECOND * 4);
    rig.connect(client);
    rig.grant(client, SubscriptionId(1), 1);
    let again = rig.take(client).remove(0);
    assert_eq!((again.id.message, again.count()), (revoked.id.message, revoked.count() + 1));
    assert_eq!(rig.apply(client, commit(&[revoked], "old")), refused(Refusal::Revoked));
    let twice = commit(&[again.clone(), again], "twice");
    assert_eq!(rig.apply(client, twice), refused(Refusal::Revoked));
}

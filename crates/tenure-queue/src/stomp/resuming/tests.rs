use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::limits::{BODY_BYTES, HELD, SUBSCRIPTIONS, TRANSACTION_SENDS};
use crate::protocol::*;
use crate::stomp::headers::TEXT;
use crate::stomp::{Decoder, HeartBeat};
use crate::{Attributes, Destination, Group, Message};

/// Text with everything in it that needs an escape.
const TEXTS: &str = "[a-c:\\\\\n\r é]{1,12}";
const OPEN: &str = "SEND\ndestination:/tenure/open\ntenure-attempt:1\ntenure-heard:0\n\
    tenure-session:00000000000000000000000000000001\ntenure-sent:0\n";

fn destination() -> impl Strategy<Value = Destination> {
    "/(queue|topic|remote-temp-queue)/[a-z:\\\\é]{1,8}(@g)?".prop_map(|it| it.parse().unwrap())
}

fn id() -> impl Strategy<Value = DeliveryId> {
    (1..1u64 << 53, any::<(u64, u64, u32)>(), 0..10).prop_map(
        |(token, (queue, at, returns), rank)| {
            format!("{token}-{queue}-{rank}-{at}-{returns}").parse().unwrap()
        },
    )
}

/// Mostly a few, and sometimes more than a frame takes.
fn ids() -> impl Strategy<Value = Vec<DeliveryId>> {
    let many = (id(), IDS_PER_FRAME - 1..IDS_PER_FRAME * 2 + 2).prop_map(|(id, count)| {
        (0..count as u32).map(|returns| DeliveryId { returns, ..id }).collect()
    });
    prop_oneof![4 => vec(id(), 0..4), 1 => many]
}

fn verdict() -> impl Strategy<Value = Verdict> {
    use Verdict::*;
    select(&[Ack, Nack, Retry, Release, Unseen][..])
}

fn message() -> impl Strategy<Value = Message> {
    let attributes = (any::<bool>(), 0..10u8, option::of(1..u64::MAX), option::of(TEXTS));
    let headers = vec((TEXTS.prop_map(|it| format!("x{it}")), TEXTS), 0..4);
    (attributes, headers, vec(any::<u8>(), 0..40), any::<bool>()).prop_map(
        |((persistent, priority, expires, key), headers, body, is_text)| {
            let (priority, key) = (priority.try_into().unwrap(), key.as_deref());
            let text = (is_text && !body.contains(&0)).then_some((TEXT, ""));
            let headers = headers.iter().map(|(name, value)| (&**name, &**value)).chain(text);
            Message::new(Attributes { persistent, priority, expires, key }, headers, &body).unwrap()
        },
    )
}

fn posting() -> impl Strategy<Value = Posting> {
    let delay = prop_oneof![Just(0), any::<u64>()].prop_map(Duration::from_millis);
    (destination(), message(), delay, option::of(TEXTS)).prop_map(
        |(destination, message, delay, duplicate_id)| Posting {
            destination,
            message,
            delay,
            duplicate_id,
        },
    )
}

fn subscription() -> impl Strategy<Value = Subscription> {
    let named = |(name, durable, shared)| Mode::Named { name, durable, shared };
    let mode = prop_oneof![
        Just(Mode::Consume),
        (TEXTS, any::<bool>(), any::<bool>()).prop_map(named),
        option::of(id().prop_map(|id| id.message)).prop_map(Mode::Browse),
    ];
    (any::<u32>().prop_map(SubscriptionId), destination(), option::of(TEXTS), mode).prop_map(
        |(id, destination, selector, mode)| Subscription { id, destination, selector, mode },
    )
}

fn operation() -> impl Strategy<Value = Operation> {
    let target =
        || prop_oneof![destination().prop_map(Target::Queue), TEXTS.prop_map(Target::Subscription)];
    let transaction = (vec(posting(), 0..3), vec((verdict(), ids()), 0..3));
    let transaction = transaction.prop_map(|(sends, runs)| {
        let judged = |(verdict, ids): (_, Vec<_>)| ids.into_iter().map(move |id| (verdict, id));
        let settlements = runs.into_iter().flat_map(judged).collect();
        Operation::Transaction(Box::new(Transaction { sends, settlements }))
    });
    prop_oneof![
        posting().prop_map(Operation::Send),
        (verdict(), ids()).prop_map(|(verdict, ids)| Operation::Settle(verdict, ids)),
        (select(Refusal::ALL), ids()).prop_map(|(cause, ids)| Operation::Refuse(cause, ids)),
        transaction,
        subscription().prop_map(|it| Operation::Subscribe(it.into())),
        any::<u32>().prop_map(|id| Operation::Unsubscribe(SubscriptionId(id))),
        destination().prop_map(Operation::Create),
        destination().prop_map(Operation::Redrive),
        target().prop_map(Operation::Delete),
        target().prop_map(Operation::Purge),
        target().prop_map(Operation::DiscardDamaged),
    ]
}

/// An opening, and what may follow it.
fn session() -> impl Strategy<Value = Vec<Request>> {
    let numbers = any::<(u128, u64, u64, u64, bool, u32)>();
    let open = (numbers, option::of(TEXTS), vec(subscription(), 0..3), vec(destination(), 0..3));
    let open = (open, ids()).prop_map(|((numbers, user, subscriptions, temporaries), held)| Open {
        session: SessionId(numbers.0),
        attempt: numbers.1,
        heard: numbers.2,
        sent: numbers.3,
        dies_with_owner: numbers.4,
        user: user.unwrap_or_default(),
        subscriptions,
        temporaries,
        held: held.into_iter().map(|id| (SubscriptionId(numbers.5), id)).collect(),
    });
    let credit =
        |(id, messages, bytes)| Request::Credit(SubscriptionId(id), Credit { messages, bytes });
    let request = prop_oneof![
        8 => (any::<u64>(), operation()).prop_map(|(number, it)| Request::Apply(number, it)),
        1 => any::<(u32, u32, u32)>().prop_map(credit),
        1 => Just(Request::Inspect),
        1 => select(&[Parting::Orderly, Parting::Died][..]).prop_map(Request::Close),
    ];
    (open, vec(request, 0..6))
        .prop_map(|(open, rest)| [Request::Open(open.into())].into_iter().chain(rest).collect())
}

fn status(destination: Destination, waiting: u64) -> QueueStatus {
    QueueStatus {
        destination,
        subscription: Some("a\nb".to_owned()),
        selector: None,
        shared: false,
        durable: true,
        waiting,
        held: 1,
        delayed: 2,
        bytes: 3,
        consumers: 4,
        totals: Totals::default(),
        damaged: Vec::new(),
    }
}

fn reply() -> impl Strategy<Value = Reply> {
    let outcome = prop_oneof![
        any::<u64>().prop_map(Outcome::Counted),
        select(Refusal::ALL).prop_map(Outcome::Refused)
    ];
    let subscription = || any::<u32>().prop_map(SubscriptionId);
    let delivery = |(subscription, id, stored_at, message): (_, DeliveryId, _, _)| {
        Reply::Delivery(Delivery { subscription, id, token: id.message.token, stored_at, message })
    };
    prop_oneof![
        (id(), ids()).prop_map(|(id, revoked)| Reply::Opened { token: id.message.token, revoked }),
        any::<u64>().prop_map(Reply::Confirmed),
        (any::<u64>(), outcome).prop_map(|(number, outcome)| Reply::Answered(number, outcome)),
        (subscription(), id(), any::<u64>(), message()).prop_map(delivery),
        (subscription(), option::of(select(Refusal::ALL)))
            .prop_map(|(id, it)| Reply::Ended(id, it)),
        vec((destination(), any::<u64>()).prop_map(|(it, n)| status(it, n)), 0..3)
            .prop_map(Reply::Report),
        select(Closure::ALL).prop_map(Reply::Closed),
    ]
}

fn read_all<T>(
    bytes: &[u8],
    mut read: impl FnMut(&Frame<'_>) -> Result<Option<T>, Violation>,
) -> Result<Vec<T>, Violation> {
    let (mut decoder, mut all) = (Decoder::default(), Vec::new());
    decoder.push(bytes);
    while let Some(frame) = decoder.next_frame()? {
        all.extend(read(&frame)?);
    }
    Ok(all)
}

fn requests(bytes: &[u8], is_node: bool) -> Result<Vec<Request>, Violation> {
    let mut reader = RequestReader::new(is_node);
    read_all(bytes, |frame| reader.read(frame))
}

fn replies(bytes: &[u8]) -> Result<Vec<Heard>, Violation> {
    let mut reader = ReplyReader::default();
    read_all(bytes, |frame| reader.read(frame))
}

fn written<T>(items: &[T], write: fn(&mut Vec<u8>, &T)) -> Vec<u8> {
    let mut out = Vec::new();
    items.iter().for_each(|item| write(&mut out, item));
    out
}

/// What a client that has opened makes of `frames`.
fn after_opening(frames: &str) -> Result<Vec<Request>, Violation> {
    Ok(requests(format!("{OPEN}\n\0{frames}").as_bytes(), false)?.split_off(1))
}

fn one_frame<T>(bytes: &[u8], mut read: impl FnMut(&Frame<'_>) -> T) -> T {
    read_all(bytes, |frame| Ok(Some(read(frame)))).unwrap().remove(0)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn requests_come_back(sent in session()) {
        prop_assert_eq!(requests(&written(&sent, write_request), true), Ok(sent));
    }

    #[test]
    fn replies_come_back(sent in vec(reply(), 0..6)) {
        let heard = replies(&written(&sent, write_reply));
        prop_assert_eq!(heard, Ok(sent.into_iter().map(Heard::Reply).collect()));
    }

    #[test]
    fn whatever_is_read_of_damaged_requests_can_be_forwarded(
        sent in session(),
        damage in vec((any::<prop::sample::Index>(), select(&b"\n\0:- 09A/"[..])), 1..4),
    ) {
        let mut bytes = written(&sent, write_request);
        damage.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        if let Ok(read) = requests(&bytes, false) {
            prop_assert_eq!(requests(&written(&read, write_request), true), Ok(read));
        }
    }
}

#[test]
fn a_report_larger_than_a_body_comes_in_parts() {
    let queue = Destination::queue(&"q".repeat(255)).unwrap();
    let report = Reply::Report((0..11_000).map(|it| status(queue.clone(), it)).collect());
    let bytes = written(std::slice::from_ref(&report), write_reply);
    assert!(bytes.len() > BODY_BYTES);
    assert!(replies(&bytes) == Ok(vec![Heard::Reply(report)]));
}

#[test]
fn only_a_node_speaks_for_a_user() {
    let frame = format!("{OPEN}tenure-user:root\ntenure-dies-with-owner:true\n\n\0");
    for (is_node, user) in [(true, "root"), (false, "")] {
        let read = requests(frame.as_bytes(), is_node).unwrap();
        let [Request::Open(open)] = &read[..] else { panic!("{read:?}") };
        assert_eq!((open.user.as_str(), open.dies_with_owner), (user, is_node));
    }
}

#[test]
fn an_operation_that_cannot_be_keeps_its_number() {
    let long_key = format!("SEND\ndestination:/queue/a\nJMSXGroupID:{}", "k".repeat(256));
    for (head, cause) in [
        ("SEND\ndestination:/queue/a.*", Refusal::Unsuitable),
        ("SEND\ndestination:/queue/a\npriority:10", Refusal::Unsuitable),
        ("SEND\ndestination:/tenure/later", Refusal::Unsuitable),
        ("SUBSCRIBE\nid:1\ndestination:nowhere", Refusal::Unsuitable),
        (&long_key, Refusal::TooLarge),
    ] {
        let refused = Request::Apply(3, Operation::Refuse(cause, Vec::new()));
        assert_eq!(after_opening(&format!("{head}\nreceipt:3\n\n\0")), Ok(vec![refused]), "{head}");
    }
}

#[test]
fn a_transaction_past_its_limits_is_refused_with_what_it_settles() {
    let send = |body: &str| format!("SEND\ntransaction:t\ndestination:/queue/a\n\n{body}\0");
    let end = "ACK\ntransaction:t\nid:1-1-4-0-0\n\n\0COMMIT\ntransaction:t\nreceipt:1\n\n\0";
    let refused = Operation::Refuse(Refusal::TooLarge, vec!["1-1-4-0-0".parse().unwrap()]);
    for sends in [send("").repeat(TRANSACTION_SENDS + 1), send(&"x".repeat(BODY_BYTES)).repeat(2)] {
        let read = after_opening(&format!("BEGIN\ntransaction:t\n\n\0{sends}{end}"));
        assert!(read == Ok(vec![Request::Apply(1, refused.clone())]));
    }
}

#[test]
fn frames_out_of_place_or_without_end_are_violations() {
    let endless = format!("ACK\nid:{}\n\n\0", "1-1-4-0-0 ".repeat(1000)).repeat(HELD / 1000 + 1);
    for frames in [
        "SEND\ndestination:/queue/a\n\n\0",
        "SEND\ndestination:/queue/a\ntransaction:t\nreceipt:1\n\n\0",
        "COMMIT\nreceipt:1\n\n\0",
        "BEGIN\ntransaction:t\n\n\0SEND\ndestination:/queue/a\nreceipt:1\n\n\0",
        "ACK\nid:1-1-4-0-0\n\n\0NACK\nid:1-1-4-1-0\nreceipt:1\n\n\0",
        "ACK\nid:1-1-4-0-0\n\n\0DISCONNECT\n\n\0",
        "ACK\nid:mine\nreceipt:1\n\n\0",
        &format!("{OPEN}\n\0"),
        &endless,
    ] {
        assert!(after_opening(frames).is_err(), "{frames:.80}");
    }
    for opening in [
        "SEND\ndestination:/queue/a\nreceipt:1\n\n\0".to_owned(),
        "SUBSCRIBE\nid:1\ndestination:/queue/a\n\n\0".repeat(SUBSCRIPTIONS + 1),
        format!("{OPEN}\n{}\0", "1 1-1-4-0-0\n".repeat(HELD + 1)),
    ] {
        assert!(requests(opening.as_bytes(), false).is_err(), "{opening:.80}");
    }
}

#[test]
fn the_greeting_and_later_lists_come_back() {
    let hello = Hello { group: Group::new("g").unwrap(), role: Some((Role::Node, 7)) };
    let (mut out, heart_beat) = (Vec::new(), HeartBeat { sends: 1, wants: 2 });
    hello.write(&mut out, "host", heart_beat, None);
    assert_eq!(one_frame(&out, Hello::read), Ok(Some(hello)));
    assert_eq!(one_frame(b"CONNECT\naccept-version:1.2\n\n\0", Hello::read), Ok(None));
    assert!(one_frame(b"CONNECTED\nversion:1.2\n\n\0", Greeting::read).is_err());

    let all = vec!["[::1]:1".to_owned(), "b:2".to_owned()];
    for servers in
        [Servers::default(), Servers { owner: all.first().cloned(), failover: None, all }]
    {
        let (mut first, mut later) = (Vec::new(), Vec::new());
        write_connected(&mut first, heart_beat, Welcome::Servers(&servers));
        write_servers(&mut later, &servers);
        assert_eq!(replies(&later), Ok(vec![Heard::Servers(servers.clone())]));
        let greeting = Greeting { heart_beat, servers: Some(servers), challenge: None };
        assert_eq!(one_frame(&first, Greeting::read), Ok(greeting));
    }
}

#[test]
fn a_proof_holds_for_its_own_connection_and_side_only() {
    let (group, other) = (Group::default(), Group::new("other").unwrap());
    let (secret, role, address) = (&[1; 32], Role::Node, "a:1");
    let right = Challenge { secret, role, group: &group, address, client: 2, server: 3 };
    let (mut connected, mut proof) = (Vec::new(), Vec::new());
    write_connected(&mut connected, HeartBeat::default(), Welcome::Challenge(&right));
    assert!(one_frame(&connected, |frame| right.answer(frame, &mut proof)));
    assert!(one_frame(&proof, |frame| right.is_met_by(frame)));

    let servers = one_frame(&connected, |frame| frame.header("tenure-proof").unwrap().to_owned());
    // From Python's hmac, of the lines that the manual gives.
    assert_eq!(servers, "675b94731933d0998b2369eba058bf5f20fcb86579431546bd7ceab95eb1e9a0");
    let echo = format!("SEND\ndestination:/tenure/proof\ntenure-proof:{servers}\n\n\0");
    assert!(!one_frame(echo.as_bytes(), |frame| right.is_met_by(frame)));
    for wrong in [
        Challenge { secret: &[2; 32], ..right },
        Challenge { role: Role::Administrator, ..right },
        Challenge { group: &other, ..right },
        Challenge { address: "b:1", ..right },
        Challenge { client: 4, ..right },
        Challenge { server: 4, ..right },
    ] {
        let mut answer = Vec::new();
        assert!(!one_frame(&connected, |frame| wrong.answer(frame, &mut answer)));
        assert!(answer.is_empty() && !one_frame(&proof, |frame| wrong.is_met_by(frame)));
    }
}

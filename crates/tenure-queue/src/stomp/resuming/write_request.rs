//! Requests as frames.

use super::{IDS_PER_FRAME, VERDICTS, flagged, frame, write_id};
use crate::Destination;
use crate::protocol::{
    DeliveryId, Mode, Open, Operation, Parting, Refusal, Request, Subscription, Target,
    Transaction, Verdict,
};
use crate::stomp::FrameWriter;
use crate::stomp::headers::write_posting;

/// What ties a frame to its operation.
#[derive(Clone, Copy)]
enum Tie {
    /// It is the last, and has the number.
    Receipt(u64),
    Transaction(u64),
    None,
}

/// Appends the frames of `request`.
pub fn write_request(out: &mut Vec<u8>, request: &Request) {
    match request {
        Request::Open(open) => write_open(out, open),
        Request::Apply(number, operation) => write_operation(out, *number, operation),
        Request::Credit(id, credit) => control(out, "/tenure/credit", Tie::None)
            .number("id", id.0)
            .number("tenure-messages", credit.messages)
            .number("tenure-bytes", credit.bytes)
            .end(),
        Request::Inspect => control(out, "/tenure/inspect", Tie::None).end(),
        Request::Close(parting) => {
            let frame = frame(out, "DISCONNECT").header("receipt", "close");
            flagged(frame, "tenure-died", *parting == Parting::Died).end();
        }
    }
}

fn tied<'a>(out: &'a mut Vec<u8>, command: &str, tie: Tie) -> FrameWriter<'a> {
    match tie {
        Tie::Receipt(number) => frame(out, command).number("receipt", number),
        Tie::Transaction(number) => frame(out, command).number("transaction", number),
        Tie::None => frame(out, command),
    }
}

fn control<'a>(out: &'a mut Vec<u8>, destination: &str, tie: Tie) -> FrameWriter<'a> {
    tied(out, "SEND", tie).header("destination", destination)
}

fn write_open(out: &mut Vec<u8>, open: &Open) {
    open.subscriptions.iter().for_each(|it| write_subscription(out, it, Tie::None));
    open.temporaries.iter().for_each(|it| write_order(out, "/tenure/create", it, Tie::None));
    let mut held = Vec::new();
    for &(subscription, id) in &open.held {
        held.extend_from_slice(itoa::Buffer::new().format(subscription.0).as_bytes());
        held.push(b' ');
        write_id(&mut held, id);
        held.push(b'\n');
    }
    let frame = control(out, "/tenure/open", Tie::None)
        .header("tenure-session", &open.session.to_string())
        .number("tenure-attempt", open.attempt)
        .number("tenure-heard", open.heard)
        .number("tenure-sent", open.sent)
        .optional("tenure-user", Some(open.user.as_str()).filter(|user| !user.is_empty()));
    flagged(frame, "tenure-dies-with-owner", open.dies_with_owner).body(&held);
}

fn write_operation(out: &mut Vec<u8>, number: u64, operation: &Operation) {
    let tie = Tie::Receipt(number);
    match operation {
        Operation::Send(posting) => write_posting(tied(out, "SEND", tie), posting),
        Operation::Settle(verdict, ids) => write_settlement(out, *verdict, None, ids, tie),
        Operation::Refuse(cause, ids) => {
            write_settlement(out, Verdict::Nack, Some(*cause), ids, tie);
        }
        Operation::Transaction(transaction) => write_transaction(out, number, transaction),
        Operation::Subscribe(subscription) => write_subscription(out, subscription, tie),
        Operation::Unsubscribe(id) => tied(out, "UNSUBSCRIBE", tie).number("id", id.0).end(),
        Operation::Create(queue) => write_order(out, "/tenure/create", queue, tie),
        Operation::Redrive(queue) => write_order(out, "/tenure/redrive", queue, tie),
        Operation::Delete(target) => write_aimed(out, "/tenure/delete", target, tie),
        Operation::Purge(target) => write_aimed(out, "/tenure/purge", target, tie),
        Operation::DiscardDamaged(target) => {
            write_aimed(out, "/tenure/discard-damaged", target, tie);
        }
    }
}

fn write_transaction(out: &mut Vec<u8>, number: u64, transaction: &Transaction) {
    let tie = Tie::Transaction(number);
    tied(out, "BEGIN", tie).end();
    for posting in &transaction.sends {
        write_posting(tied(out, "SEND", tie), posting);
    }
    for run in transaction.settlements.chunk_by(|one, next| one.0 == next.0) {
        let ids: Vec<_> = run.iter().map(|&(_, id)| id).collect();
        write_settlement(out, run[0].0, None, &ids, tie);
    }
    tied(out, "COMMIT", tie).number("receipt", number).end();
}

fn write_settlement(
    out: &mut Vec<u8>,
    verdict: Verdict,
    refusal: Option<Refusal>,
    mut ids: &[DeliveryId],
    tie: Tie,
) {
    let command = if verdict == Verdict::Ack { "ACK" } else { "NACK" };
    let verdict = VERDICTS.into_iter().find_map(|(it, name)| (it == verdict).then_some(name));
    loop {
        let (part, rest) = ids.split_at(ids.len().min(IDS_PER_FRAME));
        let tie = if matches!(tie, Tie::Receipt(_)) && !rest.is_empty() { Tie::None } else { tie };
        let write_ids = |out: &mut Vec<u8>| {
            for (index, &id) in part.iter().enumerate() {
                out.extend((index > 0).then_some(b' '));
                write_id(out, id);
            }
        };
        tied(out, command, tie)
            .plain("id", write_ids)
            .optional("tenure-verdict", verdict)
            .optional("tenure-refusal", refusal.map(Refusal::code))
            .end();
        if rest.is_empty() {
            return;
        }
        ids = rest;
    }
}

fn write_subscription(out: &mut Vec<u8>, subscription: &Subscription, tie: Tie) {
    let frame = tied(out, "SUBSCRIBE", tie)
        .number("id", subscription.id.0)
        .header("destination", subscription.destination.as_str())
        .optional("selector", subscription.selector.as_deref());
    match &subscription.mode {
        Mode::Consume => frame.end(),
        Mode::Named { name, durable, shared } => {
            let frame = flagged(frame.header("tenure-name", name), "tenure-durable", *durable);
            flagged(frame, "tenure-shared", *shared).end();
        }
        Mode::Browse(after) => flagged(frame, "browser", true)
            .optional("tenure-after", after.map(|id| id.to_string()).as_deref())
            .end(),
    }
}

fn write_order(out: &mut Vec<u8>, order: &str, queue: &Destination, tie: Tie) {
    control(out, order, tie).header("tenure-queue", queue.as_str()).end();
}

fn write_aimed(out: &mut Vec<u8>, order: &str, target: &Target, tie: Tie) {
    match target {
        Target::Queue(queue) => write_order(out, order, queue, tie),
        Target::Subscription(name) => control(out, order, tie).header("tenure-name", name).end(),
    }
}

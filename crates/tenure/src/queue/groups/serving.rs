//! Driving a group's broker for one grant.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use futures_util::stream::{self, FuturesUnordered, SelectAll};
use futures_util::{FutureExt, Stream, StreamExt};
use tenure_core::node::Outgoing;
use tenure_queue::broker::{Broker, Call, Charter, Ending, LinkId, Now};
use tenure_queue::protocol::{Reply, Request};
use tokio::sync::{mpsc, oneshot};

use crate::Term;
use crate::clock::wall;
use crate::node::{self, NodeHandle};
use crate::queue::QueueStatus;
use crate::queue::carrier::FarEnd;

/// The most batches of requests that are taken in before the broker acts.
const BATCHES_PER_ROUND: usize = 1024;
/// How long a planned move waits for the store. What is in memory only is lost after that.
const RESIGNING_TIME: Duration = Duration::from_secs(10);

pub type Door = mpsc::UnboundedSender<Visit>;

pub enum Visit {
    Link { far_end: FarEnd, stock: bool },
    Statuses(oneshot::Sender<Vec<QueueStatus>>),
}

/// A link's requests, and then `None` for its end.
type Input = (LinkId, Option<Vec<Request>>);

/// The links' other directions, with the replies of this round.
#[derive(Default)]
struct Outlets {
    senders: HashMap<LinkId, (mpsc::UnboundedSender<Vec<Reply>>, Vec<Reply>)>,
    filled: Vec<LinkId>,
}

/// Returns `None` if the grant ended first.
pub async fn serve(
    node: &NodeHandle,
    term: &Term,
    charter: Charter,
    mut visits: mpsc::UnboundedReceiver<Visit>,
    resignation: impl Future<Output = ()>,
) -> Option<Ending> {
    let (cluster, group) = (node.member().cluster(), charter.group.clone());
    let clock = &cluster.store.clock;
    let now = || Now { moment: clock.now(), wall: wall().max(0) as u64 / 1000 };
    let (mut broker, mut nudges) = (Broker::new(charter), node.member().nudges());
    let (mut inputs, mut outlets, mut links) = (SelectAll::new(), Outlets::default(), 0);
    let (mut resignation, mut lost) = (pin!(resignation.fuse()), pin!(term.lost()));
    let (mut calls, mut give_up_at) = (FuturesUnordered::new(), None);
    // After a pause the clock knows before the member does.
    while term.is_valid() && give_up_at.is_none_or(|at| clock.now() < at) {
        broker.advance(now());
        while let Some(Call { ticket, request, deadline }) = broker.poll_call(now()) {
            let store = cluster.clone();
            let call = async move { node::send(&store, Outgoing { request, deadline }).await };
            calls.push(cluster.store.runtime.spawn(call).map(|result| (ticket, result)));
        }
        outlets.pass_on(&mut broker);
        while let Some(trouble) = broker.poll_trouble() {
            node.complain(&format!("queue group '{group}': {trouble}"));
        }
        if let Some(ending) = broker.poll_ending() {
            return Some(ending);
        }
        tokio::select! {
            Some((ticket, result)) = calls.next() => broker.handle_answer(now(), ticket, result.ok()?),
            Some(input) = inputs.next() => outlets.take_in(&mut broker, input),
            Some(visit) = visits.recv() => match visit {
                Visit::Statuses(to_caller) => _ = to_caller.send(broker.statuses().unwrap_or_default()),
                Visit::Link { far_end, stock } => {
                    links += 1;
                    outlets.senders.insert(LinkId(links), (far_end.replies, Vec::new()));
                    inputs.push(requests(LinkId(links), far_end.requests, stock));
                }
            },
            Ok(()) = nudges.changed() => broker.handle_nudge(),
            () = &mut resignation => {
                broker.resign();
                give_up_at = Some(clock.now() + RESIGNING_TIME);
            }
            _ = &mut lost => break,
            () = clock.sleep_until(broker.next_deadline().into_iter().chain(give_up_at).min()) => {}
        }
        let ready = std::iter::from_fn(|| inputs.next().now_or_never().flatten());
        ready.take(BATCHES_PER_ROUND).for_each(|input| outlets.take_in(&mut broker, input));
    }
    None
}

fn requests(
    link: LinkId,
    mut receiver: mpsc::UnboundedReceiver<Vec<Request>>,
    stock: bool,
) -> impl Stream<Item = Input> + Unpin {
    let batches =
        stream::poll_fn(move |context| receiver.poll_recv(context)).map(move |mut batch| {
            if let Some(Request::Open(open)) = batch.first_mut() {
                open.dies_with_owner = stock;
            }
            (link, Some(batch))
        });
    batches.chain(stream::iter([(link, None)]))
}

impl Outlets {
    fn take_in(&mut self, broker: &mut Broker, (link, requests): Input) {
        match requests {
            Some(requests) => requests.into_iter().for_each(|it| broker.handle_request(link, it)),
            None => {
                self.senders.remove(&link);
                broker.handle_gone(link);
            }
        }
    }

    /// Sends each link its replies as one batch.
    fn pass_on(&mut self, broker: &mut Broker) {
        while let Some((link, reply)) = broker.poll_reply() {
            let Some((_, replies)) = self.senders.get_mut(&link) else { continue };
            self.filled.extend(replies.is_empty().then_some(link));
            if !matches!(replies.last(), Some(Reply::Closed(_))) {
                replies.push(reply);
            }
        }
        for link in self.filled.drain(..) {
            let Some((sender, replies)) = self.senders.get_mut(&link) else { continue };
            let is_over = matches!(replies.last(), Some(Reply::Closed(_)));
            _ = sender.send(std::mem::take(replies));
            if is_over {
                self.senders.remove(&link);
            }
        }
    }
}

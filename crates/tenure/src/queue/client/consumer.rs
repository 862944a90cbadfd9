//! Consumers and browsers. Each has a session to itself, so that nothing else holds it up.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{FutureExt, Stream};
use tenure_queue::protocol::{Mode, Operation, Refusal, SessionId, Subscription, SubscriptionId};
use tenure_queue::{Destination, DestinationKind, Group};
use tokio::time::timeout;

use super::calls::Job;
use super::line::Line;
use super::{Client, ClientError, ConsumerOptions, Delivery, Envelope, Result};
use crate::random;

/// How often a browser that is shown nothing asks whether the broker is there.
const BROWSER_PATIENCE: Duration = Duration::from_secs(1);

/// Takes messages from a queue, or from a subscription of a topic. It is also a [`Stream`].
///
/// Dropping it puts back what it had prefetched. Deliveries that it has handed out can still be
/// settled.
pub struct Consumer {
    line: Arc<Line>,
    id: SubscriptionId,
    destination: Destination,
    /// Whether its stream has yielded its error.
    has_failed: bool,
}

/// Shows a queue's messages, and takes none.
#[derive(Debug)]
pub struct Browser(Consumer);

impl Client {
    /// Competes for a queue's messages, or gets its own copy of what is sent to a topic from now on.
    ///
    /// If the future is dropped, no consumer remains.
    pub async fn consume(&self, from: &Destination) -> Result<Consumer> {
        self.consume_with(from, ConsumerOptions::default()).await
    }

    /// As [`Client::consume`], with a prefetch, a selector or a named subscription.
    pub async fn consume_with(
        &self,
        from: &Destination,
        options: ConsumerOptions,
    ) -> Result<Consumer> {
        Consumer::start(self.open(from.group())?, from, options).await
    }

    /// Makes a queue for replies in `group`, which lasts as long as this consumer of it. Anybody who
    /// is told its [destination](Consumer::destination) can send to it.
    ///
    /// If the future is dropped, no queue remains.
    pub async fn temporary_queue(&self, group: &Group) -> Result<Consumer> {
        let name = format!("{}@{group}", SessionId(u128::from_ne_bytes(random())));
        let queue = Destination::new(DestinationKind::Temporary, &name)?;
        let line = self.open(group.clone())?;
        line.call(Job::Apply(Operation::Create(queue.clone())))
            .await
            .map_err(ClientError::harmless)?;
        Consumer::start(line, &queue, ConsumerOptions::default()).await
    }

    /// Looks at the messages of `queue`, or at those that match `selector`.
    ///
    /// Dropping the future changes nothing.
    pub async fn browse(&self, queue: &Destination, selector: Option<&str>) -> Result<Browser> {
        let (selector, mode) = (selector.map(String::from), Mode::Browse(None));
        self.consume_with(queue, ConsumerOptions { prefetch: 500, selector, mode })
            .await
            .map(Browser)
    }
}

impl Consumer {
    async fn start(line: Arc<Line>, from: &Destination, options: ConsumerOptions) -> Result<Self> {
        options.check()?;
        let ConsumerOptions { prefetch, selector, mode } = options;
        let describe = |id| Subscription { id, destination: from.clone(), selector, mode };
        let (id, subscribed) = line.subscribe(prefetch, describe);
        let consumer = Self { line, id, destination: from.clone(), has_failed: false };
        subscribed.await.map_err(ClientError::harmless)?;
        consumer.line.start_reading(id);
        Ok(consumer)
    }

    /// Another consumer in the same group and session, so that one transaction can settle
    /// deliveries of both.
    ///
    /// If the future is dropped, no consumer remains.
    pub async fn beside(&self, from: &Destination, options: ConsumerOptions) -> Result<Self> {
        if from.group_name() != self.line.group.as_str() {
            return Err(Refusal::OtherGroup.into());
        }
        Self::start(self.line.clone(), from, options).await
    }

    /// What it reads.
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Waits for the next message, through any outage. After an error there will be no more.
    ///
    /// If the future is dropped, no message is lost.
    pub async fn receive(&mut self) -> Result<Delivery> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    /// The next message, if it is already in this process.
    pub fn try_receive(&mut self) -> Result<Option<Delivery>> {
        self.receive().now_or_never().transpose()
    }

    /// Waits for the next message until the broker has had none for `idle`. An outage is not taken
    /// for an empty queue: the wait starts again after it, or ends in [`ClientError::TimedOut`].
    ///
    /// If the future is dropped, no message is lost.
    pub async fn receive_within(&mut self, idle: Duration) -> Result<Option<Delivery>> {
        loop {
            let openings = self.line.openings();
            if let Ok(received) = timeout(idle, self.receive()).await {
                return received.map(Some);
            }
            self.line.call(Job::round_trip()).await.map_err(ClientError::harmless)?;
            let received = self.try_receive()?;
            if received.is_some() || self.line.openings() == openings {
                return Ok(received);
            }
        }
    }

    /// As dropping it, and waits until the broker has put back what it had prefetched.
    ///
    /// If the future is dropped, that goes on in the background.
    pub async fn close(self) -> Result<()> {
        let Some(unsubscribed) = self.line.unsubscribe(self.id) else { return Ok(()) };
        match unsubscribed.await {
            Ok(()) | Err(ClientError::Refused(_)) => {}
            Err(error) => return Err(error),
        }
        // What was on its way here meanwhile has to be put back too.
        self.line.call(Job::round_trip()).await.map(drop)
    }

    fn poll_receive(&self, context: &Context<'_>) -> Poll<Result<Delivery>> {
        self.line.poll_receive(self.id, context).map(|received| {
            Ok(Delivery::new(received?.ok_or(Refusal::NotFound)?, self.line.clone()))
        })
    }
}

impl Stream for Consumer {
    type Item = Result<Delivery>;

    /// It ends after its first error, or without one when the client is closed.
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_failed {
            return Poll::Ready(None);
        }
        self.poll_receive(context).map(|received| {
            self.has_failed = received.is_err();
            Some(received).filter(|received| !matches!(received, Err(ClientError::Closed)))
        })
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.line.unsubscribe(self.id);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Consumer").field("destination", &self.destination).finish_non_exhaustive()
    }
}

impl Browser {
    /// The next message; `None` after the last.
    ///
    /// If the future is dropped, no message is passed over.
    pub async fn next(&mut self) -> Result<Option<Envelope>> {
        let Consumer { line, id, .. } = &self.0;
        loop {
            let shown = poll_fn(|context| line.poll_receive(*id, context));
            if let Ok(shown) = timeout(BROWSER_PATIENCE, shown).await {
                return Ok(shown?.map(Envelope));
            }
            line.call(Job::round_trip()).await.map_err(ClientError::harmless)?;
        }
    }
}

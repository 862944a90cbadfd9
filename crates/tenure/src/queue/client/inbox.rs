//! The messages that wait in this process for one consumer, and the credit that bounds them.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use tenure_queue::limits::CREDIT_BYTES;
use tenure_queue::protocol::{Credit, Delivery, DeliveryId, Refusal};

pub(super) struct Inbox {
    prefetch: u32,
    waiting: VecDeque<Delivery>,
    /// Credit that the broker has used, or never had, and that is free again.
    owed: Credit,
    /// With no prefetch: whether the broker has credit for a message, or has sent one.
    has_asked: bool,
    /// The subscription is over, perhaps for a cause.
    end: Option<Option<Refusal>>,
    reader: Option<Waker>,
}

impl Inbox {
    pub fn new(prefetch: u32) -> Self {
        let owed = Credit { messages: prefetch, bytes: CREDIT_BYTES };
        Self { prefetch, waiting: VecDeque::new(), owed, has_asked: false, end: None, reader: None }
    }

    pub fn handle_delivery(&mut self, delivery: Delivery) {
        self.waiting.push_back(delivery);
        self.wake();
    }

    /// `revoked` is sorted.
    pub fn handle_revoked(&mut self, revoked: &[DeliveryId]) {
        for delivery in std::mem::take(&mut self.waiting) {
            match revoked.binary_search(&delivery.id) {
                Ok(_) => self.free(&delivery),
                Err(_) => self.waiting.push_back(delivery),
            }
        }
    }

    pub fn handle_end(&mut self, cause: Option<Refusal>) {
        self.end = Some(cause);
        self.wake();
    }

    /// The next message, or why there will be none.
    pub fn poll_take(&mut self, context: &Context<'_>) -> Poll<Result<Delivery, Option<Refusal>>> {
        if let Some(delivery) = self.waiting.pop_front() {
            self.free(&delivery);
            return Poll::Ready(Ok(delivery));
        }
        self.reader = Some(context.waker().clone());
        self.end.map_or(Poll::Pending, |cause| Poll::Ready(Err(cause)))
    }

    /// Credit comes in halves, so that it costs few frames and the broker never runs dry.
    pub fn poll_credit(&mut self) -> Option<Credit> {
        if self.prefetch == 0 {
            let asks = self.reader.is_some() && !self.has_asked;
            self.has_asked |= asks;
            return asks.then(|| Credit { messages: 1, ..std::mem::take(&mut self.owed) });
        }
        let is_due =
            self.owed.messages >= self.prefetch.div_ceil(2) || self.owed.bytes >= CREDIT_BYTES / 2;
        is_due.then(|| std::mem::take(&mut self.owed))
    }

    /// Ends it, and gives up what the program has not seen.
    pub fn close(mut self) -> impl Iterator<Item = DeliveryId> {
        self.wake();
        self.waiting.into_iter().map(|delivery| delivery.id)
    }

    fn free(&mut self, delivery: &Delivery) {
        self.owed.messages += 1;
        self.owed.bytes += delivery.message.size() as u32;
        self.has_asked = false;
    }

    fn wake(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

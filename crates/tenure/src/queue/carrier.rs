//! Carrying one session over as many links as it takes.

use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use tenure_queue::protocol::{Reply, Request};
use tenure_queue::session::Session;
use tokio::sync::mpsc;

/// The session's end of a way to a broker. Windows and credit bound what is in it.
pub struct Link {
    pub requests: mpsc::UnboundedSender<Vec<Request>>,
    pub replies: mpsc::UnboundedReceiver<Vec<Reply>>,
}

/// The other end. Dropping either end is the failure of the link.
pub struct FarEnd {
    pub requests: mpsc::UnboundedReceiver<Vec<Request>>,
    pub replies: mpsc::UnboundedSender<Vec<Reply>>,
}

/// Makes a link, given how many have failed since one was last open. It paces itself, and returns
/// an error only when trying again is of no use.
pub type Dial<E> = Box<dyn FnMut(u32) -> BoxFuture<'static, Result<Link, E>> + Send>;

/// What a [`Carrier`] has to say.
pub enum Carried<E> {
    Event(Reply),
    /// A link that was open has failed, and another is being dialled.
    Interrupted,
    /// No link can be had. This, or [`Reply::Closed`], is the last.
    Failed(E),
}

enum Way<E> {
    Dialling(BoxFuture<'static, Result<Link, E>>),
    Linked { link: Link, was_open: bool },
    Over,
}

pub struct Carrier<E> {
    pub session: Session,
    dial: Dial<E>,
    way: Way<E>,
    failures: u32,
}

pub fn link() -> (Link, FarEnd) {
    let (requests, far_requests) = mpsc::unbounded_channel();
    let (far_replies, replies) = mpsc::unbounded_channel();
    (Link { requests, replies }, FarEnd { requests: far_requests, replies: far_replies })
}

impl<E> Carrier<E> {
    pub fn new(session: Session, mut dial: Dial<E>) -> Self {
        Self { session, way: Way::Dialling(dial(0)), dial, failures: 0 }
    }

    /// Drops its link, and dials no other.
    pub fn hang_up(&mut self) {
        self.way = Way::Over;
    }

    /// Sends, in one batch, whatever the session has been given, and waits for what comes next.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Carried<E>> {
        loop {
            if let Some(event) = self.session.poll_event() {
                match (&event, &mut self.way) {
                    (Reply::Closed(_), way) => *way = Way::Over,
                    (Reply::Opened { .. }, Way::Linked { was_open, .. }) => *was_open = true,
                    _ => {}
                }
                return Poll::Ready(Carried::Event(event));
            }
            match &mut self.way {
                Way::Over => return Poll::Pending,
                Way::Dialling(dialling) => match ready!(dialling.as_mut().poll(context)) {
                    Ok(link) => {
                        self.session.handle_connected();
                        self.way = Way::Linked { link, was_open: false };
                    }
                    Err(error) => {
                        self.way = Way::Over;
                        return Poll::Ready(Carried::Failed(error));
                    }
                },
                Way::Linked { link, was_open } => {
                    let batch: Vec<_> =
                        std::iter::from_fn(|| self.session.poll_request()).collect();
                    if !batch.is_empty() {
                        _ = link.requests.send(batch);
                    }
                    if let Some(replies) = ready!(link.replies.poll_recv(context)) {
                        replies.into_iter().for_each(|reply| self.session.handle_reply(reply));
                        continue;
                    }
                    let was_open = *was_open;
                    self.session.handle_disconnected();
                    self.failures = if was_open { 1 } else { self.failures.saturating_add(1) };
                    self.way = Way::Dialling((self.dial)(self.failures));
                    if was_open {
                        return Poll::Ready(Carried::Interrupted);
                    }
                }
            }
        }
    }
}

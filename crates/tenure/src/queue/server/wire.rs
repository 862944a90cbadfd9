//! Moves bytes between a client and its [`Conversation`], and keeps the heart-beats.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use futures_util::FutureExt;
use tenure_queue::stomp::{Decoder, HeartBeat, Pulse};
use tokio::time::{Instant, Sleep, timeout};

use super::transport::Transport;
use crate::Moment;

/// How long a connection that is ending has to take its last frames.
pub(super) const PARTING_TIME: Duration = Duration::from_secs(2);
/// How long what a client has sent is still worked on after it has gone.
const LINGER_TIME: Duration = Duration::from_secs(30);
/// An idle write buffer keeps no more memory than this.
const KEPT_BYTES: usize = 512 << 10;

/// What a conversation needs next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Input,
    /// It has no room for more input.
    Pause,
    /// It takes no more input, but has more to say.
    LastWord,
    /// It has said everything, but its sessions are not closed.
    Silence,
    Nothing,
}

/// Why a connection must end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Hangup,
    NoHeartBeat,
    Stopping,
    UserChanged,
}

pub(super) struct Buffers {
    pub input: Decoder,
    pub out: Vec<u8>,
}

/// What goes on after CONNECTED.
pub(super) trait Conversation: Send {
    /// Takes what frames it can, and writes what there is to say.
    fn poll(&mut self, context: &mut Context<'_>, buffers: &mut Buffers, now: Moment) -> Need;

    fn end(&mut self, cause: Cause, out: &mut Vec<u8>);

    /// All that was taken from `out` before is written, and what is in it now is taken.
    fn handle_taken(&mut self) {}

    /// What has not been written never will be.
    fn handle_discarded(&mut self) {}

    /// There is no more time to end in good order.
    fn abandon(&mut self, _out: &mut Vec<u8>) {}

    fn next_deadline(&self) -> Option<Moment> {
        None
    }
}

pub(super) struct Wire {
    pub buffers: Buffers,
    transport: Transport,
    taken: Vec<u8>,
    written: usize,
    can_read: bool,
    can_write: bool,
    origin: Instant,
    pulse: Pulse,
    /// Since when the client has taken nothing of what an ending conversation has written.
    stuck_since: Option<Moment>,
    give_up_at: Option<Moment>,
}

impl Cause {
    pub fn text(self) -> &'static str {
        match self {
            Self::Hangup => "the connection is closed",
            Self::NoHeartBeat => "no heart-beat came in three intervals",
            Self::Stopping => "this server is stopping",
            Self::UserChanged => "this user's password or rights have changed",
        }
    }
}

impl Wire {
    pub fn new(transport: Transport) -> Self {
        Self {
            buffers: Buffers { input: Decoder::default(), out: Vec::new() },
            transport,
            taken: Vec::new(),
            written: 0,
            can_read: true,
            can_write: true,
            origin: Instant::now(),
            pulse: Pulse::new(HeartBeat::default(), Moment::ZERO),
            stuck_since: None,
            give_up_at: None,
        }
    }

    /// Waits for more input.
    pub async fn read(&mut self) -> io::Result<()> {
        let is_open = poll_fn(|it| self.transport.poll_read(it, &mut self.buffers.input)).await;
        is_open.then_some(()).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Writes all the output. If the future is dropped, a later one goes on where it stopped.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.taken.append(&mut self.buffers.out);
        poll_fn(|it| self.transport.poll_write(it, &self.taken, &mut self.written)).await
    }

    /// Writes the output and closes, if the client lets it in good time.
    pub async fn close(mut self) {
        let close = async {
            if self.can_write && self.flush().await.is_ok() {
                self.transport.close().await;
            }
        };
        _ = timeout(PARTING_TIME, close).await;
    }

    /// Carries `talk` to its end, which `interruption` can bring about.
    pub async fn run(
        mut self,
        talk: &mut dyn Conversation,
        heart_beat: HeartBeat,
        interruption: impl Future<Output = Cause>,
    ) {
        self.pulse = Pulse::new(heart_beat, self.now());
        let mut timer = pin!(tokio::time::sleep(Duration::MAX));
        let mut interruption = pin!(interruption.fuse());
        poll_fn(|context| {
            if let Poll::Ready(cause) = interruption.as_mut().poll(context) {
                self.end(talk, cause);
            }
            self.poll(context, talk, timer.as_mut())
        })
        .await;
        talk.handle_discarded();
        let (mut idle, now) = (Buffers { input: Decoder::default(), out: Vec::new() }, self.now());
        let rest = self.give_up_at.map_or(LINGER_TIME, |at| at.since(now));
        let finish = poll_fn(|context| match talk.poll(context, &mut idle, now) {
            Need::Nothing => Poll::Ready(()),
            _ => Poll::Pending,
        });
        _ = tokio::join!(self.close(), timeout(rest, finish));
    }

    fn now(&self) -> Moment {
        Moment::ZERO + self.origin.elapsed()
    }

    fn end(&mut self, talk: &mut dyn Conversation, cause: Cause) {
        talk.end(cause, &mut self.buffers.out);
        self.give_up_in(if cause == Cause::Stopping { PARTING_TIME } else { LINGER_TIME });
    }

    fn give_up_in(&mut self, time: Duration) {
        self.give_up_at = self.give_up_at.into_iter().chain([self.now() + time]).min();
    }

    /// Ready once there is nothing more to write.
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        talk: &mut dyn Conversation,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<()> {
        loop {
            let now = self.now();
            let need = talk.poll(context, &mut self.buffers, now);
            if self.poll_write(context, talk, need, now) {
                continue;
            } else if need >= Need::Silence && self.taken.is_empty() {
                return Poll::Ready(());
            } else if self.give_up_at.is_some_and(|at| at <= now) {
                talk.abandon(&mut self.buffers.out);
                return Poll::Ready(());
            } else if self.poll_read(context, talk, need, now) {
                continue;
            } else if self.pulse.is_flat(now) {
                self.can_read = false;
                self.end(talk, Cause::NoHeartBeat);
                continue;
            } else if self.pulse.is_due(now) {
                self.buffers.out.push(b'\n');
                continue;
            }
            let stuck = self.stuck_since.map(|since| since + PARTING_TIME);
            let deadlines =
                [self.pulse.next_deadline(), talk.next_deadline(), stuck, self.give_up_at];
            let Some(next) = deadlines.into_iter().flatten().min() else { return Poll::Pending };
            // Traffic only puts deadlines off, so it costs no timer: that one just fires early.
            let next = self.origin + next.since(Moment::ZERO);
            if timer.is_elapsed() || next < timer.deadline() {
                timer.as_mut().reset(next);
            }
            ready!(timer.as_mut().poll(context));
        }
    }

    /// Returns whether the conversation has anything new to go on.
    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        talk: &mut dyn Conversation,
        need: Need,
        now: Moment,
    ) -> bool {
        if self.taken.is_empty() && self.buffers.out.is_empty() {
            return false;
        }
        self.pulse.handle_spoke(now);
        let before = self.written;
        let outcome = if self.can_write {
            self.transport.poll_write(context, &self.taken, &mut self.written)
        } else {
            Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
        };
        let is_stuck = outcome.is_pending() && self.written == before && need >= Need::LastWord;
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or(now));
        match outcome {
            Poll::Pending if self.stuck_since.is_none_or(|it| now < it + PARTING_TIME) => {
                return false;
            }
            Poll::Ready(Ok(())) => talk.handle_taken(),
            // What the client sent before it went is still read.
            Poll::Pending | Poll::Ready(Err(_)) => {
                (self.can_write, self.stuck_since) = (false, None);
                self.buffers.out.clear();
                talk.handle_discarded();
                self.give_up_in(LINGER_TIME);
            }
        }
        self.written = 0;
        self.taken.clear();
        if self.buffers.out.is_empty() {
            self.taken.shrink_to(KEPT_BYTES);
            self.buffers.out.shrink_to(KEPT_BYTES);
        }
        mem::swap(&mut self.taken, &mut self.buffers.out);
        true
    }

    /// As [`Wire::poll_write`].
    fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        talk: &mut dyn Conversation,
        need: Need,
        now: Moment,
    ) -> bool {
        if need == Need::Pause || !self.can_read {
            self.pulse.handle_heard(now);
            return false;
        } else if need > Need::Pause {
            // Reading on shows when the client goes, and lets it finish a write and turn to reading.
            self.pulse.handle_heard(now);
            self.buffers.input.clear();
        }
        let Poll::Ready(is_open) = self.transport.poll_read(context, &mut self.buffers.input)
        else {
            return false;
        };
        self.pulse.handle_heard(now);
        if !is_open {
            self.can_read = false;
            self.end(talk, Cause::Hangup);
        }
        true
    }
}

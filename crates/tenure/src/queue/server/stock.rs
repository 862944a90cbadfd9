//! A stock client's conversation: its [`Front`], and a carrier for each of that one's lanes.

use std::task::{Context, Poll};

use tenure_queue::Group;
use tenure_queue::protocol::Parting;
use tenure_queue::stomp::front::Front;

use super::wire::{Buffers, Cause, Conversation, Need};
use crate::Moment;
use crate::queue::carrier::{Carried, Carrier};

/// Starts a new session in a group.
pub(super) type Opener = Box<dyn FnMut(&Group) -> Carrier<String> + Send>;

pub(super) struct Stock {
    front: Front,
    open: Opener,
    carriers: Vec<Carrier<String>>,
}

impl Stock {
    pub fn new(front: Front, open: Opener) -> Self {
        Self { front, open, carriers: Vec::new() }
    }

    /// Returns whether anything has happened.
    fn carry(&mut self, context: &mut Context<'_>, out: &mut Vec<u8>) -> bool {
        while let Some(group) = self.front.group(self.carriers.len()) {
            self.carriers.push((self.open)(group));
        }
        let mut has_moved = false;
        for (lane, carrier) in self.carriers.iter_mut().enumerate() {
            has_moved |= self.front.feed(lane, &mut carrier.session);
            while let Poll::Ready(carried) = carrier.poll_next(context) {
                has_moved = true;
                match carried {
                    Carried::Event(event) => self.front.handle_event(lane, event, out),
                    Carried::Interrupted => {}
                    Carried::Failed(cause) => self.front.handle_failure(lane, &cause, out),
                }
            }
        }
        has_moved
    }
}

impl Conversation for Stock {
    fn poll(&mut self, context: &mut Context<'_>, buffers: &mut Buffers, _: Moment) -> Need {
        let Buffers { input, out } = buffers;
        loop {
            while self.front.wants_frames() {
                match input.next_frame() {
                    Ok(Some(frame)) => self.front.handle_frame(&frame, out),
                    Ok(None) => break,
                    Err(error) => self.front.dismiss(Parting::Died, &error.to_string(), out),
                }
            }
            if !self.carry(context, out) {
                break;
            }
        }
        match &self.front {
            front if front.wants_frames() => Need::Input,
            front if front.is_over() => Need::Nothing,
            front if front.is_silent() => Need::Silence,
            front if front.is_ending() => Need::LastWord,
            _ => Need::Pause,
        }
    }

    fn end(&mut self, cause: Cause, out: &mut Vec<u8>) {
        match cause {
            Cause::Hangup => self.front.handle_hangup(),
            Cause::NoHeartBeat => self.front.dismiss(Parting::Died, cause.text(), out),
            Cause::Stopping | Cause::UserChanged => {
                self.front.dismiss(Parting::Orderly, cause.text(), out);
            }
        }
    }

    fn handle_taken(&mut self) {
        self.front.handle_taken();
    }

    fn handle_discarded(&mut self) {
        self.front.handle_discarded();
    }

    fn abandon(&mut self, out: &mut Vec<u8>) {
        self.front.abandon(out);
    }
}

//! The conversations of those who number their own operations: resuming clients, and other nodes.

use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tenure_queue::protocol::{Closure, Reply};
use tenure_queue::stomp::Relay;
use tenure_queue::stomp::resuming::{
    Rejection, RequestReader, Servers, Violation, write_error, write_reply, write_servers,
};

use super::wire::{Buffers, Cause, Conversation, Need};
use crate::Moment;
use crate::queue::carrier::{Carried, Carrier, Dial, Link};

/// A client is not read, and so can give no more credit, while this much waits to be written to it.
const UNREAD_BYTES: usize = 8 << 20;

/// A resuming client at its entry node.
pub(super) struct Resuming {
    reader: RequestReader,
    relay: Relay,
    /// Until the opening.
    dial: Option<Dial<Closure>>,
    /// From then on.
    carrier: Option<Carrier<Closure>>,
    servers: BoxStream<'static, Servers>,
}

/// Another node, whose session goes straight to this one's broker.
pub(super) struct Forwarded {
    reader: RequestReader,
    link: Option<Link>,
}

/// How a conversation ends.
enum End {
    Closed(Closure),
    Violation(Violation),
}

impl End {
    fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Closed(closure) => write_reply(out, &Reply::Closed(closure)),
            Self::Violation(cause) => write_error(out, Rejection::Violation, &cause.to_string()),
        }
    }
}

impl From<Closure> for End {
    fn from(closure: Closure) -> Self {
        Self::Closed(closure)
    }
}

impl From<Violation> for End {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

fn pass_on(reader: &RequestReader, reply: &Reply, out: &mut Vec<u8>) -> Result<(), End> {
    if let Reply::Closed(closure) = reply {
        return Err(End::Closed(*closure));
    }
    reader.write_reply(out, reply);
    Ok(())
}

impl Resuming {
    /// `servers` yields each change of the list, and never ends.
    pub fn new(relay: Relay, dial: Dial<Closure>, servers: BoxStream<'static, Servers>) -> Self {
        Self { reader: RequestReader::new(false), relay, dial: Some(dial), carrier: None, servers }
    }

    fn is_over(&self) -> bool {
        self.dial.is_none() && self.carrier.is_none()
    }

    fn finish(&mut self, end: End, out: &mut Vec<u8>) {
        (self.dial, self.carrier) = (None, None);
        end.write(out);
    }

    fn read(&mut self, buffers: &mut Buffers, now: Moment) -> Result<Need, End> {
        while self.carrier.as_mut().is_none_or(|it| self.relay.wants_requests(&mut it.session))
            && buffers.out.len() < UNREAD_BYTES
        {
            let Some(frame) = buffers.input.next_frame().map_err(Violation::from)? else {
                return Ok(Need::Input);
            };
            let Some(request) = self.reader.read(&frame)? else { continue };
            if let Some(carrier) = &mut self.carrier {
                self.relay.handle_request(request, &mut carrier.session)?;
            } else if let Some(dial) = self.dial.take() {
                self.carrier = Some(Carrier::new(self.relay.open(request, now)?, dial));
            }
        }
        Ok(Need::Pause)
    }

    fn carry(
        &mut self,
        context: &mut Context<'_>,
        buffers: &mut Buffers,
        now: Moment,
    ) -> Result<Need, End> {
        while let Poll::Ready(Some(servers)) = self.servers.poll_next_unpin(context) {
            write_servers(&mut buffers.out, &servers);
        }
        loop {
            let need = self.read(buffers, now)?;
            let Some(carrier) = &mut self.carrier else { return Ok(need) };
            let mut has_moved = false;
            while let Poll::Ready(carried) = carrier.poll_next(context) {
                has_moved = true;
                match carried {
                    Carried::Event(it) => {
                        pass_on(&self.reader, &self.relay.handle_event(it), &mut buffers.out)?
                    }
                    Carried::Interrupted => self.relay.handle_interrupted(now),
                    Carried::Failed(closure) => return Err(closure.into()),
                }
            }
            if self.relay.next_deadline().is_some_and(|deadline| deadline <= now) {
                return Err(Closure::Moved.into());
            } else if !has_moved || need == Need::Input {
                return Ok(need);
            }
        }
    }
}

impl Conversation for Resuming {
    fn poll(&mut self, context: &mut Context<'_>, buffers: &mut Buffers, now: Moment) -> Need {
        if self.is_over() {
            return Need::Nothing;
        }
        self.carry(context, buffers, now).unwrap_or_else(|end| {
            self.finish(end, &mut buffers.out);
            Need::Nothing
        })
    }

    /// Whatever the cause, the client is to connect again.
    fn end(&mut self, _: Cause, out: &mut Vec<u8>) {
        if !self.is_over() {
            self.finish(Closure::Moved.into(), out);
        }
    }

    fn next_deadline(&self) -> Option<Moment> {
        self.relay.next_deadline().filter(|_| !self.is_over())
    }
}

impl Forwarded {
    pub fn new(link: Link) -> Self {
        Self { reader: RequestReader::new(true), link: Some(link) }
    }

    /// The other node's session keeps to the window and to its credit, which bound all of this.
    fn carry(&mut self, context: &mut Context<'_>, buffers: &mut Buffers) -> Result<Need, End> {
        let Some(link) = &mut self.link else { return Ok(Need::Nothing) };
        let mut batch = Vec::new();
        while let Some(frame) = buffers.input.next_frame().map_err(Violation::from)? {
            batch.extend(self.reader.read(&frame)?);
        }
        if !batch.is_empty() {
            _ = link.requests.send(batch);
        }
        while let Poll::Ready(replies) = link.replies.poll_recv(context) {
            let replies = replies.ok_or(Closure::Moved)?;
            replies.iter().try_for_each(|reply| pass_on(&self.reader, reply, &mut buffers.out))?;
        }
        Ok(Need::Input)
    }
}

impl Conversation for Forwarded {
    fn poll(&mut self, context: &mut Context<'_>, buffers: &mut Buffers, _: Moment) -> Need {
        self.carry(context, buffers).unwrap_or_else(|end| {
            self.link = None;
            end.write(&mut buffers.out);
            Need::Nothing
        })
    }

    fn end(&mut self, _: Cause, out: &mut Vec<u8>) {
        if self.link.take().is_some() {
            End::Closed(Closure::Moved).write(out);
        }
    }
}

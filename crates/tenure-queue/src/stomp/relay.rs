//! Serves a resuming client at its entry node: checks its rights and its numbers, and passes the
//! rest to a [relaying](Session::relay) session.

use std::sync::Arc;
use std::time::Duration;

use tenure_core::Moment;

use crate::Rights;
use crate::protocol::{Closure, Open, Operation, Refusal, Reply, Request};
use crate::session::Session;

/// A client whose node cannot reach the owner for this long is sent to try another.
const CUT_OFF: Duration = Duration::from_secs(5);

/// One resuming client's connection.
pub struct Relay {
    user: String,
    rights: Arc<Rights>,
    /// An operation for which the session's window has no room.
    waiting: Option<Operation>,
    is_inspecting: bool,
    is_closing: bool,
    cut_off_since: Option<Moment>,
}

impl Relay {
    /// For `user`, which is empty for one who may do anything.
    pub fn new(user: String, rights: Arc<Rights>) -> Self {
        let (is_inspecting, is_closing) = (false, false);
        Self { user, rights, waiting: None, is_inspecting, is_closing, cut_off_since: None }
    }

    /// The session for the client's first request.
    pub fn open(&mut self, request: Request, now: Moment) -> Result<Session, Closure> {
        let Request::Open(open) = request else { return Err(Closure::Violation) };
        if !self.rights.allows_opening(&open) {
            return Err(Closure::Forbidden);
        }
        self.cut_off_since = Some(now);
        Ok(Session::relay(Open { user: self.user.clone(), dies_with_owner: false, ..*open }))
    }

    /// Whether it can take another request now.
    pub fn wants_requests(&mut self, session: &mut Session) -> bool {
        if let Some(operation) = self.waiting.take_if(|_| session.has_room()) {
            session.submit(operation);
        }
        self.waiting.is_none() && !self.is_inspecting
    }

    /// Takes a later request.
    pub fn handle_request(&mut self, request: Request, to: &mut Session) -> Result<(), Closure> {
        match request {
            _ if self.is_closing => return Err(Closure::Violation),
            Request::Apply(number, operation) if number == to.next_number() => {
                self.waiting = Some(if self.rights.allows(&operation) {
                    operation
                } else {
                    Operation::Refuse(Refusal::Forbidden, operation.settled().collect())
                });
            }
            Request::Apply(..) | Request::Open(_) => return Err(Closure::Violation),
            Request::Credit(id, credit) => to.grant(id, credit),
            Request::Inspect => {
                self.is_inspecting = true;
                to.inspect();
            }
            Request::Close(parting) => {
                self.is_closing = true;
                to.close(parting);
            }
        }
        Ok(())
    }

    /// What to tell the client of `event`.
    pub fn handle_event(&mut self, mut event: Reply) -> Reply {
        match &mut event {
            Reply::Opened { .. } => self.cut_off_since = None,
            Reply::Report(queues) => {
                self.is_inspecting = false;
                queues.retain(|queue| self.rights.may_see(queue));
            }
            _ => {}
        }
        event
    }

    /// The session's link has failed.
    pub fn handle_interrupted(&mut self, now: Moment) {
        self.cut_off_since.get_or_insert(now);
    }

    /// When the client is to be told [`Closure::Moved`].
    pub fn next_deadline(&self) -> Option<Moment> {
        self.cut_off_since.map(|since| since + CUT_OFF)
    }
}

//! What listeners hear of a client.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use tenure_queue::Group;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{ClientError, Result};
use crate::queue::DialError;
use crate::{Token, lock};

/// Something that happened to one of a client's sessions. None needs an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientEvent {
    /// A new session is open.
    Connected {
        /// Its group.
        group: Group,
        /// Its node.
        server: String,
    },
    /// Its connection has failed. Calls wait until it is resumed.
    Interrupted {
        /// Its group.
        group: Group,
        /// The node that it has lost.
        server: String,
        /// Why, if that is known.
        cause: Option<DialError>,
    },
    /// It is rebuilt over a new connection.
    Resumed {
        /// Its group.
        group: Group,
        /// Its node now.
        server: String,
        /// The time since it was interrupted.
        pause: Duration,
        /// How many deliveries it holds no more, settled ones included.
        revoked: usize,
    },
    /// Its node has rebuilt it at the group's owner, usually a new one, and the connection stays.
    Moved {
        /// Its group.
        group: Group,
        /// The owner's token.
        token: Token,
        /// How many deliveries it holds no more, settled ones included.
        revoked: usize,
    },
}

/// One listener's events, in order and with none left out. They wait until they are read.
#[derive(Debug)]
pub struct ClientEvents(UnboundedReceiver<ClientEvent>);

/// What a client's sessions report to it.
#[derive(Debug, Default)]
pub(super) struct Hub {
    listeners: Mutex<Vec<UnboundedSender<ClientEvent>>>,
    /// The first failure that nobody waited for.
    unheard: Mutex<Option<ClientError>>,
}

impl Hub {
    pub fn listen(&self) -> ClientEvents {
        let (listener, events) = unbounded_channel();
        lock(&self.listeners).push(listener);
        ClientEvents(events)
    }

    pub fn tell(&self, event: &ClientEvent) {
        lock(&self.listeners).retain(|listener| listener.send(event.clone()).is_ok());
    }

    pub fn keep_unheard(&self, error: ClientError) {
        lock(&self.unheard).get_or_insert(error);
    }

    pub fn take_unheard(&self) -> Result<()> {
        lock(&self.unheard).take().map_or(Ok(()), Err)
    }
}

impl ClientEvents {
    /// The next event; `None` once the client and its sessions are gone. If the future is dropped,
    /// no event is lost.
    pub async fn next(&mut self) -> Option<ClientEvent> {
        self.0.recv().await
    }
}

impl Stream for ClientEvents {
    type Item = ClientEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<ClientEvent>> {
        self.0.poll_recv(context)
    }
}

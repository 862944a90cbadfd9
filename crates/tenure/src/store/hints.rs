//! Handing hints to the members of this process.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use tokio::sync::mpsc;

use crate::basis::{BoxStream, Hint};
use crate::{MemberId, lock};

/// Hints past this many are dropped; polling finds what they would have said.
const BACKLOG: usize = 1024;

#[derive(Debug, Default)]
pub struct Subscribers(Mutex<BTreeMap<MemberId, mpsc::Sender<Hint>>>);

impl Subscribers {
    pub fn subscribe(&self, member: MemberId) -> BoxStream<'static, Hint> {
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        self.current().insert(member, sender);
        Box::pin(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)))
    }

    pub fn send(&self, member: MemberId, hint: Hint) {
        if let Some(sender) = lock(&self.0).get(&member) {
            _ = sender.try_send(hint);
        }
    }

    #[cfg(any(feature = "mysql", feature = "postgres"))]
    pub fn members(&self) -> std::collections::BTreeSet<MemberId> {
        self.current().keys().copied().collect()
    }

    fn current(&self) -> MutexGuard<'_, BTreeMap<MemberId, mpsc::Sender<Hint>>> {
        let mut senders = lock(&self.0);
        senders.retain(|_, sender| !sender.is_closed());
        senders
    }
}

//! The faults in force, and what they mean for each chunk.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use socket2::SockRef;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToServer,
    ToClient,
}

/// What one read returned. No bytes means that the sender has closed.
pub(super) struct Chunk {
    pub bytes: Vec<u8>,
    pub read_at: Instant,
}

/// One relayed connection.
#[derive(Default)]
pub(super) struct Link {
    pub sockets: Vec<Arc<TcpStream>>,
    pub dead: bool,
    pub stalled: bool,
    pub loses_reply: bool,
}

#[derive(Default)]
pub(super) struct Faults {
    pub closed: bool,
    pub frozen: bool,
    pub blackholed: bool,
    pub refusing: bool,
    pub delay: Duration,
    pub stall_on: Vec<Vec<u8>>,
    pub lose_reply_to: Vec<Vec<u8>>,
    pub links: HashMap<u64, Link>,
    /// How often all connections have been cut.
    pub cuts: u64,
    pub links_opened: u64,
}

impl Faults {
    pub fn cut_all(&mut self) {
        self.cuts += 1;
        self.links.drain().flat_map(|(_, link)| link.sockets).for_each(|socket| reset(&socket));
    }

    fn cut(&mut self, id: u64) {
        self.links
            .remove(&id)
            .into_iter()
            .flat_map(|link| link.sockets)
            .for_each(|socket| reset(&socket));
    }

    fn spring_traps(&mut self, id: u64, request: &[u8]) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| !link.dead) {
            link.stalled |= take_match(&mut self.stall_on, request);
            link.loses_reply |= take_match(&mut self.lose_reply_to, request);
        }
    }
}

/// Makes the socket send a reset when its last holder drops it, and wakes the holder that is reading.
pub(super) fn reset(socket: &TcpStream) {
    let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
    let _ = socket.shutdown(Shutdown::Read);
}

fn take_match(patterns: &mut Vec<Vec<u8>>, bytes: &[u8]) -> bool {
    let occurs =
        |pattern: &Vec<u8>| (0..bytes.len()).any(|start| bytes[start..].starts_with(pattern));
    patterns.iter().position(occurs).map(|index| patterns.remove(index)).is_some()
}

/// The faults, shared between the test and the relay's threads.
#[derive(Default)]
pub(super) struct Switchboard {
    faults: Mutex<Faults>,
    changed: Condvar,
}

impl Switchboard {
    pub fn lock(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// Waits for as long as the chunk is to be held, then says whether to deliver it.
    pub fn admit(&self, id: u64, direction: Direction, chunk: &Chunk) -> bool {
        let mut faults = self.lock();
        if direction == Direction::ToServer {
            faults.spring_traps(id, &chunk.bytes);
        }
        loop {
            let Some(link) = faults.links.get(&id).filter(|link| !link.dead) else { return false };
            let delay_left = faults.delay.saturating_sub(chunk.read_at.elapsed());
            if faults.frozen || link.stalled {
                faults = self.changed.wait(faults).unwrap_or_else(PoisonError::into_inner);
            } else if !delay_left.is_zero() {
                faults = self
                    .changed
                    .wait_timeout(faults, delay_left)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
            } else if direction == Direction::ToClient && link.loses_reply {
                faults.cut(id);
                self.changed.notify_all();
                return false;
            } else {
                return true;
            }
        }
    }
}

//! Heart-beats, as a server keeps them.

use std::time::Duration;

use tenure_core::Moment;

use super::HeartBeat;

/// The shortest interval that a server agrees to, in milliseconds.
const SHORTEST: u32 = 100;
/// A client is gone after this many intervals of silence, but never sooner than `LEAST_PATIENCE`.
const MISSED: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// After a pause of the server itself, what has arrived meanwhile gets this long to be read.
const SECOND_LOOK: Duration = Duration::from_millis(100);

/// When to send a heart-beat, and when to give a client up.
#[derive(Debug)]
pub struct Pulse {
    pace: Option<Duration>,
    patience: Option<Duration>,
    spoke: Moment,
    heard: Moment,
    /// When the silence was first found too long.
    missed: Option<Moment>,
}

impl Pulse {
    /// What a server answers to a client's `heart-beat` header: what the client asks, within reason.
    pub fn answer(client: HeartBeat) -> HeartBeat {
        let agree = |asked: u32| if asked == 0 { 0 } else { asked.max(SHORTEST) };
        HeartBeat { sends: agree(client.wants), wants: agree(client.sends) }
    }

    /// The pulse of a connection whose client has sent this header.
    pub fn new(client: HeartBeat, now: Moment) -> Self {
        let server = Self::answer(client);
        Self {
            // Early, since some clients allow no margin.
            pace: server.towards(client).map(|interval| interval / 2),
            patience: client.towards(server).map(|it| (it * MISSED).max(LEAST_PATIENCE)),
            spoke: now,
            heard: now,
            missed: None,
        }
    }

    /// Something has arrived, or could have if the server were reading.
    pub fn handle_heard(&mut self, now: Moment) {
        (self.heard, self.missed) = (now, None);
    }

    /// Something is on its way out.
    pub fn handle_spoke(&mut self, now: Moment) {
        self.spoke = now;
    }

    /// Whether a heart-beat is due.
    pub fn is_due(&self, now: Moment) -> bool {
        self.pace.is_some_and(|pace| now.since(self.spoke) >= pace)
    }

    /// Whether the client has been silent for too long.
    pub fn is_flat(&mut self, now: Moment) -> bool {
        self.patience.is_some_and(|patience| now.since(self.heard) >= patience)
            && now.since(*self.missed.get_or_insert(now)) >= SECOND_LOOK
    }

    /// When to ask those two again.
    pub fn next_deadline(&self) -> Option<Moment> {
        let due = self.pace.map(|pace| self.spoke + pace);
        let overdue = self.patience.map(|patience| self.heard + patience);
        due.into_iter().chain(self.missed.map(|missed| missed + SECOND_LOOK).or(overdue)).min()
    }
}

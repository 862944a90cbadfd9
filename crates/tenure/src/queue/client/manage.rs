//! Looking after queues. Each call has a session to itself, so that a send which waits for room
//! does not hold up the purge that would make some.

use tenure_queue::protocol::{Operation, QueueStatus, Target};
use tenure_queue::{Destination, Group};

use super::calls::Job;
use super::options::check_name;
use super::{Client, ClientError, Result};

/// If the future of one of these is dropped, what it asked for may still happen.
impl Client {
    /// The queues of `group`, and the subscriptions of its topics.
    pub async fn list(&self, group: &Group) -> Result<Vec<QueueStatus>> {
        let report = self.open(group.clone())?.call(Job::Inspect).await;
        Ok(report.map_err(ClientError::harmless)?.queues)
    }

    /// Removes the messages that no consumer holds, and counts them.
    pub async fn purge(&self, place: impl Into<Place>) -> Result<u64> {
        self.aim(place.into(), Operation::Purge).await
    }

    /// Gives up the messages whose stored batches are damaged, and counts them.
    pub async fn discard_damaged(&self, place: impl Into<Place>) -> Result<u64> {
        self.aim(place.into(), Operation::DiscardDamaged).await
    }

    /// Removes a queue or a durable subscription that has no consumer, with its messages.
    pub async fn delete(&self, place: impl Into<Place>) -> Result<()> {
        self.aim(place.into(), Operation::Delete).await.map(drop)
    }

    /// Moves the messages of a [dead-letter queue](Destination::dead_letters) back to where they
    /// came from, and counts them.
    pub async fn redrive(&self, dead_letters: &Destination) -> Result<u64> {
        self.order(dead_letters.group(), Operation::Redrive(dead_letters.clone())).await
    }

    async fn aim(&self, place: Place, operation: fn(Target) -> Operation) -> Result<u64> {
        match place {
            Place::Queue(queue) => self.order(queue.group(), operation(Target::Queue(queue))).await,
            Place::Subscription(group, name) => {
                check_name(&name)?;
                self.order(group, operation(Target::Subscription(name))).await
            }
        }
    }

    async fn order(&self, group: Group, operation: Operation) -> Result<u64> {
        Ok(self.open(group)?.call(Job::Apply(operation)).await?.count)
    }
}

/// Where messages wait. A reference to a [`Destination`] converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A queue.
    Queue(Destination),
    /// The durable subscription of this name, in this group.
    Subscription(Group, String),
}

impl From<&Destination> for Place {
    fn from(queue: &Destination) -> Self {
        Self::Queue(queue.clone())
    }
}

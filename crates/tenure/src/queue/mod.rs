//! Durable queues whose clients never see a failover.

#[expect(dead_code, reason = "its users are on their way")]
mod carrier;

pub use tenure_queue::protocol::{QueueStatus, Refusal, Totals};
pub use tenure_queue::{
    Attributes, Destination, DestinationError, DestinationKind, Group, Message, MessageError,
    Priority, limits,
};

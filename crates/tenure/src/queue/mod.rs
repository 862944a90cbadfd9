//! Durable queues whose clients never see a failover.

mod carrier;
mod client;
mod dial;
mod groups;
pub mod server;

pub use tenure_queue::protocol::{Closure, MessageId, QueueStatus, Refusal, Totals};
pub use tenure_queue::selector::SelectorError;
pub use tenure_queue::{
    Attributes, Destination, DestinationError, DestinationKind, Group, Message, MessageError,
    Priority, limits,
};
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::client::{
    Browser, Client, ClientError, ClientEvent, ClientEvents, ClientOptions, Confirmation, Consumer,
    ConsumerOptions, Delivery, Draft, Envelope, Place, Transaction,
};
pub use self::dial::{Access, Choice, Credentials, DialError, DialErrorKind, Policy, Tls, host_of};
pub use self::groups::{BrokerSettings, GroupOptions, Seat, Server, Topology, group_lease};

/// A connection, with TLS or without.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

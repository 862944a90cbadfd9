//! STOMP 1.0, 1.1 and 1.2, as an encoding of the [protocol](crate::protocol).

mod decoder;
mod frame;
pub mod front;
pub mod headers;
mod pulse;
mod relay;
pub mod resuming;
#[cfg(test)]
mod tests;
mod writer;

pub use self::decoder::{Decoder, FrameError, HEAD_BYTES};
pub use self::frame::{Frame, HeartBeat, Version};
pub use self::pulse::Pulse;
pub use self::relay::Relay;
pub use self::writer::{FrameWriter, first_length};

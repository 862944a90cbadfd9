//! The limits that clients and nodes agree on.

/// The most bytes in the name of a destination, a subscription or a message group key.
pub const NAME_BYTES: usize = 255;
/// The most bytes in one message's body.
pub const BODY_BYTES: usize = 4 << 20;
/// The most bytes in one message's headers.
pub const HEADER_BYTES: usize = 64 << 10;
/// The most sends in one transaction.
pub const TRANSACTION_SENDS: usize = 10_000;
/// The most bytes of messages in one transaction.
pub const TRANSACTION_BYTES: usize = 8 << 20;
/// The most bytes that one operation may store, counting each subscription's copy.
pub const STORED_BYTES: usize = 10 << 20;
/// The most operations that a session may have unconfirmed.
pub const WINDOW_OPERATIONS: usize = 8192;
/// A session takes no more operations while those that are unconfirmed weigh this much.
pub const WINDOW_BYTES: usize = 2 << 20;
/// The most deliveries that a session holds unsettled. It then gets no more.
pub const HELD: usize = 50_000;
/// The most subscriptions, and the most temporary queues, of one session.
pub const SUBSCRIPTIONS: usize = 1000;
/// The most messages for which a subscription can have credit.
pub const CREDIT_MESSAGES: u32 = 32_767;
/// The most bytes for which a subscription can have credit.
pub const CREDIT_BYTES: u32 = 4 << 20;

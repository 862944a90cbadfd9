//! What an identifier stands for in a message.

use super::Candidate;
use super::value::{Number, Value};
use crate::Message;

/// Lists `NAME=TYPE`, with commas between. Where a message has it, its other headers are strings.
const TYPES: &str = "JMS_TenureTypes";
/// Comes before the name of a property that STOMP has a use for, such as `priority`.
const SHELTER: &str = "JMS_Tenure_";

#[derive(Clone, Debug)]
pub enum Field {
    CorrelationId,
    DeliveryCount,
    DeliveryMode,
    Expiration,
    GroupId,
    MessageId,
    Priority,
    Timestamp,
    Type,
    Property(Box<str>),
}

impl Field {
    pub fn named(name: &str) -> Self {
        match name {
            "JMSCorrelationID" => Self::CorrelationId,
            "JMSXDeliveryCount" => Self::DeliveryCount,
            "JMSDeliveryMode" => Self::DeliveryMode,
            "JMSExpiration" => Self::Expiration,
            "JMSXGroupID" => Self::GroupId,
            "JMSMessageID" => Self::MessageId,
            "JMSPriority" => Self::Priority,
            "JMSTimestamp" => Self::Timestamp,
            "JMSType" => Self::Type,
            _ => Self::Property(name.into()),
        }
    }

    pub fn read<'a>(&self, candidate: &Candidate<'a>) -> Value<'a> {
        let message = candidate.message;
        let text = |text: Option<&'a str>| text.map_or(Value::Null, |it| Value::Text(it.into()));
        let exact = |number: u64| Value::Number(Number::Exact(number.cast_signed()));
        match self {
            Self::CorrelationId => text(message.header("correlation-id")),
            Self::DeliveryCount => exact(candidate.count.into()),
            Self::DeliveryMode if message.attributes().persistent => text(Some("PERSISTENT")),
            Self::DeliveryMode => text(Some("NON_PERSISTENT")),
            Self::Expiration => exact(message.attributes().expires.unwrap_or(0)),
            Self::GroupId => text(message.attributes().key),
            Self::MessageId => match (message.header("JMSMessageID"), candidate.id) {
                (None, Some(id)) => Value::Text(format!("ID:{id}").into()),
                (given, _) => text(given),
            },
            Self::Priority => exact(message.attributes().priority.get().into()),
            Self::Timestamp => {
                let given = message.header("JMSTimestamp").and_then(|it| it.parse().ok());
                exact(given.unwrap_or(candidate.stored_at))
            }
            Self::Type => {
                let plain = || message.header("type").filter(|_| message.header(TYPES).is_none());
                text(message.header("JMSType").or_else(plain))
            }
            Self::Property(name) => property(message, name),
        }
    }
}

fn property<'a>(message: &'a Message, name: &str) -> Value<'a> {
    let is_it = |header: &str| header.strip_prefix(SHELTER).unwrap_or(header) == name;
    let Some((_, text)) = message.headers().find(|(header, _)| is_it(header)) else {
        return Value::Null;
    };
    let Some(types) = message.header(TYPES) else { return Value::Untyped(text) };
    let kind = types.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
    let approximate = |number: f64| Value::Number(Number::Approximate(number));
    let typed = match kind {
        Some("boolean") => text.parse().ok().map(Value::Boolean),
        Some("byte" | "short" | "int" | "long") => {
            text.parse().ok().map(Number::Exact).map(Value::Number)
        }
        Some("float") => text.parse::<f32>().ok().map(f64::from).map(approximate),
        Some("double") => text.parse().ok().map(approximate),
        _ => None,
    };
    typed.unwrap_or(Value::Text(text.into()))
}

//! SUBSCRIBE and UNSUBSCRIBE.

use std::collections::BTreeMap;

use super::fault::{Fault, shown};
use super::lane::{AckMode, Reader};
use super::{Front, short};
use crate::limits::{CREDIT_MESSAGES, NAME_BYTES, SUBSCRIPTIONS};
use crate::protocol::{Credit, Mode, Operation, Refusal, Subscription, Target};
use crate::selector::Selector;
use crate::stomp::headers::{HeaderError, flag, parsed, required};
use crate::stomp::{Frame, Version};
use crate::{Destination, DestinationKind, Group};

const PREFETCH: u32 = 1000;
/// How many bytes a subscription may have on their way to the socket: the first few of a
/// connection, and each further one.
const BYTES_IN_FLIGHT: (u32, u32) = (1 << 20, 32 << 10);
const FIRST_FEW: usize = 8;

/// As ActiveMQ Classic and Artemis spell it.
const DURABLE_NAMES: [&str; 4] = [
    "activemq.subscriptionName",
    "activemq.subcriptionName",
    "durable-subscription-name",
    "durable-subscriber-name",
];
/// What other brokers act on, and Tenure cannot. `false` and `0` ask for nothing.
const UNSUPPORTED: [&str; 10] = [
    "activemq.exclusive",
    "activemq.maximumPendingMessageLimit",
    "activemq.noLocal",
    "activemq.priority",
    "activemq.retroactive",
    "auto-delete",
    "exclusive",
    "no-local",
    "transformation",
    "x-priority",
];

impl Front {
    pub(super) fn subscribe(&mut self, frame: &Frame<'_>) -> Result<usize, Fault> {
        let written = required(frame, "destination")?;
        let name = match short(frame, "id")? {
            None if self.visitor.version == Version::V1_0 => written,
            id => id.ok_or(HeaderError::Missing("id"))?,
        };
        if self.subscriptions.contains_key(name) {
            return Err(Fault::Taken("subscription", shown(name)));
        } else if self.subscriptions.len() == SUBSCRIPTIONS {
            return Err(Fault::TooMany("subscriptions", SUBSCRIPTIONS));
        }
        let is_asked = |name: &&str| {
            frame.header(name).is_some_and(|it| it != "0" && !it.eq_ignore_ascii_case("false"))
        };
        if let Some(name) = UNSUPPORTED.into_iter().find(is_asked) {
            return Err(HeaderError::Unsupported(name).into());
        }
        let selector = frame.header("selector").filter(|text| !text.trim().is_empty());
        selector.map(Selector::parse).transpose()?;
        let destination = self.destination(written)?;
        if !self.visitor.rights.may_receive(&destination) {
            return Err(Fault::Forbidden("receive from", destination.to_string()));
        }
        let mode = self.mode(frame, &destination)?;
        let (first, further) = BYTES_IN_FLIGHT;
        let bytes = if self.subscriptions.len() < FIRST_FEW { first } else { further };
        let reader = Reader {
            name: name.to_owned(),
            destination: written.to_owned(),
            ack: ack_mode(frame, &mode)?,
            owed: Credit { messages: prefetch(frame)?, bytes },
            number: 0,
            unsettled: BTreeMap::new(),
        };
        let lane = self.lane(destination.group_name())?;
        let id = self.lanes[lane].next_subscription().ok_or(Refusal::TooMany)?;
        let selector = selector.map(String::from);
        self.lanes[lane]
            .subscribe(Box::new(Subscription { id, destination, selector, mode }), reader);
        self.subscriptions.insert(name.to_owned(), (lane, id));
        Ok(lane)
    }

    /// With the name of a durable subscription, it deletes that too.
    pub(super) fn unsubscribe(&mut self, frame: &Frame<'_>) -> Result<Option<usize>, Fault> {
        let (durable, written) = (self.durable_name(frame)?, frame.header("destination"));
        let name = match (frame.header("id"), written) {
            (None, Some(written)) if self.visitor.version == Version::V1_0 => {
                let reads = |&(lane, id): &(usize, _)| {
                    self.lanes[lane].reader(id).is_some_and(|it| it.destination == written)
                };
                let found = self.subscriptions.iter().find(|(_, place)| reads(place));
                found.map_or(written, |(name, _)| name).to_owned()
            }
            (None, _) if durable.is_some() => String::new(),
            (id, _) => id.ok_or(HeaderError::Missing("id"))?.to_owned(),
        };
        let lane = match self.subscriptions.remove(&name) {
            Some((lane, id)) => {
                self.lanes[lane].unsubscribe(id);
                lane
            }
            None if durable.is_some() => {
                let topic = written.map(str::parse::<Destination>).transpose()?;
                self.lane(topic.as_ref().map_or(Group::DEFAULT, Destination::group_name))?
            }
            None => return Err(Fault::Unknown("subscription", shown(&name))),
        };
        if let Some((_, name)) = durable {
            let operation = Operation::Delete(Target::Subscription(name.clone()));
            if !self.visitor.rights.allows(&operation) {
                return Err(Fault::Forbidden("delete the subscription", shown(&name)));
            }
            self.lanes[lane].push(operation);
        }
        Ok(Some(lane))
    }

    fn mode(&self, frame: &Frame<'_>, destination: &Destination) -> Result<Mode, Fault> {
        let is_topic = destination.kind() == DestinationKind::Topic;
        let is_browser = flag(frame, "browser")? == Some(true);
        match self.durable_name(frame)? {
            _ if is_browser && is_topic => {
                Err(HeaderError::Invalid("browser", "for a queue").into())
            }
            Some((header, _)) if !is_topic => Err(Fault::NotTopic(header)),
            Some((_, name)) => Ok(Mode::Named { name, durable: true, shared: false }),
            None if is_browser => Ok(Mode::Browse(None)),
            // RabbitMQ's users ask for one so, and would lose messages if it were passed over.
            None if is_topic
                && [flag(frame, "durable")?, flag(frame, "persistent")?].contains(&Some(true)) =>
            {
                Err(HeaderError::Missing(DURABLE_NAMES[0]).into())
            }
            None => Ok(Mode::Consume),
        }
    }

    /// The header that names a durable subscription, and its name at the broker.
    fn durable_name(&self, frame: &Frame<'_>) -> Result<Option<(&'static str, String)>, Fault> {
        let found = DURABLE_NAMES.into_iter().find_map(|it| Some((it, frame.header(it)?)));
        let Some((header, own)) = found else { return Ok(None) };
        let name = match &self.visitor.client_id {
            Some(client) => format!("{client}.{own}"),
            None => own.to_owned(),
        };
        if own.is_empty() || name.len() > NAME_BYTES || name.contains(char::is_control) {
            let what = "printable, and 1 to 255 bytes together with the client-id";
            return Err(HeaderError::Invalid(header, what).into());
        }
        Ok(Some((header, name)))
    }
}

fn ack_mode(frame: &Frame<'_>, mode: &Mode) -> Result<AckMode, HeaderError> {
    let asked = match frame.header("ack") {
        None | Some("auto") => AckMode::Auto,
        Some("client") => AckMode::Cumulative,
        Some("client-individual") => AckMode::Individual,
        Some(_) => return Err(HeaderError::Invalid("ack", "auto, client or client-individual")),
    };
    Ok(if matches!(mode, Mode::Browse(_)) { AckMode::Never } else { asked })
}

/// Zero is the least to ActiveMQ and Artemis, and no limit to RabbitMQ.
fn prefetch(frame: &Frame<'_>) -> Result<u32, HeaderError> {
    let count = |name| parsed::<u32>(frame, name, "a number of messages");
    let window = match frame.header("consumer-window-size") {
        None | Some("-1") => None,
        Some("0") => Some(1),
        Some(_) => return Err(HeaderError::Invalid("consumer-window-size", "0 or -1")),
    };
    let rabbit = count("prefetch-count")?.map(|it| if it == 0 { CREDIT_MESSAGES } else { it });
    let asked = count("activemq.prefetchSize")?.or(rabbit).or(window);
    Ok(asked.unwrap_or(PREFETCH).clamp(1, CREDIT_MESSAGES))
}

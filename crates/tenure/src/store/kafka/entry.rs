//! What the journal holds, and what each entry does to the state.
//!
//! Every process replays the same entries and must come to the same state. So the format is not
//! only these types: it is also what [`rules::apply`] decides. A change to either needs a new
//! [`FORMAT`], and a process stops at the first entry of a format that it does not know.

use krafka::__private::protocol::Record;
use serde::{Deserialize, Serialize};
use tenure_core::rules::{self, Applied, MemoryState, StoreRow, Tables, WallTime};

use super::errors::Fallible;
use super::partition::Mark;
use crate::basis::{Call, Reply};
use crate::{MemberId, Name};

pub const FORMAT: i64 = 1;
const FORMAT_HEADER: &str = "tenure-format";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Starts from nothing, if it lies at the offset `at`: its writer read all that came before,
    /// and found nothing to start from.
    Begin {
        at: i64,
        generation: u64,
    },
    Step(Step),
    Part(Part),
    /// Drops what is left of a scratch cluster.
    Discard(Name),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    /// By which its writer knows it.
    pub nonce: u64,
    pub cluster: Name,
    pub call: Call,
    /// Lines that a batch's member joins without a bid, since another client is in its way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<Name>,
}

/// A piece of the JSON of the [`State`] that the entry `after` left.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    pub nonce: u64,
    pub after: Mark,
    pub index: usize,
    pub count: usize,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    /// Tells this journal's members from those of any other, or of an earlier one of its name.
    pub generation: u64,
    pub tables: MemoryState,
}

pub enum Decoded {
    Entry(Box<Entry>),
    OtherFormat(i64),
    /// Not written by Tenure.
    Stray,
}

impl Entry {
    /// It has no key, so a compacted topic refuses it.
    pub fn encode(&self) -> Record {
        let value = serde_json::to_vec(self).expect("an entry is plain data");
        Record::new(None, Some(value.into())).with_header(FORMAT_HEADER, FORMAT.to_string())
    }

    pub fn decode(record: &Record) -> Decoded {
        let header = record.headers.iter().find(|header| header.key == FORMAT_HEADER);
        let format = header.and_then(|it| str::from_utf8(it.value.as_ref()?).ok()?.parse().ok());
        match (format, &record.value) {
            (Some(FORMAT), Some(value)) => {
                serde_json::from_slice(value).map_or(Decoded::Stray, Decoded::Entry)
            }
            (Some(FORMAT) | None, _) => Decoded::Stray,
            (Some(other), _) => Decoded::OtherFormat(other),
        }
    }
}

impl Step {
    pub fn apply(&self, tables: &mut dyn Tables, now: WallTime) -> Fallible<Applied> {
        let applied = rules::apply(tables, now, &self.call)?;
        if let (Call::Write(batch), Reply::Written(_)) = (&self.call, &applied.reply) {
            self.queues.iter().try_for_each(|name| queue(tables, name, batch.member))?;
        }
        Ok(applied)
    }
}

fn queue(tables: &mut dyn Tables, name: &Name, member: MemberId) -> Fallible<()> {
    let holds = tables.lease(name)?.is_some_and(|lease| lease.member == Some(member));
    if holds || tables.line(name)?.iter().any(|&(_, standby)| standby == member) {
        return Ok(());
    }
    let store = tables.store()?;
    let place = store.last_number.saturating_add(1);
    tables.put_store(&StoreRow { last_number: place, ..store })?;
    tables.put_standby(name, member, place)
}

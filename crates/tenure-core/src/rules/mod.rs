//! The store's side of the protocol, for stores that run inside the caller's process.
//!
//! The memory store, SQLite and the simulator supply [`Tables`]; [`apply`] does the rest.

mod history;
mod leases;
mod members;
mod memory;
mod records;
mod tables;
mod turns;

use std::time::Duration;

pub use self::memory::{MemoryState, MemoryTables};
pub use self::records::apply_records;
pub use self::tables::{
    ClusterRow, LeaseRow, MemberRow, StoreRow, Stored, Tables, TurnRow, WallTime,
};
use crate::basis::{Call, Hint, Reply};
use crate::{MemberId, Name, Token};

/// The answer to a call, and whom to nudge once it is committed.
#[derive(Debug)]
pub struct Applied<T = Reply> {
    /// The answer.
    pub reply: T,
    /// The nudges.
    pub hints: Vec<(MemberId, Hint)>,
}

/// Carries out `call`. On an error the caller must roll the transaction back.
pub fn apply(tables: &mut dyn Tables, now: WallTime, call: &Call) -> Stored<Applied> {
    Transaction::run(tables, now, |transaction| transaction.dispatch(call))
}

/// Whether a write fenced with `token` may commit: that grant stands, and its holder has vouched
/// for it in the store's current epoch.
pub fn passes_fence(tables: &mut dyn Tables, name: &Name, token: Token) -> Stored<bool> {
    let lease = tables.lease(name)?;
    let lease = lease.filter(|lease| planted!(lease.token == token, UnfencedWrite => true));
    let Some(holder) = lease.and_then(|lease| lease.member) else { return Ok(false) };
    let epoch = tables.store()?.epoch;
    Ok(tables.member(holder)?.is_some_and(|holder| holder.epoch == epoch))
}

struct Transaction<'a> {
    tables: &'a mut dyn Tables,
    now: WallTime,
    store: StoreRow,
    hints: Vec<(MemberId, Hint)>,
}

impl Transaction<'_> {
    fn run<T>(
        tables: &mut dyn Tables,
        now: WallTime,
        work: impl FnOnce(&mut Transaction<'_>) -> Stored<T>,
    ) -> Stored<Applied<T>> {
        let before = tables.store()?;
        let mut transaction = Transaction { tables, now, store: before, hints: Vec::new() };
        let reply = work(&mut transaction)?;
        if transaction.store != before {
            transaction.tables.put_store(&transaction.store)?;
        }
        Ok(Applied { reply, hints: transaction.hints })
    }

    fn dispatch(&mut self, call: &Call) -> Stored<Reply> {
        match call {
            Call::Join { profile, number } => self.join(profile, *number),
            Call::Renew { member, beat } => self.renew(*member, *beat),
            Call::Write(batch) => self.write(batch),
            Call::Survey { member } => self.survey(*member),
            Call::End { member, beat } => self.end(*member, *beat).map(Reply::Done),
            Call::Sweep => self.overdue().map(Reply::Overdue),
            Call::Forget { known } => self.forget(*known).map(Reply::Done),
            Call::Read { name } => Ok(Reply::Leases(self.read(name)?.into_iter().collect())),
            Call::List { after, until } => {
                self.list(after.clone(), until.as_ref()).map(Reply::Leases)
            }
            Call::Ask { name, token, successor } => {
                self.ask(name, *token, *successor).map(Reply::Done)
            }
            Call::Turn { name, period, caller } => {
                self.take_turn(name, *period, *caller).map(Reply::Done)
            }
        }
    }

    /// The next token, epoch or place. The clock is a floor, so numbers keep rising even in a store
    /// that has gone back to an older state.
    fn mint(&mut self, floor: i64) -> i64 {
        let last = self.store.last_number.max(floor);
        self.store.last_number = last.saturating_add(1).max(self.now);
        self.store.last_number
    }

    /// A time in the future counts as old too: after the clock is set back, it must not pass for
    /// fresh until the clock has caught up.
    fn age(&self, at: WallTime) -> Duration {
        Duration::from_micros(self.now.abs_diff(at))
    }
}

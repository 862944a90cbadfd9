//! One turn per period.

use std::time::Duration;

use super::{Stored, Transaction, TurnRow};
use crate::time::micros;
use crate::{MemberId, Name};

impl Transaction<'_> {
    /// A caller may come a tenth of the period early, as schedulers on several hosts do. Its turn
    /// then counts from when it was due, so early callers never add up to an extra turn.
    pub(super) fn take_turn(
        &mut self,
        name: &Name,
        period: Duration,
        caller: MemberId,
    ) -> Stored<bool> {
        let (now, period) = (self.now, micros::of(period));
        let (granted, caller, started_at) = match self.tables.turn(name)? {
            None => (true, caller, now),
            Some(last) if last.caller == caller => return Ok(true),
            // The clock was set back: wait one period, not until it has caught up.
            Some(last) if last.started_at > now.saturating_add(period) => (false, last.caller, now),
            Some(last) => match last.started_at.saturating_add(period) {
                due if now < due.saturating_sub(period / 10) => return Ok(false),
                due => (true, caller, due.max(now)),
            },
        };
        self.tables.delete_turns_expired_by(now)?;
        let expires_at = started_at.saturating_add(period.saturating_mul(2));
        self.tables.put_turn(name, &TurnRow { caller, started_at, expires_at })?;
        Ok(granted)
    }
}

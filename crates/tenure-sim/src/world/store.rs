//! The store: the production rules on tables in memory, with a clock and a backup.

use std::time::Duration;

use tenure_core::basis::{Call, Reply};
use tenure_core::rules::{self, MemoryState, MemoryTables, Stored, Tables, WallTime};
use tenure_core::{MemberId, Name, Token};

use super::World;
use super::nodes::Ledger;
use crate::clock::Time;
use crate::oracle::{Grant, GrantId, Speed, Verdict};
use crate::{Check, Deed, Excuse, Fault, Violation, plan};

/// The store's clock at the start of a run: early in 2027.
pub const WALL_START: WallTime = 1_800_000_000_000_000;

pub struct Store {
    cluster: Name,
    pub data: Data,
    /// Always an ancestor of `data`.
    pub backup: Option<Data>,
    pub wall_offset: WallTime,
    pub down_until: Time,
    /// How many times history was lost.
    pub losses: u32,
    /// When history was last lost, or an epoch began.
    pub changed_at: Time,
    /// When history was last lost, if no new epoch has begun since.
    pub unnoticed_loss: Option<Time>,
}

/// All that a restore takes back.
#[derive(Clone)]
pub struct Data {
    state: MemoryState,
    /// For each lease, the grant that stands.
    holders: Vec<Option<GrantId>>,
    /// How many grants had been issued.
    issued: usize,
    pub counters: Vec<u64>,
    pub writes: Vec<(GrantId, u64)>,
    pub ledger: Ledger,
}

pub fn sure<T>(stored: Stored<T>) -> T {
    stored.expect("tables in memory do not fail")
}

impl Store {
    pub fn new(leases: usize) -> Self {
        let data = Data {
            state: MemoryState::default(),
            holders: vec![None; leases],
            issued: 0,
            counters: vec![0; leases],
            writes: Vec::new(),
            ledger: Ledger::default(),
        };
        Self {
            cluster: plan::name("default"),
            data,
            backup: None,
            wall_offset: WALL_START,
            down_until: Time::ZERO,
            losses: 0,
            changed_at: Time::ZERO,
            unnoticed_loss: None,
        }
    }

    pub fn tables(&mut self) -> MemoryTables<'_> {
        self.data.state.tables(&self.cluster)
    }

    pub fn holder(&self, lease: usize) -> Option<GrantId> {
        self.data.holders[lease]
    }

    pub fn wall(&self, now: Time) -> WallTime {
        self.wall_offset + now.as_micros() as WallTime
    }
}

impl World {
    /// Carries out a call, and shows the oracle what it changed.
    pub(super) fn apply(&mut self, by: Option<usize>, call: &Call) -> Result<Reply, Violation> {
        let lines = self.lines_before(call);
        let challenged = match *call {
            Call::End { member, beat: Some(_) } => sure(self.store.tables().member(member)),
            _ => None,
        };
        let wall = self.store.wall(self.now);
        let applied = rules::apply(&mut self.store.tables(), wall, call)
            .map_err(|error| Violation { check: Check::Progress, detail: error.to_string() })?;
        match (call, &applied.reply) {
            (Call::Join { profile, number }, _) => self.oracle.beat(self.now, profile.id, *number),
            (Call::Renew { member, beat }, _) => self.oracle.beat(self.now, *member, *beat),
            (Call::End { .. }, Reply::Done(true)) | (Call::Write(_), _) => {
                if let Some(row) = challenged {
                    let silent = (row.profile.id, row.beat);
                    let beat_at = self.oracle.challenged(self.now, silent, &row.profile.config)?;
                    self.judge_takeover(row.profile.id, beat_at)?;
                }
                (0..self.plan.names.len()).try_for_each(|it| self.follow(it, by, &lines))?;
            }
            (Call::Forget { known }, Reply::Done(true)) => {
                known.iter().for_each(|_| self.oracle.tally.did(Deed::Report));
                (self.store.unnoticed_loss, self.store.changed_at) = (None, self.now);
                self.disturb_until(self.now);
            }
            _ => {}
        }
        applied.hints.into_iter().for_each(|(member, hint)| self.send_hint(member, hint));
        Ok(applied.reply)
    }

    /// Goes back to the backup.
    pub(super) fn lose_history(&mut self, fault: Fault) -> Verdict {
        let Some(backup) = self.store.backup.clone() else { return Ok(()) };
        note!(self, "FAULT {fault:?}");
        self.oracle.tally.suffer(fault);
        for (id, grant) in self.oracle.grants.iter_mut().enumerate() {
            grant.forgotten |= id >= backup.issued;
            let stands = backup.holders[grant.lease] == Some(id);
            grant.vacated_at = grant.vacated_at.or(Some(self.now)).filter(|_| !stands);
        }
        self.store.data = backup;
        self.store.losses += 1;
        (self.store.unnoticed_loss, self.store.changed_at) = (Some(self.now), self.now);
        let recorded = sure(self.store.tables().cluster()).map_or(Duration::ZERO, |it| it.longest);
        for (index, process) in self.processes.iter().enumerate() {
            // Whoever ends the pause waits for its own duration at least.
            if process.config().duration() > recorded.max(self.plan.scale) {
                let until = self.now + process.config().duration();
                self.oracle.exempt(index, Excuse::ForgottenDuration, until);
            }
        }
        if fault == Fault::DetectedLoss {
            self.apply(None, &Call::Forget { known: None })?;
        }
        Ok(())
    }

    /// The lines as a write finds them, where the order of succession is checked.
    fn lines_before(&mut self, call: &Call) -> Vec<Vec<(i64, MemberId)>> {
        let checked = self.plan.calm && matches!(call, Call::Write(_));
        let names = self.plan.names.iter().filter(|_| checked);
        names.map(|name| sure(self.store.tables().line(name))).collect()
    }

    /// Brings the oracle up to date with the row of `lease`, after a call by the process `by`.
    fn follow(
        &mut self,
        lease: usize,
        by: Option<usize>,
        lines: &[Vec<(i64, MemberId)>],
    ) -> Verdict {
        let row = sure(self.store.tables().lease(&self.plan.names[lease]));
        let stands = row.and_then(|row| Some((row.member?, row.token)));
        let last = self.store.holder(lease).map(|id| &mut self.oracle.grants[id]);
        if stands == last.as_ref().map(|last| (last.member, last.token)) {
            return Ok(());
        }
        last.into_iter().for_each(|last| last.vacated_at = Some(self.now));
        self.store.data.holders[lease] = None;
        let (Some((member, token)), Some(process)) = (stands, by) else { return Ok(()) };
        if let Some(line) = lines.get(lease) {
            self.judge_succession(lease, (process, member), line)?;
        }
        self.issue(lease, process, member, token)
    }

    fn issue(&mut self, lease: usize, process: usize, member: MemberId, token: Token) -> Verdict {
        let grant = Grant {
            lease,
            token,
            process,
            member,
            config: self.processes[process].config(),
            issued_at: self.now,
            unnoticed_loss: self.store.unnoticed_loss,
            vacated_at: None,
            forgotten: false,
            valid: None,
            let_go_at: None,
            tree_alive: false,
        };
        let id = self.oracle.issue(grant, self.store.wall(self.now))?;
        (self.store.data.holders[lease], self.store.data.issued) = (Some(id), id + 1);
        Ok(())
    }

    fn judge_succession(
        &mut self,
        lease: usize,
        (heir, member): (usize, MemberId),
        line: &[(i64, MemberId)],
    ) -> Verdict {
        let mut ahead = line.iter().map(|&(_, id)| id).take_while(|&id| id != member);
        let first = ahead.find_map(|id| self.process_of(id)).unwrap_or(heir);
        let Some(first) = self.waiter(first, lease) else { return Ok(()) };
        let last = self.oracle.grants.iter().rfind(|grant| grant.lease == lease);
        self.oracle.tally.did(Deed::TimedGrant);
        self.speed[lease].succeed(self.now, last, first, heir, self.plan.hints)
    }

    fn judge_takeover(&mut self, member: MemberId, beat_at: Time) -> Verdict {
        let grants = self.store.data.holders.iter().flatten().map(|&id| &self.oracle.grants[id]);
        for grant in grants.filter(|grant| grant.member == member) {
            self.oracle.tally.did(Deed::Takeover);
            let processes = (0..self.processes.len()).filter(|_| self.plan.calm);
            for waiter in processes.filter_map(|process| self.waiter(process, grant.lease)) {
                Speed::take_over(self.now, grant, beat_at, waiter)?;
            }
        }
        Ok(())
    }
}

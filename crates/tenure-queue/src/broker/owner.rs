//! A broker that has read its group: what it knows, and the order in which it works.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use tenure_core::basis::StoreError;
use tenure_core::records::Answer;
use tenure_core::{Epoch, Moment};

use super::arrivals::Arrivals;
use super::batch::{Batch, Effect};
use super::calls::{self, Call, Pace, Purpose, Ticket};
use super::load::Loaded;
use super::pages::Pages;
use super::queue::{Queue, Reader, ReaderId};
use super::sessions::{Absences, Client};
use super::upkeep::{TICK, Upkeep};
use super::writer::{Writer, Written};
use super::{Charter, Ending, LinkId, Now, Output};
use crate::Destination;
use crate::protocol::{QueueId, SessionId};
use crate::stored::{Entry, Keys, QueueName, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Serving,
    Resigning,
    Resigned,
}

pub struct Owner {
    pub charter: Charter,
    pub keys: Keys,
    pub now: Now,
    pub standing: Standing,
    pub output: Output,

    /// With the open batch applied.
    pub state: State,
    pub batch: Batch,
    /// The effects of the batch that is being written.
    pub in_flight: Vec<Effect>,
    pub writer: Writer,
    /// The last in which the journal is known to be whole.
    pub epoch: Epoch,
    pub read_pace: Pace,

    pub queues: BTreeMap<QueueId, Queue>,
    pub names: HashMap<QueueName, QueueId>,
    pub topics: HashMap<Destination, BTreeSet<QueueId>>,
    pub readers: BTreeMap<ReaderId, Reader>,
    /// Numbers readers and deliveries.
    pub serial: u64,
    /// The queues that may be able to deliver.
    pub stirred: BTreeSet<QueueId>,
    pub pages: Pages,
    pub arrivals: Arrivals,
    pub upkeep: Upkeep,

    pub clients: BTreeMap<SessionId, Client>,
    pub links: BTreeMap<LinkId, SessionId>,
    /// The sessions that have requests to be tried, and those whose first has to wait.
    pub runnable: VecDeque<SessionId>,
    pub stalled: VecDeque<SessionId>,
    pub absences: Absences,
    /// For how long the store has been seen to answer, and when it last did.
    pub reachable: (Duration, Option<Moment>),
}

impl Owner {
    pub fn new(now: Now, loaded: Loaded) -> Self {
        let Loaded { charter, mut state, position, epoch } = loaded;
        state.begin_term(charter.token);
        let keys = Keys::new(&charter.group);
        let mut owner = Self {
            writer: Writer::new(&charter, position),
            charter,
            keys,
            now,
            standing: Standing::Serving,
            output: Output::default(),
            state,
            batch: Batch::default(),
            in_flight: Vec::new(),
            epoch,
            read_pace: Pace::default(),
            queues: BTreeMap::new(),
            names: HashMap::new(),
            topics: HashMap::new(),
            readers: BTreeMap::new(),
            serial: 0,
            stirred: BTreeSet::new(),
            pages: Pages::default(),
            arrivals: Arrivals::default(),
            upkeep: Upkeep::new(now.moment),
            clients: BTreeMap::new(),
            links: BTreeMap::new(),
            runnable: VecDeque::new(),
            stalled: VecDeque::new(),
            absences: Absences::default(),
            reachable: (Duration::ZERO, Some(now.moment)),
        };
        owner.take_over();
        owner
    }

    pub fn advance(&mut self, now: Now) {
        self.now = now;
        while self.output.ending.is_none() {
            match self.standing {
                Standing::Serving => {
                    // First, so that a flood of sends cannot keep them out of every batch.
                    self.end_absences();
                    self.keep_up();
                    self.take_arrivals();
                    self.run_sessions();
                    self.dispatch();
                }
                Standing::Resigning => self.carry_over(),
                Standing::Resigned => {}
            }
            if !self.seal() && (self.runnable.is_empty() || self.standing != Standing::Serving) {
                return;
            }
        }
    }

    pub fn poll_call(&mut self, now: Now) -> Option<Call> {
        self.now = now;
        if let Some(call) = self.writer.poll_call(now.moment) {
            return Some(call);
        } else if !self.read_pace.is_free(now.moment) || self.standing != Standing::Serving {
            return None;
        }
        let (purpose, scan) = self.next_page_read().or_else(|| self.next_arrivals_read())?;
        Some(self.read_pace.call(now.moment, purpose, tenure_core::records::Request::Scan(scan)))
    }

    pub fn handle_answer(&mut self, now: Now, ticket: Ticket, result: Result<Answer, StoreError>) {
        self.now = now;
        let (reachable, last) = &mut self.reachable;
        // A longer silence was the store's, or this process's, and no client could have come back.
        *reachable += last.map_or(Duration::ZERO, |last| now.moment.since(last).min(TICK * 2));
        *last = result.is_ok().then_some(now.moment);
        let page = |owner: &mut Self, result| match calls::page(result) {
            Ok(page) => Some(page).inspect(|_| owner.read_pace.succeed()),
            Err(error) => {
                owner.output.troubles.extend(owner.read_pace.fail(now.moment, error));
                None
            }
        };
        match ticket.0 {
            Purpose::Journal => self.handle_written(result),
            Purpose::Page(read) => {
                let page = page(self, result);
                self.handle_page(&read, page);
            }
            Purpose::Arrivals(source) => {
                let page = page(self, result);
                self.handle_arrivals(source, page);
            }
        }
    }

    fn handle_written(&mut self, result: Result<Answer, StoreError>) {
        match self.writer.handle_answer(self.now.moment, result) {
            Written::Committed => {
                let effects = std::mem::take(&mut self.in_flight);
                self.take_effect(effects);
                self.retry_stalled();
            }
            Written::Found => {
                self.batch.effects.splice(..0, std::mem::take(&mut self.in_flight));
                self.batch.must_commit = true;
            }
            Written::Diverged => {
                let trouble = "the store has lost some of its commits, so it is read again";
                self.output.troubles.push_back(trouble.to_owned());
                self.output.ending = Some(Ending::Diverged);
            }
            Written::NotYet(trouble) => self.output.troubles.extend(trouble),
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        let due = self.arrivals.next_due().filter(|_| self.read_pace.paused_until.is_none());
        let due = due.map(|due| Duration::from_millis(due.saturating_sub(self.now.wall)));
        let serving = [
            Some(self.upkeep.next_deadline()),
            self.read_pace.paused_until,
            self.arrivals.second_look.map(|it| it.0),
            due.map(|wait| self.now.moment + wait),
        ];
        let serving = serving.into_iter().flatten().filter(|_| self.standing == Standing::Serving);
        serving.chain(self.writer.next_deadline()).min()
    }

    pub fn resign(&mut self) {
        if self.standing == Standing::Serving {
            self.standing = Standing::Resigning;
        }
    }

    /// Stores the messages that are in memory only, as far as the batch has room.
    fn carry_over(&mut self) {
        self.pack();
        while !self.batch.is_full() {
            let Some((lane, chunk)) = self.pages.unpin_any() else {
                return self.finish_resigning();
            };
            let Some(queue) = self.queues.get_mut(&lane.queue) else { continue };
            let survivors = chunk.survivors(&queue.shelf(lane.priority).fleeting);
            self.batch.bytes += survivors.weight();
            if !survivors.messages().is_empty() {
                self.store_chunk(lane, &survivors);
            }
        }
    }

    fn finish_resigning(&mut self) {
        if !self.state.sessions.is_empty() {
            // Operations that needed no commit must not be repeated now that their messages are stored.
            self.batch
                .advanced
                .extend(self.clients.iter().filter(|it| it.1.has_acted).map(|it| it.0));
            self.record(Entry::Resigned);
        }
        self.batch.effects.push(Effect::End(Ending::Resigned));
        self.standing = Standing::Resigned;
    }

    /// The queue, which is noted as one that may now be able to deliver.
    pub fn stir(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.stirred.insert(id);
        self.queues.get_mut(&id)
    }

    /// Keeps the queue from delivering until the open batch is stored.
    pub fn hold_back(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.held_back += 1;
            self.batch.effects.push(Effect::Resume(id));
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

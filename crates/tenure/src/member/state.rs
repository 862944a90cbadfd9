//! The machine behind its lock, and the tasks that wait for what it decides.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use tenure_core::member::{ClaimId, Event, MemberMachine, Refusal};
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};

use super::{Measurement, MemberEvent, MemberEvents};
use crate::{Clock, Error, Loss, MemberInfo, Moment, Name, Result, StoreError, Token, lock};

/// How far one claim has come.
#[derive(Clone, Debug)]
pub enum Phase {
    Bidding,
    Waiting(Option<Box<MemberInfo>>),
    Held { token: Token, asked: bool, published: u64 },
    Lost(Loss),
    Busy(Box<MemberInfo>),
    Failed(StoreError),
    Cancelled,
}

pub struct Shared {
    pub clock: Clock,
    /// Tells the driver that the machine has had input.
    pub changed: Notify,
    /// Tells holders that validity has grown.
    pub renewed: Notify,
    pub nudged: watch::Sender<()>,
    pub measurements: OnceLock<broadcast::Sender<Measurement>>,
    left: watch::Sender<Option<Result<()>>>,
    state: Mutex<State>,
}

struct State {
    machine: MemberMachine,
    claims: HashMap<ClaimId, watch::Sender<Phase>>,
    releases: HashMap<Name, Vec<oneshot::Sender<StoreError>>>,
    listeners: Vec<mpsc::UnboundedSender<MemberEvent>>,
    /// The last sign of trouble since a heartbeat was confirmed.
    trouble: Option<MemberEvent>,
}

impl Shared {
    pub fn new(clock: Clock, machine: MemberMachine) -> Self {
        let (claims, releases) = (HashMap::new(), HashMap::new());
        let state = State { machine, claims, releases, listeners: Vec::new(), trouble: None };
        let (changed, renewed) = (Notify::new(), Notify::new());
        Self {
            clock,
            changed,
            renewed,
            nudged: watch::Sender::new(()),
            measurements: OnceLock::new(),
            left: watch::Sender::new(None),
            state: Mutex::new(state),
        }
    }

    /// The clock is always read under the lock. Otherwise a thread that paused between reading it
    /// and extending validity could revive a lease that another thread had already found expired.
    pub fn read<T>(&self, ask: impl FnOnce(&MemberMachine, Moment) -> T) -> T {
        let state = lock(&self.state);
        ask(&state.machine, self.clock.now())
    }

    /// Gives the machine input, for the driver.
    pub fn drive<T>(&self, input: impl FnOnce(&mut MemberMachine, Moment) -> T) -> T {
        self.update(|state, now| input(&mut state.machine, now))
    }

    /// Gives the machine input, for everybody else.
    pub fn command<T>(&self, input: impl FnOnce(&mut MemberMachine, Moment) -> T) -> T {
        let output = self.drive(input);
        self.changed.notify_one();
        output
    }

    pub fn acquire(&self, name: &Name, once: bool) -> Result<(ClaimId, watch::Receiver<Phase>)> {
        let started = self.update(|state, now| {
            let claim = state.machine.acquire(now, name, once)?;
            let (phase, receiver) = watch::channel(Phase::Bidding);
            state.claims.insert(claim, phase);
            Ok((claim, receiver))
        });
        self.changed.notify_one();
        started.map_err(|refusal| match refusal {
            Refusal::AlreadyHeld => Error::AlreadyHeld(name.clone()),
            Refusal::AlreadyWaiting => Error::AlreadyWaiting(name.clone()),
            Refusal::Left => Error::Left,
        })
    }

    pub async fn release(&self, name: &Name, only: Option<ClaimId>) -> Result<()> {
        let (on_failure, failure) = oneshot::channel();
        self.update(|state, now| {
            state.machine.handle_time(now);
            self.dispatch(state);
            if state.machine.release(now, name, only) {
                state.releases.entry(name.clone()).or_default().push(on_failure);
            }
        });
        self.changed.notify_one();
        failure.await.map_or(Ok(()), |error| Err(error.into()))
    }

    pub fn listen(&self) -> MemberEvents {
        let (listener, events) = mpsc::unbounded_channel();
        let mut state = lock(&self.state);
        state.listeners.retain(|listener| !listener.is_closed());
        state.listeners.extend((!self.has_left()).then_some(listener));
        MemberEvents(events)
    }

    pub fn measure(&self, measurement: Measurement) {
        self.measurements.get().map(|listeners| listeners.send(measurement));
    }

    pub fn leave(&self) {
        self.command(MemberMachine::leave);
    }

    pub fn has_left(&self) -> bool {
        self.left.borrow().is_some()
    }

    pub async fn left(&self) -> Result<()> {
        let mut left = self.left.subscribe();
        let result = left.wait_for(Option::is_some).await.map(|result| result.clone());
        result.ok().flatten().unwrap_or(Ok(()))
    }

    fn update<T>(&self, change: impl FnOnce(&mut State, Moment) -> T) -> T {
        let mut state = lock(&self.state);
        let output = change(&mut state, self.clock.now());
        self.dispatch(&mut state);
        output
    }

    fn dispatch(&self, state: &mut State) {
        while let Some(event) = state.machine.poll_event() {
            match event {
                Event::Renewed => {
                    self.renewed.notify_waiters();
                    if state.trouble.take().is_some() {
                        state.announce(&MemberEvent::Recovered);
                    }
                }
                Event::Left(error) => {
                    state.listeners.clear();
                    self.left.send_replace(Some(error.map_or(Ok(()), |error| Err(error.into()))));
                }
                event => state.deliver(event),
            }
        }
    }
}

impl State {
    fn deliver(&mut self, event: Event) {
        match event {
            Event::Joined(id) => {
                self.trouble = None;
                self.announce(&MemberEvent::Joined(id));
            }
            Event::HeartbeatMissed { missed, remaining } => {
                let event = MemberEvent::HeartbeatMissed { missed, remaining };
                self.announce(&event);
                self.trouble.get_or_insert(event);
            }
            Event::StoreFailed(error) => {
                let event = MemberEvent::StoreFailed(error);
                if self.trouble.replace(event.clone()).as_ref() != Some(&event) {
                    self.announce(&event);
                }
            }
            Event::Waiting(claim, holder) => {
                self.advance(claim, |phase| *phase = Phase::Waiting(holder.map(Box::new)));
            }
            Event::Granted(claim, token) => {
                self.advance(claim, |it| *it = Phase::Held { token, asked: false, published: 0 });
            }
            Event::Asked(claim) => self.advance(claim, |phase| {
                if let Phase::Held { asked, .. } = phase {
                    *asked = true;
                }
            }),
            Event::Published(claim) => self.advance(claim, |phase| {
                if let Phase::Held { published, .. } = phase {
                    *published += 1;
                }
            }),
            Event::Busy(claim, holder) => self.end(claim, Phase::Busy(Box::new(holder))),
            Event::Failed(claim, error) => self.end(claim, Phase::Failed(error)),
            Event::Cancelled(claim) => self.end(claim, Phase::Cancelled),
            Event::Lost { claim, name, token, loss } => {
                self.end(claim, Phase::Lost(loss));
                if loss != Loss::Released {
                    self.announce(&MemberEvent::LeaseLost { name, token, loss });
                }
            }
            Event::Dropped(name, error) => {
                // A waiter whose sender is dropped takes that for success.
                let waiters = self.releases.remove(&name).unwrap_or_default();
                if let Some(error) = error {
                    waiters.into_iter().for_each(|waiter| _ = waiter.send(error.clone()));
                }
            }
            Event::Renewed | Event::Left(_) => {}
        }
    }

    fn advance(&self, claim: ClaimId, change: impl FnOnce(&mut Phase)) {
        if let Some(phase) = self.claims.get(&claim) {
            phase.send_modify(change);
        }
    }

    fn end(&mut self, claim: ClaimId, last: Phase) {
        self.advance(claim, |phase| *phase = last);
        self.claims.remove(&claim);
    }

    fn announce(&mut self, event: &MemberEvent) {
        self.listeners.retain(|listener| listener.send(event.clone()).is_ok());
    }
}

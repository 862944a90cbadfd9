//! One session: the state that its callers share with the task that drives it.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tenure_queue::Group;
use tenure_queue::protocol::{
    Closure, Delivery, DeliveryId, Operation, Parting, Reply, SessionId, Subscription,
    SubscriptionId, Verdict,
};
use tenure_queue::session::Session;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep};

use super::calls::{Calls, Done, Job};
use super::events::Hub;
use super::inbox::Inbox;
use super::{BACKGROUND, ClientError, ClientEvent, Confirmation, FOREVER, Result};
use crate::queue::DialError;
use crate::queue::carrier::{Carried, Carrier, Dial};
use crate::queue::dial::Trail;
use crate::{Token, lock, random};

/// How long a session with nothing at stake goes on trying to say that it ends.
const PARTING_TIME: Duration = Duration::from_secs(5);

/// A session, which closes when this is dropped.
pub(super) struct Line {
    pub group: Group,
    state: Arc<Mutex<State>>,
}

/// A way to a session that does not keep it open.
#[derive(Clone)]
pub(super) struct Remote(Weak<Mutex<State>>);

struct State {
    group: Group,
    carrier: Carrier<DialError>,
    trail: Arc<Mutex<Trail>>,
    hub: Arc<Hub>,
    calls: Calls,
    inboxes: BTreeMap<SubscriptionId, Inbox>,
    subscriptions: u32,
    openings: u64,
    interrupted_at: Option<Instant>,
    /// Why it takes no more calls.
    refusal: Option<ClientError>,
    /// When it stops trying to close in good order.
    parting_ends: Option<Instant>,
    has_parted: bool,
    has_ended: bool,
    /// Those who wait for its end, which they learn of when these are dropped.
    mourners: Vec<oneshot::Sender<()>>,
    driver: Option<Waker>,
}

impl Line {
    pub fn start(
        group: Group,
        (dial, trail): (Dial<DialError>, Arc<Mutex<Trail>>),
        timeout: Duration,
        hub: Arc<Hub>,
    ) -> Self {
        let session = Session::new(SessionId(u128::from_ne_bytes(random())), String::new());
        let state = Arc::new(Mutex::new(State {
            group: group.clone(),
            carrier: Carrier::new(session, dial),
            trail,
            calls: Calls::new(timeout, hub.clone()),
            hub,
            inboxes: BTreeMap::new(),
            subscriptions: 0,
            openings: 0,
            interrupted_at: None,
            refusal: None,
            parting_ends: None,
            has_parted: false,
            has_ended: false,
            mourners: Vec::new(),
            driver: None,
        }));
        let driven = state.clone();
        BACKGROUND.spawn(async move {
            let mut timer = pin!(sleep(FOREVER));
            poll_fn(|context| lock(&driven).drive(context, timer.as_mut())).await;
        });
        Self { group, state }
    }

    pub fn remote(&self) -> Remote {
        Remote(Arc::downgrade(&self.state))
    }

    pub fn is_over(&self) -> bool {
        lock(&self.state).refusal.is_some()
    }

    /// How often it has been opened.
    pub fn openings(&self) -> u64 {
        lock(&self.state).openings
    }

    pub fn holds(&self, id: DeliveryId) -> bool {
        let state = lock(&self.state);
        !state.has_ended && state.carrier.session.holds(id)
    }

    /// Makes a call, however many wait already.
    pub fn submit(&self, job: Job) -> Confirmation {
        change(&self.state, |state| state.submit(job, None))
    }

    /// Makes a call, and waits while too many do.
    pub async fn admit(&self, job: Job) -> Result<Confirmation> {
        let (confirmation, admitted) = change(&self.state, |state| {
            let is_slow = state.calls.is_crowded() || state.refusal.is_some();
            let (admission, admitted) = is_slow.then(oneshot::channel).unzip();
            (state.submit(job, admission), admitted)
        });
        if let Some(admitted) = admitted
            && admitted.await.is_err()
        {
            return confirmation.await.and(Err(ClientError::Closed));
        }
        Ok(confirmation)
    }

    pub async fn call(&self, job: Job) -> Result<Done> {
        let mut confirmation = self.submit(job);
        poll_fn(|context| confirmation.poll_done(context)).await
    }

    /// Starts the subscription that `describe` makes of a new id.
    pub fn subscribe(
        &self,
        prefetch: u32,
        describe: impl FnOnce(SubscriptionId) -> Subscription,
    ) -> (SubscriptionId, Confirmation) {
        change(&self.state, |state| {
            state.subscriptions += 1;
            let id = SubscriptionId(state.subscriptions);
            if state.refusal.is_none() {
                state.inboxes.insert(id, Inbox::new(prefetch));
            }
            (id, state.submit(Job::Apply(Operation::Subscribe(describe(id).into())), None))
        })
    }

    /// Gives a subscription that is confirmed its first credit.
    pub fn start_reading(&self, id: SubscriptionId) {
        change(&self.state, |state| state.grant(id));
    }

    /// Stops a subscription, unless that has been done.
    pub fn unsubscribe(&self, id: SubscriptionId) -> Option<Confirmation> {
        change(&self.state, |state| state.unsubscribe(id))
    }

    /// A subscription's next message; `None` at a browser's end.
    pub fn poll_receive(
        &self,
        id: SubscriptionId,
        context: &Context<'_>,
    ) -> Poll<Result<Option<Delivery>>> {
        let mut state = lock(&self.state);
        let Some(inbox) = state.inboxes.get_mut(&id) else {
            return Poll::Ready(Err(state.refusal.clone().unwrap_or(ClientError::Closed)));
        };
        let taken = inbox.poll_take(context);
        let driver = if state.grant(id) { state.driver.take() } else { None };
        drop(state);
        driver.into_iter().for_each(Waker::wake);
        taken.map(|taken| taken.map(Some).or_else(|end| end.map_or(Ok(None), |it| Err(it.into()))))
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        change(&self.state, State::close);
    }
}

impl Remote {
    pub fn exists(&self) -> bool {
        self.0.strong_count() > 0
    }

    /// Resolves after the calls so far, if there are any.
    pub fn flush(&self) -> Option<Confirmation> {
        change(&*self.0.upgrade()?, |state| {
            (!state.calls.is_idle()).then(|| state.calls.push(Job::round_trip(), None))
        })
    }

    /// Resolves when the session has ended, unless it has.
    pub fn close(&self) -> Option<oneshot::Receiver<()>> {
        change(&*self.0.upgrade()?, |state| {
            state.close();
            let (mourner, ended) = (!state.has_ended).then(oneshot::channel)?;
            state.mourners.push(mourner);
            Some(ended)
        })
    }
}

/// The driver is woken only when the lock is free for it.
fn change<T>(state: &Mutex<State>, change: impl FnOnce(&mut State) -> T) -> T {
    let mut state = lock(state);
    let (result, driver) = (change(&mut state), state.driver.take());
    drop(state);
    driver.into_iter().for_each(Waker::wake);
    result
}

impl State {
    fn submit(&mut self, job: Job, admission: Option<oneshot::Sender<()>>) -> Confirmation {
        match &self.refusal {
            Some(refusal) => self.calls.refuse(&job, refusal.clone()),
            None => self.calls.push(job, admission),
        }
    }

    fn grant(&mut self, id: SubscriptionId) -> bool {
        let credit = self.inboxes.get_mut(&id).and_then(Inbox::poll_credit);
        credit.map(|credit| self.carrier.session.grant(id, credit)).is_some()
    }

    fn unsubscribe(&mut self, id: SubscriptionId) -> Option<Confirmation> {
        let unseen = self.inboxes.remove(&id)?.close();
        // In the other order, the broker would send them straight back.
        let confirmation = self.calls.push(Job::Apply(Operation::Unsubscribe(id)), None);
        unseen.for_each(|id| drop(self.calls.push(Job::Settle(Verdict::Unseen, id), None)));
        Some(confirmation)
    }

    fn close(&mut self) {
        self.refusal.get_or_insert(ClientError::Closed);
        while let Some(&id) = self.inboxes.keys().next() {
            self.unsubscribe(id);
        }
    }

    fn drive(&mut self, context: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        while !self.has_ended {
            if let Poll::Ready(carried) = self.carrier.poll_next(context) {
                self.handle(carried);
            } else if !self.feed() {
                let deadline = self.next_deadline();
                if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                    self.handle_timeout();
                    continue;
                }
                // The deadline moves on with every answer, and a timer that is early does no harm.
                if timer.is_elapsed() || deadline.is_some_and(|it| it < timer.deadline()) {
                    timer.as_mut().reset(deadline.unwrap_or_else(|| Instant::now() + FOREVER));
                }
                if timer.as_mut().poll(context).is_pending() {
                    self.driver = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(())
    }

    /// Says whether the session has something new to send.
    fn feed(&mut self) -> bool {
        let has_fed = self.calls.feed(&mut self.carrier.session);
        if self.refusal.is_none() || has_fed {
            return has_fed;
        }
        if self.parting_ends.is_none() && !self.calls.matters() {
            let time = if self.openings == 0 { Duration::ZERO } else { PARTING_TIME };
            self.parting_ends = Some(Instant::now() + time);
        }
        let parts = self.calls.is_idle() && !self.has_parted;
        if parts {
            self.carrier.session.close(Parting::Orderly);
            self.has_parted = true;
        }
        parts
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.calls.next_deadline().into_iter().chain(self.parting_ends).min()
    }

    fn handle_timeout(&mut self) {
        if self.parting_ends.is_some_and(|end| end <= Instant::now()) {
            self.end(ClientError::Closed);
        } else {
            let fault = lock(&self.trail).fault.clone();
            self.calls.fail_oldest(ClientError::TimedOut(fault));
        }
    }

    fn handle(&mut self, carried: Carried<DialError>) {
        match carried {
            Carried::Event(Reply::Delivery(it)) => match self.inboxes.get_mut(&it.subscription) {
                Some(inbox) => inbox.handle_delivery(it),
                None => drop(self.calls.push(Job::Settle(Verdict::Unseen, it.id), None)),
            },
            Carried::Event(Reply::Confirmed(number)) => self.calls.handle_answer(number, None),
            Carried::Event(Reply::Answered(number, outcome)) => {
                self.calls.handle_answer(number, Some(outcome));
            }
            Carried::Event(Reply::Report(queues)) => self.calls.handle_report(queues),
            Carried::Event(Reply::Ended(id, cause)) => {
                self.inboxes.get_mut(&id).into_iter().for_each(|inbox| inbox.handle_end(cause));
            }
            Carried::Event(Reply::Opened { token, revoked }) => self.handle_opened(token, revoked),
            Carried::Event(Reply::Closed(Closure::Done)) => self.end(ClientError::Closed),
            Carried::Event(Reply::Closed(closure)) => self.end(ClientError::Ended(closure)),
            Carried::Failed(error) => self.end(error.into()),
            Carried::Interrupted => {
                self.interrupted_at = Some(Instant::now());
                let Trail { server, fault, .. } = &*lock(&self.trail);
                let (group, server) = (self.group.clone(), server.clone());
                self.hub.tell(&ClientEvent::Interrupted { group, server, cause: fault.clone() });
            }
        }
    }

    fn handle_opened(&mut self, token: Token, mut revoked: Vec<DeliveryId>) {
        if !revoked.is_empty() {
            revoked.sort_unstable();
            self.inboxes.values_mut().for_each(|inbox| inbox.handle_revoked(&revoked));
            for id in Vec::from_iter(self.inboxes.keys().copied()) {
                self.grant(id);
            }
        }
        let trail = &mut *lock(&self.trail);
        (trail.fault, self.openings) = (None, self.openings + 1);
        let (group, server, revoked) = (self.group.clone(), trail.server.clone(), revoked.len());
        self.hub.tell(&match self.interrupted_at.take() {
            Some(at) => ClientEvent::Resumed { group, server, pause: at.elapsed(), revoked },
            None if self.openings == 1 => ClientEvent::Connected { group, server },
            None => ClientEvent::Moved { group, token, revoked },
        });
    }

    fn end(&mut self, cause: ClientError) {
        while self.calls.fail_oldest(cause.clone()) {}
        std::mem::take(&mut self.inboxes).into_values().for_each(|inbox| drop(inbox.close()));
        self.carrier.hang_up();
        (self.refusal, self.has_ended) = (Some(cause), true);
        self.mourners.clear();
    }
}

//! One remote member, and its claims.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use serde::Serialize;
use tenure::{Attempt, Clock, Error, Guard, Member, Moment, Name, Term, Token};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::gone;
use crate::http::lock;
use crate::http::refusal::{Code, Refusal};

pub struct Remote {
    pub member: Member,
    clock: Clock,
    state: Mutex<State>,
    /// Whether a claim has changed since the last answer to a keep-alive.
    news: watch::Sender<bool>,
    lease_places: Arc<Semaphore>,
    _place: OwnedSemaphorePermit,
}

struct State {
    /// No promise reaches past this. Once it has passed, it never moves again.
    kept_until: Moment,
    slots: BTreeMap<Name, Slot>,
}

/// A claim. Dropping it leaves the line, or releases the lease.
struct Slot {
    /// It stays after a loss until the caller releases it, so that no retry can miss the loss.
    grant: Option<Grant>,
    decided: Shared<BoxFuture<'static, Result<(), Refusal>>>,
    task: AbortHandle,
    _place: OwnedSemaphorePermit,
}

struct Grant {
    guard: Guard,
    /// Whether an answer has said "you hold it".
    promised: bool,
}

/// What a caller wants of a lease.
pub struct Wish {
    pub name: Name,
    /// Whether to stand in line behind a live holder.
    pub queue: bool,
    /// What to publish once it is granted.
    pub value: Option<String>,
}

/// Where a member stands with one lease.
#[derive(Serialize, ToSchema)]
pub struct Claim {
    #[schema(value_type = String)]
    name: Name,
    pub state: ClaimState,
    /// The grant that is held, or was lost.
    #[schema(value_type = Option<i64>)]
    token: Option<Token>,
    /// How long the lease is yours, counted from when you SENT this request. Zero unless `held`.
    valid_for_ms: u64,
    /// An operator asks for the lease: stop the work, then release it.
    asked: bool,
    /// Why it was lost.
    reason: Option<String>,
}

/// `lost` is final: the claim stays so until it is released.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClaimState {
    Waiting,
    Held,
    Lost,
}

impl Remote {
    pub(super) fn new(
        member: Member,
        lease_places: Arc<Semaphore>,
        place: OwnedSemaphorePermit,
    ) -> Self {
        let clock = member.cluster().store().clock().clone();
        let kept_until = clock.now() + member.config().duration();
        let state = Mutex::new(State { kept_until, slots: BTreeMap::new() });
        Self { member, clock, state, news: watch::Sender::new(false), lease_places, _place: place }
    }

    pub(super) fn renew(&self) -> Result<(), Refusal> {
        let mut state = lock(&self.state);
        state.kept_until = self.while_kept(&state)? + self.member.config().duration();
        Ok(())
    }

    /// Every claim, once there is news or `wait` has passed.
    pub async fn report(&self, wait: Duration) -> Result<Vec<Claim>, Refusal> {
        _ = timeout(self.patience(wait), self.news.subscribe().wait_for(|&news| news)).await;
        self.news.send_replace(false);
        let mut state = lock(&self.state);
        self.while_kept(&state)?;
        let kept_until = state.kept_until;
        let claims = state.slots.iter_mut().map(|(name, slot)| self.tell(name, slot, kept_until));
        Ok(claims.collect())
    }

    /// Starts a claim unless there is one, and waits for its grant. The claim outlasts the future.
    pub async fn seek(self: &Arc<Self>, wish: Wish, wait: Duration) -> Result<Claim, Refusal> {
        let name = wish.name.clone();
        let decided = self.start(wish)?;
        timeout(self.patience(wait), decided).await.unwrap_or(Ok(()))?;
        self.held_or_awaited(&name)
    }

    pub async fn publish(
        &self,
        name: &Name,
        token: Token,
        value: String,
    ) -> Result<Claim, Refusal> {
        let term = self.term(name).filter(|term| term.token() == token);
        let stale =
            || Code::NotHeld.because(format!("this member has no grant {token} of '{name}'"));
        let term = term.ok_or_else(stale)?;
        let stored = timeout(self.patience(Duration::MAX), term.publish(value)).await;
        stored.map_err(|_| Error::from(tenure::StoreError::timed_out()))??;
        self.held_or_awaited(name)
    }

    /// Ends the grant `token`, or without one the wait. A release that arrives late must not end a
    /// later grant, so one that the caller may count on is ended only by its token.
    pub async fn release(&self, name: &Name, token: Option<Token>) -> Result<(), Refusal> {
        let slot = {
            let mut state = lock(&self.state);
            let Some(slot) = state.slots.get(name) else { return Ok(()) };
            let granted = slot.grant.as_ref().map(|grant| grant.guard.token());
            if token.is_none() && slot.is_promised() {
                let message = format!("'{name}' has been granted; release it with its token");
                return Err(Code::TokenRequired.because(message));
            }
            if token.is_some() && token != granted {
                return Ok(());
            }
            state.slots.remove(name)
        };
        // Started before the slot goes, so that it is this call that hears from the store.
        let mut released = Box::pin(self.member.release(name));
        let early = at_once(released.as_mut());
        drop(slot);
        let result = match early {
            Some(result) => result,
            None => released.await,
        };
        Ok(result?)
    }

    pub(super) async fn leave(&self) -> tenure::Result<()> {
        *lock(&self.state) = State { kept_until: Moment::ZERO, slots: BTreeMap::new() };
        self.news.send_replace(true);
        self.member.leave().await
    }

    /// Resolves once the member is over, and ends it if its caller has fallen silent.
    pub(super) async fn expire(&self) {
        let mut events = self.member.events();
        let left = async { while events.next().await.is_some() {} };
        let silence = async {
            let kept_until = || lock(&self.state).kept_until;
            while self.clock.now() < kept_until() {
                self.clock.sleep_until(Some(kept_until())).await;
            }
            lock(&self.state).slots.retain(|_, slot| slot.is_promised());
            self.clock.sleep_until(Some(kept_until() + self.member.config().grace())).await;
        };
        tokio::select! {
            () = left => {}
            () = silence => drop(self.leave().await),
        }
    }

    /// Gives up all that the caller does not count on. The rest is left to lapse.
    pub(super) async fn abandon(&self) {
        let (promised, spare): (Vec<_>, Vec<_>) = {
            let state = lock(&self.state);
            let slots = state.slots.iter().map(|(name, slot)| (name.clone(), slot.is_promised()));
            slots.partition(|(_, promised)| *promised)
        };
        if promised.is_empty() {
            _ = self.leave().await;
        } else {
            let releases = spare.iter().map(|(name, _)| self.release(name, None));
            futures_util::future::join_all(releases).await;
        }
    }

    /// Zero until the caller has heard of the grant, since it cannot be working under it yet.
    pub(super) fn remaining(&self, name: &Name) -> Duration {
        let state = lock(&self.state);
        let grant = state.slots.get(name).and_then(|slot| slot.grant.as_ref());
        let until = grant.filter(|it| it.promised).and_then(|it| it.guard.valid_until());
        until.map_or(Duration::ZERO, |until| until.min(state.kept_until).since(self.clock.now()))
    }

    pub(super) fn leases(&self) -> Vec<(Name, Duration)> {
        let names: Vec<_> = lock(&self.state).slots.keys().cloned().collect();
        names.into_iter().map(|name| (name.clone(), self.remaining(&name))).collect()
    }

    /// A promise is counted from the request's sending, so a long wait would use it up.
    fn patience(&self, wanted: Duration) -> Duration {
        wanted.min(self.member.config().duration() / 4)
    }

    /// The present, unless the member has expired.
    fn while_kept(&self, state: &State) -> Result<Moment, Refusal> {
        Some(self.clock.now()).filter(|&now| now < state.kept_until).ok_or_else(gone)
    }

    fn term(&self, name: &Name) -> Option<Term> {
        Some(lock(&self.state).slots.get(name)?.grant.as_ref()?.guard.term())
    }

    fn held_or_awaited(&self, name: &Name) -> Result<Claim, Refusal> {
        let mut state = lock(&self.state);
        self.while_kept(&state)?;
        let kept_until = state.kept_until;
        let slot = state.slots.get_mut(name).ok_or_else(|| Error::Cancelled(name.clone()))?;
        match self.tell(name, slot, kept_until) {
            Claim { token: Some(token), reason: Some(reason), .. } => Err(Code::Lost.because(
                format!("lost '{name}': {reason}; release the token {token} before asking again"),
            )),
            claim => Ok(claim),
        }
    }

    /// The only place that makes a promise.
    fn tell(&self, name: &Name, slot: &mut Slot, kept_until: Moment) -> Claim {
        let (name, state) = (name.clone(), ClaimState::Waiting);
        let waiting =
            Claim { name, state, token: None, valid_for_ms: 0, asked: false, reason: None };
        let Some(Grant { guard, promised }) = &mut slot.grant else { return waiting };
        let (token, asked) = (Some(guard.token()), at_once(guard.asked()).is_some());
        let Some(until) = guard.valid_until() else {
            let loss = at_once(guard.lost());
            let reason = Some(loss.map_or("its time ran out".to_owned(), |loss| loss.to_string()));
            return Claim { state: ClaimState::Lost, token, asked, reason, ..waiting };
        };
        *promised = true;
        let left = until.min(kept_until).since(self.clock.now());
        let valid_for_ms = u64::try_from((left * 99 / 100).as_millis()).unwrap_or_default();
        Claim { state: ClaimState::Held, token, valid_for_ms, asked, ..waiting }
    }

    fn start(
        self: &Arc<Self>,
        wish: Wish,
    ) -> Result<impl Future<Output = Result<(), Refusal>> + use<>, Refusal> {
        let mut state = lock(&self.state);
        if let Some(slot) = state.slots.get(&wish.name) {
            return Ok(slot.decided.clone());
        }
        let place = self.lease_places.clone().try_acquire_owned().map_err(|_| {
            Code::TooMany.because("this node has all the leases that http.max_leases allows")
        })?;
        let (name, (decide, decision)) = (wish.name.clone(), tokio::sync::oneshot::channel());
        let (remote, member) = (Arc::downgrade(self), self.member.clone());
        let task = tokio::spawn(async move {
            let term = settle(&remote, &wish.name, acquire(&member, &wish).await);
            _ = decide.send(term.clone().map(drop));
            if let Ok(term) = term {
                follow(&remote, &term, wish.value).await;
            }
        });
        let decided = decision.map(|decision| decision.unwrap_or(Ok(()))).boxed().shared();
        let slot = Slot {
            grant: None,
            decided: decided.clone(),
            task: task.abort_handle(),
            _place: place,
        };
        state.slots.insert(name, slot);
        Ok(decided)
    }
}

/// Dropping a guard or a member releases, which a caller that holds a promise would not know. This
/// happens only as the process ends, and its heartbeats with it.
impl Drop for Remote {
    fn drop(&mut self) {
        let slots = std::mem::take(&mut lock(&self.state).slots);
        // Each guard keeps its member.
        slots.into_values().filter(Slot::is_promised).for_each(std::mem::forget);
    }
}

impl Slot {
    fn is_promised(&self) -> bool {
        self.grant.as_ref().is_some_and(|grant| grant.promised)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Without the runtime's budget, which would make a ready future look pending.
fn at_once<F: Future>(future: F) -> Option<F::Output> {
    tokio::task::coop::unconstrained(future).now_or_never()
}

async fn acquire(member: &Member, Wish { name, queue, .. }: &Wish) -> Result<Guard, Refusal> {
    if *queue {
        return Ok(member.acquire(name).await?);
    }
    match member.try_acquire(name).await? {
        Attempt::Acquired(guard) => Ok(guard),
        Attempt::AlreadyHeld => Err(Error::AlreadyHeld(name.clone()).into()),
        Attempt::Busy(holder) => {
            Err(Code::Busy.because(format!("'{name}' is held by {}", holder.label())))
        }
    }
}

/// Puts a grant in its slot, or clears the slot. It is the task's own: that of a dropped slot is
/// aborted, and on one thread never runs again.
fn settle(
    remote: &Weak<Remote>,
    name: &Name,
    outcome: Result<Guard, Refusal>,
) -> Result<Term, Refusal> {
    let remote = remote.upgrade().ok_or_else(gone)?;
    let mut state = lock(&remote.state);
    let guard = outcome.inspect_err(|_| _ = state.slots.remove(name))?;
    let term = guard.term();
    state.slots.get_mut(name).ok_or_else(gone)?.grant = Some(Grant { guard, promised: false });
    Ok(term)
}

/// Wakes waiting keep-alives for the grant, an operator's request and the loss.
async fn follow(remote: &Weak<Remote>, term: &Term, value: Option<String>) {
    let announce = || _ = remote.upgrade().map(|remote| remote.news.send_replace(true));
    announce();
    if let Some(value) = value {
        _ = term.publish(value).await;
    }
    tokio::select! {
        () = term.asked() => announce(),
        _ = term.lost() => {}
    }
    term.lost().await;
    announce();
}

//! What every node does: holds its own lease, follows its plan, and keeps a view of the others.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tenure_core::node::{Agent, Report, Step, keys};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use super::{
    ComponentState, Controller, Ending, Event, NodeId, NodeState, Overview, Service, Stop, send,
};
use crate::clock::wall;
use crate::records::Answer;
use crate::{
    Error, Escaped, Guard, Measurement, Member, Moment, Name, Result, StoreError, Token, lock,
};

/// A view costs a row for each node, so in a large cluster each node takes one less often.
const VIEW_TIME_PER_NODE: Duration = Duration::from_millis(40);

pub struct Listeners {
    pub event: Box<dyn Fn(&Event) + Send + Sync>,
    pub trouble: Box<dyn Fn(&str) + Send + Sync>,
}

pub struct Core {
    pub id: NodeId,
    pub member: Member,
    pub controller: Controller,
    pub listeners: Listeners,
    pub view: Mutex<Arc<Overview>>,
    /// Since when the node has held its own lease.
    pub present_since: watch::Sender<Option<Moment>>,
    /// The grant of that lease.
    pub presence: watch::Sender<Option<Token>>,
    pub application: Handle,
    agent: Mutex<Agent>,
    services: Mutex<BTreeMap<Name, Service>>,
    last_refusal: Mutex<Option<StoreError>>,
    /// Tells the driver that the agent has had input.
    changed: Notify,
    /// Tells waiters that the driver has come round.
    stepped: Notify,
}

impl Core {
    pub fn new(
        member: Member,
        controller: Controller,
        report: Report,
        listeners: Listeners,
    ) -> Self {
        Self {
            id: member.id(),
            agent: Mutex::new(Agent::new(member.id(), report, member.config())),
            member,
            controller,
            listeners,
            view: Mutex::default(),
            present_since: watch::Sender::new(None),
            presence: watch::Sender::new(None),
            services: Mutex::default(),
            last_refusal: Mutex::default(),
            application: Handle::current(),
            changed: Notify::new(),
            stepped: Notify::new(),
        }
    }

    pub fn now(&self) -> Moment {
        self.member.cluster().store.clock.now()
    }

    pub fn configure(&self, list: Vec<Service>) -> Result<()> {
        if list.len() > Service::MOST_PER_NODE {
            return Err(Error::TooManyServices);
        }
        let mut services = BTreeMap::new();
        for service in list {
            if let Some(twin) = services.insert(service.name.clone(), service) {
                return Err(Error::Service(twin.name, "is given twice"));
            }
        }
        let specs = services
            .iter()
            .map(|(name, it)| (name.clone(), (it.rules.clone(), it.restarts, it.revision)));
        let specs = specs.collect();
        self.input(|agent| {
            *lock(&self.services) = services;
            agent.configure(specs);
        });
        Ok(())
    }

    pub fn service_names(&self) -> Vec<Name> {
        lock(&self.services).keys().cloned().collect()
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        self.input(|agent| agent.update(wall(), change));
    }

    pub fn set_component(&self, name: &Name, state: ComponentState) {
        self.update(|report| {
            report.components.iter_mut().filter(|it| it.0 == *name).for_each(|it| it.1 = state);
        });
    }

    /// Resolves when `reached` holds after the driver has acted on all input so far.
    pub async fn until(&self, reached: impl Fn(&Agent) -> bool) {
        self.ping().await;
        loop {
            let stepped = self.stepped.notified();
            if reached(&lock(&self.agent)) {
                return;
            }
            stepped.await;
        }
    }

    pub async fn ping(&self) {
        let stepped = self.stepped.notified();
        self.changed.notify_one();
        stepped.await;
    }

    /// Outages are the member's to report. This is for what only records suffer.
    pub fn note(&self, result: &Result<Answer, StoreError>) {
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_transient())
            && lock(&self.last_refusal).replace(error.clone()).as_ref() != Some(error)
        {
            (self.listeners.trouble)(&error.to_string());
        }
    }

    #[cfg(feature = "queues")]
    pub fn read<T>(&self, read: impl FnOnce(&Agent) -> T) -> T {
        read(&lock(&self.agent))
    }

    fn input(&self, input: impl FnOnce(&mut Agent)) {
        input(&mut lock(&self.agent));
        self.changed.notify_one();
    }
}

pub async fn drive(core: Arc<Core>) {
    let (cluster, mut nudges) = (core.member.cluster(), core.member.nudges());
    let mut requests = FuturesUnordered::new();
    // Dropping a service's sender is what stops it, so a node that is dropped stops them all.
    let mut running = HashMap::new();
    // To tell a takeover from a restart, whether after a failure or on an order.
    let mut assignments = HashMap::new();
    loop {
        let (logs, deadline) = {
            let (mut agent, now) = (lock(&core.agent), core.now());
            running.retain(|_, stop: &mut watch::Sender<()>| !stop.is_closed());
            while let Some(step) = agent.poll_step(now) {
                match step {
                    Step::Stop(name) => drop(running.remove(&name)),
                    Step::Start(name, assignment) => {
                        let (stop, stopped) = watch::channel(());
                        let service = lock(&core.services)[&name].clone();
                        let last = assignments.insert(name.clone(), assignment);
                        let is_rescue = assignment.rescued
                            && last.is_none_or(|last| {
                                last != assignment && last.order == assignment.order
                            });
                        core.application.spawn(serve(
                            core.clone(),
                            service,
                            is_rescue,
                            Stop(stopped),
                        ));
                        running.insert(name, stop);
                    }
                }
            }
            requests.extend(agent.poll_request(now).map(|outgoing| send(cluster, outgoing)));
            (std::iter::from_fn(|| agent.poll_log()).collect::<Vec<_>>(), agent.next_deadline())
        };
        logs.iter().for_each(&core.listeners.event);
        core.stepped.notify_waiters();
        tokio::select! {
            Some(result) = requests.next() => {
                core.note(&result);
                lock(&core.agent).handle_answer(core.now(), result);
            }
            Ok(()) = nudges.changed() => lock(&core.agent).handle_nudge(core.now()),
            () = core.changed.notified() => {}
            () = cluster.store.clock.sleep_until(deadline) => {}
        }
    }
}

/// One start of one service: its lease, its run, and the release.
async fn serve(core: Arc<Core>, service: Service, is_rescue: bool, stop: Stop) {
    let (name, since) = (&service.name, core.now());
    let run = async {
        let guard = tokio::select! {
            biased;
            () = stop.requested() => return Ok(Ending::Stopped),
            guard = acquire(&core, name) => guard?,
        };
        if is_rescue {
            core.member.measure(Measurement::Takeover(name.clone(), core.now().since(since)));
        }
        core.input(|agent| agent.handle_running(core.now(), wall(), name, guard.token()));
        let ending = service.run(guard.term(), stop.clone()).await;
        // A failing store delays the release but does not undo it.
        _ = guard.release().await;
        Ok(ending)
    };
    let failure = match run.await.unwrap_or_else(|error: Error| Ending::Failed(error.to_string())) {
        Ending::Stopped => None,
        Ending::Failed(cause) => Some(cause),
    };
    core.input(|agent| agent.handle_ended(core.now(), wall(), name, failure.as_deref()));
}

/// Says who is in the way if the wait is long, since that may be no node at all.
async fn acquire(core: &Core, name: &Name) -> Result<Guard> {
    let mut granted = pin!(core.member.acquire(name));
    let complain = async {
        tokio::time::sleep(core.member.config().duration()).await;
        if let Ok(Some(grant)) = core.member.cluster().owner(name).await {
            let holder = grant.holder.label();
            (core.listeners.trouble)(&format!(
                "'{name}' still waits for its lease, which {holder} holds"
            ));
        }
    };
    tokio::select! {
        guard = &mut granted => guard,
        () = complain => granted.await,
    }
}

pub async fn stay_present(core: Arc<Core>) {
    while let Ok(guard) = core.member.acquire(keys::node_lease(core.id)).await {
        core.input(|agent| agent.handle_presence(wall(), Some(guard.token())));
        core.present_since.send_replace(Some(core.now()));
        core.presence.send_replace(Some(guard.token()));
        guard.lost().await;
        core.presence.send_replace(None);
        core.present_since.send_replace(None);
        core.input(|agent| agent.handle_presence(wall(), None));
    }
}

/// The operations controller's heartbeat.
pub async fn keep_view(core: Arc<Core>) {
    loop {
        if let Ok(overview) = core.controller.overview().await {
            let overview = Arc::new(overview);
            let before = std::mem::replace(&mut *lock(&core.view), overview.clone());
            new_troubles(&before, &overview).for_each(|trouble| (core.listeners.trouble)(&trouble));
        }
        let nodes = u32::try_from(lock(&core.view).nodes.len()).unwrap_or(u32::MAX);
        tokio::time::sleep(core.member.config().renew_interval().max(VIEW_TIME_PER_NODE * nodes))
            .await;
    }
}

fn new_troubles<'a>(before: &'a Overview, now: &'a Overview) -> impl Iterator<Item = String> + 'a {
    let overdue = now.nodes.iter().filter(|node| {
        node.state == NodeState::Overdue
            && before.node(node.node_id).is_none_or(|it| it.state != node.state)
    });
    let damaged = now.damaged.iter().filter(|(key, _)| !before.damaged.contains_key(*key));
    let damaged =
        damaged.map(|(key, cause)| format!("the record '{}' is damaged: {cause}", Escaped(key)));
    overdue.map(|node| format!("node {} is overdue", node.id)).chain(damaged)
}

//! Starting a node.

use std::sync::Arc;
use std::time::Duration;

use tenure_core::node::{Agent, Phase, Report};
use tokio::task::JoinSet;

use super::agent::{self, Core, Listeners};
use super::{Component, ComponentState, Event, Node, NodeHandle, Part, Service, coordinator};
use crate::cron::{Crontab, Listener, Notice, Timekeeper};
use crate::{Cluster, Error, LeaseConfig, MemberOptions, Name, Result};

const PAUSE_BETWEEN_JOINS: Duration = Duration::from_secs(1);

/// The choices for a [`Node`].
#[must_use]
pub struct NodeBuilder {
    cluster: Cluster,
    options: MemberOptions,
    report: Report,
    services: Vec<Service>,
    components: Vec<(Name, Part)>,
    listeners: Listeners,
    crontab: Option<Crontab>,
    on_cron: Listener,
    waits_for_store: bool,
}

impl NodeBuilder {
    pub(super) fn new(cluster: Cluster, label: Name) -> Self {
        Self {
            cluster,
            options: MemberOptions::new(LeaseConfig::default()),
            report: Report::new(label, env!("CARGO_PKG_VERSION")),
            services: Vec::new(),
            components: Vec::new(),
            listeners: Listeners { event: Box::new(|_| {}), trouble: Box::new(|_| {}) },
            crontab: None,
            on_cron: Box::new(|_| {}),
            waits_for_store: false,
        }
    }

    /// The timings and other choices of the node's member.
    pub fn options(self, options: MemberOptions) -> Self {
        Self { options, ..self }
    }

    /// Has [`start`](Self::start) outlast an outage of the store, and tell
    /// [`on_trouble`](Self::on_trouble) of it, instead of failing.
    pub fn wait_for_store(self) -> Self {
        Self { waits_for_store: true, ..self }
    }

    /// Where the node can be reached, for people and programs that read the cluster's status.
    pub fn address(mut self, address: impl Into<String>) -> Self {
        self.report.address = Some(address.into());
        self
    }

    /// Adds a label that a service's [`Rules`](super::Rules) can ask for.
    pub fn label(mut self, key: Name, value: Name) -> Self {
        self.report.labels.insert(key, value);
        self
    }

    /// Adds a service that this node can run.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Sets the scheduled jobs that this node can run.
    pub fn crontab(self, crontab: Crontab) -> Self {
        Self { crontab: Some(crontab), ..self }
    }

    /// Hears what this node does about jobs. It is called on Tenure's thread, and must not block.
    pub fn on_cron(self, listener: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        Self { on_cron: Box::new(move |notice| shielded(|| listener(notice))), ..self }
    }

    /// Adds a component, which starts after those added before it.
    pub fn component(mut self, name: Name, component: impl Component) -> Self {
        self.components.push((name, Part::Own(Box::new(component))));
        self
    }

    /// Hears what this node does and decides. It is called on Tenure's thread, and must not block.
    pub fn on_event(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.listeners.event = Box::new(move |event| shielded(|| listener(event)));
        self
    }

    /// Hears of damaged records, of requests that the store refuses, and of nodes that the heartbeat
    /// finds overdue. It is called on Tenure's thread, and must not block.
    pub fn on_trouble(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.listeners.trouble = Box::new(move |trouble| shielded(|| listener(trouble)));
        self
    }

    /// Joins the cluster, starts the components in order, and returns once the store shows the node
    /// as active. Its services run on the calling runtime.
    ///
    /// If the future is dropped, the node leaves.
    pub async fn start(mut self) -> Result<Node> {
        let own = |name| Name::new(name).expect("a valid name");
        self.components.insert(0, (own("membership"), Part::Membership));
        self.components.push((own("services"), Part::Services));
        self.components.push((own("coordinator"), Part::Coordinator(JoinSet::new())));
        let names = self.components.iter().map(|(name, _)| (name.clone(), ComponentState::Stopped));
        self.report.components = names.collect();

        let controller = self.cluster.controller()?;
        let member = loop {
            match self.cluster.join_with(&self.report.label, self.options).await {
                Err(Error::Store(error)) if self.waits_for_store && error.is_transient() => {
                    (self.listeners.trouble)(&format!("{error}; trying again"));
                }
                joined => break joined?,
            }
            tokio::time::sleep(PAUSE_BETWEEN_JOINS).await;
        };
        let core = Arc::new(Core::new(member, controller, self.report, self.listeners));
        core.configure(self.services)?;
        let handle = NodeHandle(core.clone());
        let timekeeper = Timekeeper::new(core.clone(), self.on_cron);
        let mut node = Node { handle, components: Vec::new(), timekeeper, tasks: JoinSet::new() };
        for (name, mut part) in self.components {
            core.set_component(&name, ComponentState::Starting);
            if let Err(cause) = node.start_part(&mut part).await {
                core.set_component(&name, ComponentState::Failed);
                _ = node.shutdown().await;
                return Err(Error::Component(name, cause.to_string()));
            }
            core.set_component(&name, ComponentState::Running);
            node.components.push((name, part));
        }
        // Only now, so that a node which cannot start puts no crontab in force.
        self.crontab.into_iter().for_each(|crontab| node.set_crontab(crontab));
        node.tasks.spawn_on(node.timekeeper.clone().drive(), &self.cluster.store.runtime);
        core.update(|report| report.phase = Phase::Active);
        core.until(Agent::is_reported).await;
        Ok(node)
    }
}

/// A listener's panic must not end the task that runs the node.
fn shielded(listen: impl FnOnce()) {
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(listen));
}

impl Node {
    async fn start_part(&mut self, part: &mut Part) -> Result<(), super::Failure> {
        let core = &self.handle.0;
        let background = &core.member.cluster().store.runtime;
        match part {
            Part::Membership => {
                self.tasks.spawn_on(agent::drive(core.clone()), background);
                self.tasks.spawn_on(agent::stay_present(core.clone()), background);
                core.until(Agent::is_reported).await;
                self.tasks.spawn_on(agent::keep_view(core.clone()), background);
            }
            Part::Own(component) => component.start(&self.handle).await?,
            // The agent runs them as soon as the node is active.
            Part::Services => {}
            Part::Coordinator(campaign) => {
                campaign.spawn_on(coordinator::campaign(core.clone()), background);
            }
        }
        Ok(())
    }
}

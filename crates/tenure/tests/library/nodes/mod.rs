//! Nodes and services on the memory store.

mod operating;
mod outcomes;
mod policies;
mod recovery;
mod restarts;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::memory::{Host, Memory};
use tenure::node::{
    Controller, EventKind, Failure, Node, NodeState, Order, Progress, Rules, Service, Singleton,
    async_trait,
};
use tenure::{Name, Term};
use tokio::time::sleep;

use crate::cluster;

/// Longer than nodes are given to show up, and shorter than anything else that takes time.
const A_WHILE: Duration = Duration::from_secs(3);

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

fn preferring(node: &str) -> Rules {
    Rules { prefer: Some(name(node)), ..Rules::default() }
}

/// What the services of a test did.
#[derive(Default)]
struct Stage {
    running: BTreeMap<String, String>,
    starts: Vec<(String, String)>,
    overlaps: u32,
    /// Nodes on which every service fails to activate, and on which every check fails.
    broken: Vec<&'static str>,
    sick: Vec<&'static str>,
    stop_time: Duration,
}

struct Actor {
    service: String,
    node: String,
    stage: Arc<Mutex<Stage>>,
}

#[async_trait]
impl Singleton for Actor {
    async fn activate(&self, term: Term) -> Result<(), Failure> {
        let mut stage = self.stage.lock().unwrap();
        stage.starts.push((self.service.clone(), self.node.clone()));
        let beside = stage.running.insert(self.service.clone(), self.node.clone());
        stage.overlaps += u32::from(beside.is_some() || !term.is_valid());
        if stage.broken.contains(&&*self.node) { Err("no disk".into()) } else { Ok(()) }
    }

    async fn deactivate(&self) {
        let stop_time = self.stage.lock().unwrap().stop_time;
        if !stop_time.is_zero() {
            sleep(stop_time).await;
        }
        self.stage.lock().unwrap().running.remove(&self.service);
    }

    async fn check(&self) -> Result<(), Failure> {
        let sick = self.stage.lock().unwrap().sick.contains(&&*self.node);
        if sick { Err("stuck".into()) } else { Ok(()) }
    }
}

/// A cluster whose nodes all name the same services. No service may ever run twice in it.
struct Site {
    memory: Memory,
    stage: Arc<Mutex<Stage>>,
    rules: Vec<(String, Rules)>,
    nodes: BTreeMap<String, (Host, Node)>,
}

impl Site {
    async fn start(labels: &[&str], services: &[(&str, Rules)]) -> Self {
        let rules =
            services.iter().map(|(name, rules)| (name.to_string(), rules.clone())).collect();
        let mut site =
            Self { memory: Memory::new(), stage: Arc::default(), rules, nodes: BTreeMap::new() };
        for label in labels {
            site.add(label).await;
        }
        sleep(A_WHILE).await;
        site
    }

    fn services(&self, node: &str) -> Vec<Service> {
        let service = |(service, rules): &(String, Rules)| {
            let actor = Actor {
                service: service.clone(),
                node: node.to_owned(),
                stage: self.stage.clone(),
            };
            Service::new(service, actor).unwrap().rules(rules.clone()).unwrap()
        };
        self.rules.iter().map(service).collect()
    }

    async fn add(&mut self, label: &str) {
        self.add_as(label, label).await;
    }

    async fn add_as(&mut self, key: &str, label: &str) {
        let host = self.memory.host();
        let builder = Node::builder(&cluster(&host), label).unwrap().label(name("host"), name(key));
        let builder =
            self.services(key).into_iter().fold(builder, |it, service| it.service(service));
        self.nodes.insert(key.to_owned(), (host, builder.start().await.unwrap()));
        // So that the line for the cluster token is in the order of starting.
        sleep(Duration::from_millis(1)).await;
    }

    async fn shut_down(&mut self, label: &str) {
        self.nodes.remove(label).unwrap().1.shutdown().await.unwrap();
        sleep(A_WHILE).await;
    }

    /// Ends a node without a goodbye.
    async fn crash(&mut self, label: &str) {
        drop(self.nodes.remove(label).unwrap());
        sleep(A_WHILE).await;
    }

    fn host(&self, label: &str) -> &Host {
        &self.nodes[label].0
    }

    fn stage(&self) -> std::sync::MutexGuard<'_, Stage> {
        self.stage.lock().unwrap()
    }

    /// The node that runs `service`, or "" for none.
    fn place(&self, service: &str) -> String {
        self.stage().running.get(service).cloned().unwrap_or_default()
    }

    fn starts(&self) -> Vec<String> {
        self.stage().starts.iter().map(|(_, node)| node.clone()).collect()
    }

    fn controller(&self) -> Controller {
        cluster(&self.memory.host()).controller().unwrap()
    }

    async fn order(&self, order: Order) -> tenure::Result<Progress> {
        self.controller().order(&order, &name("tester")).await?.wait(Duration::from_secs(120)).await
    }

    async fn states(&self) -> Vec<NodeState> {
        self.controller().overview().await.unwrap().nodes.iter().map(|node| node.state).collect()
    }

    async fn coordinator(&self) -> Name {
        self.controller().overview().await.unwrap().coordinator.unwrap()
    }

    async fn history(&self, kind: EventKind) -> Vec<String> {
        let entries = self.controller().events(10_000).await.unwrap().into_iter();
        entries.filter(|entry| entry.event.kind == kind).map(|entry| entry.text).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.stage().overlaps, 0, "a service ran twice");
        }
    }
}

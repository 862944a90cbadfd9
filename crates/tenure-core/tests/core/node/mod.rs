//! The node machines, stepped by hand against a store in memory.

mod agent;
mod coordinator;
mod mirror;
mod order;
mod scheduler;

use std::collections::BTreeMap;
use std::time::Duration;

use tenure_core::node::{
    Agent, ClusterState, Coordinator, Duty, Entry, EventKind, Mirror, NodeId, Phase, Report,
    Restarts, Rules, keys,
};
use tenure_core::records::{Answer, Commit, Request, Scan, Write};
use tenure_core::rules::{self, MemoryState, Tables};
use tenure_core::{LeaseConfig, Moment, Name, Token};

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

fn token(number: i64) -> Token {
    number.try_into().unwrap()
}

fn id(number: u128) -> NodeId {
    NodeId::new(number)
}

fn file(services: &[(&str, Rules)]) -> BTreeMap<Name, (Rules, Restarts, u64)> {
    let entries = services.iter().cloned();
    entries.map(|(service, rules)| (name(service), (rules, Restarts::default(), 0))).collect()
}

fn relay() -> [(&'static str, Rules); 1] {
    [("relay", Rules::default())]
}

/// A store whose commits need no lease, and a clock.
struct Site {
    store: MemoryState,
    now: Moment,
    wall: i64,
}

impl Site {
    fn new() -> Self {
        Self { store: MemoryState::default(), now: Moment::ZERO, wall: 0 }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn serve(&mut self, mut request: Request) -> Answer {
        request.check().unwrap();
        if let Request::Commit(commit) = &mut request {
            commit.fence = None;
        }
        self.wall += 100_000;
        let mut tables = self.store.tables(&name("default"));
        rules::apply_records(&mut tables, self.wall, &request).unwrap().reply
    }

    fn put(&mut self, key: &str, value: &str) {
        let mut writes = vec![Write::Put { key: key.to_owned(), value: value.into() }];
        keys::announce(&mut writes, []);
        self.serve(Request::Commit(Commit { writes, ..Commit::default() }));
    }

    fn refresh(&mut self, mirror: &mut Mirror) {
        while !mirror.accept(self.serve(mirror.request())).unwrap() {}
    }

    fn state(&mut self) -> ClusterState {
        let mut mirror = Mirror::default();
        self.refresh(&mut mirror);
        mirror.state
    }

    fn count(&mut self, kind: EventKind) -> usize {
        let events = self.store.tables(&name("default")).records(&Scan::under(keys::EVENTS));
        events.unwrap().iter().filter(|record| Entry::read(record).event.kind == kind).count()
    }

    /// An active node, with its report stored.
    fn node(&mut self, number: u128, label: &str, services: &[(&str, Rules)]) -> Agent {
        let report = Report { phase: Phase::Active, ..Report::new(name(label), "0") };
        let mut agent = Agent::new(id(number), report, LeaseConfig::default());
        agent.configure(file(services));
        agent.handle_presence(0, Some(token(1)));
        self.settle(&mut agent);
        agent
    }

    /// Lets a second pass, and serves one request of the agent.
    fn step(&mut self, agent: &mut Agent) {
        self.wait(1);
        while agent.poll_step(self.now).is_some() {}
        let request = agent.poll_request(self.now).unwrap().request;
        agent.handle_answer(self.now, Ok(self.serve(request)));
    }

    fn settle(&mut self, agent: &mut Agent) {
        (0..6).for_each(|_| self.step(agent));
        assert_eq!(agent.poll_request(self.now), None, "the agent cannot store its report");
        assert!(agent.is_reported());
    }

    fn coordinator(&self, node: u128, label: &str) -> Coordinator {
        let config = LeaseConfig::default();
        Coordinator::new(id(node), name(label), token(self.wall), config, Moment::ZERO)
    }

    /// Lets a second pass, and serves the coordinator until it rests. It seizes the leases of the
    /// `dead`. Returns whether it steps down.
    fn coordinate(&mut self, coordinator: &mut Coordinator, dead: &[u128]) -> bool {
        self.wait(1);
        for _ in 0..1_000 {
            let request = coordinator.poll_request(self.now, 0);
            let duties: Vec<_> = std::iter::from_fn(|| coordinator.poll_duty()).collect();
            if request.is_none() && duties.is_empty() {
                return false;
            }
            for duty in duties {
                match duty {
                    Duty::StepDown => return true,
                    Duty::Watch(node) if dead.iter().any(|&it| id(it) == node) => {
                        coordinator.handle_seized(self.now, node);
                    }
                    Duty::Watch(node) => coordinator.handle_alive(node),
                    _ => {}
                }
            }
            if let Some(outgoing) = request {
                coordinator.handle_answer(self.now, Ok(self.serve(outgoing.request)));
            }
        }
        panic!("the coordinator never rests");
    }

    /// One whole term of a new coordinator.
    fn term(&mut self, node: u128, label: &str, dead: &[u128]) {
        self.coordinate(&mut self.coordinator(node, label), dead);
    }
}

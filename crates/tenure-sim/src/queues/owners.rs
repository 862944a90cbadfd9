//! The brokers, which crash, resign and are deposed, and the store under them.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure_core::basis::{StoreError, StoreErrorKind};
use tenure_core::records::{Answer, Commit, Request, Scan, Write};
use tenure_core::rules::{MemoryState, apply_records};
use tenure_core::{Epoch, Moment, Name};
use tenure_queue::Group;
use tenure_queue::broker::{Broker, BrokerSettings, Charter, Now, Ticket};
use tenure_queue::protocol::QueueStatus;

use super::network::{Host, Network};
use super::{Scene, Weather};

const START: u64 = 1_800_000_000_000;

enum Flight {
    /// On its way to the store. Nobody waits for one without a ticket.
    Request(Request, Option<(i64, Ticket)>),
    Answer(i64, Ticket, Result<Answer, StoreError>),
}

pub struct Owners {
    settings: BrokerSettings,
    /// By token, with how far its wall clock is ahead, and when it notices that it is deposed.
    brokers: BTreeMap<i64, (Broker, u64, Option<u64>)>,
    /// The token that passes the fence.
    token: i64,
    next_grant: Option<u64>,
    granted_at: u64,
    store: MemoryState,
    backup: MemoryState,
    epoch: Epoch,
    down_until: u64,
    flights: BTreeMap<(u64, u64), Flight>,
    serial: u64,
}

impl Owners {
    pub fn new(scene: &mut Scene) -> Self {
        let settings = BrokerSettings {
            max_messages: [40, 1_000_000][scene.rng.usize(..2)],
            delivery_limit: scene.rng.u32(2..5),
            backoff: Duration::from_millis(scene.rng.u64(..200)),
            replay_window: Duration::from_secs(if scene.weather == Weather::Gentle {
                5
            } else {
                1
            }),
            ..BrokerSettings::default()
        };
        let (brokers, store, backup, epoch, flights) = Default::default();
        let (token, next_grant, granted_at, down_until, serial) = (0, Some(0), 0, 0, 0);
        Self {
            settings,
            brokers,
            token,
            next_grant,
            granted_at,
            store,
            backup,
            epoch,
            down_until,
            flights,
            serial,
        }
    }

    pub fn host(&self) -> Option<Host> {
        self.brokers.contains_key(&self.token).then_some(Host::Owner(self.token))
    }

    pub fn statuses(&self) -> Option<Vec<QueueStatus>> {
        self.brokers.get(&self.token)?.0.statuses()
    }

    pub fn is_empty(&mut self) -> bool {
        let is_empty = |queues: Vec<QueueStatus>| {
            queues.iter().all(|it| it.waiting + it.held + it.delayed == 0)
        };
        self.statuses().is_some_and(is_empty) && self.keys("o").is_empty()
    }

    pub fn message_records(&mut self) -> Vec<String> {
        ["m", "d", "o"].into_iter().flat_map(|folder| self.keys(folder)).collect()
    }

    pub fn step(&mut self, scene: &mut Scene, network: &mut Network) {
        self.disturb(scene, network);
        while let Some(due) = self.flights.first_entry().filter(|it| it.key().0 <= scene.now) {
            match due.remove() {
                Flight::Request(request, caller) => self.arrive(scene, request, caller),
                Flight::Answer(token, ticket, result) => {
                    if let Some((broker, skew, _)) = self.brokers.get_mut(&token) {
                        broker.handle_answer(now(scene.now, *skew), ticket, result);
                    }
                }
            }
        }
        for (token, (mut broker, skew, notices_at)) in std::mem::take(&mut self.brokers) {
            self.run(scene, network, token, &mut broker, now(scene.now, skew));
            if broker.poll_ending().is_some() || notices_at.is_some_and(|at| at <= scene.now) {
                scene.note(format_args!("owner {token} ends: {:?}", broker.poll_ending()));
                self.end(scene, network, token);
            } else {
                self.brokers.insert(token, (broker, skew, notices_at));
            }
        }
    }

    fn run(
        &mut self,
        scene: &mut Scene,
        network: &mut Network,
        token: i64,
        broker: &mut Broker,
        now: Now,
    ) {
        for (link, requests, is_gone) in network.accept(scene.now, Host::Owner(token)) {
            for request in requests {
                scene.note(format_args!("owner {token} <- {}: {request:?}", link.0));
                broker.handle_request(link, request);
            }
            if is_gone {
                broker.handle_gone(link);
            }
        }
        broker.advance(now);
        while let Some(call) = broker.poll_call(now) {
            scene.require(call.request.check().is_ok(), || {
                "a request is past the store's limits".to_owned()
            });
            if scene.suffers(150, "requests that arrive after their timeout") {
                let late = scene.rng.u64(..3000);
                self.launch(scene.now + late, Flight::Request(call.request, None));
                self.launch(
                    scene.now + 200,
                    Flight::Answer(token, call.ticket, Err(StoreError::timed_out())),
                );
            } else {
                self.launch(scene.now, Flight::Request(call.request, Some((token, call.ticket))));
            }
        }
        while let Some((link, reply)) = broker.poll_reply() {
            scene.note(format_args!("owner {token} -> {}: {reply:?}", link.0));
            network.reply(scene, link, reply);
        }
        while let Some(trouble) = broker.poll_trouble() {
            // A deposed owner may look for what its successor has deleted.
            let is_excused = scene.weather == Weather::Forgetful || token != self.token;
            scene.require(is_excused, || format!("the owner complains: {trouble}"));
        }
        let is_overdue = broker.next_deadline().is_some_and(|at| at < now.moment);
        scene.require(!is_overdue || broker.poll_ending().is_some(), || {
            "the owner would spin: its deadline has passed".to_owned()
        });
    }

    fn disturb(&mut self, scene: &mut Scene, network: &mut Network) {
        if self.next_grant.take_if(|at| *at <= scene.now).is_some() {
            (self.token, self.granted_at) = (self.token + 1, scene.now);
            let token = self.token.try_into().expect("a token");
            let usual = Charter::new(Group::default(), name(), token, self.settings);
            let charter = Charter { checkpoint_after: scene.rng.usize(1..100), ..usual };
            self.brokers.insert(self.token, (Broker::new(charter), scene.rng.u64(..2000), None));
            scene.note(format_args!("owner {token} begins"));
        }
        // A new owner is the likeliest to fail, since a takeover has the most steps.
        let once_in = if scene.now < self.granted_at + 200 { 40 } else { 400 };
        let Some((broker, _, notices_at)) = self.brokers.get_mut(&self.token) else { return };
        if self.next_grant.is_some() {
        } else if scene.suffers(once_in, "crashes of the owner") {
            self.brokers.remove(&self.token);
            self.end(scene, network, self.token);
        } else if scene.suffers(once_in * 2, "planned moves") {
            broker.resign();
        } else if scene.suffers(once_in * 2, "deposed owners that go on") {
            (*notices_at, self.next_grant) =
                (Some(scene.now + scene.rng.u64(..800)), Some(scene.now));
        } else if scene.suffers(800, "outages of the store") {
            self.down_until = scene.now + scene.rng.u64(..3000);
        } else if scene.suffers(60, "messages from the outbox") {
            self.enqueue(scene);
        } else if scene.weather != Weather::Forgetful {
        } else if scene.rng.u32(..50) == 0 {
            self.backup = self.store.clone();
        } else if scene.suffers(300, "losses of history") {
            self.store = self.backup.clone();
            self.epoch.0 += 1;
        }
    }

    fn enqueue(&mut self, scene: &mut Scene) {
        let body = format!("sql:{}:o", scene.now);
        let key = format!("queues/default/o/{:020}", scene.rng.u64(..));
        let value = format!("{{\"destination\":\"/queue/in\"}}\n{body}").into();
        self.apply(
            scene.now,
            &Request::Commit(Commit {
                writes: vec![Write::Put { key, value }],
                ..Commit::default()
            }),
        );
        scene.confirmed("in", &body);
    }

    fn end(&mut self, scene: &mut Scene, network: &mut Network, token: i64) {
        network.abandon(scene, Host::Owner(token));
        if token == self.token {
            self.next_grant.get_or_insert(scene.now + scene.rng.u64(..300));
        }
    }

    fn launch(&mut self, at: u64, flight: Flight) {
        self.serial += 1;
        self.flights.insert((at, self.serial), flight);
    }

    fn arrive(&mut self, scene: &mut Scene, mut request: Request, caller: Option<(i64, Ticket)>) {
        let fence =
            if let Request::Commit(commit) = &mut request { commit.fence.take() } else { None };
        let mut result = if scene.now < self.down_until {
            Err(StoreError::new(StoreErrorKind::Unreachable, "the store is down"))
        } else if fence.is_some_and(|(_, token)| token.get() != self.token) {
            scene.count("fenced commits");
            Ok(Answer::Fenced)
        } else {
            Ok(self.apply(scene.now, &request))
        };
        if let (Request::Commit(commit), Ok(Answer::Committed(_))) = (&request, &result) {
            let is_part = |it: &Write| matches!(it, Write::Put { key, .. } if key.contains("/s/"));
            scene.count(if commit.writes.iter().any(is_part) { "checkpoints" } else { "commits" });
        }
        if scene.suffers(100, "lost answers of the store") {
            result = Err(StoreError::timed_out());
        }
        if let Some((token, ticket)) = caller {
            self.launch(
                scene.now + scene.rng.u64(..8).saturating_sub(4),
                Flight::Answer(token, ticket, result),
            );
        }
    }

    fn apply(&mut self, now: u64, request: &Request) -> Answer {
        let wall = ((START + now) * 1000) as i64;
        let applied = apply_records(&mut self.store.tables(&name()), wall, request);
        match applied.expect("the records in memory are sound").reply {
            Answer::Page(page) => {
                Answer::Page(tenure_core::records::Page { epoch: self.epoch, ..page })
            }
            other => other,
        }
    }

    fn keys(&mut self, folder: &str) -> Vec<String> {
        match self.apply(0, &Request::Scan(Scan::under(&format!("queues/default/{folder}/")))) {
            Answer::Page(page) => page.records.into_iter().map(|record| record.key).collect(),
            _ => unreachable!("a scan is answered with a page"),
        }
    }
}

fn name() -> Name {
    Name::new("default").expect("a name")
}

fn now(elapsed: u64, skew: u64) -> Now {
    Now { moment: Moment::ZERO + Duration::from_millis(elapsed), wall: START + elapsed + skew }
}

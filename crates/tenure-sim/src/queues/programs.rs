//! The clients: producers, movers that pass `in` to `out` in transactions, and readers.

use std::collections::VecDeque;
use std::time::Duration;

use tenure_queue::protocol::{
    Credit, Delivery, Mode, Operation, Outcome, Parting, Posting, Refusal, Reply, SessionId,
    Subscription, SubscriptionId, Transaction, Verdict,
};
use tenure_queue::session::Session;
use tenure_queue::{Attributes, Destination, Message};

use super::audit::body;
use super::network::{Host, Line, Network};
use super::owners::Owners;
use super::{Scene, Weather};

const SUBSCRIPTION: SubscriptionId = SubscriptionId(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Producer,
    Mover,
    Reader(&'static str),
}

/// What an operation's answer will mean.
#[derive(Default)]
struct Promise {
    number: u64,
    sends: Vec<Posting>,
    acknowledges: Vec<String>,
}

pub struct Program {
    role: Role,
    name: u32,
    line: Line,
    is_relayed: bool,
    serial: u64,
    prefetched: VecDeque<Delivery>,
    in_hand: Vec<Delivery>,
    unanswered: VecDeque<Promise>,
    /// What its earlier life had sent with an id, and not heard of.
    to_repeat: Vec<Posting>,
}

fn posting(queue: &str, body: &str, attributes: Attributes<'_>) -> Posting {
    let message = Message::new(attributes, [].into_iter(), body.as_bytes()).expect("it is small");
    Posting::new(Destination::queue(queue).expect("a name"), message)
}

impl Program {
    pub fn new(scene: &mut Scene, role: Role) -> Self {
        let name = scene.rng.u32(..);
        let line = Line::new(Session::new(SessionId(name.into()), String::new()));
        let (prefetched, in_hand, unanswered, to_repeat) = Default::default();
        let is_relayed = scene.rng.bool();
        let mut program = Self {
            role,
            name,
            line,
            is_relayed,
            serial: 0,
            prefetched,
            in_hand,
            unanswered,
            to_repeat,
        };
        if role != Role::Producer {
            program.subscribe(scene);
        }
        program
    }

    pub fn is_idle(&self) -> bool {
        self.line.session.is_settled()
            && self.prefetched.is_empty()
            && self.in_hand.is_empty()
            && self.to_repeat.is_empty()
    }

    fn source(&self) -> &'static str {
        if let Role::Reader(queue) = self.role { queue } else { "in" }
    }

    fn subscribe(&mut self, scene: &mut Scene) {
        let destination = Destination::queue(self.source()).expect("a name");
        let subscription =
            Subscription { id: SUBSCRIPTION, destination, selector: None, mode: Mode::Consume };
        self.submit(Operation::Subscribe(Box::new(subscription)), Vec::new());
        self.line
            .session
            .grant(SUBSCRIPTION, Credit { messages: scene.rng.u32(1..30), bytes: 1 << 20 });
    }

    pub fn step(&mut self, scene: &mut Scene, network: &mut Network, owners: &Owners) {
        let host = if self.is_relayed { Some(Host::Relay) } else { owners.host() };
        for event in self.line.step(scene, network, host) {
            self.hear(scene, event);
        }
        if scene.weather != Weather::Gentle && self.disturb(scene, network) {
            return;
        }
        for _ in 0..scene.rng.u32(..3) {
            match self.role {
                Role::Producer => self.produce(scene),
                _ => self.consume(scene),
            }
        }
    }

    /// Returns whether it has died.
    fn disturb(&mut self, scene: &mut Scene, network: &mut Network) -> bool {
        if scene.suffers(1500, "clients that stay away") {
            self.line.hang_up(scene, network);
            self.line.away_until = scene.now + scene.rng.u64(500..3000);
        } else if scene.suffers(1500, "deaths of a client") {
            if scene.rng.bool() {
                self.line.session.close(Parting::Died);
                self.line.step(scene, network, None);
            }
            self.line.hang_up(scene, network);
            let sends = self.unanswered.drain(..).flat_map(|promise| promise.sends);
            let to_repeat = sends
                .filter(|it| it.duplicate_id.is_some())
                .chain(self.to_repeat.drain(..))
                .collect();
            *self = Self { to_repeat, ..Self::new(scene, self.role) };
            return true;
        }
        false
    }

    fn produce(&mut self, scene: &mut Scene) {
        if let Some(posting) = self.to_repeat.pop() {
            scene.count("sends repeated under a caller's id");
            return self.submit(Operation::Send(posting), Vec::new());
        } else if !scene.is_stormy() || self.unanswered.len() > 30 || scene.rng.u32(..4) > 0 {
            return;
        }
        self.serial += 1;
        let kind = ["p", "p", "p", "p", "i", "d", "n"][scene.rng.usize(..7)];
        let body = format!("{}:{}:{kind}", self.name, self.serial);
        let attributes = Attributes {
            persistent: kind != "n",
            priority: [4, 4, 4, 7][scene.rng.usize(..4)].try_into().expect("a priority"),
            key: [None, Some("a"), Some("b"), Some("c")][scene.rng.usize(..4)],
            expires: None,
        };
        let posting = Posting {
            delay: Duration::from_millis(if kind == "d" { scene.rng.u64(1..2000) } else { 0 }),
            duplicate_id: (kind == "i").then(|| body.clone()),
            ..posting(["in", "plain"][scene.rng.usize(..2)], &body, attributes)
        };
        self.submit(Operation::Send(posting), Vec::new());
    }

    fn consume(&mut self, scene: &mut Scene) {
        if let Some(delivery) = self.prefetched.pop_front() {
            self.give_credit(&delivery);
            scene.taken(self.source(), &delivery);
            self.in_hand.push(delivery);
        }
        let once_in = if self.line.session.is_open() { 4 } else { 100 };
        if self.in_hand.is_empty() || scene.rng.u32(..once_in) > 0 {
            return;
        }
        let (held, is_rough) =
            (std::mem::take(&mut self.in_hand), scene.weather != Weather::Gentle);
        let (ids, bodies) =
            (held.iter().map(|it| it.id), held.iter().map(body).collect::<Vec<_>>());
        if is_rough && scene.suffers(8, "failed deliveries") {
            let verdict = [Verdict::Nack, Verdict::Retry, Verdict::Release][scene.rng.usize(..3)];
            self.submit(Operation::Settle(verdict, ids.collect()), Vec::new());
            let unseen = std::mem::take(&mut self.prefetched);
            unseen.iter().for_each(|delivery| self.give_credit(delivery));
            self.submit(
                Operation::Settle(Verdict::Unseen, unseen.iter().map(|it| it.id).collect()),
                Vec::new(),
            );
        } else if self.role == Role::Mover {
            self.serial += 1;
            let pass = |body| {
                posting(
                    "out",
                    &format!("{body}>{}.{}", self.name, self.serial),
                    Attributes::default(),
                )
            };
            let (sends, settlements) =
                (bodies.iter().map(pass).collect(), ids.map(|id| (Verdict::Ack, id)).collect());
            self.submit(
                Operation::Transaction(Box::new(Transaction { sends, settlements })),
                bodies,
            );
        } else {
            self.submit(Operation::Settle(Verdict::Ack, ids.collect()), bodies);
        }
    }

    fn give_credit(&mut self, delivery: &Delivery) {
        self.line
            .session
            .grant(SUBSCRIPTION, Credit { messages: 1, bytes: delivery.message.size() as u32 });
    }

    fn submit(&mut self, operation: Operation, acknowledges: Vec<String>) {
        let sends = operation.postings().to_vec();
        let number = self.line.session.submit(operation);
        self.unanswered.push_back(Promise { number, sends, acknowledges });
    }

    fn hear(&mut self, scene: &mut Scene, event: Reply) {
        match event {
            Reply::Delivery(delivery) => self.prefetched.push_back(delivery),
            Reply::Confirmed(number) => self.answer(scene, number, None),
            Reply::Answered(number, outcome) => self.answer(scene, number, Some(outcome)),
            Reply::Opened { revoked, .. } => {
                if !self.in_hand.is_empty() {
                    scene.count("replays with an open transaction");
                }
                let is_revoked = |delivery: &Delivery| revoked.contains(&delivery.id);
                let mut unsettled = self.prefetched.iter().chain(&self.in_hand);
                let taken = unsettled.find(|it| is_revoked(it) && !it.id.fleeting).map(body);
                scene.require(scene.weather != Weather::Gentle || taken.is_none(), || {
                    format!("{taken:?} is revoked")
                });
                let (dropped, kept): (VecDeque<_>, _) =
                    self.prefetched.drain(..).partition(is_revoked);
                dropped.iter().for_each(|delivery| self.give_credit(delivery));
                self.prefetched = kept;
            }
            other => scene.require(false, || format!("a {:?} is told {other:?}", self.role)),
        }
    }

    fn answer(&mut self, scene: &mut Scene, last: u64, outcome: Option<Outcome>) {
        while let Some(promise) = self.unanswered.pop_front_if(|promise| promise.number <= last) {
            let sent = promise
                .sends
                .iter()
                .map(|it| (it.destination.name(), String::from_utf8_lossy(it.message.body())));
            match (outcome.filter(|_| promise.number == last), scene.weather) {
                (None, _) => {
                    sent.for_each(|(queue, body)| scene.confirmed(queue, &body));
                    promise
                        .acknowledges
                        .iter()
                        .for_each(|body| scene.acknowledged(self.source(), body));
                }
                (Some(Outcome::Refused(Refusal::Revoked)), Weather::Rough | Weather::Forgetful) => {
                    scene.count("transactions refused for a revoked message");
                    sent.for_each(|(_, body)| scene.barred(&body));
                }
                (Some(Outcome::Refused(Refusal::Forgotten)), Weather::Forgetful) => {
                    if promise.number == 1 && self.role != Role::Producer {
                        self.subscribe(scene);
                    }
                }
                (Some(other), _) => {
                    scene.require(false, || format!("a {:?} is answered {other:?}", self.role))
                }
            }
        }
    }
}

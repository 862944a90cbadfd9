//! One broker, its store and some sessions, with nothing between them.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure_core::basis::{StoreError, StoreErrorKind};
use tenure_core::records::{self, Answer, Commit, Record, Scan, Write};
use tenure_core::rules::{MemoryState, apply_records};
use tenure_core::{Moment, Name};
use tenure_queue::broker::{Broker, BrokerSettings, Charter, LinkId, Now};
use tenure_queue::protocol::*;
use tenure_queue::session::Session;
use tenure_queue::{Attributes, Destination, Group, Message};

pub const START: u64 = 1_800_000_000_000;

pub struct Rig {
    pub broker: Broker,
    pub store: MemoryState,
    pub settings: BrokerSettings,
    pub clients: Vec<Client>,
    pub troubles: Vec<String>,
    pub store_is_down: bool,
    /// The next commit applies, and its answer is lost.
    pub loses_answer: bool,
    pub commits: Vec<Commit>,
    pub bytes_read: usize,
    token: i64,
    elapsed: u64,
    links: u64,
}

pub struct Client {
    pub session: Session,
    pub link: Option<LinkId>,
    pub deliveries: Vec<Delivery>,
    pub outcomes: BTreeMap<u64, Outcome>,
    pub heard: u64,
    pub revoked: Vec<DeliveryId>,
    pub ended: Vec<Option<Refusal>>,
    pub closed: Option<Closure>,
    subscriptions: u32,
}

pub fn place(text: &str) -> Destination {
    text.parse().unwrap_or_else(|_| Destination::queue(text).unwrap())
}

pub fn posting(to: &str, body: &str, attributes: Attributes<'_>) -> Posting {
    Posting::new(place(to), Message::new(attributes, [].into_iter(), body.as_bytes()).unwrap())
}

pub fn plain(to: &str, body: &str) -> Posting {
    posting(to, body, Attributes::default())
}

pub fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|it| str::from_utf8(it.message.body()).unwrap()).collect()
}

pub fn refused(refusal: Refusal) -> Option<Outcome> {
    Some(Outcome::Refused(refusal))
}

fn broker(token: i64, settings: BrokerSettings) -> Broker {
    let (group, lease, token) =
        (Group::default(), Name::new("group").unwrap(), token.try_into().unwrap());
    Broker::new(Charter::new(group, lease, token, settings))
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut BrokerSettings)) -> Self {
        let mut settings = BrokerSettings::default();
        change(&mut settings);
        Self {
            broker: broker(1, settings),
            store: MemoryState::default(),
            settings,
            clients: Vec::new(),
            troubles: Vec::new(),
            store_is_down: false,
            loses_answer: false,
            commits: Vec::new(),
            bytes_read: 0,
            token: 1,
            elapsed: 0,
            links: 0,
        }
    }

    pub fn client(&mut self) -> usize {
        self.client_of("")
    }

    pub fn client_of(&mut self, user: &str) -> usize {
        self.adopt(Session::new(SessionId(self.clients.len() as u128 + 1), user.to_owned()))
    }

    pub fn adopt(&mut self, session: Session) -> usize {
        let (link, deliveries, outcomes, heard, revoked, ended, closed, subscriptions) =
            Default::default();
        self.clients.push(Client {
            session,
            link,
            deliveries,
            outcomes,
            heard,
            revoked,
            ended,
            closed,
            subscriptions,
        });
        self.connect(self.clients.len() - 1);
        self.clients.len() - 1
    }

    pub fn connect(&mut self, client: usize) {
        self.links += 1;
        self.clients[client].link = Some(LinkId(self.links));
        self.clients[client].session.handle_connected();
        self.settle();
    }

    pub fn cut(&mut self, client: usize) {
        self.clients[client].link.take().into_iter().for_each(|it| self.broker.handle_gone(it));
        self.clients[client].session.handle_disconnected();
    }

    /// Another owner takes over, and no client has come back yet.
    pub fn crash(&mut self) {
        (0..self.clients.len()).for_each(|client| self.cut(client));
        self.token += 1;
        self.broker = broker(self.token, self.settings);
        self.settle();
    }

    pub fn move_group(&mut self) {
        self.broker.resign();
        self.settle();
        assert!(self.broker.poll_ending().is_some());
        self.crash();
    }

    pub fn close(&mut self, client: usize, parting: Parting) {
        self.clients[client].session.close(parting);
        self.settle();
        assert_eq!(self.clients[client].closed, Some(Closure::Done));
    }

    pub fn submit(&mut self, client: usize, operation: Operation) -> u64 {
        while !self.clients[client].session.has_room() {
            self.settle();
        }
        self.clients[client].session.submit(operation)
    }

    /// Has an operation answered.
    pub fn apply(&mut self, client: usize, operation: Operation) -> Option<Outcome> {
        let number = self.submit(client, operation);
        self.settle();
        assert_eq!(self.clients[client].heard, number, "it is not answered");
        self.clients[client].outcomes.remove(&number)
    }

    pub fn post(&mut self, client: usize, posting: Posting) {
        assert_eq!(self.apply(client, Operation::Send(posting)), None);
    }

    pub fn send(&mut self, client: usize, to: &str, bodies: &[&str]) {
        bodies.iter().for_each(|body| _ = self.submit(client, Operation::Send(plain(to, body))));
        self.settle();
    }

    /// Sends `count` numbered messages of `size` bytes.
    pub fn flood(&mut self, client: usize, to: &str, count: usize, size: usize) {
        for number in 0..count {
            self.submit(client, Operation::Send(plain(to, &format!("{number:0size$}"))));
        }
        self.settle();
    }

    pub fn subscribe(&mut self, client: usize, from: &str, credit: u32) -> SubscriptionId {
        self.subscribe_with(client, from, credit, Mode::Consume, None).unwrap()
    }

    pub fn subscribe_with(
        &mut self,
        client: usize,
        from: &str,
        credit: u32,
        mode: Mode,
        selector: Option<&str>,
    ) -> Result<SubscriptionId, Outcome> {
        self.clients[client].subscriptions += 1;
        let id = SubscriptionId(self.clients[client].subscriptions);
        let (destination, selector) = (place(from), selector.map(str::to_owned));
        let subscription = Subscription { id, destination, selector, mode };
        self.apply(client, Operation::Subscribe(Box::new(subscription))).map_or(Ok(()), Err)?;
        self.grant(client, id, credit);
        Ok(id)
    }

    pub fn grant(&mut self, client: usize, id: SubscriptionId, messages: u32) {
        self.clients[client].session.grant(id, Credit { messages, bytes: u32::MAX });
        self.settle();
    }

    pub fn take(&mut self, client: usize) -> Vec<Delivery> {
        std::mem::take(&mut self.clients[client].deliveries)
    }

    pub fn judge(&mut self, client: usize, verdict: Verdict, deliveries: &[Delivery]) {
        let ids = deliveries.iter().map(|delivery| delivery.id).collect();
        assert_eq!(self.apply(client, Operation::Settle(verdict, ids)), None);
    }

    /// All that a new consumer gets and acknowledges, until it gets no more.
    pub fn drain(&mut self, from: &str) -> Vec<Delivery> {
        let (client, mut all) = (self.client(), Vec::new());
        let id = self.subscribe(client, from, 1000);
        while let some @ [_, ..] = &self.take(client)[..] {
            self.judge(client, Verdict::Ack, some);
            self.grant(client, id, some.len() as u32);
            all.extend_from_slice(some);
        }
        self.close(client, Parting::Orderly);
        all
    }

    pub fn status(&self, of: &str) -> QueueStatus {
        self.broker.statuses().unwrap().into_iter().find(|it| it.destination == place(of)).unwrap()
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.elapsed + time.as_millis() as u64;
        while self.elapsed < end {
            self.elapsed =
                end.min(self.elapsed + if end - self.elapsed > 60_000 { 250 } else { 10 });
            self.settle();
        }
    }

    pub fn now(&self) -> Now {
        let moment = Moment::ZERO + Duration::from_millis(self.elapsed);
        Now { moment, wall: START + self.elapsed }
    }

    /// Runs until nothing more happens without the passing of time.
    pub fn settle(&mut self) {
        for rounds in 0.. {
            assert!(rounds < 100_000, "the broker never rests");
            let mut is_busy = false;
            for client in &mut self.clients {
                while let Some((link, request)) =
                    client.link.and_then(|it| Some((it, client.session.poll_request()?)))
                {
                    self.broker.handle_request(link, request);
                }
            }
            self.broker.advance(self.now());
            while let Some((link, reply)) = self.broker.poll_reply() {
                is_busy = true;
                self.clients
                    .iter_mut()
                    .find(|it| it.link == Some(link))
                    .into_iter()
                    .for_each(|it| it.hear(reply.clone()));
            }
            self.troubles.extend(std::iter::from_fn(|| self.broker.poll_trouble()));
            if self.broker.poll_ending().is_some() {
                return;
            } else if let Some(call) = self.broker.poll_call(self.now()) {
                let result = self.answer(call.request);
                self.broker.handle_answer(self.now(), call.ticket, result);
            } else if !is_busy {
                return;
            }
        }
    }

    fn answer(&mut self, mut request: records::Request) -> Result<Answer, StoreError> {
        request.check().unwrap();
        if self.store_is_down {
            return Err(StoreError::new(StoreErrorKind::Unreachable, "down"));
        }
        if let records::Request::Commit(commit) = &mut request {
            assert_eq!(commit.fence.take().map(|fence| fence.1.get()), Some(self.token));
            self.commits.push(commit.clone());
        }
        match self.request(&request) {
            Answer::Committed(_) if std::mem::take(&mut self.loses_answer) => {
                Err(StoreError::timed_out())
            }
            answer => {
                if let Answer::Page(page) = &answer {
                    self.bytes_read += page.records.iter().map(|it| it.value.len()).sum::<usize>();
                }
                Ok(answer)
            }
        }
    }

    pub fn request(&mut self, request: &records::Request) -> Answer {
        let wall = self.now().wall as i64 * 1000;
        let tables = &mut self.store.tables(&Name::new("default").unwrap());
        apply_records(tables, wall, request).unwrap().reply
    }

    /// The group's records whose keys go on with `prefix`.
    pub fn records(&mut self, prefix: &str) -> Vec<Record> {
        let (mut next, mut all) =
            (Some(Scan::under(&format!("queues/default/{prefix}"))), Vec::new());
        while let Some(scan) = next {
            let Answer::Page(page) = self.request(&records::Request::Scan(scan.clone())) else {
                panic!()
            };
            next = scan.rest(&page);
            all.extend(page.records);
        }
        all
    }

    pub fn stored_bytes(&mut self, prefix: &str) -> usize {
        self.records(prefix).iter().map(|record| record.value.len()).sum()
    }

    pub fn write(&mut self, write: Write) {
        self.request(&records::Request::Commit(Commit {
            writes: vec![write],
            ..Commit::default()
        }));
    }
}

impl Client {
    fn hear(&mut self, reply: Reply) {
        self.session.handle_reply(reply);
        while let Some(event) = self.session.poll_event() {
            match event {
                Reply::Opened { revoked, .. } => self.revoked.extend(revoked),
                Reply::Confirmed(number) => self.heard = number,
                Reply::Answered(number, outcome) => {
                    self.heard = number;
                    self.outcomes.insert(number, outcome);
                }
                Reply::Delivery(delivery) => self.deliveries.push(delivery),
                Reply::Ended(_, cause) => self.ended.push(cause),
                Reply::Report(_) => {}
                Reply::Closed(closure) => self.closed = Some(closure),
            }
        }
    }
}

//! Links that keep order but may be slow or cut, and the entry nodes that relay sessions.

use std::collections::{BTreeMap, VecDeque};

use tenure_queue::broker::LinkId;
use tenure_queue::protocol::{Reply, Request};
use tenure_queue::session::Session;

use super::Scene;
use super::owners::Owners;

/// The longest that either end takes to notice a cut, in milliseconds.
const NOTICE: u64 = 500;

/// Who answers a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Owner(i64),
    Relay,
}

struct Link {
    host: Host,
    requests: VecDeque<(u64, Request)>,
    replies: VecDeque<(u64, Reply)>,
    /// When the session, and when the host, will find it gone.
    ends: (Option<u64>, Option<u64>),
    is_hosted: bool,
}

#[derive(Default)]
pub struct Network {
    links: BTreeMap<LinkId, Link>,
    last: u64,
    relays: BTreeMap<LinkId, (Line, bool)>,
}

/// A session with its link.
pub struct Line {
    pub session: Session,
    link: Option<LinkId>,
    /// It does not dial before this.
    pub away_until: u64,
}

fn due<T>(queue: &mut VecDeque<(u64, T)>, now: u64) -> Vec<T> {
    std::iter::from_fn(|| queue.pop_front_if(|it| it.0 <= now).map(|it| it.1)).collect()
}

impl Network {
    /// Loses some of what is on its way, and each end notices in its own time.
    pub fn cut(&mut self, scene: &mut Scene, id: LinkId) {
        let Some(link) = self.links.get_mut(&id).filter(|link| link.ends.0.is_none()) else {
            return;
        };
        link.requests.truncate(scene.rng.usize(..=link.requests.len()));
        link.replies.truncate(scene.rng.usize(..=link.replies.len()));
        let mut later = || Some(scene.now + scene.rng.u64(..NOTICE));
        link.ends = (later(), later());
    }

    /// The links of `host`, with the requests that have arrived, and whether each is gone.
    pub fn accept(&mut self, now: u64, host: Host) -> Vec<(LinkId, Vec<Request>, bool)> {
        self.links.retain(|_, link| link.is_hosted || link.ends.0.is_some_and(|at| at > 0));
        let own = self.links.iter_mut().filter(|(_, link)| link.host == host && link.is_hosted);
        own.map(|(&id, link)| {
            link.is_hosted = link.ends.1.is_none_or(|at| now < at);
            (id, due(&mut link.requests, now), !link.is_hosted)
        })
        .collect()
    }

    pub fn reply(&mut self, scene: &mut Scene, id: LinkId, reply: Reply) {
        let Some(link) = self.links.get_mut(&id).filter(|link| link.ends.0.is_none()) else {
            return;
        };
        let at = scene.now + scene.rng.u64(..20);
        if matches!(reply, Reply::Closed(_)) {
            link.ends = (Some(scene.now + 60), Some(scene.now));
        }
        link.replies.push_back((at, reply));
    }

    /// The host is no more.
    pub fn abandon(&mut self, scene: &mut Scene, host: Host) {
        let own = self.links.iter_mut().filter(|(_, link)| link.host == host);
        let ids: Vec<_> = own.map(|(&id, link)| (link.is_hosted = false, id).1).collect();
        ids.into_iter().for_each(|id| self.cut(scene, id));
    }

    pub fn step_relays(&mut self, scene: &mut Scene, owners: &Owners) {
        if scene.suffers(600, "deaths of an entry node") {
            self.abandon(scene, Host::Relay);
            std::mem::take(&mut self.relays)
                .into_values()
                .for_each(|mut it| it.0.hang_up(scene, self));
        }
        for (id, requests, is_gone) in self.accept(scene.now, Host::Relay) {
            let mut relay = self.relays.remove(&id);
            for request in requests {
                match (request, &mut relay) {
                    (Request::Open(open), _) => {
                        relay = Some((Line::new(Session::relay(*open)), false))
                    }
                    (Request::Apply(number, operation), Some((line, _))) => {
                        let given = line.session.submit(operation);
                        scene.require(given == number, || {
                            format!("a relay numbers {number} as {given}")
                        });
                    }
                    (Request::Credit(id, credit), Some((line, _))) => {
                        line.session.grant(id, credit)
                    }
                    (Request::Close(parting), Some((line, _))) => line.session.close(parting),
                    _ => {}
                }
            }
            let Some((mut line, mut has_opened)) = relay else { continue };
            if is_gone {
                line.hang_up(scene, self);
                continue;
            }
            for event in line.step(scene, self, owners.host()) {
                let reply = match event {
                    Reply::Opened { .. } if std::mem::replace(&mut has_opened, true) => continue,
                    reply => reply,
                };
                self.reply(scene, id, reply);
            }
            self.relays.insert(id, (line, has_opened));
        }
    }
}

impl Line {
    pub fn new(session: Session) -> Self {
        Self { session, link: None, away_until: 0 }
    }

    pub fn hang_up(&mut self, scene: &mut Scene, network: &mut Network) {
        self.session.handle_disconnected();
        let Some(id) = self.link.take() else { return };
        network.cut(scene, id);
        // Nobody looks at this end again.
        network.links.entry(id).and_modify(|link| link.ends.0 = Some(0));
    }

    /// Dials `host` if it has no link, and passes on what there is.
    pub fn step(
        &mut self,
        scene: &mut Scene,
        network: &mut Network,
        host: Option<Host>,
    ) -> Vec<Reply> {
        if let (None, Some(host), true) = (self.link, host, self.away_until <= scene.now) {
            network.last += 1;
            let (requests, replies, ends) = Default::default();
            network.links.insert(
                LinkId(network.last),
                Link { host, requests, replies, ends, is_hosted: true },
            );
            self.link = Some(LinkId(network.last));
            self.session.handle_connected();
        }
        let Some(id) = self.link else { return Vec::new() };
        // Not while it is coming back from the last, or no window would be long enough.
        if self.session.is_open() && scene.suffers(500, "cut links") {
            network.cut(scene, id);
        }
        let link = network.links.get_mut(&id).expect("a link is kept until its session hangs up");
        due(&mut link.replies, scene.now).into_iter().for_each(|it| self.session.handle_reply(it));
        while let Some(request) = self.session.poll_request() {
            if link.ends.0.is_none() {
                link.requests.push_back((scene.now + scene.rng.u64(..20), request));
            }
        }
        if link.ends.0.is_some_and(|at| at <= scene.now) {
            self.hang_up(scene, network);
        }
        std::iter::from_fn(|| self.session.poll_event()).collect()
    }
}

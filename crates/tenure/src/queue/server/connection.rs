//! One connection, from its first byte to the conversation that its CONNECT asks for.

use std::sync::Arc;
use std::time::Duration;

use tenure_queue::Group;
use tenure_queue::limits::BODY_BYTES;
use tenure_queue::protocol::{Closure, Reply};
use tenure_queue::stomp::front::{self, Front, Visitor};
use tenure_queue::stomp::resuming::{self, Challenge, Hello, Nonce, Rejection, Role, Welcome};
use tenure_queue::stomp::{Frame, FrameWriter, HeartBeat, Pulse, Relay, Version};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::Shared;
use super::admission::Identity;
use super::backend::{Backend, Entry, random};
use super::resuming::{Forwarded, Resuming};
use super::stock::Stock;
use super::transport::Transport;
use super::wire::{Cause, Conversation, PARTING_TIME, Wire};
use crate::queue::dial::Credentials;

/// How long a client has for its handshakes and its CONNECT.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long the proxy keeps a new client waiting while no server answers.
const PROXY_PATIENCE: Duration = Duration::from_secs(30);
/// The most that a stranger's frame may have in its body.
const GREETING_BYTES: usize = 1024;
const WRONG_LOGIN: &str = "the login or the passcode is wrong";

pub(super) struct Connection {
    pub shared: Arc<Shared>,
    pub backend: Backend,
    /// One of the listener's places, or else of the few for nodes and for those to be refused.
    pub place: Result<OwnedSemaphorePermit, OwnedSemaphorePermit>,
    /// Stock clients go first when the listener stops, and the others last.
    pub first: watch::Receiver<bool>,
    pub last: watch::Receiver<bool>,
}

/// What a CONNECT frame says.
struct Greeting {
    version: Version,
    heart_beat: HeartBeat,
    login: Option<(String, String)>,
    client_id: Option<String>,
    hello: Option<Hello>,
}

/// Why a connection is not let in.
enum Refused {
    /// There is nobody to tell.
    Gone,
    Version,
    Because(Rejection, String),
    NotOwner,
}

struct Admitted {
    talk: Box<dyn Conversation>,
    identity: Identity,
}

fn violation(cause: impl ToString) -> Refused {
    Refused::Because(Rejection::Violation, cause.to_string())
}

impl Greeting {
    fn read(frame: &Frame<'_>) -> Result<Self, Refused> {
        if !matches!(frame.command, "CONNECT" | "STOMP") {
            return Err(violation("the first frame must be CONNECT or STOMP"));
        }
        let version = Version::negotiate(frame.header("accept-version")).ok_or(Refused::Version)?;
        let heart_beat = frame.header("heart-beat").filter(|_| version > Version::V1_0);
        let heart_beat = HeartBeat::parse(heart_beat.unwrap_or("0,0")).ok_or_else(|| {
            violation("the heart-beat header must be two numbers, as in 1000,1000")
        })?;
        // The version was not known when the frame was read.
        let text = |name| {
            let value = frame.header(name)?;
            Some(if version == Version::V1_0 { value.trim() } else { value }.to_owned())
        };
        Ok(Self {
            version,
            heart_beat,
            login: text("login").map(|login| (login, text("passcode").unwrap_or_default())),
            client_id: text("client-id").filter(|id| !id.is_empty()),
            hello: Hello::read(frame).map_err(violation)?,
        })
    }
}

impl Refused {
    fn write(self, greeting: Option<&Greeting>, out: &mut Vec<u8>) {
        match self {
            Self::Gone => {}
            Self::Version => FrameWriter::new(out, Version::V1_0, "ERROR")
                .header("version", "1.0,1.1,1.2")
                .header("message", "the supported versions of STOMP are 1.0, 1.1 and 1.2")
                .end(),
            Self::Because(rejection, cause) if greeting.is_some_and(|it| it.hello.is_some()) => {
                resuming::write_error(out, rejection, &cause);
            }
            Self::Because(_, cause) => {
                let version = greeting.map_or(Version::V1_0, |it| it.version);
                front::write_error(out, version, &cause, None);
            }
            Self::NotOwner => resuming::write_reply(out, &Reply::Closed(Closure::Moved)),
        }
    }
}

impl Connection {
    pub async fn serve(self, tcp: TcpStream) {
        let time = if self.place.is_ok() { CONNECT_TIME } else { PARTING_TIME };
        let (deadline, admission) = (Instant::now() + time, self.shared.admission.borrow().clone());
        let Ok(Ok(transport)) = timeout_at(deadline, Transport::accept(tcp, &admission)).await
        else {
            return;
        };
        let mut wire = Wire::new(transport);
        wire.buffers.input.set_body_limit(GREETING_BYTES);
        let greeting = match self.next_frame(&mut wire, deadline, Greeting::read).await {
            Ok(greeting) => greeting,
            Err(refused) => {
                refused.write(None, &mut wire.buffers.out);
                return wire.close().await;
            }
        };
        match self.admit(&mut wire, &greeting, deadline).await {
            Ok(admitted) => self.converse(wire, greeting, admitted).await,
            Err(refused) => {
                refused.write(Some(&greeting), &mut wire.buffers.out);
                wire.close().await;
            }
        }
    }

    async fn converse(self, mut wire: Wire, greeting: Greeting, mut admitted: Admitted) {
        let Self { shared, place, first, last, .. } = self;
        let is_node = matches!(greeting.hello, Some(Hello { role: Some((Role::Node, _)), .. }));
        // A node's link is for a client that has been counted where it came in.
        let _place = place.ok().filter(|_| !is_node);
        let mut stopping = Some(first).filter(|_| greeting.hello.is_none()).unwrap_or(last);
        let mut admission = shared.admission.subscribe();
        let interruption = async {
            let identity = &admitted.identity;
            tokio::select! {
                _ = stopping.wait_for(|is_stopping| *is_stopping) => Cause::Stopping,
                _ = admission.wait_for(|it| !it.still_admits(identity)) => Cause::UserChanged,
            }
        };
        wire.buffers.input.set_version(greeting.version);
        wire.buffers.input.set_body_limit(BODY_BYTES);
        wire.run(&mut *admitted.talk, greeting.heart_beat, interruption).await;
    }

    async fn next_frame<T>(
        &self,
        wire: &mut Wire,
        deadline: Instant,
        read: impl FnOnce(&Frame<'_>) -> Result<T, Refused>,
    ) -> Result<T, Refused> {
        loop {
            if let Some(frame) = wire.buffers.input.next_frame().map_err(violation)? {
                return read(&frame);
            }
            let step = async { wire.flush().await.and(wire.read().await) };
            match timeout_at(deadline, step).await {
                // A timeout lets a future that is always ready go on.
                Ok(Ok(())) if Instant::now() < deadline => {}
                Ok(Err(_)) => return Err(Refused::Gone),
                _ => {
                    self.check_place()?;
                    return Err(violation(format!("no CONNECT came within {CONNECT_TIME:?}")));
                }
            }
        }
    }

    fn check_place(&self) -> Result<(), Refused> {
        let full = || format!("there are {} connections already", self.shared.max_connections);
        self.place.as_ref().map(drop).map_err(|_| Refused::Because(Rejection::Busy, full()))
    }

    fn identify(&self, greeting: &Greeting) -> Result<Identity, Refused> {
        self.check_place()?;
        let (login, passcode) = greeting.login.clone().unwrap_or_default();
        let identity = self.shared.admission.borrow().identify(&login, &passcode);
        identity.ok_or_else(|| Refused::Because(Rejection::Credentials, WRONG_LOGIN.to_owned()))
    }

    /// Writes CONNECTED, and says what is to follow.
    async fn admit(
        &self,
        wire: &mut Wire,
        greeting: &Greeting,
        deadline: Instant,
    ) -> Result<Admitted, Refused> {
        let Some(Hello { group, role }) = &greeting.hello else {
            return self.admit_stock(greeting, &mut wire.buffers.out).await;
        };
        let Backend::Node(entry) = &self.backend else {
            return Err(violation("this is a proxy for stock clients; connect to a node"));
        };
        let heart_beat = Pulse::answer(greeting.heart_beat);
        let identity = match *role {
            None => self.identify(greeting)?,
            Some(claim) => self.challenge(wire, entry, group, claim, heart_beat, deadline).await?,
        };
        if let Some((Role::Node, _)) = role {
            let link = entry.groups.own(group).await.ok_or(Refused::NotOwner)?;
            return Ok(Admitted { talk: Box::new(Forwarded::new(link)), identity });
        }
        entry.groups.refresh().await;
        let (servers, changes) = entry.servers(group.clone());
        let out = &mut wire.buffers.out;
        match role {
            None => resuming::write_connected(out, heart_beat, Welcome::Servers(&servers)),
            Some(_) => resuming::write_servers(out, &servers),
        }
        let (user, rights) = identity.standing();
        let dial = entry.dial(group.clone(), false);
        let talk = Box::new(Resuming::new(Relay::new(user, rights), dial, changes));
        Ok(Admitted { talk, identity })
    }

    async fn challenge(
        &self,
        wire: &mut Wire,
        entry: &Entry,
        group: &Group,
        (role, client): (Role, Nonce),
        heart_beat: HeartBeat,
        deadline: Instant,
    ) -> Result<Identity, Refused> {
        if role != Role::Node {
            self.check_place()?;
        }
        let (secret, address) = (&entry.groups.secret(), &entry.address);
        let challenge = Challenge { secret, role, group, address, client, server: random() };
        resuming::write_connected(
            &mut wire.buffers.out,
            heart_beat,
            Welcome::Challenge(&challenge),
        );
        let is_met = self.next_frame(wire, deadline, |frame| Ok(challenge.is_met_by(frame))).await;
        match is_met {
            Ok(true) => Ok(Identity::Insider),
            Ok(false) => Err(Refused::Because(Rejection::Credentials, "the proof is wrong".into())),
            // A node that is merely slow is to try again.
            Err(_) => Err(Refused::Gone),
        }
    }

    async fn admit_stock(
        &self,
        greeting: &Greeting,
        out: &mut Vec<u8>,
    ) -> Result<Admitted, Refused> {
        let identity = self.identify(greeting)?;
        let mut backend = self.backend.clone();
        if let Backend::Proxy(dialler) = &mut backend {
            let login = |(user, password)| Credentials::Login { user, password };
            *dialler =
                dialler.with_credentials(greeting.login.clone().map_or(Credentials::None, login));
            let silent = |_| violation(format!("no server has answered for {PROXY_PATIENCE:?}"));
            timeout(PROXY_PATIENCE, dialler.check()).await.map_err(silent)?.map_err(violation)?;
        }
        let Greeting { version, heart_beat, .. } = *greeting;
        let heart_beat = (version > Version::V1_0).then(|| Pulse::answer(heart_beat).to_string());
        FrameWriter::new(out, version, "CONNECTED")
            .header("version", version.as_str())
            .header("server", concat!("tenure/", env!("CARGO_PKG_VERSION")))
            .header("session", &format!("{:032x}", random()))
            .optional("heart-beat", heart_beat.as_deref())
            .end();
        let (user, rights) = identity.standing();
        let visitor =
            Visitor { version, client_id: greeting.client_id.clone(), rights, seed: random() };
        let talk = Box::new(Stock::new(Front::new(visitor), backend.opener(user)));
        Ok(Admitted { talk, identity })
    }
}

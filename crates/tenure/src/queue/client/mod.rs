//! The client. Its sessions run on a thread of their own, so that neither a busy application nor
//! a flood of messages makes anybody miss a heartbeat.

mod calls;
mod consumer;
mod delivery;
mod draft;
mod error;
mod events;
mod inbox;
mod line;
mod manage;
mod options;
mod transaction;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tenure_queue::protocol::Operation;
use tenure_queue::{Destination, Group};
use tokio::runtime::Handle;

pub use self::calls::Confirmation;
use self::calls::Job;
pub use self::consumer::{Browser, Consumer};
pub use self::delivery::{Delivery, Envelope};
pub use self::draft::Draft;
pub use self::error::ClientError;
use self::error::Result;
use self::events::Hub;
pub use self::events::{ClientEvent, ClientEvents};
use self::line::{Line, Remote};
pub use self::manage::Place;
pub use self::options::{ClientOptions, ConsumerOptions};
pub use self::transaction::Transaction;
use super::dial::{Dialler, host_of};
use crate::lock;
use crate::store::{CONNECT_TIME, start_thread};

static BACKGROUND: LazyLock<Handle> = LazyLock::new(|| start_thread("tenure-client"));

/// A longer timeout is the same as none, and could overflow a clock.
const FOREVER: Duration = Duration::from_secs(1 << 30);

/// Sends to and receives from a cluster's queues, whichever of its nodes fail meanwhile.
///
/// Clones share everything. Call [`Client::close`] before the program exits. When the last clone is
/// dropped instead, what was sent is finished in the background, and consumers go on.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    dialler: Dialler,
    timeout: Duration,
    hub: Arc<Hub>,
    /// The session that sends to each group.
    senders: Mutex<BTreeMap<Group, Arc<Line>>>,
    /// Every session, until the client is closed.
    sessions: Mutex<Option<Vec<Remote>>>,
}

impl Client {
    /// Makes a client, and waits up to 10 seconds for one of the nodes to accept its credentials.
    ///
    /// Dropping the future changes nothing.
    pub async fn connect(options: ClientOptions) -> Result<Self> {
        let client = Self::new(options)?;
        client.check().await.and(Ok(client))
    }

    /// Waits as [`Client::connect`] does. Dropping the future changes nothing.
    pub async fn check(&self) -> Result<()> {
        let (dialler, time) = (self.0.dialler.clone(), self.0.timeout.min(CONNECT_TIME));
        let check = async move {
            let trail = Mutex::default();
            match tokio::time::timeout(time, dialler.check_leaving(&trail)).await {
                Ok(checked) => Ok(checked?),
                Err(_) => Err(ClientError::TimedOut(lock(&trail).fault.take())),
            }
        };
        BACKGROUND.spawn(check).await.expect("dialling does not panic")
    }

    /// Makes a client that connects when it is first used, so the cluster may be down for now.
    pub fn new(ClientOptions { servers, access, policy, timeout }: ClientOptions) -> Result<Self> {
        Ok(Self::with(Dialler::new(checked(servers)?, access, policy), timeout.min(FOREVER)))
    }

    fn with(dialler: Dialler, timeout: Duration) -> Self {
        let (senders, sessions) = (Mutex::default(), Mutex::new(Some(Vec::new())));
        Self(Arc::new(Shared { dialler, timeout, hub: Arc::default(), senders, sessions }))
    }

    /// A client like this one that shares no connection with it. A client's sends to a group are
    /// stored in order, so one that waits for room in a full queue holds up those after it.
    pub fn separate(&self) -> Self {
        Self::with(self.0.dialler.clone(), self.0.timeout)
    }

    /// The nodes that it was given, and then the others that the cluster has named.
    pub fn servers(&self) -> Vec<String> {
        self.0.dialler.servers()
    }

    /// Replaces the nodes that it was given, as when all of them have moved at once.
    pub fn set_servers(&self, servers: Vec<String>) -> Result<()> {
        checked(servers).map(|servers| self.0.dialler.configure(servers))
    }

    /// Its connections and failovers from now on.
    pub fn events(&self) -> ClientEvents {
        self.0.hub.listen()
    }

    /// Sends a message, and returns when the store has it. It is stored once, however often the
    /// client has to say it.
    ///
    /// If the future is dropped, the message may still be sent.
    pub async fn send<'a>(&self, to: &Destination, message: impl Into<Draft<'a>>) -> Result<()> {
        self.enqueue(to, message).await?.await
    }

    /// Sends a message, and waits only while too many are unconfirmed. Await the result later, or
    /// drop it and call [`Client::flush`].
    ///
    /// If the future is dropped, the message may still be sent.
    pub async fn enqueue<'a>(
        &self,
        to: &Destination,
        message: impl Into<Draft<'a>>,
    ) -> Result<Confirmation> {
        let job = Job::Apply(Operation::Send(message.into().post(to)?));
        self.sender(to.group_name())?.admit(job).await
    }

    /// Waits for every send and acknowledgement so far. It fails with the first failure, since the
    /// last flush, of one whose [`Confirmation`] was dropped.
    ///
    /// Dropping the future changes nothing.
    pub async fn flush(&self) -> Result<()> {
        let sessions = lock(&self.0.sessions).clone().unwrap_or_default();
        join_all(sessions.iter().filter_map(Remote::flush)).await;
        self.0.hub.take_unheard()
    }

    /// Starts a transaction. Nothing of it leaves this process before its commit.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self.clone())
    }

    /// Finishes as [`Client::flush`] does, and ends every session. Deliveries that are unsettled go
    /// back to their queues, and later calls fail with [`ClientError::Closed`].
    ///
    /// If the future is dropped, that goes on in the background.
    pub async fn close(&self) -> Result<()> {
        let sessions = lock(&self.0.sessions).take().unwrap_or_default();
        join_all(sessions.iter().filter_map(Remote::close)).await;
        self.0.hub.take_unheard()
    }

    /// A new session.
    fn open(&self, group: Group) -> Result<Arc<Line>> {
        let Shared { dialler, timeout, hub, sessions, .. } = &*self.0;
        let dial = dialler.traced(group.clone());
        let mut sessions = lock(sessions);
        let sessions = sessions.as_mut().ok_or(ClientError::Closed)?;
        let line = Line::start(group, dial, *timeout, hub.clone());
        sessions.retain(Remote::exists);
        sessions.push(line.remote());
        Ok(Arc::new(line))
    }

    fn sender(&self, group: &str) -> Result<Arc<Line>> {
        let usable = |senders: &BTreeMap<Group, Arc<Line>>| {
            let mut lines = senders.values();
            lines.find(|line| line.group.as_str() == group && !line.is_over()).cloned()
        };
        if let Some(line) = usable(&lock(&self.0.senders)) {
            return Ok(line);
        }
        let line = self.open(Group::new(group)?)?;
        let mut senders = lock(&self.0.senders);
        // Another task may have been quicker, and sends must keep to one session.
        let line = usable(&senders).unwrap_or(line);
        senders.insert(line.group.clone(), line.clone());
        Ok(line)
    }
}

fn checked(servers: Vec<String>) -> Result<Vec<String>> {
    if servers.is_empty() || servers.iter().any(|server| host_of(server).is_none()) {
        // The text is not repeated: it may be a URL with a password.
        return Err(ClientError::Invalid("a client needs at least one server, each as HOST:PORT"));
    }
    Ok(servers)
}

impl fmt::Debug for Client {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.debug_struct("Client").field("servers", &self.servers()).finish_non_exhaustive()
    }
}

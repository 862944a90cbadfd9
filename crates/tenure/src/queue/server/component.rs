//! A node's listener and brokers, on a thread of their own, so that no load delays a heartbeat.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use tenure_queue::Group;
use tenure_queue::protocol::QueueStatus;
use tokio::net::TcpListener;
use tokio::runtime::{self, Handle};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::backend::{Backend, Entry};
use super::wire::PARTING_TIME;
use super::{Admission, Listener, Shared, serve};
use crate::node::{Component, Failure, NodeHandle, async_trait};
use crate::queue::groups::{GroupOptions, Groups};
use crate::queue::{ClientOptions, Credentials, Policy, Seat};

/// The [`Component`] that serves queues.
pub struct Queues {
    handle: QueuesHandle,
    unstarted: Option<Setup>,
    /// Dropping the first makes the thread wind down, which drops the other end of the second.
    thread: Option<(oneshot::Sender<()>, oneshot::Receiver<()>)>,
}

/// What others can see of [`Queues`], and change while it runs. Clones are cheap.
#[derive(Clone)]
pub struct QueuesHandle {
    shared: Arc<Shared>,
    running: watch::Sender<Option<(Entry, Handle)>>,
}

struct Setup {
    socket: std::net::TcpListener,
    advertised: (String, bool),
    groups: Vec<GroupOptions>,
}

impl Queues {
    pub(super) fn new(listener: Listener, groups: Vec<GroupOptions>) -> Self {
        let Listener { socket, advertised, shared } = listener;
        let handle = QueuesHandle { shared: Arc::new(shared), running: watch::Sender::new(None) };
        Self { handle, unstarted: Some(Setup { socket, advertised, groups }), thread: None }
    }

    /// A handle that outlives handing this to a node.
    pub fn handle(&self) -> QueuesHandle {
        self.handle.clone()
    }
}

#[async_trait]
impl Component for Queues {
    async fn start(&mut self, node: &NodeHandle) -> Result<(), Failure> {
        let setup = self.unstarted.take().ok_or("it has been started before")?;
        for options in &setup.groups {
            options.check().map_err(|flaw| format!("group {}: {flaw}", options.group))?;
        }
        let (handle, node) = (self.handle(), node.clone());
        let (on_start, started) = oneshot::channel();
        let ((stop, stopped), (on_end, ended)) = (oneshot::channel(), oneshot::channel());
        std::thread::Builder::new().name("queues".to_owned()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(handle.run(setup, node, on_start, stopped)),
                Err(error) => _ = on_start.send(Err(error.into())),
            }
            drop(on_end);
        })?;
        self.thread = Some((stop, ended));
        started.await?
    }

    async fn stop(&mut self) {
        if let Some((stop, ended)) = self.thread.take() {
            drop(stop);
            _ = ended.await;
        }
    }
}

impl QueuesHandle {
    /// Replaces the users and certificates. A connection ends if its user is gone or has changed.
    /// Fails as [`Listener::new`] does.
    pub fn set_admission(&self, admission: Admission) -> io::Result<()> {
        admission.check(self.shared.address)?;
        self.shared.admission.send_replace(Arc::new(admission));
        Ok(())
    }

    /// How many clients are connected here.
    pub fn connections(&self) -> usize {
        self.shared.max_connections - self.shared.places.available_permits()
    }

    /// Where the groups were when this node last looked, with those that it names and no node stands
    /// for. It needs no store.
    pub fn seats(&self) -> BTreeMap<Group, Seat> {
        self.running.borrow().as_ref().map(|(entry, _)| entry.groups.seats()).unwrap_or_default()
    }

    /// The queues of the groups that this node owns. It needs no store. Dropping the future has no
    /// effect.
    pub async fn own_queues(&self) -> Vec<QueueStatus> {
        let own = |entry: Entry| async move { Some(entry.groups.statuses().await) };
        self.ask(own).await.unwrap_or_default()
    }

    /// The queues of `group`, whichever node owns it; `None` if none answers within two seconds.
    /// Dropping the future has no effect.
    pub async fn queues(&self, group: &Group) -> Option<Vec<QueueStatus>> {
        self.ask(|entry| entry.inspect(group.clone())).await
    }

    /// Whether clients must log in here.
    pub fn has_users(&self) -> bool {
        !self.shared.admission.borrow().users.is_empty()
    }

    /// The options of a client that has every right, and reaches the nodes as this one does. Fails
    /// unless the component is running.
    pub fn administrator(&self) -> io::Result<ClientOptions> {
        let running = self.running.borrow().clone();
        let (entry, _) = running.ok_or_else(|| io::Error::other("it serves no queues now"))?;
        let (servers, _) = entry.servers(Group::default());
        let mut options = ClientOptions::new(servers.all).policy(Policy::Owner);
        options.access.credentials = Credentials::Administrator(entry.groups.secret());
        options.access.tls = entry.is_tls.then(|| entry.trust()).transpose()?;
        Ok(options)
    }

    async fn ask<T, F>(&self, question: impl FnOnce(Entry) -> F) -> Option<T>
    where
        T: Send + 'static,
        F: Future<Output = Option<T>> + Send + 'static,
    {
        let (entry, runtime) = self.running.borrow().clone()?;
        let answer = question(entry);
        runtime.spawn(async { timeout(PARTING_TIME, answer).await }).await.ok()?.ok()?
    }

    async fn run(
        self,
        Setup { socket, advertised: (address, is_tls), groups }: Setup,
        node: NodeHandle,
        on_start: oneshot::Sender<Result<(), Failure>>,
        mut stopped: oneshot::Receiver<()>,
    ) {
        let start = async {
            let socket = TcpListener::from_std(socket)?;
            Ok((socket, Groups::start(&node, address.clone(), is_tls, groups).await?))
        };
        let (socket, groups) = tokio::select! {
            started = start => match started {
                Ok(started) => started,
                Err(failure) => return drop(on_start.send(Err(failure))),
            },
            _ = &mut stopped => return,
        };
        drop(node);
        let (shared, outages) = (self.shared.clone(), Arc::default());
        let entry = Entry { groups, shared, address: address.into(), is_tls, outages };
        self.running.send_replace(Some((entry.clone(), Handle::current())));
        _ = on_start.send(Ok(()));
        serve(socket, self.shared, Backend::Node(entry), async { _ = stopped.await }).await;
        self.running.send_replace(None);
    }
}

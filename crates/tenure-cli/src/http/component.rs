//! The part of a node that serves its API and its console.

use std::sync::Arc;

use tenure::Cluster;
use tenure::node::{Component, Failure, NodeHandle, async_trait};
use tenure::queue::server::QueuesHandle;
use tokio::sync::{Semaphore, watch};

use super::access::Access;
use super::probes::Probes;
use super::remote::Remotes;
use super::{Closing, Listener, Serving, api, console};

pub struct NodeServer {
    listener: Option<Listener>,
    queues: Option<QueuesHandle>,
    running: Option<(Serving, Arc<Remotes>)>,
}

/// What a node's handlers share.
#[derive(Clone)]
pub(super) struct App {
    pub node: NodeHandle,
    pub queues: Option<QueuesHandle>,
    pub remotes: Arc<Remotes>,
    pub streams: Arc<Semaphore>,
    pub access: watch::Receiver<Arc<Access>>,
    pub closing: Closing,
}

impl NodeServer {
    pub(super) fn new(listener: Listener, queues: Option<QueuesHandle>) -> Self {
        Self { listener: Some(listener), queues, running: None }
    }
}

#[async_trait]
impl Component for NodeServer {
    async fn start(&mut self, node: &NodeHandle) -> Result<(), Failure> {
        let listener = self.listener.take().ok_or("it has been started before")?;
        let (limits, access) = (listener.limits, listener.credentials.access.subscribe());
        let remotes = Remotes::new(node.member().cluster().clone(), limits);
        let (queues, streams) = (self.queues.take(), Arc::new(Semaphore::new(limits.streams)));
        let probes = Probes::of_node(node, remotes.clone(), queues.clone());
        let serving = listener.serve(|closing| {
            let (node, remotes) = (node.clone(), remotes.clone());
            let app = App { node, queues, remotes, streams, access, closing };
            api::routes(app.clone(), probes).merge(console::routes(app))
        })?;
        self.running = Some((serving, remotes));
        Ok(())
    }

    async fn stop(&mut self) {
        if let Some((Serving { stop, ended }, remotes)) = self.running.take() {
            drop(stop);
            _ = ended.await;
            remotes.close().await;
        }
    }
}

impl App {
    pub fn cluster(&self) -> &Cluster {
        self.node.member().cluster()
    }
}

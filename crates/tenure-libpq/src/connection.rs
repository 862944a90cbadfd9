//! An open connection and the task that drives it.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_postgres::{AsyncMessage, Client};

use crate::wire::Driver;

pub(crate) type OnMessage = Arc<dyn Fn(AsyncMessage) + Send + Sync>;

/// A connection to a server that accepted writes when it was made. Use it as a [`Client`].
///
/// Dropping it closes the socket at once. A request in flight may still take effect on the server.
pub struct Connection {
    // Dropped before `task`: the driver says goodbye only once its client is gone.
    client: Client,
    task: Task,
}

impl Connection {
    pub(crate) fn spawn(client: Client, driver: Driver, on_message: OnMessage) -> Self {
        let driver = Arc::new(Mutex::new(Some(driver)));
        let (running, ended) = watch::channel(());
        let polled = Arc::clone(&driver);
        let task = tokio::spawn(async move {
            let _running = running;
            let driver = CloseOnDrop(polled);
            while let Some(Ok(message)) = poll_fn(|cx| driver.poll_message(cx)).await {
                on_message(message);
            }
        });
        Self {
            client,
            task: Task { _driver: CloseOnDrop(driver), handle: task.abort_handle(), ended },
        }
    }

    /// Resolves when the connection has ended, for whatever reason. Dropping the future has no effect.
    pub async fn closed(&self) {
        // Nothing is ever sent: the wait ends when the task drops the sender.
        let _ = self.task.ended.clone().changed().await;
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Connection").field("closed", &self.client.is_closed()).finish()
    }
}

struct Task {
    _driver: CloseOnDrop,
    handle: AbortHandle,
    ended: watch::Receiver<()>,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// The driver, shared so that its owner can close the socket without waiting for the runtime to run the task.
struct CloseOnDrop(Arc<Mutex<Option<Driver>>>);

impl CloseOnDrop {
    fn lock(&self) -> MutexGuard<'_, Option<Driver>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn poll_message(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<AsyncMessage, tokio_postgres::Error>>> {
        let mut driver = self.lock();
        let polled = driver.as_mut().map_or(Poll::Ready(None), |driver| driver.poll_message(cx));
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            *driver = None;
        }
        polled
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let Some(mut driver) = self.lock().take() {
            // One poll is enough for an idle driver to write its goodbye.
            let _ = driver.poll_message(&mut Context::from_waker(Waker::noop()));
        }
    }
}

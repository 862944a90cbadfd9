//! One connection to one server.
//!
//! The client would reconnect by itself: with pauses that double without end, perhaps to the same
//! frozen server, and without its persistent watches. So its task is run here and ends with the
//! connection, and the session is resumed on another.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use spawns_core::{Spawn, Task};
use tenure_core::Moment;
use tokio::sync::watch;
use tokio::time::timeout;
use zookeeper_client::{Client, Connector, Error, SessionState};

use super::count::Count;
use crate::{Clock, lock};

/// How long a host has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// No connection is given up for a shorter silence.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// A silent host is tried again for twice as long, up to this.
const LONGEST_TRY: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Open,
    /// What has been asked may finish, and nothing more is watched.
    Retired,
    Ended,
}

pub struct Connection {
    pub client: Client,
    /// Its place among the URL's hosts.
    pub host: usize,
    /// The session timeout that was asked for.
    pub asked: Duration,
    /// A zxid that its server has reached.
    pub reached: AtomicI64,
    pub count: Mutex<Count>,
    answers: AtomicU64,
    /// When the last request that was answered began.
    heard_at: Mutex<Moment>,
    stage: watch::Sender<Stage>,
}

#[derive(Default)]
struct Catch(Mutex<Option<Task>>);

impl Spawn for Catch {
    fn spawn(&self, task: Task) {
        *lock(&self.0) = Some(task);
    }
}

impl Connection {
    /// Connects to whichever host answers, starting at `first`. It fails once none is left to wait for.
    pub async fn dial(
        connector: Connector,
        hosts: &[String],
        first: usize,
        asked: Duration,
    ) -> Result<Self, Error> {
        let mut untried: VecDeque<_> = (0..hosts.len()).map(|it| (it, LEAST_PATIENCE)).collect();
        untried.rotate_left(first % hosts.len());
        let (mut attempts, mut failed) = (FuturesUnordered::new(), Vec::new());
        let attempt = |(host, limit): (usize, Duration)| {
            let opening = Self::open(connector.clone(), &hosts[host], host, asked);
            async move { (host, limit, timeout(limit, opening).await) }
        };
        loop {
            attempts.extend(untried.pop_front().map(attempt));
            let Ok(next) = timeout(HEAD_START, attempts.next()).await else {
                // While one hangs, the others may elect a leader without it.
                untried.extend(failed.drain(..));
                continue;
            };
            match next.ok_or(Error::NoHosts)? {
                (.., Ok(Ok(connection))) => return Ok(connection),
                (.., Ok(Err(error @ (Error::SessionExpired | Error::AuthFailed)))) => {
                    return Err(error);
                }
                (host, limit, Ok(Err(_))) => failed.push((host, limit)),
                // A server that is starting may take a connection and never answer it.
                (host, limit, Err(_)) if limit < LONGEST_TRY => {
                    untried.push_back((host, limit * 2))
                }
                (.., Err(_)) => {}
            }
        }
    }

    async fn open(
        connector: Connector,
        address: &str,
        host: usize,
        asked: Duration,
    ) -> Result<Self, Error> {
        // The longest that the client takes, which spaces its pings wider than heartbeats.
        let connector =
            connector.with_session_timeout(asked).with_connection_timeout(asked * 3 / 5);
        let (catch, began) = (Catch::default(), Clock::SYSTEM.now());
        let mut connecting = pin!(connector.with_detached().with_fail_eagerly().connect(address));
        let client = poll_fn(|context| {
            let _scope = spawns_core::enter(&catch);
            connecting.as_mut().poll(context)
        });
        let client = client.await?;
        let task = lock(&catch.0).take().expect("the client spawns its task as it connects");
        let (stage, mut state) = (watch::Sender::new(Stage::Open), client.state_watcher());
        let (own, mut stages) = (stage.clone(), stage.subscribe());
        tokio::spawn(async move {
            let mut serving = Box::into_pin(task.future);
            tokio::select! {
                biased;
                _ = stages.wait_for(|&stage| stage == Stage::Ended) => {}
                _ = state.changed() => {}
                () = &mut serving => {}
            }
            // Before the task is dropped: a watcher that is polled after that panics.
            own.send_replace(Stage::Ended);
        });
        let (reached, count, answers) = Default::default();
        Ok(Self { client, host, asked, reached, count, answers, heard_at: began.into(), stage })
    }

    /// Waits for `request`. If the server answers nothing for long, that ends the connection.
    pub async fn ask<T>(&self, request: impl Future<Output = T>) -> T {
        let (mut request, began) = (pin!(request), Clock::SYSTEM.now());
        let patience = (self.asked.min(self.client.session_timeout()) / 5).max(LEAST_PATIENCE);
        loop {
            let answers = self.answers();
            match timeout(patience, &mut request).await {
                Ok(answer) => {
                    if self.is_open() {
                        self.answers.fetch_add(1, Relaxed);
                        *lock(&self.heard_at) = began;
                    }
                    return answer;
                }
                Err(_) if answers == self.answers() => self.end(),
                Err(_) => {}
            }
        }
    }

    pub fn revision(&self, zxid: i64) -> i64 {
        lock(&self.count).revision(zxid)
    }

    pub fn answers(&self) -> u64 {
        self.answers.load(Relaxed)
    }

    /// How long the server may have heard nothing of it.
    pub fn silence(&self) -> Duration {
        Clock::SYSTEM.now().since(*lock(&self.heard_at))
    }

    pub fn is_open(&self) -> bool {
        *self.stage.borrow() == Stage::Open && self.client.state() == SessionState::SyncConnected
    }

    /// Waits until it is no longer open.
    pub async fn closed(&self) {
        _ = self.stage.subscribe().wait_for(|&stage| stage > Stage::Open).await;
    }

    pub fn retire(&self) {
        self.stage.send_modify(|stage| *stage = Stage::Retired.max(*stage));
    }

    pub fn end(&self) {
        self.stage.send_replace(Stage::Ended);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.end();
    }
}

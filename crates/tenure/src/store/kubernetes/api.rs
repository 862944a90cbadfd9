//! Requests for the Leases of one namespace.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use http::header::{CONTENT_TYPE, DATE, USER_AGENT};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use kube::Client;
use kube::core::WatchEvent;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure_core::rules::Stored;
use tokio::time::timeout;

use super::access::Access;
use super::clock::ServerClock;
use super::errors::{self, Status};
use super::object::{Metadata, Object};
use crate::basis::BoxStream;
use crate::clock::wall;
use crate::store::misconfigured;
use crate::{StoreError, StoreErrorKind, lock};

/// After this long without any answer, the connections in the pool may all be dead.
const SILENCE: Duration = Duration::from_millis(400);
/// The least time between two new pools for that reason: handshakes slow a slow server further.
const SILENCE_PAUSE: Duration = Duration::from_secs(5);

/// How it went, and when the next may begin.
type Reconnection = Shared<BoxFuture<'static, (Stored<()>, Instant)>>;

pub struct Api {
    pub access: Access,
    pub clock: ServerClock,
    /// It speaks HTTP/1.1, so no request waits behind another.
    client: Arc<Mutex<Client>>,
    reconnection: Mutex<Option<Reconnection>>,
    silence: Mutex<Silence>,
    leases: String,
}

#[derive(Default)]
struct Silence {
    answered_at: Option<Instant>,
    reconnected_at: Option<Instant>,
}

#[derive(Deserialize)]
pub struct Listing {
    pub metadata: Metadata,
    pub items: Vec<Object>,
}

pub enum Change {
    Written(Object),
    /// It was deleted, or no longer has the label.
    Gone(Object),
}

impl Api {
    pub async fn open(rest: &str) -> Stored<Self> {
        let rest = rest.to_owned();
        let access = blocking(move || Access::find(&rest)).await?;
        let copy = access.clone();
        let client = Arc::new(Mutex::new(blocking(move || copy.connect()).await?));
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", access.namespace);
        let (clock, reconnection, silence) = Default::default();
        Ok(Self { access, clock, client, reconnection, silence, leases })
    }

    pub async fn get(&self, name: &str) -> Stored<Option<Object>> {
        let path = format!("{}/{name}", self.leases);
        self.on_lease(request(Method::GET, &path, None::<&()>)).await
    }

    /// Creates the object, or replaces the version that it came from. `None` is a conflict.
    pub async fn put(&self, object: &Object) -> Stored<Option<Object>> {
        // A PUT would create a Lease that has been deleted, were it not for the uid in it.
        let (method, path) = match object.metadata.uid {
            Some(_) => (Method::PUT, format!("{}/{}", self.leases, object.metadata.name)),
            None => (Method::POST, self.leases.clone()),
        };
        self.on_lease(request(method, &path, Some(object))).await
    }

    /// Deletes this version. False is a conflict.
    pub async fn delete(&self, object: &Object) -> Stored<bool> {
        let Metadata { name, uid, resource_version, .. } = &object.metadata;
        let options = json!({"preconditions": {"uid": uid, "resourceVersion": resource_version}});
        let request = request(Method::DELETE, &format!("{}/{name}", self.leases), Some(&options));
        Ok(self.on_lease::<serde::de::IgnoredAny>(request).await?.is_some())
    }

    pub async fn list(&self, selector: &str) -> Stored<Listing> {
        self.ask(&self.selection(selector), None).await
    }

    /// What changes after the `revision` of a listing. It ends when it fails, or expires.
    pub async fn watch(&self, selector: &str, revision: i64) -> Option<BoxStream<'static, Change>> {
        let path = format!("{}&watch=true&resourceVersion={revision}", self.selection(selector));
        let client = lock(&self.client).clone();
        let events = client.request_events(request(Method::GET, &path, None::<&()>)).await.ok()?;
        let changes = events.scan((), |(), event| {
            std::future::ready(match event {
                Ok(WatchEvent::Added(it) | WatchEvent::Modified(it)) => Some(Change::Written(it)),
                Ok(WatchEvent::Deleted(it)) => Some(Change::Gone(it)),
                _ => None,
            })
        });
        Some(changes.boxed())
    }

    /// Gets any resource, or posts a `question` to it.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        path: &str,
        question: Option<&serde_json::Value>,
    ) -> Stored<T> {
        let method = if question.is_some() { Method::POST } else { Method::GET };
        match self.send(request(method, path, question)).await? {
            (code, body) if code.is_success() => self.parse(&body),
            (code, body) => Err(errors::of_status(&self.access, code, &Status::of(&body), true)),
        }
    }

    fn selection(&self, selector: &str) -> String {
        format!("{}?labelSelector={}", self.leases, utf8_percent_encode(selector, NON_ALPHANUMERIC))
    }

    /// `None` if the Lease is absent, or is not the one that the request expects.
    async fn on_lease<T: DeserializeOwned>(&self, request: Request<Vec<u8>>) -> Stored<Option<T>> {
        let is_read = request.method() == Method::GET;
        let (code, body) = self.send(request).await?;
        if code.is_success() {
            return self.parse(&body).map(Some);
        }
        let status = Status::of(&body);
        match code {
            StatusCode::CONFLICT => Ok(None),
            StatusCode::NOT_FOUND if status.is_about_a_lease() => Ok(None),
            _ => Err(errors::of_status(&self.access, code, &status, is_read)),
        }
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Stored<T> {
        serde_json::from_slice(body).map_err(|error| {
            let server = self.access.address();
            let message = format!("{server} does not answer as Kubernetes does: {error}");
            StoreError::new(StoreErrorKind::Damaged, message)
        })
    }

    async fn send(&self, request: Request<Vec<u8>>) -> Stored<(StatusCode, Vec<u8>)> {
        let answer = self.send_once(request.clone()).await?;
        if answer.0 != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        self.reconnect().await.0?;
        self.send_once(request).await
    }

    async fn send_once(&self, request: Request<Vec<u8>>) -> Stored<(StatusCode, Vec<u8>)> {
        let (client, sent_at) = (lock(&self.client).clone(), wall());
        let failed = |error| {
            drop(self.reconnect());
            errors::of_client(&self.access, &error)
        };
        let (mut answer, began) = (pin!(client.send(request.map(Into::into))), Instant::now());
        let answer = match timeout(SILENCE, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                self.reconnect_if_silent_since(began);
                answer.await
            }
        };
        let (head, body) = answer.map_err(failed)?.into_parts();
        lock(&self.silence).answered_at = Some(Instant::now());
        if let Some(date) = head.headers.get(DATE) {
            self.clock.adjust(date.as_bytes(), sent_at);
        }
        let body = body.collect().await.map_err(failed)?.to_bytes();
        Ok((head.status, body.into()))
    }

    fn reconnect_if_silent_since(&self, began: Instant) {
        let mut silence = lock(&self.silence);
        if silence.answered_at.is_some_and(|at| at < began)
            && silence.reconnected_at.is_none_or(|at| at.elapsed() > SILENCE_PAUSE)
        {
            *silence = Silence { answered_at: None, reconnected_at: Some(Instant::now()) };
            drop(self.reconnect());
        }
    }

    /// Starts to read the credentials again, for a new pool. The old one serves until then.
    fn reconnect(&self) -> Reconnection {
        let mut last = lock(&self.reconnection);
        if let Some(last) = &*last
            && last.clone().now_or_never().is_none_or(|(_, next_at)| Instant::now() < next_at)
        {
            return last.clone();
        }
        let (access, client, began) = (self.access.clone(), self.client.clone(), Instant::now());
        let reconnection = blocking(move || {
            let outcome = access.connect().map(|new| *lock(&client) = new);
            // A credential plugin can be dear.
            Ok((outcome, Instant::now() + (began.elapsed() * 4).max(SILENCE)))
        });
        let reconnection = reconnection.map(move |it| it.unwrap_or_else(|it| (Err(it), began)));
        last.insert(reconnection.boxed().shared()).clone()
    }
}

/// It starts at once, and goes on if the future is dropped.
fn blocking<T: Send + 'static, F: FnOnce() -> Stored<T> + Send + 'static>(
    work: F,
) -> impl Future<Output = Stored<T>> + use<T, F> {
    tokio::task::spawn_blocking(work).map(|outcome| {
        outcome.map_err(|error| misconfigured(format!("cannot set up a client: {error}")))?
    })
}

fn request(method: Method, path: &str, body: Option<&impl Serialize>) -> Request<Vec<u8>> {
    let body = body.map(|body| serde_json::to_vec(body).expect("it has only text for keys"));
    let request = Request::builder().method(method).uri(path);
    let request = request.header(USER_AGENT, concat!("tenure/", env!("CARGO_PKG_VERSION")));
    let request = request.header(CONTENT_TYPE, "application/json");
    request.body(body.unwrap_or_default()).expect("a path is made of DNS names")
}

//! One connection to whichever member of the etcd cluster answers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{Stream, StreamExt};
use tenure_core::rules::Stored;
use tokio::sync::watch;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::errors;
use super::proto::{self, Authenticate, Method};
use super::target::Target;
use crate::basis::BoxStream;
use crate::{StoreError, StoreErrorKind, lock};

/// A connection that has owed an answer for this long is given no more calls.
const STALL: Duration = Duration::from_millis(500);
/// How long one host has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(150);
const CONNECT_TIME: Duration = Duration::from_secs(5);
const OLDEST: (u32, u32) = (3, 4);

pub struct Client {
    pub target: Target,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    /// The host after the last that was used.
    next_host: AtomicUsize,
}

struct Link {
    channel: Channel,
    token: Option<AsciiMetadataValue>,
    owed_since: Mutex<Option<Instant>>,
    /// Set once it has failed or stalled. That ends its watches.
    is_retired: watch::Sender<bool>,
}

impl Client {
    pub fn new(target: Target) -> Self {
        Self { target, link: Default::default(), next_host: AtomicUsize::new(0) }
    }

    /// Returns the first response. `Ok(Err(_))` is the server's refusal.
    pub async fn attempt<M: Method>(&self, request: M) -> Stored<Result<M::Response, Status>> {
        let result = self.link().await?.call(request.clone()).await;
        match result {
            Err(status) if errors::is_stale_login(&status) => {
                Ok(self.link().await?.call(request).await)
            }
            result => Ok(result),
        }
    }

    pub async fn call<M: Method>(&self, request: M) -> Stored<M::Response> {
        self.attempt(request).await?.map_err(|status| errors::of_status(&status))
    }

    /// The responses to `requests`, for as long as the connection is trusted.
    pub async fn subscribe<M: Method>(
        &self,
        requests: Vec<M>,
    ) -> Stored<BoxStream<'static, M::Response>> {
        let link = self.link().await?;
        let responses = link.open(stream::iter(requests).chain(stream::pending())).await;
        let responses = responses.map_err(|status| errors::of_status(&status))?;
        let mut is_retired = link.is_retired.subscribe();
        let responses =
            responses.take_until(async move { _ = is_retired.wait_for(|it| *it).await });
        Ok(responses.scan((), |(), response| std::future::ready(response.ok())).boxed())
    }

    async fn link(&self) -> Stored<Arc<Link>> {
        let mut current = self.link.lock().await;
        if let Some(link) = &*current {
            if lock(&link.owed_since).is_none_or(|at| at.elapsed() < STALL)
                && !*link.is_retired.borrow()
            {
                return Ok(link.clone());
            }
            link.is_retired.send_replace(true);
        }
        Ok(current.insert(Arc::new(self.connect().await?)).clone())
    }

    /// The first host to answer. A wrong setting is named in preference to a host that is down.
    async fn connect(&self) -> Stored<Link> {
        let (hosts, first) = (&self.target.address.hosts, self.next_host.load(Relaxed));
        let attempt = async |turn: usize| {
            tokio::time::sleep(HEAD_START * turn as u32).await;
            let host = &hosts[(first + turn) % hosts.len()];
            let link = tokio::time::timeout(CONNECT_TIME, self.connect_to(host)).await;
            let late = |_| errors::of_connecting(host, false, "it did not answer in time");
            link.map_err(late)?.inspect(|_| self.next_host.store(first + turn + 1, Relaxed))
        };
        let mut attempts: FuturesUnordered<_> = (0..hosts.len()).map(attempt).collect();
        let mut failures = Vec::new();
        while let Some(result) = attempts.next().await {
            match result {
                Ok(link) => return Ok(link),
                Err(error) => failures.push(error),
            }
        }
        Err(failures.into_iter().min_by_key(StoreError::is_transient).expect("there is a host"))
    }

    async fn connect_to(&self, host: &str) -> Stored<Link> {
        let uses_tls = self.target.uses_tls();
        let failed = |error| errors::of_connecting(host, uses_tls, &errors::cause(&error));
        let refused = |status: Status| match errors::of_status(&status) {
            error if error.is_transient() => {
                let said = std::error::Error::source(&status).map(errors::cause);
                errors::of_connecting(host, uses_tls, said.as_deref().unwrap_or(status.message()))
            }
            error => error,
        };
        let scheme = if uses_tls { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{host}")).map_err(failed)?;
        if let Some(tls) = self.target.tls()? {
            endpoint = endpoint.tls_config(tls).map_err(failed)?;
        }
        let channel = endpoint.connect().await.map_err(failed)?;
        let mut link =
            Link { channel, token: None, owed_since: None.into(), is_retired: Default::default() };
        if let Some((name, password)) = self.target.address.login()? {
            match link.call(Authenticate { name, password }).await {
                Ok(login) => link.token = login.token.parse().ok(),
                // Authentication is off, so that users can be given passwords before it is on.
                Err(status) if status.code() == Code::FailedPrecondition => {}
                Err(status) => return Err(refused(status)),
            }
        }
        match link.call(proto::Status {}).await {
            Ok(status) => check_version(&status.version).map(|()| link),
            // Only releases that are new enough keep this from plain users.
            Err(status) if status.code() == Code::PermissionDenied => Ok(link),
            Err(status) => Err(refused(status)),
        }
    }
}

fn check_version(version: &str) -> Stored<()> {
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST {
        return Ok(());
    }
    let (major, minor) = OLDEST;
    let message = format!("etcd {version} is not supported; Tenure needs {major}.{minor} or later");
    Err(StoreError::new(StoreErrorKind::Config, message))
}

impl Link {
    async fn call<M: Method>(&self, request: M) -> Result<M::Response, Status> {
        lock(&self.owed_since).get_or_insert_with(Instant::now);
        let result = async {
            let mut responses = self.open(stream::iter([request])).await?;
            let response = responses.message().await?;
            // A stream that is dropped before its end is reset, which costs both sides more.
            _ = responses.message().await;
            response.ok_or_else(|| Status::unavailable("the call ended without a response"))
        };
        let result = result.await;
        *lock(&self.owed_since) = None;
        if let Err(status) = &result
            && (errors::is_stale_login(status) || errors::of_status(status).is_transient())
        {
            self.is_retired.send_replace(true);
        }
        result
    }

    async fn open<M: Method>(
        &self,
        requests: impl Stream<Item = M> + Send + 'static,
    ) -> Result<Streaming<M::Response>, Status> {
        let mut request = Request::new(requests);
        // A member that is cut off from the leader then refuses calls and ends watches.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.token {
            request.metadata_mut().insert("token", token.clone());
        }
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let path = M::PATH.try_into().expect("a method's path is valid");
        Ok(grpc.streaming(request, path, ProstCodec::default()).await?.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn an_old_server_is_refused_by_its_version() {
        assert!(["3.4.0", "3.10.2", "4.0.0-alpha"].iter().all(|it| check_version(it).is_ok()));
        let refusal = check_version("3.3.27").unwrap_err().to_string();
        assert_eq!(refusal, "etcd 3.3.27 is not supported; Tenure needs 3.4 or later");
    }
}

//! Accepting connections, and bounding what each can cost.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::Closing;
use super::gate::{Gate, Peer};
use super::refusal::Code;

const MAX_HEAD_BYTES: usize = 16 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// How long a connection may take over the head of its next request, or leave an answer unread.
const IDLE_TIME: Duration = Duration::from_secs(10);
/// How long a connection has to hear a refusal, or its last answer.
pub const PARTING_TIME: Duration = Duration::from_secs(2);
/// Past this many connections that are being refused, others are closed without a word.
const MAX_REFUSALS: usize = 64;

struct Connection {
    peer: Peer,
    routes: Router,
    tls: Option<TlsAcceptor>,
    closing: Closing,
    keep_alive: bool,
}

/// Serves until the gate closes.
pub async fn accept(
    socket: std::net::TcpListener,
    routes: Router,
    gate: Gate,
    limit: usize,
) -> io::Result<()> {
    let (socket, routes) = (TcpListener::from_std(socket)?, gate.clone().before(routes));
    let full = Code::TooMany.because(format!("there are {limit} connections already"));
    let refuse = Router::new().fallback(|| async { full });
    let [places, refusals] = [limit, MAX_REFUSALS].map(|count| Arc::new(Semaphore::new(count)));
    let mut tasks = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            biased;
            () = gate.closing.begun() => break,
            Some(_) = tasks.join_next() => continue,
            accepted = socket.accept() => accepted,
        };
        let Ok((stream, peer)) = accepted else {
            // Out of file descriptors, most likely, which trying at once would not cure.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (place, routes, keep_alive) = match places.clone().try_acquire_owned() {
            Ok(place) => (Ok(place), routes.clone(), true),
            Err(_) => (refusals.clone().try_acquire_owned(), refuse.clone(), false),
        };
        let Ok(place) = place else { continue };
        let (tls, closing) = (gate.access.borrow().tls.clone(), gate.closing.clone());
        let connection = Connection { peer: Peer(peer), routes, tls, closing, keep_alive };
        let lifetime = if keep_alive { Duration::MAX } else { PARTING_TIME };
        tasks.spawn(async move {
            _ = timeout(lifetime, connection.run(stream)).await;
            drop(place);
        });
    }
    drop(socket);
    _ = timeout(PARTING_TIME, tasks.join_all()).await;
    Ok(())
}

impl Connection {
    async fn run(self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(IDLE_TIME));
        let stream = Box::pin(stream);
        match &self.tls {
            Some(tls) => self.serve(timeout(HANDSHAKE_TIME, tls.accept(stream)).await??).await,
            None => self.serve(stream).await,
        }
    }

    async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let routes = TowerToHyperService::new(self.routes.clone());
        let service = service_fn(|mut request: Request<_>| {
            request.extensions_mut().insert(self.peer);
            routes.call(request)
        });
        let mut http = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_header_size(MAX_HEAD_BYTES)
            .keep_alive(self.keep_alive)
            .serve_connection(TokioIo::new(stream), service);
        let ending = tokio::select! {
            ending = &mut http => ending,
            () = self.closing.begun() => {
                std::pin::Pin::new(&mut http).graceful_shutdown();
                return http.await.map_err(io::Error::other);
            }
        };
        let parts = http.into_parts();
        let mut stream = parts.io.into_inner();
        if ending.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty() {
            stream.write_all(slow_head().as_bytes()).await?;
        }
        stream.shutdown().await?;
        // Closing with input unread resets the connection, and the peer could lose the refusal.
        timeout(PARTING_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await?.map(drop)
    }
}

/// hyper gives up on a slow head without an answer.
fn slow_head() -> String {
    let refusal = Code::TooSlow.because(format!("the headers took more than {IDLE_TIME:?}"));
    let body = serde_json::json!(refusal).to_string();
    format!(
        "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

//! TCP, TLS and WebSocket, all on one port.

use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tenure_queue::limits::BODY_BYTES;
use tenure_queue::stomp::front::write_error;
use tenure_queue::stomp::{Decoder, HEAD_BYTES, Version, first_length};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::uri::Authority;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode, header};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, accept_hdr_async_with_config};

use super::Admission;
use crate::queue::Stream;

const READ_BYTES: usize = 64 << 10;
const TLS_HANDSHAKE: u8 = 0x16;
/// Finds out the vanished clients that agreed to no heart-beats.
const KEEPALIVE: Duration = Duration::from_secs(30);
const SUBPROTOCOLS: [&str; 4] = ["v12.stomp", "v11.stomp", "v10.stomp", "stomp"];

type Socket = BufReader<Box<dyn Stream>>;

pub(super) enum Transport {
    Plain(Socket),
    Web(Box<WebSocketStream<Socket>>),
}

impl Transport {
    /// Makes whatever handshakes the client starts and `admission` asks for.
    pub async fn accept(mut tcp: TcpStream, admission: &Admission) -> io::Result<Self> {
        tcp.set_nodelay(true)?;
        let keepalive =
            socket2::TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3);
        socket2::SockRef::from(&tcp).set_tcp_keepalive(&keepalive)?;
        let mut first = [0];
        let stream: Box<dyn Stream> = match &admission.tls {
            None => Box::new(tcp),
            Some(tls) if tcp.peek(&mut first).await? > 0 && first == [TLS_HANDSHAKE] => {
                Box::new(TlsAcceptor::from(tls.clone()).accept(tcp).await?)
            }
            Some(_) => {
                let mut error = Vec::new();
                write_error(&mut error, Version::V1_0, "this port speaks only TLS", None);
                tcp.write_all(&error).await?;
                Self::Plain(BufReader::new(Box::new(tcp))).close().await;
                return Err(io::ErrorKind::InvalidData.into());
            }
        };
        // Larger reads bypass the buffer. No STOMP command starts as GET does.
        let mut socket = BufReader::with_capacity(1, stream);
        if socket.fill_buf().await? != b"G" {
            return Ok(Self::Plain(socket));
        }
        let largest = HEAD_BYTES + BODY_BYTES + 16;
        let config = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_write_buffer_size(2 * largest)
            .max_message_size(Some(largest))
            .max_frame_size(Some(largest));
        let has_users = !admission.users.is_empty();
        let upgrade =
            |request: &Request, response| upgrade(request, response, has_users).map_err(|it| *it);
        let web = accept_hdr_async_with_config(socket, upgrade, Some(config)).await;
        Ok(Self::Web(Box::new(web.map_err(io::Error::other)?)))
    }

    /// Adds what has arrived to `decoder`. `false` is the end of the input.
    pub fn poll_read(&mut self, context: &mut Context<'_>, decoder: &mut Decoder) -> Poll<bool> {
        match self {
            Self::Plain(socket) => {
                let read = pin!(socket.read_buf(decoder.buffer(READ_BYTES))).poll(context);
                read.map(|count| count.is_ok_and(|count| count > 0))
            }
            Self::Web(web) => web.poll_next_unpin(context).map(|message| match message {
                Some(Ok(data @ (Message::Text(_) | Message::Binary(_)))) => {
                    decoder.push(&data.into_data());
                    true
                }
                Some(Ok(control)) => !control.is_close(),
                None | Some(Err(_)) => false,
            }),
        }
    }

    /// Writes and flushes `frames`, from `written` on.
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        frames: &[u8],
        written: &mut usize,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => {
                while *written < frames.len() {
                    match ready!(Pin::new(&mut *socket).poll_write(context, &frames[*written..]))? {
                        0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                        count => *written += count,
                    }
                }
                Pin::new(socket).poll_flush(context)
            }
            Self::Web(web) => poll_send(web, context, frames, written).map_err(io::Error::other),
        }
    }

    /// Closing with input unread would reset the connection, and the client could lose the last frame.
    pub async fn close(self) {
        let mut socket = match self {
            Self::Plain(socket) => socket,
            Self::Web(mut web) => {
                _ = SinkExt::close(&mut *web).await;
                web.into_inner()
            }
        };
        _ = socket.shutdown().await;
        _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
    }
}

/// Each frame is a message of its own, and a text one if it can be, as browsers' clients expect.
fn poll_send(
    web: &mut WebSocketStream<Socket>,
    context: &mut Context<'_>,
    frames: &[u8],
    written: &mut usize,
) -> Poll<tungstenite::Result<()>> {
    while *written < frames.len() {
        ready!(web.poll_ready_unpin(context))?;
        let rest = &frames[*written..];
        let frame = &rest[..first_length(rest)];
        let text = String::from_utf8(frame.to_vec());
        web.start_send_unpin(text.map_or_else(|it| it.into_bytes().into(), Message::text))?;
        *written += frame.len();
    }
    web.poll_flush_unpin(context)
}

fn upgrade(
    request: &Request,
    mut response: Response,
    has_users: bool,
) -> Result<Response, Box<ErrorResponse>> {
    if !has_users && is_from_foreign_page(request) {
        let text = "pages from other origins may connect only to a listener that has users\n";
        let mut refusal = ErrorResponse::new(Some(text.to_owned()));
        *refusal.status_mut() = StatusCode::FORBIDDEN;
        return Err(Box::new(refusal));
    }
    let lists = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter();
    let offered: Vec<_> = lists.flat_map(|it| it.to_str().unwrap_or_default().split(',')).collect();
    if let Some(name) = SUBPROTOCOLS.iter().find(|&&it| offered.iter().any(|o| o.trim() == it)) {
        response
            .headers_mut()
            .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
    }
    Ok(response)
}

/// Browsers always send an origin, and some other clients send the address that they connect to.
/// A page can point its own domain at loopback, so only an address or `localhost` counts as that.
fn is_from_foreign_page(request: &Request) -> bool {
    let text = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
    let Some(origin) = text(header::ORIGIN) else { return false };
    let is_local = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok()
    };
    let host = text(header::HOST).filter(|host| host.parse().is_ok_and(is_local));
    host.is_none() || origin.split_once("://").map(|(_, authority)| authority) != host
}

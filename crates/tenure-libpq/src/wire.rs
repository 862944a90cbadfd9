//! One stream type for TCP, Unix sockets and TLS, and its hand-over to the driver.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Config};

/// The driver's half of a connection, which must be polled for the client to make progress.
pub(crate) type Driver = tokio_postgres::Connection<Wire, Wire>;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + 'static> Stream for T {}

/// A stream to a server, on which any TLS has already been negotiated.
pub(crate) struct Wire {
    stream: Pin<Box<dyn Stream>>,
    certificate_hash: Option<Vec<u8>>,
}

impl Wire {
    pub fn plain(stream: impl Stream) -> Self {
        Self::bound(stream, None)
    }

    /// A stream whose SCRAM exchange can be bound to the server's certificate.
    pub fn bound(stream: impl Stream, certificate_hash: Option<Vec<u8>>) -> Self {
        Self { stream: Box::pin(stream), certificate_hash }
    }

    pub async fn log_in(
        self,
        mut config: Config,
    ) -> Result<(Client, Driver), tokio_postgres::Error> {
        // In this mode the driver negotiates nothing itself, yet still asks the stream for its channel binding.
        config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        config.connect_raw(self, AlreadyNegotiated).await
    }
}

struct AlreadyNegotiated;

impl TlsConnect<Wire> for AlreadyNegotiated {
    type Stream = Wire;
    type Error = Infallible;
    type Future = Ready<Result<Wire, Infallible>>;

    fn connect(self, wire: Wire) -> Self::Future {
        ready(Ok(wire))
    }
}

impl TlsStream for Wire {
    fn channel_binding(&self) -> ChannelBinding {
        self.certificate_hash
            .clone()
            .map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(cx, buffer)
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(cx)
    }
}

//! One connection to one node: its handshake, then frames and heart-beats in both directions.

use std::io;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tenure_queue::Group;
use tenure_queue::protocol::{Reply, Request};
use tenure_queue::stomp::resuming::{
    Challenge, Farewell, Greeting, Heard, Hello, Nonce, Rejection, ReplyReader, Role, Servers,
    Violation, write_request,
};
use tenure_queue::stomp::{Decoder, Frame, HeartBeat};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsConnector;

use super::DialErrorKind::{self, Refused, Unfit, Unreachable};
use super::{Access, Credentials, DialError, host_of};
use crate::queue::Stream;
use crate::{format_duration, random};

/// From the first packet to CONNECTED.
const HANDSHAKE_TIME: Duration = Duration::from_secs(2);
const MISSED_BEATS: u32 = 3;
const READ_BYTES: usize = 64 << 10;
/// A write takes no more batches once it has this much, and its buffer keeps no more.
const WRITE_BYTES: usize = 256 << 10;

/// A connection that is ready for a session's opening.
pub(super) struct Connection {
    address: String,
    stream: Box<dyn Stream>,
    decoder: Decoder,
    /// The longest that this end may be silent.
    beat: Duration,
    /// The longest that the other end may.
    silence: Duration,
    pub servers: Option<Servers>,
}

/// A [`DialError`] without its address.
struct Fault(DialErrorKind, String);

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            Some(rustls::Error::InvalidMessage(_)) => Self(Unfit, "it does not speak TLS".into()),
            Some(cause) => Self(Unfit, format!("TLS failed: {cause}")),
            None => Self(Unreachable, error.to_string()),
        }
    }
}

impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        Self(Unfit, violation.to_string())
    }
}

impl From<Farewell> for Fault {
    fn from(Farewell { code, message, may_retry }: Farewell) -> Self {
        if code == Rejection::Credentials.code() {
            Self(DialErrorKind::Credentials, format!("the credentials are refused: {message}"))
        } else {
            Self(if may_retry { Unreachable } else { Refused }, message)
        }
    }
}

impl Fault {
    fn silent_for(time: Duration) -> Self {
        Self(Unreachable, format!("no answer for {}", format_duration(time)))
    }

    fn at(self, address: &str) -> DialError {
        DialError::new(address, self.0, self.1)
    }
}

impl Connection {
    pub async fn open(address: &str, group: &Group, access: &Access) -> Result<Self, DialError> {
        let opened = timeout(HANDSHAKE_TIME, Self::shake_hands(address, group, access)).await;
        opened.unwrap_or(Err(Fault::silent_for(HANDSHAKE_TIME))).map_err(|fault| fault.at(address))
    }

    async fn shake_hands(address: &str, group: &Group, access: &Access) -> Result<Self, Fault> {
        let host = host_of(address).ok_or(Fault(Unfit, "it is not HOST:PORT".into()))?;
        let mut stream = connect(address, host, access).await?;
        let (login, proof) = match &access.credentials {
            Credentials::None => (None, None),
            Credentials::Login { user, password } => (Some((&**user, &**password)), None),
            Credentials::Administrator(secret) => (None, Some((Role::Administrator, secret))),
            Credentials::Node(secret) => (None, Some((Role::Node, secret))),
        };
        let client = Nonce::from_ne_bytes(random());
        let interval = access.heart_beat.as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX);
        let (ours, mut out) = (HeartBeat { sends: interval, wants: interval }, Vec::new());
        Hello { group: group.clone(), role: proof.map(|(role, _)| (role, client)) }
            .write(&mut out, host, ours, login);
        write(&mut stream, &mut out).await?;

        let mut greet = |frame: &Frame<'_>| {
            if let Some(farewell) = Farewell::read(frame) {
                return Err(Fault::from(farewell));
            }
            let greeting = Greeting::read(frame)?;
            let is_proven = proof.is_none_or(|(role, secret)| {
                let challenge = |server| Challenge { secret, role, group, address, client, server };
                greeting.challenge.is_some_and(|server| challenge(server).answer(frame, &mut out))
            });
            let cause = "it has another cluster's secret, or advertises another address";
            if is_proven { Ok(greeting) } else { Err(Fault(Unfit, cause.into())) }
        };
        let mut decoder = Decoder::default();
        let Greeting { heart_beat: theirs, servers, .. } = loop {
            match decoder.next_frame() {
                Ok(Some(frame)) => break greet(&frame)?,
                Ok(None) => fill(&mut stream, &mut decoder).await?,
                Err(_) => return Err(Fault(Unfit, "it wants TLS, or does not speak STOMP".into())),
            }
        };
        write(&mut stream, &mut out).await?;
        let beat = ours.towards(theirs).unwrap_or(Duration::MAX);
        let silence = theirs.towards(ours).map_or(Duration::MAX, |beat| beat * MISSED_BEATS);
        Ok(Self { address: address.to_owned(), stream, decoder, beat, silence, servers })
    }

    /// Passes requests and replies until the link is dropped, or the connection fails. So it does
    /// if the session is not open within `opening_time`.
    pub async fn carry(
        self,
        replies: &UnboundedSender<Vec<Reply>>,
        requests: UnboundedReceiver<Vec<Request>>,
        opening_time: Option<Duration>,
        learn: impl FnMut(Servers),
    ) -> Result<(), DialError> {
        let Self { address, stream, decoder, beat, silence, .. } = self;
        let (from, to) = tokio::io::split(stream);
        let ended = tokio::select! {
            ended = listen(from, decoder, silence, opening_time, replies, learn) => ended,
            ended = speak(to, beat, requests) => ended,
        };
        ended.map_err(|fault| fault.at(&address))
    }
}

async fn connect(address: &str, host: &str, access: &Access) -> Result<Box<dyn Stream>, Fault> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = &access.tls else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(host.to_owned()).map_err(|it| Fault(Unfit, it.to_string()))?;
    Ok(Box::new(TlsConnector::from(tls.0.clone()).connect(name, stream).await?))
}

async fn fill(from: &mut (impl AsyncRead + Unpin), decoder: &mut Decoder) -> Result<(), Fault> {
    match from.read_buf(decoder.buffer(READ_BYTES)).await? {
        0 => Err(Fault(Unreachable, "it closed the connection".into())),
        _ => Ok(()),
    }
}

async fn write(to: &mut (impl AsyncWrite + Unpin), out: &mut Vec<u8>) -> io::Result<()> {
    to.write_all(out).await?;
    out.clear();
    out.shrink_to(2 * WRITE_BYTES);
    to.flush().await
}

async fn speak(
    mut to: impl AsyncWrite + Unpin,
    beat: Duration,
    mut requests: UnboundedReceiver<Vec<Request>>,
) -> Result<(), Fault> {
    let mut out = Vec::new();
    loop {
        let mut next = match timeout(beat, requests.recv()).await {
            Ok(None) => return Ok(()),
            Ok(batch) => batch,
            Err(_) => None,
        };
        while let Some(batch) = next {
            batch.iter().for_each(|request| write_request(&mut out, request));
            next = if out.len() < WRITE_BYTES { requests.try_recv().ok() } else { None };
        }
        if out.is_empty() {
            out.push(b'\n');
        }
        write(&mut to, &mut out).await?;
    }
}

async fn listen(
    mut from: impl AsyncRead + Unpin,
    mut decoder: Decoder,
    silence: Duration,
    mut opening_time: Option<Duration>,
    replies: &UnboundedSender<Vec<Reply>>,
    mut learn: impl FnMut(Servers),
) -> Result<(), Fault> {
    let (mut reader, start) = (ReplyReader::default(), Instant::now());
    loop {
        let (mut batch, mut farewell) = (Vec::new(), None);
        while farewell.is_none()
            && let Some(frame) = decoder.next_frame().map_err(Violation::from)?
        {
            match reader.read(&frame)? {
                Some(Heard::Servers(servers)) => learn(servers),
                Some(Heard::Reply(reply)) => {
                    match reply {
                        Reply::Opened { .. } => opening_time = None,
                        Reply::Closed(_) => farewell = Farewell::read(&frame),
                        _ => {}
                    }
                    batch.push(reply);
                }
                None => {}
            }
        }
        if !batch.is_empty() {
            // If the link is gone, its last requests are still to be written.
            _ = replies.send(batch);
        }
        if let Some(farewell) = farewell {
            return Err(farewell.into());
        }
        let left = opening_time.map_or(Duration::MAX, |time| time.saturating_sub(start.elapsed()));
        match timeout(silence.min(left), fill(&mut from, &mut decoder)).await {
            Ok(filled) => filled?,
            Err(_) if silence < left => return Err(Fault::silent_for(silence)),
            Err(_) => {
                return Err(Fault(Unreachable, "the group has no owner that is ready".into()));
            }
        }
    }
}

//! Messages on stdout, and how much of them has really left.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use serde::Serialize;
use tenure::queue::Envelope;
use tenure::{Escaped, Token};
use tokio::sync::oneshot;

use crate::output;

/// The last millisecond of the year 9999, after which RFC 3339 has no form.
const LATEST: Duration = Duration::from_millis(253_402_300_799_999);

/// How many bytes were written, and why no more were.
pub type Written = (usize, io::Result<()>);

#[derive(Clone, Copy)]
enum Format {
    Ended(u8),
    /// For a terminal, which must not act on a stranger's control characters.
    Escaped,
    Json,
    InertJson,
}

/// Writes from a thread, so that a reader that has stalled cannot keep a signal waiting.
pub struct Printer {
    format: Format,
    jobs: mpsc::Sender<(Vec<u8>, oneshot::Sender<Written>)>,
}

#[derive(Serialize)]
struct Line<'a> {
    id: String,
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
    headers: BTreeMap<&'a str, &'a str>,
    key: Option<&'a str>,
    priority: u8,
    persistent: bool,
    stored: String,
    expires: Option<String>,
    deliveries: u32,
    token: Token,
}

impl Printer {
    pub fn start(json: bool, is_null: bool) -> Self {
        let format = match (json, is_null) {
            (true, _) if output::is_terminal() => Format::InertJson,
            (true, _) => Format::Json,
            _ if output::is_terminal() => Format::Escaped,
            (_, true) => Format::Ended(0),
            (_, false) => Format::Ended(b'\n'),
        };
        let (jobs, queue) = mpsc::channel::<(Vec<u8>, oneshot::Sender<_>)>();
        std::thread::spawn(move || queue.iter().for_each(|(it, done)| _ = done.send(write(&it))));
        Self { format, jobs }
    }

    pub fn format(&self, message: &Envelope, out: &mut Vec<u8>) {
        let mut end = b'\n';
        match self.format {
            Format::Ended(byte) => {
                out.extend_from_slice(message.body());
                end = byte;
            }
            Format::Escaped => {
                out.extend(Escaped(&String::from_utf8_lossy(message.body())).to_string().bytes());
            }
            Format::InertJson => {
                let line = serde_json::to_string(&Line::of(message)).expect("a line is plain data");
                out.extend(output::inert(&line).bytes());
            }
            Format::Json => {
                serde_json::to_writer(&mut *out, &Line::of(message)).expect("a line is plain data");
            }
        }
        out.push(end);
    }

    pub async fn write(&self, bytes: Vec<u8>) -> Written {
        let (done, written) = oneshot::channel();
        _ = self.jobs.send((bytes, done));
        written.await.expect("the thread lasts as long as the printer")
    }
}

/// Resolves if stdout is a pipe, or the like, whose reader goes away.
pub async fn reader_leaves() {
    let (left, leaving) = oneshot::channel();
    std::thread::spawn(move || wait_for(PollFlags::empty()).map(|_| left.send(())));
    if leaving.await.is_err() {
        std::future::pending().await
    }
}

fn wait_for(events: PollFlags) -> rustix::io::Result<usize> {
    retry_on_intr(|| poll(&mut [PollFd::new(&io::stdout(), events)], None))
}

fn write(bytes: &[u8]) -> Written {
    let mut written = 0;
    while written < bytes.len() {
        match retry_on_intr(|| rustix::io::write(io::stdout(), &bytes[written..])) {
            Ok(more) => written += more,
            Err(Errno::AGAIN) if wait_for(PollFlags::OUT).is_ok() => {}
            Err(error) => return (written, Err(error.into())),
        }
    }
    (written, Ok(()))
}

impl<'a> Line<'a> {
    fn of(message: &'a Envelope) -> Self {
        let (attributes, epoch) = (message.attributes(), SystemTime::UNIX_EPOCH);
        let text =
            |at: SystemTime| humantime::format_rfc3339_millis(at.min(epoch + LATEST)).to_string();
        let mut headers = BTreeMap::new();
        message.headers().for_each(|(name, value)| _ = headers.entry(name).or_insert(value));
        Self {
            id: message.id().to_string(),
            body: message.text(),
            body_base64: message.text().is_none().then(|| STANDARD.encode(message.body())),
            headers,
            key: attributes.key,
            priority: attributes.priority.get(),
            persistent: attributes.persistent,
            stored: text(message.stored_at()),
            expires: attributes.expires.map(|at| text(epoch + Duration::from_millis(at))),
            deliveries: message.count(),
            token: message.token(),
        }
    }
}

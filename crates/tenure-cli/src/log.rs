//! Lines on stderr. A thread of their own writes them, so that a stalled reader stalls no lease.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, SystemTime};

use clap::builder::styling::{AnsiColor, Style};
use tenure::Escaped;

use crate::output::style_on;

/// Lines past this many unwritten ones are dropped.
const BACKLOG: usize = 256;
pub const SLOW: Duration = Duration::from_secs(1);

static QUIET: AtomicBool = AtomicBool::new(false);
static WRITER: OnceLock<SyncSender<Entry>> = OnceLock::new();

enum Entry {
    Line(String),
    Flush(mpsc::Sender<()>),
}

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

pub fn is_quiet() -> bool {
    QUIET.load(Ordering::Relaxed)
}

/// Progress, which `--quiet` leaves out.
pub fn info(message: impl Display) {
    if !is_quiet() {
        stamped(Style::new(), message);
    }
}

/// Progress that only a person needs. Under cron, any output becomes mail.
pub fn hint(message: impl Display) {
    if io::stderr().is_terminal() {
        info(message);
    }
}

pub fn warn(message: impl Display) {
    stamped(style_on(&io::stderr(), AnsiColor::Yellow.on_default()), message);
}

/// Awaits `work`. If that takes long enough to be wondered at, `explain` runs beside it.
pub async fn if_slow<T>(work: impl Future<Output = T>, explain: impl Future<Output = ()>) -> T {
    let explain = async {
        tokio::time::sleep(SLOW).await;
        explain.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        result = work => result,
        never = explain => never,
    }
}

fn stamped(style: Style, message: impl Display) {
    let now = humantime::format_rfc3339_millis(SystemTime::now());
    write(format!("{now} {style}tenure:{style:#} {}\n", Escaped(&message.to_string())));
}

/// Why the program is about to exit.
pub fn failure(message: &str) {
    let style = style_on(&io::stderr(), AnsiColor::Red.on_default().bold());
    write(format!("{style}tenure:{style:#} {}\n", Escaped(message)));
}

fn write(line: String) {
    _ = WRITER.get_or_init(start_writer).try_send(Entry::Line(line));
}

/// Waits a moment for the lines so far.
pub fn flush() {
    let (flushed, wait) = mpsc::channel();
    if WRITER.get().is_some_and(|writer| writer.try_send(Entry::Flush(flushed)).is_ok()) {
        _ = wait.recv_timeout(Duration::from_secs(2));
    }
}

fn start_writer() -> SyncSender<Entry> {
    let (sender, entries) = mpsc::sync_channel(BACKLOG);
    std::thread::spawn(move || {
        crate::supervise::linux::allow_background_output();
        for entry in entries {
            match entry {
                Entry::Line(line) => _ = io::stderr().write_all(line.as_bytes()),
                Entry::Flush(flushed) => _ = flushed.send(()),
            }
        }
    });
    sender
}

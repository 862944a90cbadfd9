//! What the wrapper and the guard tell each other, as JSON lines on a socket.

use std::ffi::OsString;
use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tenure::supervise::{Outcome, StopReason};
use tenure::{MemberId, Moment, Name, Token};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::roll::Mark;
use super::{Cut, Output, Plan};
use crate::settings::Settings;

/// Where the lease is. It travels on the socket because the URL may hold a password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub store: String,
    pub cluster: Name,
    pub config: Option<OsString>,
}

/// All that a guard needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    pub place: Place,
    pub plan: Plan,
    /// For one of a node's guards: what to clear, in place of telling the store.
    pub mark: Option<Mark>,
    /// The limit on open files to go back to, where the parent has raised its own.
    pub descriptors: Option<u64>,
    pub ignored_signals: Vec<i32>,
    /// Zero if the command has no terminal to borrow from it.
    pub wrapper_group: i32,
    /// Whether the command gets the terminal before it asks for it.
    pub foreground: bool,
}

impl Place {
    pub fn of(settings: &Settings) -> Self {
        let config = settings.named_config.clone().map(OsString::from);
        Self { store: settings.store.clone(), cluster: settings.cluster.clone(), config }
    }
}

impl Brief {
    pub fn new(place: Place, plan: Plan) -> Self {
        Self {
            place,
            plan,
            mark: None,
            descriptors: None,
            ignored_signals: Vec::new(),
            wrapper_group: 0,
            foreground: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Comes first, and makes a guard. Between runs it says what to run next.
    Brief(Box<Brief>),
    /// Comes first, and makes a sentinel, which waits up to `limit` for the roll to clear.
    Watch {
        place: Place,
        mark: Mark,
        limit: Duration,
    },
    /// The member to declare dead if the wrapper dies.
    Member(MemberId),
    Start {
        token: Token,
        valid_until: Moment,
    },
    Extend(Moment),
    Stop(StopReason),
    Signal(i32),
    /// Answers [`Report::Suspended`].
    Resume,
    /// The wrapper is done with the store, and about to exit.
    Dismiss,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Job control has stopped the command.
    Suspended { had_terminal: bool },
    /// The command has ended by itself, and what it left running is being stopped.
    LeftBehind,
    /// Comes before a chore's end. The guard `stays` if the chore left processes in the background.
    Captured { output: Output, cut: Option<Cut>, stays: bool },
    /// No process of the command is left, unless the guard stays.
    Ended(Ending),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Ending {
    Finished(Outcome),
    /// Too little validity was left to start it.
    TooLate,
    NotStarted {
        status: u8,
        program: String,
        cause: String,
    },
}

/// One end of the socket. Sending never waits, so a frozen peer cannot hold up a deadline.
pub struct Channel<In, Out> {
    lines: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
    unsent: Vec<u8>,
    messages: PhantomData<(In, Out)>,
}

impl<In: DeserializeOwned, Out: Serialize> Channel<In, Out> {
    pub fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let (reader, writer) = UnixStream::from_std(socket)?.into_split();
        let lines = BufReader::new(reader).lines();
        Ok(Self { lines, writer, unsent: Vec::new(), messages: PhantomData })
    }

    /// What does not fit in the socket goes out during [`Channel::receive`].
    pub fn send(&mut self, message: &Out) {
        serde_json::to_writer(&mut self.unsent, message).expect("a message is plain data");
        self.unsent.push(b'\n');
        let written = rustix::io::write(self.writer.as_ref(), &self.unsent);
        self.account(written.map_err(io::Error::from));
    }

    /// `None` once the peer has gone. If the future is dropped, nothing is lost.
    pub async fn receive(&mut self) -> Option<In> {
        loop {
            tokio::select! {
                line = self.lines.next_line() => return serde_json::from_str(&line.ok()??).ok(),
                _ = self.writer.writable(), if !self.unsent.is_empty() => {
                    self.account(self.writer.try_write(&self.unsent));
                }
            }
        }
    }

    fn account(&mut self, written: io::Result<usize>) {
        match written {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => self.unsent.clear(),
        }
    }
}

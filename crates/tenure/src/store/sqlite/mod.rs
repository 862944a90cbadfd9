//! SQLite: one file that the processes of a host share.

mod diagnose;
mod errors;
mod file;
mod place;
mod tables;

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tenure_core::rules;
use tokio::sync::Mutex;

use self::file::{Access, File};
use crate::basis::{Basis, BoxStream, Call, Finding, Hint, Reply, async_trait};
use crate::records::{Answer, Records, Request, Write};
use crate::store::Rule;
use crate::{Capability, MemberId, Name, StoreError, StoreErrorKind, StoreKind, os};

/// A connection, opened when it is needed.
type Slot = Arc<Mutex<Option<File>>>;

/// Lets other processes write between two steps of shrinking the file.
const SHRINK_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Sqlite {
    path: Arc<Path>,
    /// SQLite has one writer, so a heartbeat gains nothing from a connection of its own. This lock
    /// is fair, which SQLite's is not: a heartbeat waits only for the calls that came before it.
    writer: Slot,
    reader: Slot,
    /// Held by the task that shrinks the file.
    shrinking: Arc<Mutex<()>>,
}

impl Sqlite {
    /// Opens what follows `sqlite:` in a URL.
    pub async fn open(location: &str) -> Result<Self, StoreError> {
        let sqlite = Self {
            path: path(location)?.into(),
            writer: Slot::default(),
            reader: Slot::default(),
            shrinking: Arc::default(),
        };
        sqlite.with_file(&sqlite.writer, |_| Ok(())).await?;
        Ok(sqlite)
    }

    async fn apply<T: Send + 'static>(
        &self,
        cluster: &Name,
        access: Access,
        rule: impl Rule<T>,
    ) -> Result<T, StoreError> {
        let (slot, cluster) =
            (if access == Access::Read { &self.reader } else { &self.writer }, cluster.clone());
        self.with_file(slot, move |file| {
            let applied = file.apply(&cluster, access, rule)?;
            if !applied.hints.is_empty() {
                _ = send_hints(&applied.hints);
            }
            Ok(applied.reply)
        })
        .await
    }

    /// Gives free space back, in the background and in steps. After an error the next deletion does.
    fn shrink_soon(&self) {
        let Ok(turn) = self.shrinking.clone().try_lock_owned() else { return };
        let sqlite = self.clone();
        tokio::spawn(async move {
            let _turn = turn;
            loop {
                tokio::time::sleep(SHRINK_PAUSE).await;
                if !sqlite.with_file(&sqlite.writer, File::shrink).await.unwrap_or(false) {
                    break;
                }
            }
        });
    }

    async fn with_file<T: Send + 'static>(
        &self,
        slot: &Slot,
        work: impl FnOnce(&mut File) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (mut slot, path) = (slot.clone().lock_owned().await, self.path.clone());
        let blocking = move || {
            // Leases in a file that was deleted or replaced exclude nobody.
            let current = slot.take().filter(|file| file.is_at(&path));
            work(slot.insert(current.map_or_else(|| File::open(&path), Ok)?))
        };
        let result =
            tokio::task::spawn_blocking(blocking).await.expect("SQLite calls do not panic");
        result.map_err(|error| {
            StoreError::new(error.kind(), format!("{}: {error}", self.path.display()))
        })
    }
}

/// Absolute, so that a later change of directory does not change the store.
fn path(location: &str) -> Result<PathBuf, StoreError> {
    let refuse = |message: &str| StoreError::new(StoreErrorKind::Config, message);
    match location.strip_prefix("//").unwrap_or(location) {
        "" => Err(refuse("the store's URL has no path; write sqlite:PATH")),
        ":memory:" => Err(refuse("a SQLite store in memory would exclude no other process")),
        // Errors show the path, and this one may hold a password.
        path if location.starts_with("//") && !path.starts_with('/') && path.contains('@') => {
            Err(refuse("a sqlite: URL takes no user or host; write sqlite:PATH"))
        }
        path if path.contains('\0') => Err(refuse("a path cannot contain a NUL character")),
        // Taken as part of the name, it would make two spellings of one URL two stores.
        path if path.contains('?') => Err(refuse("a sqlite: URL takes no options after '?'")),
        path if path.starts_with("~/") => {
            Err(refuse("'~' is not expanded in a sqlite: URL; write the folder in full"))
        }
        path => std::path::absolute(path).map_err(|error| refuse(&format!("{path}: {error}"))),
    }
}

fn address(member: MemberId) -> std::io::Result<std::os::unix::net::SocketAddr> {
    os::local_address(&format!("tenure/{member}"))
}

fn send_hints(hints: &[(MemberId, Hint)]) -> std::io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    for (member, hint) in hints {
        // A member that is gone, or flooded, is left to its polling.
        _ = socket.send_to_addr(hint.payload().as_bytes(), &address(*member)?);
    }
    Ok(())
}

fn listen(member: MemberId) -> std::io::Result<tokio::net::UnixDatagram> {
    let socket = UnixDatagram::bind_addr(&address(member)?)?;
    socket.set_nonblocking(true)?;
    tokio::net::UnixDatagram::from_std(socket)
}

#[async_trait]
impl Records for Sqlite {
    async fn request(&self, cluster: &Name, request: Request) -> Result<Answer, StoreError> {
        let access = if matches!(request, Request::Scan(_)) { Access::Read } else { Access::Write };
        let deletes = matches!(&request, Request::Commit(commit)
            if commit.writes.iter().any(|write| matches!(write, Write::Delete { .. })));
        let answer = self
            .apply(cluster, access, move |tables, now| rules::apply_records(tables, now, &request))
            .await?;
        if deletes {
            self.shrink_soon();
        }
        Ok(answer)
    }
}

#[async_trait]
impl Basis for Sqlite {
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        let access = match &call {
            _ if call.is_read() => Access::Read,
            Call::Join { .. } | Call::Renew { .. } | Call::End { .. } => Access::Fleeting,
            Call::Write(batch) if batch.claims.is_empty() => Access::Fleeting,
            _ => Access::Write,
        };
        self.apply(cluster, access, move |tables, now| rules::apply(tables, now, &call)).await
    }

    fn capabilities(&self) -> &'static [Capability] {
        StoreKind::SQLITE.capabilities
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        let hints = stream::unfold(listen(member).ok(), |socket| async {
            let mut payload = [0; Name::MAX_BYTES];
            let length = socket.as_ref()?.recv(&mut payload).await.ok()?;
            Some((Hint::from_payload(&String::from_utf8_lossy(&payload[..length])), socket))
        });
        hints.boxed()
    }

    async fn discard(&self, cluster: &Name) -> Result<(), StoreError> {
        let cluster = cluster.clone();
        self.with_file(&self.writer, move |file| file.discard(&cluster)).await
    }

    async fn diagnose(&self) -> Result<Vec<Finding>, StoreError> {
        Ok(diagnose::place(&self.path))
    }
}

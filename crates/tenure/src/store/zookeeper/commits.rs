//! An exchange as one `multi`, with its reads sent right behind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures_util::future::{join, try_join_all};
use tenure_core::rules::Stored;
use zookeeper_client::{
    Acls, CreateMode, Error, MultiWriteError, MultiWriteResult, MultiWriter, Stat,
};

use super::Ensemble;
use super::connection::Connection;
use super::errors::Act;
use super::layout::{self, parent};
use super::nodes::Rights;
use crate::store::documents::{Document, Exchange, Exchanged, Found, Key, Ticket, Write};
use crate::{Name, StoreError, StoreErrorKind, lock};

/// The server drops the connection of a request that nears a mebibyte.
const MAX_BYTES: usize = 1_000_000;

/// What an operation takes besides its path and data, generously.
const OVERHEAD: usize = 256;

/// How often a commit is tried while the containers that it needs keep vanishing.
const ATTEMPTS: usize = 4;

struct Multi<'a> {
    writer: MultiWriter<'a>,
    rights: &'a Rights,
    steps: Vec<(Act, String)>,
    /// The nodes that must be there before.
    parents: BTreeSet<String>,
    bytes: usize,
}

/// What one write will have made.
struct Made {
    stamp: String,
    /// The step that makes its ticket.
    ticket: Option<usize>,
}

impl Multi<'_> {
    fn step(&mut self, act: Act, path: String, data: &[u8]) {
        self.bytes += path.len() + data.len() + OVERHEAD;
        self.steps.push((act, path));
    }

    fn check(&mut self, path: String) -> Result<(), Error> {
        self.writer.add_check_version(&path, -1).map(|()| self.step(Act::Read, path, &[]))
    }

    fn set(&mut self, path: String, data: &[u8]) -> Result<(), Error> {
        self.writer.add_set_data(&path, data, None).map(|()| self.step(Act::Write, path, data))
    }

    fn delete(&mut self, path: String) -> Result<(), Error> {
        self.writer.add_delete(&path, None).map(|()| self.step(Act::Delete, path, &[]))
    }

    fn create(&mut self, path: String, data: &[u8], mode: CreateMode) -> Result<(), Error> {
        // A ticket has only a label, which every contender must be able to read.
        let is_ticket = mode == CreateMode::EphemeralSequential;
        let acl = if is_ticket { Acls::anyone_read() } else { Acls::new(&self.rights.documents) };
        self.writer.add_create(&path, data, &mode.with_acls(acl))?;
        self.step(Act::Create, path, data);
        Ok(())
    }

    /// Like `create`, under a node that may be missing.
    fn place(&mut self, path: String, data: &[u8], mode: CreateMode) -> Result<(), Error> {
        self.parents.insert(parent(&path).to_owned());
        self.create(path, data, mode)
    }

    fn require(&mut self, path: String, seen: &Found) -> Result<(), Error> {
        match &seen.document {
            Some(seen) => self.check(format!("{path}/{}", seen.stamp)),
            // Only making a node shows that it is absent.
            None => {
                self.place(path.clone(), &[], CreateMode::Persistent)?;
                self.delete(path)
            }
        }
    }

    /// Returns the new stamp.
    fn replace(&mut self, path: String, write: &Write) -> Result<String, Error> {
        let seen = write.seen.document.as_ref();
        if let Some(seen) = seen {
            self.delete(format!("{path}/{}", seen.stamp))?;
        }
        let Some(body) = &write.body else {
            if seen.is_some() { self.delete(path) } else { self.require(path, &write.seen) }?;
            return Ok(String::new());
        };
        match seen {
            Some(_) => self.set(path.clone(), body)?,
            None => self.place(path.clone(), body, CreateMode::Persistent)?,
        }
        let stamp = match (&write.key, seen) {
            (Key::Member(_), Some(_)) => layout::telling_stamp(&write.seen, body),
            _ => layout::stamp(),
        };
        self.create(format!("{path}/{stamp}"), &[], CreateMode::Persistent).map(|()| stamp)
    }
}

impl Ensemble {
    pub(super) async fn commit(
        &self,
        connection: &Connection,
        cluster: &Name,
        exchange: &Exchange,
    ) -> Stored<Exchanged> {
        let kept = exchange.writes.iter().filter(|write| write.body.is_some());
        let leases = kept.map(|write| &write.key).filter(|key| matches!(key, Key::Lease(_)));
        let reads: BTreeSet<_> =
            leases.chain(&exchange.reads).chain(&exchange.spare_reads).cloned().collect();
        let rights = lock(&self.rights).clone();
        self.make_new_latches(connection, cluster, &exchange.writes, &rights);
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (mut multi, made) = self.draft(connection, cluster, exchange, &rights)?;
            let (sent, before) = (Instant::now(), self.history.latest_zxid());
            let committed = connection.ask(multi.writer.commit());
            let seen = self.look(connection, cluster, reads.clone());
            let (committed, seen) = join(committed, seen).await;
            let (error, (act, path)) = match committed {
                Ok(results) => {
                    let stat = stat_of(&results)?;
                    self.clock.note(sent, stat.mtime);
                    self.history.note(before, stat.mzxid);
                    let revision = connection.revision(stat.mzxid);
                    let issued = issued(&exchange.writes, &made, &results, revision);
                    let mut found = self.written(&exchange.writes, made, stat.mzxid, revision);
                    found.retain(|(key, _)| !reads.contains(key));
                    let read = async { self.complete(connection, cluster, seen?, &issued).await };
                    found.extend(read.await.map_err(after_commit)?);
                    return Ok(Exchanged { applied: true, found });
                }
                Err(MultiWriteError::OperationFailed { index, source }) => {
                    (source, multi.steps.swap_remove(index))
                }
                Err(MultiWriteError::RequestFailed { source }) => {
                    (source, (Act::Write, self.layout.home.clone()))
                }
            };
            let lacks_mark = parent(&path) == self.layout.count();
            match (&error, act) {
                (Error::NoNode, _) if lacks_mark && attempts.next().is_some() => {
                    self.greet(connection).await?;
                }
                (Error::NoNode, Act::Create) if attempts.next().is_some() => {
                    try_join_all(multi.parents.iter().map(|it| self.make(connection, it))).await?;
                }
                (Error::NodeExists, _) | (Error::NoNode, Act::Read | Act::Delete) => {
                    let found = self.complete(connection, cluster, seen?, &BTreeMap::new()).await?;
                    return Ok(Exchanged { applied: false, found });
                }
                (Error::SessionMoved | Error::SessionExpired, _) => {
                    connection.end();
                    return Err(self.failure(error, act, &path));
                }
                _ => return Err(self.failure(error, act, &path)),
            }
        }
    }

    /// Saves a name that is new to this process two round trips. Whether it worked shows next.
    fn make_new_latches(
        &self,
        connection: &Connection,
        cluster: &Name,
        writes: &[Write],
        rights: &Rights,
    ) {
        for write in writes.iter().filter(|it| it.issue.is_some() && it.seen.tickets.is_empty()) {
            let Key::Lease(name) = &write.key else { continue };
            let latch = self.layout.latch(cluster, name);
            let is_own = self.layout.is_own(&latch);
            if (is_own || parent(&latch) == self.layout.root()) && !self.latches.knows(&latch) {
                let acl = Acls::new(if is_own { &rights.documents } else { &rights.latches });
                drop(connection.client.create(&latch, &[], &CreateMode::Container.with_acls(acl)));
            }
        }
    }

    fn draft<'a>(
        &self,
        connection: &'a Connection,
        cluster: &Name,
        exchange: &Exchange,
        rights: &'a Rights,
    ) -> Stored<(Multi<'a>, Vec<Made>)> {
        let (writer, (steps, parents)) = (connection.client.new_multi_writer(), Default::default());
        let mut multi = Multi { writer, rights, steps, parents, bytes: 0 };
        let mut fill = || {
            multi.set(lock(&connection.count).mark.clone(), &[])?;
            for (key, seen) in &exchange.checks {
                multi.require(self.layout.document(cluster, key), seen)?;
            }
            let made = exchange.writes.iter().map(|write| self.add(&mut multi, cluster, write));
            made.collect::<Result<Vec<_>, _>>()
        };
        let made = fill().map_err(|error| self.failure(error, Act::Create, &self.layout.home))?;
        if multi.bytes > MAX_BYTES {
            let message = "a commit is past ZooKeeper's limit of 1 MB; wait for fewer leases at \
                once in one member";
            return Err(StoreError::new(StoreErrorKind::Refused, message));
        }
        Ok((multi, made))
    }

    fn add(&self, multi: &mut Multi<'_>, cluster: &Name, write: &Write) -> Result<Made, Error> {
        let stamp = multi.replace(self.layout.document(cluster, &write.key), write)?;
        let mut ticket = None;
        match &write.key {
            Key::Lease(name) => {
                let latch = self.layout.latch(cluster, name);
                for ticket in &write.withdraw {
                    multi.delete(format!("{latch}/{}", ticket.handle))?;
                }
                if let Some(member) = &write.issue {
                    let path = format!("{latch}/{}", layout::ticket(member.id));
                    let label = member.label.as_str().as_bytes();
                    ticket = Some(multi.steps.len());
                    multi.place(path, label, CreateMode::EphemeralSequential)?;
                }
            }
            Key::Member(id) if write.body.is_some() && write.seen.document.is_none() => {
                let path = format!("{}/{id}-{stamp}", self.layout.sessions(cluster));
                multi.place(path, &[], CreateMode::Ephemeral)?;
            }
            _ => {}
        }
        Ok(Made { stamp, ticket })
    }

    /// What the commit `zxid` left under the keys that it wrote.
    fn written(
        &self,
        writes: &[Write],
        made: Vec<Made>,
        zxid: i64,
        revision: i64,
    ) -> Vec<(Key, Found)> {
        let found = |(write, Made { stamp, .. }): (&Write, Made)| {
            let document = write.body.clone().map(|body| Document { body, revision, stamp });
            let mut tickets = write.seen.tickets.clone();
            tickets.retain(|ticket| !write.withdraw.contains(ticket));
            let found = Found { document, tickets, as_of: zxid };
            self.history.note_found(&write.key, &found);
            (write.key.clone(), found)
        };
        writes.iter().zip(made).map(found).collect()
    }
}

fn stat_of(results: &[MultiWriteResult]) -> Stored<Stat> {
    let stat = |result: &MultiWriteResult| match result {
        MultiWriteResult::SetData { stat } => Some(*stat),
        _ => None,
    };
    results.iter().find_map(stat).ok_or_else(StoreError::misfit)
}

fn issued(
    writes: &[Write],
    made: &[Made],
    results: &[MultiWriteResult],
    number: i64,
) -> BTreeMap<Key, Ticket> {
    let ticket = |(write, made): (&Write, &Made)| {
        let MultiWriteResult::Create { path, .. } = results.get(made.ticket?)? else { return None };
        let (id, handle) = (write.issue.as_ref()?.id, path.rsplit('/').next()?.to_owned());
        Some((write.key.clone(), Ticket { id, number, handle, stranger: None }))
    };
    writes.iter().zip(made).filter_map(ticket).collect()
}

/// Any other kind would say that nothing was written. Missing rights stay what they are, since
/// trying again cannot help.
fn after_commit(error: StoreError) -> StoreError {
    match error.kind() {
        StoreErrorKind::Config => error,
        _ => StoreError::new(StoreErrorKind::Unknown, error.to_string()),
    }
}

//! The tickets in a latch. Its children say who stands there and in which order; a ticket's number
//! and label take a further read, and never change.

use std::collections::HashMap;
use std::sync::Mutex;

use tenure_core::rules::Stored;
use zookeeper_client::{Error, MultiReadResult, Stat};

use super::Ensemble;
use super::connection::Connection;
use super::errors::Act;
use super::layout::{owner_of, turn_of};
use crate::store::documents::{Found, Stranger, Ticket, members_named};
use crate::{MemberId, Name, lock};

/// Past this many latches, all are forgotten.
const REMEMBERED: usize = 10_000;

/// The most tickets in one read.
const READS: usize = 256;

/// The latches that were there when last seen.
#[derive(Default)]
pub struct Latches(Mutex<HashMap<String, Remembered>>);

struct Remembered {
    /// A latch that is made again gives out the same names again.
    czxid: i64,
    tickets: Vec<Ticket>,
}

/// A latch, as one read found it.
pub struct Latch {
    pub path: String,
    pub stat: Stat,
    pub children: Vec<String>,
}

impl Latches {
    pub fn knows(&self, latch: &str) -> bool {
        lock(&self.0).contains_key(latch)
    }

    fn recall(&self, latch: &Latch) -> HashMap<String, Ticket> {
        let latches = lock(&self.0);
        let remembered = latches.get(&latch.path).filter(|it| it.czxid == latch.stat.czxid);
        let tickets = remembered.into_iter().flat_map(|it| &it.tickets);
        tickets.map(|ticket| (ticket.handle.clone(), ticket.clone())).collect()
    }

    fn remember(&self, latch: Latch, tickets: Vec<Ticket>) {
        let mut latches = lock(&self.0);
        if latches.len() >= REMEMBERED {
            latches.clear();
        }
        latches.insert(latch.path, Remembered { czxid: latch.stat.czxid, tickets });
    }
}

impl Ensemble {
    /// The tickets of the lease that was `found`, in Curator's order. One may just have been `issued`.
    pub(super) async fn tickets(
        &self,
        connection: &Connection,
        (cluster, name): (&Name, &Name),
        found: &Found,
        mut latch: Latch,
        issued: Option<&Ticket>,
    ) -> Stored<Vec<Ticket>> {
        let mut children = std::mem::take(&mut latch.children);
        children.retain(|child| turn_of(child).is_some());
        children.sort_by(|left, right| turn_of(left).cmp(&turn_of(right)));
        let mut known = self.latches.recall(&latch);
        known.extend(issued.map(|ticket| (ticket.handle.clone(), ticket.clone())));

        // Of another process's member, only the place matters.
        let mut unread: Vec<_> = children.iter().filter(|it| !known.contains_key(*it)).collect();
        let mut others = if unread.is_empty() { Vec::new() } else { members_named(name, found) };
        others.retain(|&member| self.session(cluster, member).is_none());
        let other = |child: &str| owner_of(child).filter(|id| others.contains(id));
        unread.retain(|child| other(child).is_none());
        for children in unread.chunks(READS) {
            let read = self.read_tickets(connection, &latch, children).await?;
            known.extend(read.into_iter().map(|ticket| (ticket.handle.clone(), ticket)));
        }

        let whole = children.iter().filter_map(|child| known.get(child).cloned());
        self.latches.remember(latch, whole.collect());
        let ticket = |handle: String| match known.remove(&handle) {
            None => Some(Ticket { id: other(&handle)?, number: 0, handle, stranger: None }),
            ticket => ticket,
        };
        Ok(children.into_iter().filter_map(ticket).collect())
    }

    /// Those that have gone since the latch was read are left out.
    async fn read_tickets(
        &self,
        connection: &Connection,
        latch: &Latch,
        children: &[&String],
    ) -> Stored<Vec<Ticket>> {
        let failure = |error| self.failure(error, Act::Read, &latch.path);
        let mut reader = connection.client.new_multi_reader();
        for child in children {
            reader.add_get_data(&format!("{}/{child}", latch.path)).map_err(failure)?;
        }
        let results = connection.ask(reader.commit()).await.map_err(failure)?;
        let mut tickets = Vec::new();
        for (&child, result) in children.iter().zip(results) {
            let (data, zxid) = match result {
                MultiReadResult::Data { data, stat } if stat.czxid <= latch.stat.pzxid => {
                    (data, stat.czxid)
                }
                // It keeps its place, though its ACL hides its label.
                MultiReadResult::Error { err: Error::NoAuth } => (Vec::new(), latch.stat.pzxid),
                MultiReadResult::Error { err } if err != Error::NoNode => return Err(failure(err)),
                _ => continue,
            };
            let label = Name::new(String::from_utf8_lossy(&data)).or_else(|_| Name::new(child));
            let label = label.unwrap_or_else(|_| Name::new("unnamed").expect("a valid name"));
            let id = owner_of(child).unwrap_or(MemberId::new(zxid.unsigned_abs().into()));
            let number = connection.revision(zxid);
            let stranger = Some(Stranger { label, renewal: None });
            tickets.push(Ticket { id, number, handle: child.clone(), stranger });
        }
        Ok(tickets)
    }
}

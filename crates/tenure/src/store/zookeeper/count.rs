//! Revisions, which are zxids without their gaps.
//!
//! Each election of a leader among the servers raises the zxid to the next multiple of 2^32. Tokens
//! made from that would run ahead of the clock, which could then be no floor for them after a
//! restore. So a node records, for each election, the revision at which counting goes on: one past
//! that of the last commit, which touched the node's one child, the *mark*.
//!
//! An election ends every connection, and each new one settles this before its first commit.

use std::collections::BTreeMap;

use tenure_core::rules::Stored;
use zookeeper_client::{Acls, CreateMode, Error, Stat};

use super::Ensemble;
use super::connection::Connection;
use super::errors::{Act, damaged};
use super::layout::stamp;
use crate::lock;

#[derive(Default)]
pub struct Count {
    /// Its name is random, so a commit fails if the store has been set up anew.
    pub mark: String,
    /// From which zxid each stretch runs, and with which revision it starts.
    stretches: Vec<(i64, i64)>,
    /// For one who may only read: the mark's zxid, from which a writer would go on.
    unsettled: Option<i64>,
}

fn election_of(zxid: i64) -> i64 {
    zxid & !i64::from(u32::MAX)
}

impl Count {
    pub fn revision(&self, zxid: i64) -> i64 {
        if let Some(mark) = self.unsettled.filter(|&mark| mark < election_of(zxid)) {
            return self.revision(mark) + 1 + (zxid - election_of(zxid));
        }
        let (begun, later) =
            self.stretches.split_at(self.stretches.partition_point(|&(from, _)| from <= zxid));
        let revision = begun.last().map_or(0, |&(from, first)| first.saturating_add(zxid - from));
        // Other clients may have written after the last of Tenure's commits.
        later.first().map_or(revision, |&(_, next)| revision.min(next))
    }

    fn is_settled_at(&self, zxid: i64) -> bool {
        self.stretches.last().is_some_and(|&(from, _)| from >= election_of(zxid))
    }

    fn body(&self) -> Vec<u8> {
        serde_json::to_vec(&self.stretches).expect("numbers can be written")
    }
}

impl Ensemble {
    /// `touched` is the result of a write on this connection.
    pub(super) async fn count(
        &self,
        connection: &Connection,
        touched: Result<Stat, Error>,
    ) -> Stored<Count> {
        let (path, now) = (&self.layout.count(), touched.as_ref().ok().map(|stat| stat.mzxid));
        let failure = |error| self.failure(error, Act::Write, path);
        loop {
            let mut writer = connection.client.new_multi_writer();
            let read = self.nodes(connection, BTreeMap::from([(path.as_str(), true)])).await?;
            let count = if let Some(node) = read.get(path.as_str()) {
                let (Ok(stretches), [mark]) =
                    (serde_json::from_slice(&node.data), &node.children[..])
                else {
                    return Err(damaged(path, "is damaged"));
                };
                let mut count =
                    Count { mark: format!("{path}/{mark}"), stretches, unsettled: None };
                if now.is_some_and(|now| count.is_settled_at(now)) {
                    return Ok(count);
                }
                let Some(last) = self.last_commit(connection, &count, &node.stat).await? else {
                    continue;
                };
                // A server on its own has no elections, and counts on past 2^32.
                let Some(now) = now.filter(|&now| last < election_of(now)) else {
                    return Ok(Count { unsettled: now.is_none().then_some(last), ..count });
                };
                count.stretches.push((election_of(now), count.revision(last) + 1));
                let version = Some(node.stat.version);
                writer.add_set_data(path, &count.body(), version).map_err(failure)?;
                writer.add_set_data(&count.mark, &[], None).map_err(failure)?;
                count
            } else {
                let stretches = vec![(touched.clone().map_err(failure)?.mzxid, 0)];
                let count =
                    Count { mark: format!("{path}/{}", stamp()), stretches, unsettled: None };
                let rights = lock(&self.rights).clone();
                let options = CreateMode::Persistent.with_acls(Acls::new(&rights.documents));
                writer.add_create(path, &count.body(), &options).map_err(failure)?;
                writer.add_create(&count.mark, &[], &options).map_err(failure)?;
                count
            };
            match connection.ask(writer.commit()).await.map_err(Error::from) {
                Ok(_) => return Ok(count),
                Err(Error::BadVersion | Error::NodeExists) => {}
                Err(error) => return Err(failure(error)),
            }
        }
    }

    /// The zxid of the mark, unless `count` has changed since it was `read`.
    async fn last_commit(
        &self,
        connection: &Connection,
        count: &Count,
        read: &Stat,
    ) -> Stored<Option<i64>> {
        let (path, mark) = (self.layout.count(), count.mark.as_str());
        let nodes =
            self.nodes(connection, BTreeMap::from([(&*path, false), (mark, false)])).await?;
        let zxid = |path: &str| nodes.get(path).map(|node| node.stat.mzxid);
        Ok(zxid(mark).filter(|_| zxid(&path) == Some(read.mzxid)))
    }
}

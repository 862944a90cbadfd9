//! Reading documents: any number in one request, which sees one moment.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{join, try_join_all};
use tenure_core::rules::Stored;
use zookeeper_client::{Error, MultiReadResult, Stat};

use super::Ensemble;
use super::connection::Connection;
use super::errors::{Act, damaged};
use super::latches::Latch;
use super::layout::{key_of, parent};
use crate::Name;
use crate::store::documents::{Document, Folder, Found, Key, Ticket};

/// A key as the server showed it. A lease's tickets are yet to be looked up.
pub struct Sighting {
    key: Key,
    found: Found,
    latch: Option<Latch>,
}

pub struct Node {
    pub data: Vec<u8>,
    pub stat: Stat,
    pub children: Vec<String>,
}

impl Ensemble {
    /// Has the server catch up with the leader first.
    pub(super) async fn read_latest(
        &self,
        connection: &Connection,
        cluster: &Name,
        keys: Vec<Key>,
    ) -> Stored<Vec<(Key, Found)>> {
        let synced = connection.client.sync("/");
        let (synced, seen) =
            join(connection.ask(synced), self.look(connection, cluster, keys)).await;
        synced.map_err(|error| self.failure(error, Act::Read, "/"))?;
        self.complete(connection, cluster, seen?, &BTreeMap::new()).await
    }

    pub(super) async fn look(
        &self,
        connection: &Connection,
        cluster: &Name,
        keys: impl IntoIterator<Item = Key>,
    ) -> Stored<Vec<Sighting>> {
        let keys: BTreeSet<_> = keys.into_iter().collect();
        let places = keys.iter().map(|key| {
            let latch = if let Key::Lease(name) = key { Some(name) } else { None };
            (self.layout.document(cluster, key), latch.map(|it| self.layout.latch(cluster, it)))
        });
        let places: Vec<_> = places.collect();
        let mut wanted = BTreeMap::new();
        for (document, latch) in &places {
            wanted.extend([(parent(document), false), (document, true)]);
            wanted.extend(latch.as_deref().map(|latch| (latch, true)));
        }
        let reached = connection.reached.load(Relaxed);
        let mut nodes = self.nodes(connection, wanted).await?;
        let mut sightings = Vec::new();
        for (key, (path, latch)) in keys.into_iter().zip(&places) {
            let mut found = match nodes.remove(path.as_str()) {
                Some(node) => found(connection, path, node)?,
                // Its deletion changed the folder.
                None => {
                    let as_of = nodes.get(parent(path)).map_or(reached, |it| it.stat.pzxid);
                    Found { as_of, ..Found::default() }
                }
            };
            let latch = latch.as_ref().and_then(|path| {
                let node = nodes.remove(path.as_str());
                found.as_of = found.as_of.max(node.as_ref().map_or(reached, |it| it.stat.pzxid));
                node.map(|Node { stat, children, .. }| Latch { path: path.clone(), stat, children })
            });
            connection.reached.fetch_max(found.as_of, Relaxed);
            self.history.note_found(&key, &found);
            sightings.push(Sighting { key, found, latch });
        }
        Ok(sightings)
    }

    /// The nodes that exist, each with its children if `wanted` says so.
    pub(super) async fn nodes<'a>(
        &self,
        connection: &Connection,
        wanted: BTreeMap<&'a str, bool>,
    ) -> Stored<HashMap<&'a str, Node>> {
        let mut reader = connection.client.new_multi_reader();
        let failure = |error| self.failure(error, Act::Read, &self.layout.home);
        for (path, &with_children) in &wanted {
            reader.add_get_data(path).map_err(failure)?;
            if with_children {
                reader.add_get_children(path).map_err(failure)?;
            }
        }
        let mut results = connection.ask(reader.commit()).await.map_err(failure)?.into_iter();
        let mut nodes = HashMap::new();
        for (path, with_children) in wanted {
            let node = results.next();
            let children = match with_children.then(|| results.next()).flatten() {
                Some(MultiReadResult::Children { children }) => children,
                _ => Vec::new(),
            };
            match node {
                Some(MultiReadResult::Data { data, stat }) => {
                    nodes.insert(path, Node { data, stat, children });
                }
                Some(MultiReadResult::Error { err: Error::NoNode }) => {}
                Some(MultiReadResult::Error { err }) => {
                    return Err(self.failure(err, Act::Read, path));
                }
                _ => return Err(crate::StoreError::misfit()),
            }
        }
        Ok(nodes)
    }

    /// Adds the tickets, some of which were just `issued`.
    pub(super) async fn complete(
        &self,
        connection: &Connection,
        cluster: &Name,
        sightings: Vec<Sighting>,
        issued: &BTreeMap<Key, Ticket>,
    ) -> Stored<Vec<(Key, Found)>> {
        let complete = |Sighting { key, mut found, latch }| async move {
            if let (Key::Lease(name), Some(latch)) = (&key, latch) {
                let lease = (cluster, name);
                found.tickets =
                    self.tickets(connection, lease, &found, latch, issued.get(&key)).await?;
            }
            Ok((key, found))
        };
        try_join_all(sightings.into_iter().map(complete)).await
    }

    /// All of a folder, in no order. It can be large, so no heartbeat waits behind it.
    pub(super) async fn list(&self, cluster: &Name, folder: Folder) -> Stored<Vec<Key>> {
        let (connection, path) = (self.common(None).await?, self.layout.folder(cluster, folder));
        let client = &connection.client;
        let (synced, children) =
            connection.ask(join(client.sync("/"), client.list_children(&path))).await;
        match synced.and(children) {
            Ok(children) => Ok(children.iter().filter_map(|it| key_of(folder, it)).collect()),
            Err(Error::NoNode) => Ok(Vec::new()),
            Err(error) => Err(self.failure(error, Act::Read, &path)),
        }
    }
}

fn found(
    connection: &Connection,
    path: &str,
    Node { data, stat, children }: Node,
) -> Stored<Found> {
    let [stamp] = children.try_into().map_err(|_| damaged(path, "should have one child"))?;
    let document = Document { body: data, revision: connection.revision(stat.mzxid), stamp };
    Ok(Found { document: Some(document), tickets: Vec::new(), as_of: stat.mzxid })
}

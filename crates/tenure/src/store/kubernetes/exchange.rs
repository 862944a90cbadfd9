//! An exchange, as requests that are each conditional on one object.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tenure_core::rules::Stored;

use super::mirror::Sight;
use super::object::Object;
use super::place::Place;
use super::{Kubernetes, found_in, stakes};
use crate::store::documents::bodies::StoreBody;
use crate::store::documents::{Exchange, Exchanged, Found, Key, Write};
use crate::{Name, lock};

/// The most requests, and so connections, that one exchange has open.
const WIDTH: usize = 16;

/// Whether a condition held, and what is there now.
type Step = (bool, Key, Found);

async fn side_by_side(steps: Vec<impl Future<Output = Stored<Step>>>) -> Stored<Vec<Step>> {
    stream::iter(steps).buffer_unordered(WIDTH).try_collect().await
}

fn record(exchanged: &mut Exchanged, steps: impl IntoIterator<Item = Step>) {
    for (held, key, found) in steps {
        exchanged.applied &= held;
        exchanged.found.retain(|(earlier, _)| *earlier != key);
        exchanged.found.push((key, found));
    }
}

fn is_same(left: &Found, right: &Found) -> bool {
    let [left, right] = [left, right].map(|it| it.document.as_ref());
    left.map(|it| (it.revision, &it.body)) == right.map(|it| (it.revision, &it.body))
}

impl Kubernetes {
    pub(super) async fn carry_out(&self, cluster: &Name, exchange: Exchange) -> Stored<Exchanged> {
        let Exchange { mut checks, writes, reads, .. } = exchange;
        let mut done = Exchanged { applied: true, found: Vec::new() };
        let spared = writes.iter().filter(|write| self.spares(cluster, write));
        checks.extend(spared.map(|write| (write.key.clone(), write.seen.clone())));
        let checks = checks.iter().map(|(key, seen)| self.check(cluster, key, seen)).collect();
        record(&mut done, side_by_side(checks).await?);

        let is_lease = |write: &Write| matches!(write.key, Key::Lease(_));
        for together in writes.chunk_by(|left, right| is_lease(left) && is_lease(right)) {
            if done.applied {
                let writes = together.iter().map(|write| self.write(cluster, write)).collect();
                record(&mut done, side_by_side(writes).await?);
            }
        }
        // Only a heartbeat both writes and reads. Its writes prove that its grants stand, so the
        // rest may be as old as the heartbeat before.
        let mut earlier =
            reads.iter().filter_map(|key| self.resident(cluster, key, |it| it.beats[0]));
        let is_current =
            !writes.is_empty() && earlier.next().is_some_and(|it| self.mirror.has_reached(it));
        let reads = reads.iter().map(|key| self.read(cluster, key, is_current)).collect();
        record(&mut done, side_by_side(reads).await?);
        Ok(done)
    }

    /// The watch may be a moment behind, as if the write had come that much earlier.
    async fn check(&self, cluster: &Name, key: &Key, seen: &Arc<Found>) -> Stored<Step> {
        let place = Place::of(cluster, key);
        let found = match self.mirrored(&place).filter(|found| is_same(found, seen)) {
            Some(found) => found,
            None => self.get(&place).await?,
        };
        Ok((is_same(&found, seen), key.clone(), found))
    }

    async fn read(&self, cluster: &Name, key: &Key, is_current: bool) -> Stored<Step> {
        let place = Place::of(cluster, key);
        let found = match is_current.then(|| self.mirrored(&place)).flatten() {
            Some(found) => found,
            None => self.get(&place).await?,
        };
        Ok((true, key.clone(), found))
    }

    /// Never a lease, since the watch misses one that only other clients use.
    fn mirrored(&self, place: &Place<'_>) -> Option<Found> {
        let sight =
            self.mirror.current(&place.name).filter(|_| !matches!(place.key, Key::Lease(_)));
        Some(self.found(place.cluster, place.key, &sight?))
    }

    async fn get(&self, place: &Place<'_>) -> Stored<Found> {
        let is_member = matches!(place.key, Key::Member(_));
        let written = self.resident(place.cluster, place.key, |resident| resident.beats[1]);
        let began = self.mirror.timeline();
        let object = self.api.get(&place.name).await?;
        let revision = object.as_ref().map(|object| object.metadata.revision());
        if is_member && revision.is_some() && revision < written {
            self.resident(place.cluster, place.key, |resident| resident.beats = [0; 2]);
            lock(&self.history).note_restore();
        }
        self.mirror.note(&place.name, revision.unwrap_or(0));
        Ok(self.found(place.cluster, place.key, &self.mirror.sight(began, object, 0)))
    }

    pub(super) fn found(&self, cluster: &Name, key: &Key, sight: &Sight) -> Found {
        let mut found = found_in(key, sight, &self.api);
        if let (Key::Store, Some(object)) = (key, &sight.object) {
            let stored = || serde_json::from_slice::<StoreBody>(object.body()).ok()?.identity;
            lock(&self.history).new_identity.take_if(|new| Some(new.to_string()) == stored());
        }
        if let (Key::Stakes(_), Some(object), Some(document)) =
            (key, &sight.object, &mut found.document)
        {
            self.resident(cluster, key, |resident| document.body = resident.stakes.body(object));
        }
        found
    }

    /// Whether the write is of stakes that need not be stored.
    fn spares(&self, cluster: &Name, write: &Write) -> bool {
        let (Key::Stakes(_), Some(next)) = (&write.key, &write.body) else { return false };
        self.resident(cluster, &write.key, |_| ()).is_some()
            && Object::behind(&write.seen).is_some_and(|it| stakes::covers(it.body(), next))
    }

    async fn write(&self, cluster: &Name, write: &Write) -> Stored<Step> {
        let (key, place) = (&write.key, Place::of(cluster, &write.key));
        let sight = match (key, &write.body) {
            (Key::Stakes(_), Some(next)) => self.write_stakes(&place, write, next).await?,
            (_, None) if write.seen.document.is_none() => {
                return self.check(cluster, key, &write.seen).await;
            }
            (_, body) => self.store(&place, write, &write.seen, body.as_deref()).await?,
        };
        let Some(sight) = sight else { return self.after_conflict(&place, write).await };
        if let (Key::Member(_), Some(object)) = (key, &sight.object) {
            let revision = object.metadata.revision();
            self.resident(cluster, key, |it| it.beats = [it.beats[1], revision]);
            self.mirror.expect(&place.name, revision);
        }
        Ok((true, key.clone(), self.found(cluster, key, &sight)))
    }

    /// A renewal that lost only to another, as overlapping heartbeats do, is made again by itself.
    async fn after_conflict(&self, place: &Place<'_>, write: &Write) -> Stored<Step> {
        let body = |found: &Found| found.document.as_ref().map(|it| it.body.clone());
        let holder = |found: &Found| Object::behind(found).is_some_and(|it| it.spec.renews(write));
        loop {
            let found = self.get(place).await?;
            if !holder(&found) || body(&found) != body(&write.seen) {
                return Ok((false, write.key.clone(), found));
            }
            if let Some(sight) = self.store(place, write, &found, write.body.as_deref()).await? {
                return Ok((true, write.key.clone(), self.found(place.cluster, place.key, &sight)));
            }
        }
    }

    async fn write_stakes(
        &self,
        place: &Place<'_>,
        write: &Write,
        next: &[u8],
    ) -> Stored<Option<Sight>> {
        let Place { cluster, key, .. } = place;
        let sight = match Object::behind(&write.seen).zip(write.seen.document.as_ref()) {
            None => self.store(place, write, &write.seen, Some(next)).await?,
            Some((object, last)) => {
                let has_moved =
                    self.resident(cluster, key, |it| it.stakes.body(&object) != last.body);
                if has_moved == Some(true) {
                    None
                } else if has_moved.is_some() && stakes::covers(object.body(), next) {
                    Some(Sight { object: Some(Arc::new(object)), as_of: write.seen.as_of })
                } else {
                    let wide = stakes::widened(object.body(), &last.body, next);
                    self.store(place, write, &write.seen, Some(&wide)).await?
                }
            }
        };
        if let Some(Sight { object: Some(object), .. }) = &sight {
            self.resident(cluster, key, |resident| resident.stakes.set(object, next));
        }
        Ok(sight)
    }

    /// `None` is a conflict.
    async fn store(
        &self,
        place: &Place<'_>,
        write: &Write,
        seen: &Found,
        body: Option<&[u8]>,
    ) -> Stored<Option<Sight>> {
        let mut object = Object::behind(seen).unwrap_or_else(|| Object::new(&place.name));
        object.spec.apply(write, self.api.clock.now());
        let can_go = match body {
            Some(body) => {
                object.fill(place, body);
                false
            }
            None => object.empty(place),
        };
        let (began, next) = (self.mirror.timeline(), object.metadata.revision() + 1);
        let highest = lock(&self.history).highest;
        let stored = match can_go {
            true => self.api.delete(&object).await?.then_some(None),
            false => self.api.put(&object).await?.map(Some),
        };
        Ok(stored.map(|object| {
            let revision = object.as_ref().map_or(next, |object| object.metadata.revision());
            // A write that changes nothing keeps the old revision.
            if object.is_some() && revision != next - 1 {
                lock(&self.history).note_write(highest, revision);
            }
            self.mirror.note(&place.name, revision);
            self.mirror.sight(began, object, revision)
        }))
    }
}

//! The stakes of this process's members, which are seldom written.
//!
//! Without transactions a stored seq orders nothing: each lease's own version does. And others need
//! only an index that misses no lease, to tidy up after the member. So the exact stakes stay here,
//! and the stored ones change when they lack a name.

use std::collections::BTreeSet;

use super::object::Object;
use crate::Name;
use crate::store::documents::PART;
use crate::store::documents::bodies::{StakesBody, encode};

#[derive(Default)]
pub struct OwnStakes {
    /// With the uid of the object that they stand for.
    exact: Option<(Option<String>, StakesBody)>,
}

fn parse(body: &[u8]) -> Option<StakesBody> {
    serde_json::from_slice(body).ok()
}

fn names(stakes: &StakesBody) -> BTreeSet<&Name> {
    stakes.held.iter().chain(&stakes.awaited).collect()
}

impl OwnStakes {
    /// The body to show for the stored `object`.
    pub fn body(&self, object: &Object) -> Vec<u8> {
        let is_live = || parse(object.body()).is_some_and(|stored| !stored.ended);
        match &self.exact {
            Some((uid, exact)) if *uid == object.metadata.uid && is_live() => encode(exact),
            _ => object.body().to_vec(),
        }
    }

    pub fn set(&mut self, object: &Object, body: &[u8]) {
        self.exact = parse(body).map(|exact| (object.metadata.uid.clone(), exact));
    }
}

/// Whether the `stored` body can stand for the `next`.
pub fn covers(stored: &[u8], next: &[u8]) -> bool {
    parse(stored).zip(parse(next)).is_some_and(|(stored, next)| {
        let is_indexed = stored.overflowed || names(&next).is_subset(&names(&stored));
        is_indexed && !stored.ended && !next.ended && stored.overflowed == next.overflowed
    })
}

/// What to store for `next`. It keeps the names of the `last`, whose releases come after this write
/// and may fail, and while there is room those that are `stored`, which may be claimed again.
pub fn widened(stored: &[u8], last: &[u8], next: &[u8]) -> Vec<u8> {
    let (Some(stored), Some(last), Some(mut wide)) = (parse(stored), parse(last), parse(next))
    else {
        return next.to_vec();
    };
    let has_room = wide.ended || names(&stored).len() < PART;
    let older = names(&stored).into_iter().filter(|_| has_room);
    wide.held.extend(names(&last).into_iter().chain(older).cloned());
    encode(&wide)
}

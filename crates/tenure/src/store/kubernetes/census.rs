//! A watch on a cluster's members, which spares a sweep its requests while none is overdue.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use tenure_core::rules::WallTime;

use super::Task;
use super::api::{Api, Change};
use super::object::Object;
use super::place;
use crate::store::documents::Folder;
use crate::store::documents::bodies::MemberBody;
use crate::{Name, lock};

/// Each member hears every heartbeat, so in a larger cluster sweeping costs the server less.
const MOST_MEMBERS: usize = 64;

/// When each member becomes overdue; `None` unless the watch is running.
type Deadlines = Mutex<Option<HashMap<String, WallTime>>>;

pub struct Census {
    deadlines: Arc<Deadlines>,
    _task: Task,
}

impl Census {
    pub fn start(api: Arc<Api>, cluster: &Name) -> Self {
        let (deadlines, selector) = (Arc::default(), place::selector(cluster, Folder::Members));
        let shared = Arc::clone(&deadlines);
        let task = Task::spawn(async move {
            count(&api, &selector, &shared).await;
            *lock(&shared) = None;
        });
        Self { deadlines, _task: task }
    }

    /// A watch that has stalled soon makes everybody overdue.
    pub fn is_quiet(&self, now: WallTime) -> bool {
        lock(&self.deadlines).as_ref().is_some_and(|all| all.values().all(|&due| now < due))
    }
}

async fn count(api: &Api, selector: &str, deadlines: &Deadlines) -> Option<()> {
    let listing = api.list(selector).await.ok().filter(|it| it.items.len() <= MOST_MEMBERS)?;
    *lock(deadlines) = Some(listing.items.iter().map(deadline).collect());
    let mut changes = api.watch(selector, listing.metadata.revision()).await?;
    loop {
        let change = changes.next().await?;
        let mut deadlines = lock(deadlines);
        let all = deadlines.as_mut().filter(|all| all.len() <= MOST_MEMBERS)?;
        match change {
            Change::Written(object) => all.extend([deadline(&object)]),
            Change::Gone(object) => _ = all.remove(&object.metadata.name),
        }
    }
}

fn deadline(object: &Object) -> (String, WallTime) {
    let due = serde_json::from_slice(object.body()).map_or(0, |member: MemberBody| {
        member.beat_at.saturating_add(member.profile.config.duration().as_micros() as i64)
    });
    (object.metadata.name.clone(), due)
}

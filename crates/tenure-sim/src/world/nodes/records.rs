//! The store's records: applying requests, checking commits, and looking as a controller does.

use std::collections::HashMap;

use tenure_core::Name;
use tenure_core::basis::{Call, Lease, PAGE, Reply};
use tenure_core::node::{Entry, Event, EventKind, Mirror, Overview, keys};
use tenure_core::records::{Answer, Request, Scan};
use tenure_core::rules::{self, Tables};

use crate::oracle::{Verdict, ensure};
use crate::plan::name;
use crate::world::{World, sure};
use crate::{Check, Deed, Violation};

impl World {
    /// Carries out a request that a cluster at rest does not make, if it is a commit.
    pub(in crate::world) fn apply_records(
        &mut self,
        request: &Request,
    ) -> Result<Answer, Violation> {
        let answer = self.apply_to_records(request)?;
        if let Answer::Committed(_) = answer {
            self.cluster.last_commit_at = self.now;
        }
        Ok(answer)
    }

    pub(in crate::world) fn apply_to_records(
        &mut self,
        request: &Request,
    ) -> Result<Answer, Violation> {
        let wall = self.store.wall(self.now);
        let applied = request
            .check()
            .and_then(|()| rules::apply_records(&mut self.store.tables(), wall, request));
        let applied = applied
            .map_err(|error| Violation { check: Check::Progress, detail: error.to_string() })?;
        if matches!(applied.reply, Answer::Fenced | Answer::Conflict) {
            self.oracle.tally.did(Deed::Conflict);
        }
        applied.hints.into_iter().for_each(|(member, hint)| self.send_hint(member, hint));
        Ok(applied.reply)
    }

    /// Refreshes `mirror` and reads the nodes' leases, all in one instant. The meter counts that
    /// `weight` times.
    pub(super) fn look(&mut self, mirror: &mut Mirror, weight: u64) -> Vec<Lease> {
        let wall = self.store.wall(self.now);
        let mut load = crate::scale::Load::default();
        for turn in 0.. {
            assert!(turn < 10_000, "a refresh never ends");
            let request = mirror.request();
            let answer = sure(rules::apply_records(&mut self.store.tables(), wall, &request)).reply;
            load.count_request(&request, &answer);
            if sure(mirror.accept(answer)) {
                break;
            }
        }
        let mut read = |call: Call| {
            let reply = sure(rules::apply(&mut self.store.tables(), wall, &call)).reply;
            load.count_call(&call, &reply, self.cluster.meter.is_on);
            if let Reply::Leases(leases) = reply { leases } else { Vec::new() }
        };
        let mut leases = read(Call::Read { name: keys::coordinator_lease() });
        let until = Some(name(&format!("{}{}", keys::NODE_LEASES, char::MAX)));
        let mut after: Option<Name> = Some(name(keys::NODE_LEASES));
        while after.is_some() {
            let page = read(Call::List { after, until: until.clone() });
            after = page.get(PAGE - 1).map(|last| last.name.clone());
            leases.extend(page);
        }
        self.cluster.meter.views.add(load, weight);
        leases
    }

    /// What a controller that has just started sees.
    pub(super) fn look_afresh(&mut self) -> (Mirror, Overview) {
        let mut mirror = Mirror::default();
        let leases = self.look(&mut mirror, 0);
        let overview = Overview::new(&mirror.state, &leases);
        (mirror, overview)
    }

    /// Checks the stored history of events.
    pub(super) fn review_events(&mut self) -> Verdict {
        let mut seen = HashMap::new();
        for record in sure(self.store.tables().records(&Scan::under(keys::EVENTS))) {
            let Entry { event, text, .. } = Entry::read(&record);
            // An election names its token, so it is the same event whenever it was written.
            let time = if event.kind == EventKind::Elected { 0 } else { event.time };
            // One round can find several nodes of one label dead.
            let alike = self.cluster.nodes.iter().filter(|node| node.host.label == event.subject);
            let most = if event.kind == EventKind::NodeFailed { alike.count() } else { 1 };
            let count = seen.entry(Event { time, ..event }).or_insert(0);
            *count += 1;
            ensure!(*count <= most, Repetition, "{text}");
        }
        Ok(())
    }
}

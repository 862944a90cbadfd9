//! Judges where services ran.

use std::collections::BTreeMap;
use std::time::Duration;

use tenure::node::{Event, EventKind};

use super::services::{HOME, HOMING, STRAYING, STRAYING_HOSTS};
use crate::chaos::counter::Run;
use crate::chaos::host;
use crate::chaos::workload::Audit;
use crate::status::Status;

/// How `status` falls short of a whole cluster, or differs from the commands that are `alive`.
pub fn unsettled(
    status: &Status,
    hosts: &[String],
    services: &[&str],
    alive: &[Run],
) -> Vec<String> {
    let mut flaws = Vec::new();
    if status.coordinator.is_none() {
        flaws.push("no node coordinates".to_owned());
    }
    let states = hosts.iter().map(|host| (host, status.states_of(host)));
    let unwell = states.filter(|(_, states)| states != &["active"]);
    flaws.extend(unwell.map(|(host, states)| format!("the live nodes of {host} are {states:?}")));
    for &name in services {
        let runs = alive.iter().filter(|run| run.lease == name);
        let found: Vec<_> = runs.map(|run| (Some(&run.host), Some(run.token))).collect();
        match status.service(name) {
            Some(said) if said.state != "running" => {
                flaws.push(format!("'{name}' is {}, because {}", said.state, said.reason));
            }
            Some(said) if found == [(said.node.as_ref(), said.token)] => {}
            said => flaws.push(format!("'{name}' runs as {found:?}, but the status has {said:?}")),
        }
    }
    let away = alive.iter().filter(|run| run.lease == HOMING && run.host != HOME);
    flaws.extend(away.map(|run| format!("'{HOMING}' has not failed back from {}", run.host)));
    flaws
}

/// Moves are the commands' own word; the rest is the cluster's `history`.
pub fn judge_moves(runs: &[Run], history: &[Event], faulty: Duration) -> Audit {
    let mut last_hosts = BTreeMap::new();
    let has_moved = |run: &&Run| {
        last_hosts.insert(run.lease.clone(), run.host.clone()).is_some_and(|it| it != run.host)
    };
    let moves = runs.iter().filter(has_moved).count();
    let of_kind = |kind| history.iter().filter(move |event| event.kind == kind);
    let placed = |why| of_kind(EventKind::Placed).filter(|it| it.reason.ends_with(why)).count();
    let leaders: Vec<_> = of_kind(EventKind::Elected).map(|event| &event.subject).collect();
    let changes = leaders.windows(2).filter(|pair| pair[0] != pair[1]).count();

    let mut audit = Audit::default();
    for (what, count, seconds_each) in [
        ("moves to another host", moves, 5),
        ("services recovered from a failed node", placed("is down"), 10),
        ("changes of coordinator", changes, 15),
    ] {
        let least = (faulty.as_secs() as usize / seconds_each).max(1);
        audit.work.push((what.into(), count));
        if count < least {
            audit.violations.push(format!("too little work: {count} of {least} {what}"));
        }
    }
    audit.work.push(("failbacks".into(), placed("preferred node is back")));
    let candidates = STRAYING_HOSTS.map(host::name);
    for run in runs.iter().filter(|run| run.lease == STRAYING && !candidates.contains(&run.host)) {
        audit.violations.push(format!("misplaced: '{STRAYING}' ran on {}", run.host));
    }
    audit
}

#[cfg(test)]
mod tests {
    use tenure::Name;

    use super::*;

    const WHOLE: &str = r#"{"coordinator": "a",
        "nodes": [{"id": "a", "state": "active"}, {"id": "a", "state": "down"}],
        "services": [{"name": "s", "state": "running", "node": "a", "token": 7, "reason": ""}]}"#;

    fn run(lease: &str, host: &str, token: i64) -> Run {
        Run { lease: lease.into(), host: host.into(), token }
    }

    fn flaws(status: &str, alive: &[Run]) -> usize {
        unsettled(&serde_json::from_str(status).unwrap(), &["a".into()], &["s"], alive).len()
    }

    #[test]
    fn a_service_must_run_once_where_the_status_says() {
        assert_eq!(flaws(WHOLE, &[run("s", "a", 7)]), 0);
        assert_eq!(flaws(WHOLE, &[]), 1);
        assert_eq!(flaws(WHOLE, &[run("s", "b", 7)]), 1);
        assert_eq!(flaws(WHOLE, &[run("s", "a", 6)]), 1);
        assert_eq!(flaws(WHOLE, &[run("s", "a", 7), run("s", "a", 7)]), 1);
        assert_eq!(flaws(WHOLE, &[run("s", "a", 7), run(HOMING, "a", 8)]), 1);
    }

    #[test]
    fn the_status_must_show_a_whole_cluster() {
        for (sound, spoilt) in [
            ("active", "drained"),
            ("down", "overdue"),
            ("running", "unplaced"),
            (r#""s""#, r#""other""#),
            (r#""coordinator": "a""#, r#""coordinator": null"#),
        ] {
            assert_eq!(flaws(&WHOLE.replace(sound, spoilt), &[run("s", "a", 7)]), 1, "{spoilt}");
        }
    }

    #[test]
    fn staying_in_place_is_too_little_work() {
        let elected = Event::new(0, EventKind::Elected, &Name::new("a").unwrap(), "");
        let runs = [run("s", "a", 1), run(STRAYING, "b", 2), run("s", "a", 3)];
        let audit = judge_moves(&runs, &[elected.clone(), elected], Duration::ZERO);
        let sorts: Vec<_> = audit.violations.iter().flat_map(|it| it.split(':').next()).collect();
        assert_eq!(sorts, [&["too little work"; 3][..], &["misplaced"]].concat());
    }
}

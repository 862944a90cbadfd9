//! No wall clock grants ownership, and time spent asleep counts.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::harness::{LONG, Launch, Process, SHORT, Site, is_alive, on_sql_stores, signal, until};

const HOUR: i64 = 3600;

on_sql_stores!(a_command_does_not_wake_from_a_suspend_that_outlasted_its_lease);

/// To a process, a suspend is a stop during which the boot clock runs on.
fn a_command_does_not_wake_from_a_suspend_that_outlasted_its_lease(site: &Site) {
    let holder = site.run("a", SHORT).script("begin; exec sleep 600").start();
    let first = site.began(1, "a");
    let standby = site.standby("b", LONG);
    site.freeze(&[holder.id(), first.guard, first.command]);
    let second = site.began(2, "b");
    assert!(!is_alive(first.command));
    holder.signal(Signal::CONT);
    site.await_standbys("job", &["a"]);
    standby.signal(Signal::TERM);
    assert!(site.began(3, "a").token > second.token);
}

mod a_stepped_wall_clock_makes_no_second_holder_and_no_stall {
    use super::{Site, step_clocks};

    #[test]
    #[ignore = "needs faketime: run cargo xtask test"]
    fn sqlite() {
        step_clocks(&Site::sqlite());
    }

    #[test]
    #[ignore = "needs PostgreSQL and faketime: run cargo xtask test"]
    fn postgres() {
        step_clocks(&Site::postgres());
    }
}

fn step_clocks(site: &Site) {
    let start =
        |label| with_own_clock(site, label, site.run(label, SHORT)).script("begin; idle").start();
    let holder = start("a");
    let first = site.began(1, "a");
    let standby = start("b");
    let _shared_memory = SharedMemory(vec![holder.id(), standby.id()]);
    standby.logged("waiting");
    // A SQLite store has no clock but its members'.
    let clocks =
        ["a", "b", "store"].into_iter().take(if site.sqlite_file().is_some() { 2 } else { 3 });
    for clock in clocks {
        for offset in [HOUR, -HOUR] {
            set_clock(site, clock, offset);
            site.await_heartbeats("a", 3);
            assert_eq!(site.runs().len(), 1, "after {clock} stepped to {offset}");
            assert!(is_alive(first.command), "after {clock} stepped to {offset}");
        }
    }

    // The last heartbeat now looks an hour ahead of the successor's time, or more.
    set_clock(site, "a", HOUR);
    site.await_heartbeats("a", 2);
    site.freeze(&[holder.id()]);
    let second = site.began(2, "b");
    assert!(second.token > first.token);
    assert!(last_logged_at(&standby) < SystemTime::now() - Duration::from_secs(3000));

    holder.signal(Signal::CONT);
    signal(second.command, Signal::TERM);
    standby.finish().exits(143);
    let third = site.began(3, "a");
    assert!(third.token > second.token);
    until("the holder has logged its start", || holder.stderr().contains(&third.token.to_string()));
    assert!(last_logged_at(&holder) > SystemTime::now() + Duration::from_secs(3000));
    holder.signal(Signal::TERM);
    holder.finish().exits(143);
}

/// Removes what libfaketime leaves behind for each of these processes.
pub struct SharedMemory(pub Vec<u32>);

impl Drop for SharedMemory {
    fn drop(&mut self) {
        for id in &self.0 {
            _ = std::fs::remove_file(format!("/dev/shm/faketime_shm_{id}"));
            _ = std::fs::remove_file(format!("/dev/shm/sem.faketime_sem_{id}"));
        }
    }
}

pub fn with_own_clock(site: &Site, label: &str, launch: Launch) -> Launch {
    let library = site.program("faketime -m -f +0 printenv LD_PRELOAD").finish().exits(0).stdout;
    set_clock(site, label, 0);
    launch
        .env("LD_PRELOAD", library.trim())
        .env("FAKETIME_TIMESTAMP_FILE", site.path(&format!("{label}.clock")))
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
}

pub fn set_clock(site: &Site, whose: &str, offset: i64) {
    if whose == "store" {
        site.sql(&format!(
            "CREATE OR REPLACE FUNCTION tenure.now() RETURNS bigint LANGUAGE sql AS
            'SELECT ((extract(epoch FROM clock_timestamp()) + {offset}) * 1000000)::bigint'"
        ));
    } else {
        site.write("next.clock", format!("{offset:+}\n"));
        std::fs::rename(site.path("next.clock"), site.path(&format!("{whose}.clock"))).unwrap();
    }
}

/// Shows that the process really reads the stepped clock.
fn last_logged_at(process: &Process) -> SystemTime {
    let log = process.stderr();
    let time = |line: &str| humantime::parse_rfc3339(line.split_once(' ')?.0).ok();
    log.lines().rev().find_map(time).unwrap()
}

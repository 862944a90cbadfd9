//! `tenure bench` measures, and leaves the store as it found it.

use rustix::process::Signal;

use crate::harness::{LONG, Site, Terminal, on_sql_stores, until};

const TABLES: [&str; 6] = ["clusters", "members", "leases", "standbys", "turns", "records"];

on_sql_stores!(
    it_measures_beside_a_holder_and_leaves_nothing + mariadb,
    a_signal_leaves_nothing_either
);

fn scratch_rows(site: &Site, table: &str) -> String {
    site.sql(&format!("SELECT count(*) FROM tenure.{table} WHERE cluster <> 'default'"))
}

#[track_caller]
fn assert_nothing_is_left(site: &Site) {
    for table in TABLES {
        assert_eq!(scratch_rows(site, table), "0", "rows are left in {table}");
    }
}

fn it_measures_beside_a_holder_and_leaves_nothing(site: &Site) {
    // The bench uses this name too, in its own cluster.
    let holder = site.tenure("elect contended --ttl").arg(LONG).start();
    let token = holder.printed(1)["token"].as_u64().unwrap();
    site.sql(match site.is_mysql() {
        true => "INSERT INTO tenure.records VALUES ('default', 'k', 1, 1, 'v')",
        false => "INSERT INTO tenure.records (cluster, key, value, version) VALUES ('default', 'k', 'v', 1)",
    });

    let results = site.tenure("bench --time 50ms --json").finish().exits(0).json();
    let measures = "heartbeat_median_ms heartbeat_slowest_ms lock_cycles concurrent_lock_cycles \
                    hand_offs queue_sends queue_receives";
    for measure in measures.split(' ') {
        assert!(results[measure].as_f64().is_some_and(|it| it > 0.0), "{measure} in {results}");
    }
    let ttl = results["shortest_ttl"].as_str().unwrap();
    assert!(results["advice"].as_str().unwrap().contains(&format!("--ttl of {ttl}")));
    site.tenure("lock free --ttl").arg(ttl).words("-- true").finish().exits(0);

    assert_nothing_is_left(site);
    assert!(site.is_live("contended", token));
    assert_eq!(site.sql("SELECT count(*) FROM tenure.records"), "1");
}

fn a_signal_leaves_nothing_either(site: &Site) {
    site.tenure("leases").finish().exits(0);
    for (signal, status, table) in [(Signal::INT, 130, "members"), (Signal::TERM, 143, "records")] {
        let bench = site.tenure("bench --time 400ms").start();
        until(&format!("the bench has {table}"), || {
            // So that it cannot finish between the look and the signal.
            site.freeze(&[bench.id()]);
            let has_rows = scratch_rows(site, table) != "0";
            if has_rows {
                bench.signal(signal);
            }
            bench.signal(Signal::CONT);
            has_rows
        });
        let ended = bench.finish().exits(status);
        assert_eq!((ended.stdout.as_str(), ended.stderr.lines().count()), ("", 1), "{ended:#?}");
        assert_nothing_is_left(site);
    }
}

/// The first run also sets the store up, so it is the second that must add nothing to `contents`.
#[cfg(any(feature = "etcd", feature = "kubernetes", feature = "zookeeper"))]
fn leaves_nothing_in(server: &dyn tenure_lab::Server, contents: impl Fn() -> String) {
    let site = Site::on(&server.url());
    let run = || {
        let results = site.tenure("bench --time 10ms --json").finish().exits(0).json();
        assert!(results["hand_offs"].as_f64().unwrap() > 0.0 && results["queue_sends"].is_null());
        contents()
    };
    assert_eq!(run(), run());
}

#[test]
#[cfg(feature = "etcd")]
#[ignore = "needs etcd: run cargo xtask test"]
fn nothing_is_left_in_etcd() {
    let etcd = tenure_lab::Etcd::start().unwrap();
    leaves_nothing_in(&etcd, || {
        let keys = etcd.etcdctl().args(["get", "--prefix", "", "--keys-only"]).output().unwrap();
        assert!(keys.status.success(), "{keys:?}");
        String::from_utf8(keys.stdout).unwrap()
    });
}

#[test]
#[cfg(feature = "zookeeper")]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
fn nothing_is_left_in_zookeeper() {
    let zookeeper = tenure_lab::ZooKeeper::start().unwrap();
    leaves_nothing_in(&zookeeper, || {
        let figures = zookeeper.ask(0, "mntr").unwrap();
        figures.lines().find(|line| line.starts_with("zk_znode_count")).unwrap().to_owned()
    });
}

#[test]
#[cfg(feature = "kubernetes")]
#[ignore = "needs kube-apiserver: run cargo xtask test"]
fn nothing_is_left_in_kubernetes() {
    let api = tenure_lab::KubeApi::start().unwrap();
    leaves_nothing_in(&api, || {
        let path = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
        let list: serde_json::Value =
            serde_json::from_str(&api.request("GET", path, "").unwrap()).unwrap();
        let leases = list["items"].as_array().unwrap();
        leases.iter().map(|lease| lease["metadata"]["name"].to_string()).collect()
    });
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_table() {
    let site = Site::sqlite();
    let terminal = Terminal::open(&site);
    terminal.press("TERM=xterm tenure bench --time 50ms\n");
    terminal.shows("% heartbeats");
    terminal.shows("lock cycles, 64 tasks");
    terminal.shows("--ttl of");
    terminal.job_exits(0);
}

#[test]
fn a_time_out_of_range_is_refused() {
    let site = Site::sqlite();
    for time in ["0", "2m"] {
        site.tenure("bench --time").arg(time).finish().exits(2).says("from 10ms to 1m");
    }
}

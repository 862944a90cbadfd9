//! Each mistake gets one line and its exit status. No command starts, and nothing is overwritten.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;

use tenure_lab::Relay;

use crate::harness::{Launch, Site, on_sql_stores};

on_sql_stores!(a_store_of_a_newer_format_is_refused);

/// The command would show on stdout, which a refusal leaves empty.
#[track_caller]
fn refused(launch: Launch, status: i32, text: &str) {
    launch.words("-- echo started").finish().refuses(status, text);
}

#[test]
fn bad_options_are_refused_before_the_store_is_touched() {
    let site = Site::sqlite();
    for (words, text) in [
        ("lock job --ttl soon", "write it like 500ms"),
        ("lock job --ttl=-1", "not a duration"),
        ("lock job --ttl 1e400", "not a duration"),
        ("lock job --ttl 0", "from 100ms to 10m"),
        ("run job --ttl 11m", "from 100ms to 10m"),
        ("run tenure/coordinator", "belong to the nodes"),
        ("lock job --wait 1,5", "not a duration"),
        ("lock job --wait 1s --no-wait", "cannot be used with"),
        ("lock job --once-per 0", "1ms or more"),
        ("lock job --on-loss ignore", "stop, finish"),
        ("lock job --tll 5s", "--ttl"),
        ("run job --health-interval 1s", "--health <SHELL>"),
        ("run job --health true --health-failures 0", "--health-failures"),
        ("lock", "<NAME>"),
        ("lokc job", "'lock'"),
    ] {
        refused(site.tenure(words), 2, text);
    }
    for (words, text) in [
        ("lock job", "<CMD>"),
        ("lock job echo started", "put -- before the command"),
        ("run job ./relay -v", "put -- before the command"),
        ("check job first", "<TOKEN>"),
        ("elect /group", "cannot start with '/'"),
        ("elect group --path east", "start with '/'"),
        ("guard 1", "started by `tenure lock`"),
    ] {
        site.tenure(words).finish().refuses(2, text);
    }
    site.tenure("elect group --value").arg("x".repeat(99_999)).finish().refuses(2, "at most");
    assert!(!site.path("store.db").exists());
}

#[test]
fn bad_names_are_refused() {
    let site = Site::sqlite();
    let long = "x".repeat(513);
    let names = [(&b""[..], "empty"), (long.as_bytes(), "at most 512 bytes"), (b"\xff", "UTF-8")];
    for (name, text) in names.map(|(name, text)| (OsStr::from_bytes(name), text)) {
        refused(site.tenure("lock").arg(name), 2, text);
        refused(site.tenure("run job --cluster").arg(name), 2, text);
        refused(site.tenure("lock job").env("TENURE_ID", name), 2, text);
    }
    assert!(!site.path("store.db").exists());
}

#[test]
fn an_empty_variable_is_refused_unless_an_option_overrides_it() {
    let site = Site::sqlite();
    for (variable, option) in [
        ("TENURE_STORE", "--store sqlite:store.db"),
        ("TENURE_CONFIG", "--config /dev/null"),
        ("TENURE_CLUSTER", "--cluster one"),
        ("TENURE_ID", "--id a"),
    ] {
        let lock = || site.tenure("lock job").env(variable, "");
        refused(lock(), 2, &format!("{variable}: it is empty"));
        lock().words(option).words("-- true").finish().exits(0);
    }
}

#[test]
fn bad_urls_are_refused() {
    let site = Site::sqlite();
    for (url, text) in [
        ("", "not a URL"),
        ("store.db", "use sqlite:PATH"),
        ("redis://127.0.0.1", "no 'redis' store"),
        ("sqlite:", "no path"),
        ("sqlite::memory:", "in memory"),
        ("sqlite:~/store.db", "'~' is not expanded"),
        ("sqlite:store.db?mode=ro", "no options"),
        ("sqlite:missing/store.db", "cannot open its folder"),
        ("sqlite:.", "not a regular file"),
        ("postgres://127.0.0.1:port/db", "port"),
        ("@missing", "No such file"),
    ] {
        refused(site.tenure("lock job --store").arg(url), 2, text);
    }
}

#[test]
fn bad_config_files_are_refused_with_their_line() {
    let site = Site::sqlite();
    let with = |file| site.tenure("lock job --config").arg(file);
    for (contents, text) in [
        (&b"id = 'a'\nstroe = 'sqlite:x'"[..], "bad.toml:2: stroe: unknown field"),
        (b"\n\ncluster = ''", "bad.toml:3: cluster: a name cannot be empty"),
        (b"store = 5", "bad.toml:1: store: invalid type"),
        (b"store = sqlite:x", "bad.toml:1: "),
        (b"id = 'a'\nid = 'b'", "bad.toml:2: duplicate key"),
        (b"id = '\xff'", "UTF-8"),
        ("id\u{a0}= 'a'".as_bytes(), "an unusual space (U+00A0)"),
        ("id = “a”".as_bytes(), "a curly quote"),
    ] {
        site.write("bad.toml", contents);
        refused(with("bad.toml"), 2, text);
    }
    refused(with("missing.toml"), 2, "missing.toml: No such file");
    refused(with("."), 2, "directory");
    refused(with("/dev/zero"), 2, "larger than 1 MiB");
    assert!(!site.path("store.db").exists());
}

#[test]
fn a_store_that_refuses_connections_is_unreachable() {
    let site = Site::sqlite();
    // Bound without listening, so the port is closed and nobody else can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    let tenure = |words| site.tenure(words).store(&format!("postgres://me@{address}/db"));
    for words in ["lock job", "run job", "lock job --once-per 1h"] {
        refused(tenure(words), 69, "refused");
    }
    for words in ["elect job", "owner job", "check job 1", "leases", "handover job", "release job"]
    {
        tenure(words).finish().refuses(69, &address.port().to_string());
    }
}

#[test]
fn a_store_that_never_answers_is_unreachable() {
    let site = Site::sqlite();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me@{}/db", silent.local_addr().unwrap());
    let owner = site.tenure("owner job").store(&url).start();
    refused(site.tenure("lock job").store(&url), 69, "answer");
    owner.finish().refuses(69, "answer");
}

#[test]
fn a_sqlite_file_that_stays_locked_is_unreachable() {
    let site = Site::sqlite();
    site.tenure("leases").finish().exits(0);
    let _lock = site.write_lock();
    refused(site.tenure("lock job"), 69, "another process has a transaction open");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_store_that_falls_silent_after_the_join_is_unreachable_not_busy() {
    let site = Site::postgres();
    let relay = Relay::for_url(&site.url).unwrap();
    (0..100).for_each(|_| relay.stall_next(b"tenure.write"));
    let callers = ["--wait 1ms", "--no-wait"].map(|patience| {
        site.tenure("lock job").words(patience).words("-- echo started").store(&relay.url()).start()
    });
    for caller in callers {
        assert_eq!(caller.finish().exits(69).stdout, "");
    }
}

#[test]
fn a_file_that_is_not_ours_is_left_alone() {
    let site = Site::sqlite();
    site.write("notes.txt", "my notes\n".repeat(100));
    site.write("byte", "x");
    let theirs = rusqlite::Connection::open(site.path("theirs.db")).unwrap();
    theirs.execute_batch("CREATE TABLE orders (id)").unwrap();
    drop(theirs);
    for name in ["notes.txt", "byte", "theirs.db"] {
        let before = fs::read(site.path(name)).unwrap();
        refused(site.tenure("lock job").store(&format!("sqlite:{name}")), 2, "not a Tenure store");
        assert_eq!(fs::read(site.path(name)).unwrap(), before);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_schema_that_is_not_ours_is_left_alone() {
    let site = Site::postgres();
    site.sql("CREATE SCHEMA tenure; CREATE TABLE tenure.staff (years integer)");
    refused(site.tenure("lock job"), 2, "schema");
    assert_eq!(site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'tenure'"), "staff");
}

fn a_store_of_a_newer_format_is_refused(site: &Site) {
    site.tenure("leases").finish().exits(0);
    let (upgrade, read) = match site.sqlite_file() {
        Some(_) => ("UPDATE tenure.store SET format = 99", "SELECT format FROM tenure.store"),
        None if site.is_mysql() => ("UPDATE tenure.basis SET format = 99", "CALL tenure.format()"),
        None => (
            "CREATE OR REPLACE FUNCTION tenure.format() RETURNS integer LANGUAGE sql AS 'SELECT 99'",
            "SELECT tenure.format()",
        ),
    };
    site.sql(upgrade);
    refused(site.tenure("lock job"), 2, "the store has format 99");
    assert_eq!(site.sql(read), "99");
}

#[test]
#[ignore = "needs to mount: run cargo xtask test"]
fn a_store_that_is_mounted_as_a_single_file_is_refused() {
    let site = Site::sqlite();
    site.tenure("leases").finish().exits(0);
    site.write("mounted.db", "");
    let script = "mount --bind store.db mounted.db && exec tenure --store sqlite:mounted.db leases";
    let inside = site.program("unshare --mount --map-root-user sh -c").arg(script);
    inside.finish().refuses(2, "mount its whole folder");
}

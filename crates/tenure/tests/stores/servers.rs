//! PostgreSQL as people run it: standbys, poolers, TLS, passwords that change, clocks that step.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tenure::basis::{Call, Publication};
use tenure::{Attempt, LeaseConfig, MemberEvent, Name, Obstacle, Store, StoreErrorKind};
use tenure_lab::{
    Authority, PASSWORD, PgBouncer, Postgres, Relay, database_name, psql, shared_database,
};

use crate::support::*;

const AWAITING_STANDBY: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_commit_that_awaits_its_standby_is_unknown_until_a_write_confirms_it() {
    let absent = Postgres::builder().setting("synchronous_standby_names", "absent");
    let server = absent.setting("synchronous_commit", "local").start().unwrap();
    let url = server.fresh_database().unwrap();
    // No heartbeat falls within the test, so the commit that waits is the claim's.
    let member =
        join(&url, "a", LeaseConfig::from_duration(LeaseConfig::MAX_DURATION).unwrap()).await;
    let (cluster, admin) = (member.cluster(), App::connect(&server.admin_url(&url)).await);
    let cancel_waits = format!("SELECT count(pg_cancel_backend(pid)) {AWAITING_STANDBY}");
    server.configure("synchronous_commit", "on").unwrap();

    let (mut events, standby) = (member.events(), member.stand_by("x").unwrap());
    let event = soon("the claim times out", events.next()).await;
    assert!(
        matches!(event, Some(MemberEvent::StoreFailed(it)) if it.kind() == StoreErrorKind::Unknown)
    );

    // A cancelled wait reports success and makes the commit visible, though only this server has it.
    let cancel_for_ever = async {
        loop {
            admin.number(&cancel_waits).await;
            pause(10).await;
        }
    };
    let meanwhile = async {
        let turn = cluster.take_turn("t", Duration::from_secs(600)).await;
        assert_eq!(failure(turn).kind(), StoreErrorKind::Unknown);
        until("a read shows the grant", async || cluster.owner("x").await.unwrap().is_some()).await;
        pause(500).await;
        cluster.owner("x").await.unwrap().unwrap().token
    };
    let mut granted = Box::pin(standby.granted());
    let unconfirmed = tokio::select! {
        _ = &mut granted => panic!("granted without the standby"),
        () = cancel_for_ever => unreachable!(),
        token = meanwhile => token,
    };
    server.configure("synchronous_standby_names", "").unwrap();
    assert_eq!(soon("a write confirms it", granted).await.unwrap().token(), unconfirmed);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn live_connections_leave_a_primary_that_turns_read_only() {
    let old = Postgres::start().unwrap();
    let (url, new) = (old.fresh_database().unwrap(), old.replica().unwrap());
    let name = database_name(&url);
    let both =
        format!("postgres://{name}@127.0.0.1:{},127.0.0.1:{}/{name}", old.port(), new.port());
    let (member, observer) = (join(&both, "a", steady()).await, open(&both).await);
    let guard = acquire(&member, "x").await;
    new.stop_following(&old).unwrap();
    old.configure("default_transaction_read_only", "on").unwrap();
    new.promote().unwrap();

    let app = App::connect(&both).await;
    until("the holder reaffirms", async || app.passes("x", guard.token()).await).await;
    renews(&guard).await;
    guard.publish("moved").await.unwrap();
    until("one who only reads follows", async || {
        observer.owner("x").await.is_ok_and(|owner| owner.unwrap().value.is_some())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn through_a_pooler_standbys_take_over_by_polling() {
    let server = Postgres::start().unwrap();
    let pooler = PgBouncer::start(&server, &server.fresh_database().unwrap(), 2).unwrap();
    let url = &pooler.url();
    let first_starts = futures_util::future::join_all((0..20).map(|_| open(url))).await;
    let (heir, app) = (join(url, "heir", steady()).await, App::connect(url).await);
    for released in [true, false] {
        let holder = first_starts[0].join("holder", steady()).await.unwrap();
        let (guard, standby) = (acquire(&holder, "x").await, heir.stand_by("x").unwrap());
        assert!(matches!(standby.obstacle().await, Some(Obstacle::Holder(_))));
        app.run(&format!("BEGIN; SELECT tenure.fence('x', {})", guard.token())).await;
        renews(&guard).await;
        app.run("COMMIT").await;
        match released {
            true => holder.release("x").await.unwrap(),
            false => heir.cluster().declare_dead(holder.id()).await.unwrap(),
        }
        // The test's patience is shorter than the lease, so this is no mere lapse.
        let next = soon("the heir holds", standby.granted()).await.unwrap();
        assert!(next.token() > guard.token() && !app.passes("x", guard.token()).await);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn key_value_settings_with_tls_and_a_password_file_that_changes() {
    let (authority, stranger) = (Authority::new().unwrap(), Authority::new().unwrap());
    let server = Postgres::builder()
        .tls(&authority, &authority.issue("server", &["127.0.0.1"]).unwrap())
        .password_auth()
        .access_rule("hostnossl all all all reject")
        .start()
        .unwrap();
    let (database, folder) = (server.fresh_database().unwrap(), tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        path.display().to_string()
    };
    let (name, passwords) =
        (database_name(&database), write("pgpass", &format!("*:*:*:*:{PASSWORD}")));
    let trusting = |authority: &Authority| {
        let (port, root) = (server.port(), write("root.crt", &authority.root_certificate()));
        format!(
            "host=127.0.0.1 port={port} user={name} dbname={name} passfile='{passwords}' \
            sslmode=verify-full sslrootcert='{root}' connect_timeout=60"
        )
    };
    assert_fails(Store::open(&trusting(&stranger)).await, StoreErrorKind::Config, "certificate");
    let member = join(&trusting(&authority), "a", steady()).await;
    let guard = acquire(&member, "x").await;

    write("pgpass", "*:*:*:*:changed");
    let change = format!(
        "ALTER ROLE {name} PASSWORD 'changed';
        SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '{name}'"
    );
    psql(&server.admin_url("postgres"), &change).unwrap();
    renews(&guard).await;
    assert!(acquire(&member, "y").await.token() > guard.token());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_step_of_the_servers_clock_makes_no_second_holder_and_no_stall() {
    let server = Postgres::builder().false_clock().start().unwrap();
    let url = server.fresh_database().unwrap();
    let (app, heir) = (App::connect(&url).await, join(&url, "heir", steady()).await);
    let (holder, relay) = (join(&url, "holder", steady()).await, Relay::for_url(&url).unwrap());
    let (kept, doomed) =
        (acquire(&holder, "kept").await, join(&relay.url(), "doomed", brief()).await);
    let clock = async || app.number("SELECT tenure.now() / 1000000").await;
    for (offset, step) in [(3600, 3600), (-3600, -7200)] {
        let (silenced, before) = (acquire(&doomed, "x").await, clock().await);
        relay.freeze();
        server.set_clock(offset).unwrap();
        assert!((clock().await - before - step).abs() < 600, "the clock did not step");

        let attempt = soon("a live holder is an answer", heir.try_acquire("kept")).await.unwrap();
        assert!(matches!(attempt, Attempt::Busy(_)), "{attempt:?}");
        let next = acquire(&heir, "x").await;
        assert!(!silenced.is_valid() && next.token() > silenced.token());
        renews(&kept).await;
        relay.thaw();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_claim_whose_reply_is_lost_is_granted_once() {
    let url = shared_database();
    let relay = Relay::for_url(&url).unwrap();
    let member = join(&relay.url(), "a", steady()).await;
    let mut events = member.events();
    relay.lose_next_reply(b"tenure.write");
    let guard = acquire(&member, "x").await;
    assert!(matches!(soon("it fails", events.next()).await, Some(MemberEvent::StoreFailed(_))));
    assert!(App::connect(&url).await.passes("x", guard.token()).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn only_a_release_or_a_wait_is_answered_before_it_is_durable() {
    let absent = Postgres::builder().setting("synchronous_standby_names", "absent");
    let server = absent.setting("synchronous_commit", "local").start().unwrap();
    let url = server.fresh_database().unwrap();
    let admin = App::connect(&server.admin_url(&url)).await;
    let (mut first, mut second) =
        (Puppet::join(&url, steady()).await, Puppet::join(&url, steady()).await);
    first.take("x").await;
    let (name, token) = (Name::new("y").unwrap(), first.take("y").await);
    for puppet in [&first, &second] {
        puppet.app.run("SET synchronous_commit = on").await;
    }

    let wait = Call::Write(second.batch(NONE, &["x"]));
    soon("it gets in line", second.app.call(&wait)).await.unwrap();
    soon("it releases", first.release("x")).await;

    let mut publish = first.batch(NONE, NONE);
    publish.publications.push(Publication { name, token, value: "here".to_owned() });
    let (publish, waits) = (Call::Write(publish), format!("SELECT count(*) {AWAITING_STANDBY}"));
    tokio::select! {
        _ = second.take("x") => panic!("granted without the standby"),
        _ = first.app.call(&publish) => panic!("published without the standby"),
        () = until("both wait", async || admin.number(&waits).await == 2) => {}
    }
    server.configure("synchronous_standby_names", "").unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_rehearsal_runs_to_its_end_and_leaves_nothing() {
    let url = tenure_lab::shared_database();
    tenure::Store::open(&url).await.unwrap().warm_up().await;
    let rehearse = r#"SELECT tenure.call(2, '', '{"verb": "rehearse"}')->'done'"#;
    assert_eq!(tenure_lab::psql(&url, rehearse).unwrap().trim(), "true");
    for table in ["clusters", "members", "leases", "standbys"] {
        let rows = tenure_lab::psql(&url, &format!("SELECT count(*) FROM tenure.{table}")).unwrap();
        assert_eq!(rows.trim(), "0", "{table}");
    }
}

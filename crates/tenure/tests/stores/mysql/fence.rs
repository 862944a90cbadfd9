//! The fence, from the application's own connection, at every isolation level.

use futures_util::future::join_all;
use tenure::basis::Outcome::{Granted, Waiting};
use tenure::{Obstacle, fence};
use tenure_lab::{mysql, shared_mysql_database};

use super::{Client, Puppet};
use crate::fence_sql::{self, LEVELS, Session};
use crate::support::{acquire, brief, join, open, pause, soon, steady, until};

const READ_ONLY_TRANSACTION: &str = "25006";

fn every_level() -> impl Iterator<Item = &'static str> {
    LEVELS.into_iter().chain(["READ UNCOMMITTED"])
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn only_the_standing_grant_passes() {
    let url = shared_mysql_database();
    let (member, app) = (join(&url, "a", steady()).await, Client::connect(&url).await);
    let (guard, other) = (acquire(&member, "x").await, acquire(&member, "é").await);
    let token = guard.token();
    assert!(app.passes("x", token).await && app.passes("é", other.token()).await);
    assert!(!app.passes("x", other.token()).await);
    for alike in ["X", "x ", "z"] {
        assert!(!app.passes(alike, token).await, "{alike}");
    }
    for arguments in [&format!("'x', {token}, 'other'"), "'x', NULL, 'default'", "NULL, NULL, NULL"]
    {
        let fenced = app.attempt(&format!("CALL tenure_fence({arguments})")).await;
        assert_eq!(fenced.unwrap_err(), fence::MYSQL_STALE);
    }
    app.run("SET NAMES latin1, time_zone = '-08:00', sql_mode = 'ANSI'").await;
    app.run(&format!("CALL tenure_fence(_latin1 x'e9', {}, 'default')", other.token())).await;
    guard.release().await.unwrap();
    assert!(!app.passes("x", token).await);
    let again = acquire(&member, "x").await;
    assert!(!app.passes("x", token).await && app.passes("x", again.token()).await);
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn an_xa_transaction_is_refused() {
    let url = shared_mysql_database();
    let (member, app) = (join(&url, "a", steady()).await, Client::connect(&url).await);
    let guard = acquire(&member, "x").await;
    app.run(&format!("XA START '{}'", guard.token())).await;
    assert_eq!(app.fence("x", guard.token()).await.unwrap_err(), "0A000");
}

/// An error by itself ends only the statement.
#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn nothing_of_a_transaction_commits_after_a_stale_token() {
    let url = shared_mysql_database();
    let (holder, app) = (Puppet::join(&url, steady()).await, Client::connect(&url).await);
    let token = holder.take("x").await;
    holder.write('r', &["x"]).await;
    app.run("CREATE TABLE work (n INT)").await;
    for (begin, end) in [("BEGIN", "COMMIT"), ("SET autocommit = 0", "COMMIT; SET autocommit = 1")]
    {
        app.run(&format!("{begin}; INSERT INTO work VALUES (1)")).await;
        assert!(!app.passes("x", token).await);
        assert_eq!(
            app.attempt("INSERT INTO work VALUES (2)").await.unwrap_err(),
            READ_ONLY_TRANSACTION
        );
        app.run(end).await;
    }
    assert!(!app.passes("x", token).await);
    app.run("INSERT INTO work VALUES (3)").await;
    assert_eq!(mysql(&url, "SELECT n FROM work").unwrap(), "3");
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_snapshot_from_before_the_takeover_does_not_pass_and_holds_nobody_up() {
    let url = shared_mysql_database();
    let (cluster, heir) = (open(&url).await, join(&url, "heir", steady()).await);
    let app = Client::connect(&url).await;
    for (level, variant) in every_level().flat_map(|level| (0..4).map(move |it| (level, it))) {
        let [ended, released_again] = [1, 2].map(|bit| variant & bit != 0);
        let holder = cluster.join("holder", steady()).await.unwrap();
        let guard = acquire(&holder, "x").await;
        app.begin(level).await;
        match ended {
            true => cluster.declare_dead(holder.id()).await.unwrap(),
            false => holder.release("x").await.unwrap(),
        }
        let _next = acquire(&heir, "x").await;
        if released_again {
            heir.release("x").await.unwrap();
        }
        assert!(!app.passes("x", guard.token()).await, "{level}, variant {variant}");
        heir.release("x").await.unwrap();
        for name in ["w", "x", "y"] {
            acquire(&heir, name).await.release().await.unwrap();
        }
        app.run("ROLLBACK").await;
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn it_holds_off_the_takeover_until_the_transaction_ends() {
    let url = shared_mysql_database();
    let (cluster, heir) = (open(&url).await, join(&url, "heir", steady()).await);
    let (app, other) = (Client::connect(&url).await, Client::connect(&url).await);
    for (level, variant) in every_level().flat_map(|level| (0..3).map(move |it| (level, it))) {
        let holder = cluster.join("holder", steady()).await.unwrap();
        let guard = acquire(&holder, "x").await;
        // A member with many leases is ended in another way.
        let names = (0..if variant == 2 { 20 } else { 0 }).map(|it| it.to_string());
        let _others = join_all(names.map(async |name| acquire(&holder, &name).await)).await;
        app.begin(level).await;
        app.fence("x", guard.token()).await.unwrap();
        guard.publish("address").await.unwrap();
        match variant {
            0 => holder.release("x").await.unwrap(),
            _ => cluster.declare_dead(holder.id()).await.unwrap(),
        }
        other.run("CALL tenure_sweep(1, 'default')").await;
        assert!(!other.passes("x", guard.token()).await, "{level}, variant {variant}");

        let standby = heir.stand_by("x").unwrap();
        assert_eq!(standby.obstacle().await, Some(Obstacle::NotYet), "{level}, variant {variant}");
        pause(100).await;
        assert_eq!(cluster.leases().await.unwrap().iter().filter_map(|it| it.owner()).count(), 0);
        app.run(if variant == 0 { "COMMIT" } else { "ROLLBACK" }).await;
        let next = soon("the heir holds", standby.granted()).await.unwrap();
        assert!(next.token() > guard.token());
        next.release().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_frozen_transaction_is_ended_and_no_other_session() {
    let url = &shared_mysql_database();
    let heir = &join(url, "heir", steady()).await;
    let observer = Client::connect(url).await;
    observer.run("CREATE TABLE work (level text)").await;
    join_all(every_level().map(async |level| {
        let (app, finished) = (Client::connect(url).await, Client::connect(url).await);
        let holder = Puppet::join(url, brief()).await;
        let token = holder.take(level).await;
        finished
            .run(&format!("BEGIN; CALL tenure_fence('{level}', {token}, 'default'); COMMIT; BEGIN"))
            .await;
        app.begin(level).await;
        app.fence(level, token).await.unwrap();
        app.run(&format!("INSERT INTO work VALUES ('{level}')")).await;
        assert!(acquire(heir, level).await.token() > token);
        assert!(app.attempt("COMMIT").await.is_err());
        finished.run("COMMIT").await;
    }))
    .await;
    assert_eq!(observer.number("SELECT count(*) FROM work").await, 0);
    until("the sessions' rows are cleared", async || {
        observer.run("CALL tenure_sweep(1, 'default')").await;
        observer.number("SELECT count(*) FROM tenure_sessions").await == 0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_transaction_that_works_is_waited_for() {
    let url = &shared_mysql_database();
    let (heir, app) = (join(url, "heir", steady()).await, Client::connect(url).await);
    let token = Client::abandoned_grant(url, "x").await;
    app.run(&format!("BEGIN; CALL tenure_fence('x', {token}, 'default')")).await;
    let standby = heir.stand_by("x").unwrap();
    app.run("DO SLEEP(5); COMMIT").await;
    assert!(soon("the heir holds", standby.granted()).await.unwrap().token() > token);
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn it_blocks_nothing_else_that_the_same_members_do() {
    fence_sql::it_blocks_nothing_else_that_the_same_members_do::<Client>(&shared_mysql_database())
        .await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn overlapping_transactions_do_not_starve_the_takeover() {
    fence_sql::overlapping_transactions_do_not_starve_the_takeover::<Client>(
        &shared_mysql_database(),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn a_fenced_counter_loses_no_update() {
    fence_sql::a_fenced_counter_loses_no_update::<Client>(&shared_mysql_database()).await;
}

#[tokio::test]
#[ignore = "needs MariaDB: run cargo xtask test"]
async fn it_holds_off_one_name_of_a_run() {
    let url = shared_mysql_database();
    let (holder, heir) = (Puppet::join(&url, steady()).await, Puppet::join(&url, steady()).await);
    let (app, other) = (Client::connect(&url).await, Client::connect(&url).await);
    let names = ["w", "x", "y"];
    for level in every_level() {
        let outcomes = holder.write('c', &names).await;
        let [Granted(w), Granted(x), Granted(y)] = outcomes[..] else { panic!("{outcomes:?}") };
        assert!(w < x && x < y && other.passes("w", w).await && other.passes("y", y).await);
        app.begin(level).await;
        app.fence("x", x).await.unwrap();
        holder.write('r', &names).await;
        assert!(!other.passes("x", x).await && !other.passes("y", y).await, "{level}");

        let outcomes = heir.write('c', &names).await;
        assert!(
            matches!(outcomes[..], [Granted(_), Waiting(_), Granted(_)]),
            "{level}: {outcomes:?}"
        );
        app.run("COMMIT").await;
        let next = heir.take("x").await;
        heir.write('r', &names).await;
        assert!(next > y && !other.passes("x", next).await, "{level}");
    }
    for table in ["leases", "passes", "pins", "numbers"] {
        assert_eq!(
            other.number(&format!("SELECT count(*) FROM tenure_{table}")).await,
            0,
            "{table}"
        );
    }
}

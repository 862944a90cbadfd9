//! The fence on PostgreSQL, from the application's own connection, at every isolation level.

use std::cell::Cell;

use futures_util::future::join_all;
use tenure::basis::Call;
use tenure::{Name, Obstacle, Token, fence};
use tenure_lab::shared_database;

use crate::support::*;

const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
const SERIALIZATION_FAILURE: &str = "40001";

/// Starts a transaction and takes its snapshot.
async fn begin(app: &App, level: &str) {
    app.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1")).await;
}

async fn ask(app: &App, name: &str, token: Token) {
    app.call(&Call::Ask { name: Name::new(name).unwrap(), token, successor: None }).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn only_the_standing_grant_passes() {
    let url = shared_database();
    let (member, app) = (join(&url, "a", steady()).await, App::connect(&url).await);
    let (guard, other) = (acquire(&member, "x").await, acquire(&member, "y").await);
    let token = guard.token();
    assert!(app.passes("x", token).await);
    assert!(!app.passes("x", other.token()).await);
    assert!(!app.passes("z", token).await);
    for arguments in [format!("'x', {token}, 'other'"), "'x', NULL".into(), "NULL, NULL".into()] {
        let fenced = app.0.batch_execute(&format!("SELECT tenure.fence({arguments})")).await;
        assert_eq!(sqlstate(&fenced.unwrap_err()), fence::POSTGRES_STALE);
    }
    guard.release().await.unwrap();
    assert!(!app.passes("x", token).await);
    let again = acquire(&member, "x").await;
    assert!(!app.passes("x", token).await && app.passes("x", again.token()).await);
}

/// With a standby the old row is updated and then deleted; without one it is only deleted.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_snapshot_from_before_the_takeover_does_not_pass() {
    let url = shared_database();
    let (cluster, heir) = (open(&url).await, join(&url, "heir", steady()).await);
    let (app, other) = (App::connect(&url).await, App::connect(&url).await);
    for (level, variant) in LEVELS.into_iter().flat_map(|level| (0..16).map(move |it| (level, it)))
    {
        let [awaited, updated, ended, vacuumed] = [1, 2, 4, 8].map(|bit| variant & bit != 0);
        let holder = cluster.join("holder", steady()).await.unwrap();
        let guard = acquire(&holder, "x").await;
        let (token, standby) = (guard.token(), awaited.then(|| heir.stand_by("x").unwrap()));
        if let Some(standby) = &standby {
            assert!(matches!(standby.obstacle().await, Some(Obstacle::Holder(_))));
        }
        begin(&app, level).await;
        if updated {
            guard.publish("address").await.unwrap();
            assert!(other.passes("x", token).await);
            ask(&other, "x", token).await;
        }
        match ended {
            true => cluster.declare_dead(holder.id()).await.unwrap(),
            false => holder.release("x").await.unwrap(),
        }
        let standby = standby.unwrap_or_else(|| heir.stand_by("x").unwrap());
        let next = soon("the heir holds", standby.granted()).await.unwrap();
        if vacuumed {
            other.run("VACUUM (FREEZE) tenure.leases, tenure.members").await;
        }
        let refusal =
            if level == LEVELS[0] { fence::POSTGRES_STALE } else { SERIALIZATION_FAILURE };
        assert_eq!(app.fence("x", token).await, Err(refusal.into()), "{level}, variant {variant}");
        app.run("ROLLBACK").await;
        next.release().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn it_holds_off_the_takeover_until_the_transaction_ends() {
    let url = shared_database();
    let (cluster, heir) = (open(&url).await, join(&url, "heir", steady()).await);
    let (app, other) = (App::connect(&url).await, App::connect(&url).await);
    for (level, variant) in LEVELS.into_iter().flat_map(|level| (0..4).map(move |it| (level, it))) {
        let [locks_an_old_version, ended] = [1, 2].map(|bit| variant & bit != 0);
        let holder = cluster.join("holder", steady()).await.unwrap();
        let guard = acquire(&holder, "x").await;
        begin(&app, level).await;
        if locks_an_old_version {
            guard.publish("before").await.unwrap();
        }
        app.fence("x", guard.token()).await.unwrap();
        guard.publish("after").await.unwrap();
        ask(&other, "x", guard.token()).await;
        match ended {
            true => cluster.declare_dead(holder.id()).await.unwrap(),
            false => holder.release("x").await.unwrap(),
        }
        other.call(&Call::Sweep).await.unwrap();
        other.run("VACUUM tenure.leases").await;
        assert!(!other.passes("x", guard.token()).await);

        let standby = heir.stand_by("x").unwrap();
        assert_eq!(standby.obstacle().await, Some(Obstacle::NotYet), "{level}, variant {variant}");
        pause(100).await;
        assert_eq!(cluster.owner("x").await.unwrap(), None);
        app.run(if ended { "ROLLBACK" } else { "COMMIT" }).await;
        let next = soon("the heir holds", standby.granted()).await.unwrap();
        assert!(next.token() > guard.token());
        next.release().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn it_blocks_nothing_else_that_the_same_members_do() {
    let url = shared_database();
    let (holder, heir) = (join(&url, "holder", steady()).await, join(&url, "heir", steady()).await);
    let app = App::connect(&url).await;
    for level in LEVELS {
        let (fenced, other) = (acquire(&holder, "x").await, acquire(&holder, "y").await);
        begin(&app, level).await;
        app.fence("x", fenced.token()).await.unwrap();
        renews(&fenced).await;
        fenced.publish("address").await.unwrap();
        let (held_off, standby) = (heir.stand_by("x").unwrap(), heir.stand_by("y").unwrap());
        drop((fenced, other));
        let other = soon("the other lease moves", standby.granted()).await.unwrap();
        renews(&other).await;
        renews(&acquire(&holder, "z").await).await;
        assert_eq!(holder.cluster().owner("x").await.unwrap(), None);
        app.run("COMMIT").await;
        drop((soon("the heir holds", held_off.granted()).await.unwrap(), other));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_frozen_transaction_is_ended() {
    let url = &shared_database();
    let observer = App::connect(url).await;
    observer.run("CREATE TABLE work (level text)").await;
    join_all(LEVELS.map(async |level| {
        let (mut holder, app) = (Puppet::join(url, brief()).await, App::connect(url).await);
        let token = holder.take(level).await;
        app.run(&format!(
            "BEGIN ISOLATION LEVEL {level}; SELECT tenure.fence('{level}', {token});
            INSERT INTO work VALUES ('{level}')"
        ))
        .await;
        assert!(acquire(&join(url, "heir", steady()).await, level).await.token() > token);
        assert!(app.0.batch_execute("COMMIT").await.is_err());
    }))
    .await;
    assert_eq!(observer.number("SELECT count(*) FROM work").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn it_only_tightens_the_idle_limit_and_only_for_the_transaction() {
    const LIMIT: &str =
        "SELECT setting FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'";
    let url = shared_database();
    let (mut holder, app) = (Puppet::join(&url, steady()).await, App::connect(&url).await);
    let token = holder.take("x").await;
    for (own, fenced) in [(0, 120_000), (100_500, 100_500), (86_400_000, 120_000)] {
        app.run(&format!("SET idle_in_transaction_session_timeout = {own}")).await;
        app.run("BEGIN").await;
        app.fence("x", token).await.unwrap();
        assert_eq!(app.number(LIMIT).await, fenced);
        app.run("COMMIT").await;
        assert_eq!(app.number(LIMIT).await, own);
    }
}

/// Each transaction commits only once the next has passed the fence, so one is always open.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn overlapping_transactions_do_not_starve_the_takeover() {
    let url = shared_database();
    let apps = [App::connect(&url).await, App::connect(&url).await];
    let heir = join(&url, "heir", steady()).await;
    for level in LEVELS {
        let mut holder = Puppet::join(&url, brief()).await;
        let token = holder.take(level).await;
        let stream = async {
            let mut passed = 0;
            loop {
                let (next, last) = (&apps[passed % 2], &apps[1 - passed % 2]);
                begin(next, level).await;
                let fenced = next.fence(level, token).await;
                last.run("COMMIT").await;
                if fenced.is_err() {
                    next.run("ROLLBACK").await;
                    return passed;
                }
                passed += 1;
                pause(5).await;
            }
        };
        let (passed, next) = tokio::join!(soon("the stream ends", stream), acquire(&heir, level));
        assert!(passed >= 2 && next.token() > token, "{passed} transactions passed");
    }
}

/// Every holder lets go in the middle of its work, so only the fence keeps the writers apart.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_fenced_counter_loses_no_update() {
    let url = &shared_database();
    let observer = App::connect(url).await;
    observer.run("CREATE TABLE counter AS SELECT 0::bigint AS n, 0::bigint AS token").await;
    let (committed, refused) = (&Cell::new(0), &Cell::new(0));
    let writers = [0, 0, 0, 1, 2].map(async |level| {
        let (member, app) = (join(url, "writer", steady()).await, App::connect(url).await);
        while committed.get() < 60 || refused.get() < 10 {
            let guard = acquire(&member, "counter").await;
            let token = guard.token();
            begin(&app, LEVELS[level]).await;
            let work = async {
                pause(fastrand::u64(..10)).await;
                if app.fence("counter", token).await.is_err() {
                    refused.set(refused.get() + 1);
                    return app.run("ROLLBACK").await;
                }
                let n = app.number(&format!("SELECT n FROM counter WHERE token < {token}")).await;
                pause(15).await;
                app.run(&format!("UPDATE counter SET n = {n} + 1, token = {token}; COMMIT")).await;
                committed.set(committed.get() + 1);
            };
            let let_go = async {
                pause(fastrand::u64(..10)).await;
                drop(guard);
            };
            tokio::join!(work, let_go);
        }
    });
    soon("the writers have done enough", join_all(writers)).await;
    assert_eq!(observer.number("SELECT n FROM counter").await, committed.get());
}

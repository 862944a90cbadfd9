//! The fence on PostgreSQL, from the application's own connection, at every isolation level.

use futures_util::future::join_all;
use tenure::basis::Call;
use tenure::{Name, Obstacle, Token, fence};
use tenure_lab::shared_database;

use crate::fence_sql::{self, LEVELS, Session};
use crate::support::*;

const SERIALIZATION_FAILURE: &str = "40001";

impl Session for App {
    async fn connect(url: &str) -> Self {
        App::connect(url).await
    }

    async fn abandoned_grant(url: &str, name: &str) -> Token {
        Puppet::join(url, brief()).await.take(name).await
    }

    async fn begin(&self, level: &str) {
        self.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1")).await;
    }

    async fn run(&self, sql: &str) {
        App::run(self, sql).await;
    }

    async fn number(&self, query: &str) -> i64 {
        App::number(self, query).await
    }

    async fn fence(&self, name: &str, token: Token) -> Result<(), String> {
        App::fence(self, name, token).await
    }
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
        app.begin(level).await;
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
        app.begin(level).await;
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
    fence_sql::it_blocks_nothing_else_that_the_same_members_do::<App>(&shared_database()).await;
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

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn overlapping_transactions_do_not_starve_the_takeover() {
    fence_sql::overlapping_transactions_do_not_starve_the_takeover::<App>(&shared_database()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_fenced_counter_loses_no_update() {
    fence_sql::a_fenced_counter_loses_no_update::<App>(&shared_database()).await;
}

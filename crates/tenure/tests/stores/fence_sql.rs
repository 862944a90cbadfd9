//! What the fence promises on every SQL server.

use std::cell::Cell;

use futures_util::future::join_all;
use tenure::Token;

use crate::support::*;

pub const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// An application's own connection.
pub trait Session {
    async fn connect(url: &str) -> Self;

    /// A grant to a [`brief`] member that never renews.
    async fn abandoned_grant(url: &str, name: &str) -> Token;

    /// Starts a transaction and takes its snapshot.
    async fn begin(&self, level: &str);

    async fn run(&self, sql: &str);

    async fn number(&self, query: &str) -> i64;

    /// Fails with the SQLSTATE.
    async fn fence(&self, name: &str, token: Token) -> Result<(), String>;
}

pub async fn it_blocks_nothing_else_that_the_same_members_do<S: Session>(url: &str) {
    let (holder, heir) = (join(url, "holder", steady()).await, join(url, "heir", steady()).await);
    let app = S::connect(url).await;
    for level in LEVELS {
        let (fenced, other) = (acquire(&holder, "x").await, acquire(&holder, "y").await);
        app.begin(level).await;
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

/// Each transaction commits only once the next has passed the fence, so one is always open.
pub async fn overlapping_transactions_do_not_starve_the_takeover<S: Session>(url: &str) {
    let apps = [S::connect(url).await, S::connect(url).await];
    let heir = join(url, "heir", steady()).await;
    for level in LEVELS {
        let token = S::abandoned_grant(url, level).await;
        let stream = async {
            let mut passed = 0;
            loop {
                let (next, last) = (&apps[passed % 2], &apps[1 - passed % 2]);
                next.begin(level).await;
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
pub async fn a_fenced_counter_loses_no_update<S: Session>(url: &str) {
    let observer = S::connect(url).await;
    observer
        .run("CREATE TABLE counter (n bigint, token bigint); INSERT INTO counter VALUES (0, 0)")
        .await;
    let (committed, refused) = (&Cell::new(0), &Cell::new(0));
    let writers = [0, 0, 0, 1, 2].map(async |level| {
        let (member, app) = (join(url, "writer", steady()).await, S::connect(url).await);
        while committed.get() < 60 || refused.get() < 10 {
            let guard = acquire(&member, "counter").await;
            let token = guard.token();
            app.begin(LEVELS[level]).await;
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

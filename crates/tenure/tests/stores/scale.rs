//! PostgreSQL with many leases and many writers.

use std::cell::RefCell;

use futures_util::future::join_all;
use tenure::basis::{Call, Outcome, Publication, Reply};
use tenure::{Name, Token};
use tenure_lab::shared_database;

use crate::support::*;

const LEASES: i64 = 100_000;

/// The rows and pages that `work` visits. The smallest index of the leases has some 90 pages.
async fn cost(app: &App, work: impl Future) -> (i64, i64) {
    let total = async |counter: &str| {
        let sum = format!("sum(pg_stat_get_xact_{counter}(oid))");
        app.number(&format!(
            "SELECT {sum} FROM pg_class WHERE relnamespace = 'tenure'::regnamespace"
        ))
        .await
    };
    app.run("BEGIN").await;
    let before = (total("tuples_returned").await, total("blocks_fetched").await);
    work.await;
    let after = (total("tuples_returned").await, total("blocks_fetched").await);
    app.run("COMMIT").await;
    (after.0 - before.0, after.1 - before.1)
}

/// `big` holds most leases, `queued` awaits a fifth of them, and a crowd of members stands by.
async fn fill(big: &Puppet, queued: &Puppet) {
    let sql = format!(
        "INSERT INTO tenure.leases (cluster, name, token, member, label, changed_at)
        SELECT 'default', 'n' || n, n, '{}', 'big', 0 FROM generate_series(1, {LEASES}) n;
        INSERT INTO tenure.standbys
        SELECT 'default', 'n' || n, '{}', 0 FROM generate_series(5, {LEASES}, 5) n;
        INSERT INTO tenure.members
        SELECT cluster, md5(n::text), label, duration, renew_interval, challenge_stagger, grace,
            process, beat, beat_at, seq, epoch
        FROM (SELECT * FROM tenure.members LIMIT 1) one, generate_series(1, 1000) n",
        big.id, queued.id
    );
    big.app.run(&sql).await;
}

async fn assert_all_cheap(url: &str, when: &str, big: &mut Puppet, queued: &mut Puppet) {
    let (app, mut small) = (App::connect(url).await, Puppet::join(url, steady()).await);
    let (name, token) = (Name::new("n1").unwrap(), Token::try_from(1).unwrap());
    let mut publish = big.batch(NONE, NONE);
    publish.publications.push(Publication { name: name.clone(), token, value: "v".into() });
    let calls = [
        ("publish", Call::Write(publish)),
        ("renew", Call::Renew { member: big.id, beat: 1000 }),
        ("claim", Call::Write(big.batch(NONE, &["x"]))),
        ("wait", Call::Write(queued.batch(NONE, &["x"]))),
        ("wait second", Call::Write(small.batch(NONE, &["x"]))),
        ("survey as holder", Call::Survey { member: big.id }),
        ("release", Call::Write(big.batch(&["x"], NONE))),
        ("survey as standby", Call::Survey { member: small.id }),
        ("take over", Call::Write(queued.batch(NONE, &["x"]))),
        ("leave a line", Call::Write(small.batch(&["x"], NONE))),
        ("release unawaited", Call::Write(queued.batch(&["x"], NONE))),
        ("claim again", Call::Write(small.batch(NONE, &["x"]))),
        ("ask", Call::Ask { name: name.clone(), token, successor: Some(queued.id) }),
        ("read", Call::Read { name }),
        ("end a small member", Call::End { member: small.id, beat: None }),
    ];
    let mut costs =
        vec![("fence", cost(&app, async { assert!(app.passes("n1", token).await) }).await)];
    for (what, call) in calls {
        let work =
            async { assert!(!matches!(app.call(&call).await.unwrap(), Reply::OutOfStep(_))) };
        costs.push((what, cost(&app, work).await));
    }
    let cheap = |(rows, pages)| (1..100).contains(&rows) && pages < 150;
    let (swept, _) = cost(&app, app.call(&Call::Sweep)).await;
    assert!(swept < 2000, "{when}: a sweep visited {swept} rows, far more than the members");
    assert!(costs.iter().all(|&(_, cost)| cheap(cost)), "{when}: {costs:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn no_call_costs_more_for_a_hundred_thousand_leases() {
    let url = &shared_database();
    let (mut big, mut queued) =
        (Puppet::join(url, steady()).await, Puppet::join(url, steady()).await);
    for table in ["leases", "standbys", "members"] {
        big.app.run(&format!("ALTER TABLE tenure.{table} SET (autovacuum_enabled = off)")).await;
    }
    fill(&big, &queued).await;
    assert_all_cheap(url, "without statistics", &mut big, &mut queued).await;
    big.app.run("ANALYZE tenure.leases, tenure.standbys, tenure.members").await;
    assert_all_cheap(url, "with true statistics", &mut big, &mut queued).await;

    for member in [big.id, queued.id] {
        let end = async { big.app.call(&Call::End { member, beat: None }).await.unwrap() };
        let (rows, _) = cost(&big.app, end).await;
        assert!(rows < LEASES * 10, "an end visited {rows} rows");
    }
    assert_eq!(big.app.number("SELECT count(*) FROM tenure.leases").await, 0);
}

/// Statistics are taken while the tables are tiny, and then the tables grow.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn stale_statistics_make_no_call_dear() {
    for held in [0, 1] {
        let url = &shared_database();
        let (mut big, mut queued) =
            (Puppet::join(url, steady()).await, Puppet::join(url, steady()).await);
        for _ in 0..held {
            big.take("first").await;
            let wait = Call::Write(queued.batch(NONE, &["first"]));
            queued.app.call(&wait).await.unwrap();
        }
        for table in ["leases", "standbys", "members"] {
            big.app
                .run(&format!("ALTER TABLE tenure.{table} SET (autovacuum_enabled = off)"))
                .await;
            big.app.run(&format!("VACUUM ANALYZE tenure.{table}")).await;
        }
        fill(&big, &queued).await;
        assert_all_cheap(url, &format!("analysed with {held} held"), &mut big, &mut queued).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_batch_that_waits_for_a_name_leaves_its_heartbeat_free() {
    let url = shared_database();
    let (member, slow) = (join(&url, "a", steady()).await, App::connect(&url).await);
    slow.run("BEGIN; SELECT tenure.lock_names('default', '{x}')").await;
    let _standby = member.stand_by("x").unwrap();
    let waiting = "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database \
        WHERE datname = current_database() AND locktype = 'advisory' AND NOT granted";
    until("the batch waits", async || slow.number(waiting).await > 0).await;
    // A transaction that has locked a row has an id.
    let locking =
        format!("{waiting} AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'transactionid')");
    assert_eq!(slow.number(&locking).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn batches_ends_and_asks_do_not_deadlock() {
    let url = shared_database();
    let (admin, name) = (tenure_lab::shared_admin_url(&url), tenure_lab::database_name(&url));
    // Far below the lock timeout, which would otherwise hide a deadlock.
    tenure_lab::psql(&admin, &format!("ALTER DATABASE {name} SET deadlock_timeout = 20")).unwrap();
    let puppets = join_all((0..8).map(|_| Puppet::join(&url, steady()))).await;
    let ids = &RefCell::new(puppets.iter().map(|it| it.id).collect::<Vec<_>>());
    let grants = &RefCell::new(vec![(Name::new("0").unwrap(), Token::MAX)]);
    let writers = puppets.into_iter().enumerate().map(async |(index, mut puppet)| {
        let mut random = fastrand::Rng::with_seed(index as u64);
        for _ in 0..300 {
            let mut some = || (0..4).map(|_| random.u8(..10).to_string()).collect::<Vec<_>>();
            let mut batch = puppet.batch(&some(), &some());
            let member = ids.borrow()[random.usize(..8)];
            let recent = grants.borrow().iter().rev().take(8).cloned().collect::<Vec<_>>();
            let (name, token) = recent[random.usize(..recent.len())].clone();
            batch.claims.iter_mut().for_each(|claim| claim.jump = random.bool());
            let publish = |(name, token)| Publication { name, token, value: "v".into() };
            batch.publications = recent.into_iter().map(publish).collect();
            let call = match random.u8(..10) {
                0 | 1 => Call::End { member, beat: None },
                2..5 => Call::Ask { name, token, successor: Some(member) },
                5 => Call::Sweep,
                _ => Call::Write(batch.clone()),
            };
            match puppet.app.call(&call).await {
                Ok(Reply::Gone) => {
                    puppet.join_again(steady()).await;
                    ids.borrow_mut()[index] = puppet.id;
                }
                Ok(Reply::Written(written)) => {
                    for (claim, outcome) in batch.claims.into_iter().zip(written.outcomes) {
                        let Outcome::Granted(token) = outcome else { continue };
                        grants.borrow_mut().push((claim.name, token));
                    }
                }
                Ok(_) => {}
                Err(code) => assert_eq!(code, "55P03", "only a slow machine may fail {call:?}"),
            }
        }
    });
    join_all(writers).await;
    assert!(grants.borrow().len() > 100, "too few grants to prove anything");
}

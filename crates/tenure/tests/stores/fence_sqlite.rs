//! The fence on SQLite, from the application's own connection.

use rusqlite::{Connection, ErrorCode};

use crate::support::*;

/// Every way to write: in the store's file or with it attached, and each kind of transaction.
fn applications(store: &File) -> Vec<(Connection, &'static str)> {
    let mut applications = Vec::new();
    for begin in ["BEGIN DEFERRED", "BEGIN IMMEDIATE"] {
        let attached = Connection::open(store.folder.path().join("own.db")).unwrap();
        attached.busy_timeout(PATIENCE).unwrap();
        attached.execute("ATTACH ? AS leases", [store.path.to_str()]).unwrap();
        for app in [store.connect(), attached] {
            app.execute_batch("CREATE TABLE IF NOT EXISTS main.work (token)").unwrap();
            applications.push((app, begin));
        }
    }
    applications
}

fn rows(app: &Connection, token: tenure::Token) -> i64 {
    let count = "SELECT count(*) FROM main.work WHERE token = ?";
    app.query_row(count, [token.get()], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn a_stale_token_rolls_the_transaction_back() {
    let store = File::new();
    let member = join(&store.url, "a", steady()).await;
    for (app, begin) in applications(&store) {
        let stale = acquire(&member, "x").await.token();
        let guard = acquire(&member, "x").await;
        for (name, token, passes) in
            [("x", stale, false), ("y", guard.token(), false), ("x", guard.token(), true)]
        {
            app.execute_batch(&format!("{begin}; INSERT INTO main.work VALUES ({token})")).unwrap();
            let refusal = (!passes).then_some(ErrorCode::ConstraintViolation);
            assert_eq!(fence_sqlite(&app, name, token).err(), refusal);
            assert_eq!(app.execute_batch("COMMIT").is_ok(), passes);
            assert_eq!(rows(&app, token), i64::from(passes));
        }
        assert!(app.execute(tenure::fence::SQLITE, ("x", guard.token().get(), "other")).is_err());
    }
}

#[tokio::test]
async fn it_holds_off_the_takeover_until_the_transaction_ends() {
    let store = File::new();
    let holder = join(&store.url, "holder", steady()).await;
    let heir = join(&store.url, "heir", steady()).await;
    for (app, begin) in applications(&store) {
        let guard = acquire(&holder, "x").await;
        let (token, standby) = (guard.token(), heir.stand_by("x").unwrap());
        standby.obstacle().await.unwrap();
        app.execute_batch(begin).unwrap();
        fence_sqlite(&app, "x", token).unwrap();
        drop(guard);
        pause(300).await;
        assert_eq!(heir.cluster().owner("x").await.unwrap().unwrap().token, token);
        app.execute_batch(&format!("INSERT INTO main.work VALUES ({token}); COMMIT")).unwrap();
        assert!(soon("the heir holds", standby.granted()).await.unwrap().token() > token);
        assert_eq!(rows(&app, token), 1);
    }
}

#[tokio::test]
async fn a_snapshot_from_before_the_takeover_does_not_pass() {
    let store = File::new();
    let member = join(&store.url, "a", steady()).await;
    for (app, _) in applications(&store).into_iter().take(2) {
        let guard = acquire(&member, "x").await;
        let seen = || app.query_row("SELECT token FROM tenure_leases", [], |row| row.get(0));
        let token = guard.token();
        app.execute_batch("BEGIN DEFERRED").unwrap();
        assert_eq!(seen(), Ok(token.get()));
        drop(guard);
        let _next = acquire(&member, "x").await;
        assert_eq!(seen(), Ok(token.get()));
        assert_eq!(fence_sqlite(&app, "x", token), Err(ErrorCode::DatabaseBusy));
    }
}

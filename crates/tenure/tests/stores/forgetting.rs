//! PostgreSQL that goes back to an earlier state, or might have.

use tenure::Loss;
use tenure_lab::{Postgres, Relay, database_name, psql, shared_database};

use crate::support::*;

/// Takes a backup, makes grants that it lacks, and restores it behind the holder's back. `restore`
/// returns the URL of the result.
async fn survives_going_back<B>(
    url: &str,
    back_up: impl FnOnce() -> B,
    restore: impl FnOnce(&B, &Relay) -> String,
) {
    let mut first = Puppet::join(url, brief()).await;
    let stale = first.take("recorded").await;
    let backup = back_up();
    first.release("recorded").await;

    let relay = Relay::for_url(url).unwrap();
    let holder = join(&relay.url(), "holder", brief()).await;
    let recorded = acquire(&holder, "recorded").await;
    drop(acquire(&holder, "forgotten").await);
    drop(acquire(&holder, "forgotten").await);
    let forgotten = acquire(&holder, "forgotten").await;
    let url = restore(&backup, &relay);

    let app = App::connect(&url).await;
    assert_eq!(app.number("SELECT token FROM tenure.leases").await, stale.get());
    assert!(!app.passes("recorded", stale).await, "it passed before any member noticed");
    let heir = join(&url, "heir", brief()).await;
    assert!(!app.passes("recorded", stale).await, "it passed after a member noticed");
    for old in [forgotten, recorded] {
        let new = acquire(&heir, old.name().as_str()).await;
        assert!(!old.is_valid(), "two members hold {}", old.name());
        assert!(new.token() > old.token());
        assert!(app.passes(new.name().as_str(), new.token()).await || !new.is_valid());
    }
}

fn on_port(url: &str, from: &Postgres, to: &Postgres) -> String {
    url.replace(&format!(":{}/", from.port()), &format!(":{}/", to.port()))
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_lagging_replica_is_promoted() {
    let primary = Postgres::start().unwrap();
    let (url, replica) = (primary.fresh_database().unwrap(), primary.replica().unwrap());
    let promote = |(): &(), relay: &Relay| {
        replica.promote().unwrap();
        relay.blackhole();
        on_port(&url, &primary, &replica)
    };
    survives_going_back(&url, || replica.stop_following(&primary).unwrap(), promote).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_dump_is_restored_into_a_fresh_server() {
    let (old, new) = (Postgres::start().unwrap(), Postgres::start().unwrap());
    let url = old.fresh_database().unwrap();
    let restore = |dump: &String, relay: &Relay| {
        let role = format!("CREATE ROLE {} LOGIN;", database_name(&url));
        psql(&new.admin_url("postgres"), &(role + dump)).unwrap();
        relay.blackhole();
        on_port(&url, &old, &new)
    };
    survives_going_back(&url, || old.dump_with(&url, &["--create"]).unwrap(), restore).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_dump_is_restored_into_a_fresh_database() {
    let server = Postgres::start().unwrap();
    let url = server.fresh_database().unwrap();
    let restore = |dump: &String, relay: &Relay| {
        relay.blackhole();
        server.restore(&url, dump).unwrap();
        url.clone()
    };
    survives_going_back(&url, || server.dump(&url).unwrap(), restore).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_dump_is_restored_over_the_old_schema_or_only_its_data() {
    const EMPTY: &str = "SET session_replication_role = replica; TRUNCATE tenure.store, \
        tenure.canary, tenure.clusters, tenure.members, tenure.leases, tenure.standbys;";
    let server = Postgres::start().unwrap();
    for (option, preamble) in [("--clean", ""), ("--data-only", EMPTY)] {
        let url = server.fresh_database().unwrap();
        let restore = |dump: &String, relay: &Relay| {
            relay.blackhole();
            psql(&server.admin_url(&url), &format!("{preamble}\n{dump}")).unwrap();
            url.clone()
        };
        survives_going_back(&url, || server.dump_with(&url, &[option]).unwrap(), restore).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_holder_keeps_its_lease_through_a_restart_and_a_crash() {
    let mut server = Postgres::start().unwrap();
    let url = server.fresh_database().unwrap();
    let relay = Relay::for_url(&url).unwrap();
    let member = join(&relay.url(), "a", steady()).await;
    let guard = acquire(&member, "x").await;
    for clean in [true, false] {
        relay.refuse(true);
        if clean { server.stop() } else { server.crash() }.unwrap();
        server.start_again().unwrap();
        let app = App::connect(&url).await;
        assert_eq!(app.passes("x", guard.token()).await, clean);
        relay.refuse(false);
        until("the token passes", async || app.passes("x", guard.token()).await).await;
        renews(&guard).await;
        let obstacle = member.stand_by("y").unwrap().obstacle().await;
        assert_eq!(obstacle.is_none(), clean, "only a crash pauses grants");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn maintenance_is_no_change_of_history() {
    let url = shared_database();
    let mut holder = Puppet::join(&url, steady()).await;
    let token = holder.take("x").await;
    for command in ["VACUUM FREEZE", "VACUUM FULL", "ANALYZE", "REINDEX SCHEMA tenure"] {
        holder.app.run(command).await;
        assert!(holder.app.passes("x", token).await, "{command}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn after_restored_only_a_live_holder_gets_its_token_back() {
    let url = shared_database();
    let (mut absent, member) =
        (Puppet::join(&url, steady()).await, join(&url, "a", steady()).await);
    let (stale, guard) = (absent.take("x").await, acquire(&member, "y").await);
    member.cluster().store().restored().await.unwrap();
    until("the holder reaffirms", async || absent.app.passes("y", guard.token()).await).await;
    assert!(!absent.app.passes("x", stale).await);
    assert!(member.stand_by("z").unwrap().obstacle().await.is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn rows_are_deleted_by_hand() {
    let deletions =
        ["DELETE FROM tenure.leases", "DELETE FROM tenure.members", "TRUNCATE tenure.leases"];
    let each =
        deletions.map(|deletion| (deletion, shared_database())).map(async |(deletion, url)| {
            let (relay, app) = (Relay::for_url(&url).unwrap(), App::connect(&url).await);
            let (holder, heir) =
                (join(&relay.url(), "a", brief()).await, join(&url, "b", brief()).await);
            let old = acquire(&holder, "x").await;
            relay.freeze();
            app.run(deletion).await;
            assert!(!app.passes("x", old.token()).await);
            let new = acquire(&heir, "x").await;
            assert!(!old.is_valid() && new.token() > old.token(), "{deletion}");
        });
    futures_util::future::join_all(each).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_holder_learns_that_its_grant_was_deleted_and_keeps_its_others() {
    let url = shared_database();
    let (member, app) = (join(&url, "a", steady()).await, App::connect(&url).await);
    let (deleted, kept) = (acquire(&member, "x").await, acquire(&member, "y").await);
    app.run("DELETE FROM tenure.leases WHERE name = 'x'").await;
    assert_eq!(soon("the holder learns", deleted.lost()).await, Loss::Forgotten);
    until("the other passes again", async || app.passes("y", kept.token()).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_list_goes_on_past_grants_whose_member_was_deleted() {
    let url = shared_database();
    let (mut gone, mut live) =
        (Puppet::join(&url, steady()).await, Puppet::join(&url, steady()).await);
    let names: Vec<_> = (0..512).map(|it| format!("a{it}")).collect();
    let claims = tenure::basis::Call::Write(gone.batch(NONE, &names));
    gone.app.call(&claims).await.unwrap();
    live.take("z").await;
    let by_hand = App::connect(&url).await;
    by_hand.run(&format!("DELETE FROM tenure.members WHERE id = '{}'", gone.id)).await;
    assert_eq!(open(&url).await.leases().await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn the_next_token_is_above_a_new_epoch_however_soon_it_is_drawn() {
    let url = tenure_lab::shared_database();
    let (cluster, app) = (open(&url).await, App::connect(&url).await);
    let lead = "SELECT base + nextval('tenure.numbers') - epoch FROM tenure.store";
    for _ in 0..20 {
        cluster.store().restored().await.unwrap();
        assert_eq!(app.number(lead).await, 1);
    }
}

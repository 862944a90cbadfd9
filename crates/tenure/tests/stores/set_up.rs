//! First starts, and roles that may not create anything.

use std::process::{Command, Stdio};

use futures_util::future::join_all;
use tenure::{Attempt, Name, Store, StoreErrorKind};
use tenure_lab::{
    database_name, program_folder, psql, shared_admin_url, shared_database, with_database,
};

use crate::support::*;

async fn twenty_first_starts_have_one_winner(url: &str) {
    let members = join_all((0..20).map(|_| join(url, "first", steady()))).await;
    let attempts = join_all(members.iter().map(|member| member.try_acquire("x"))).await;
    let won = attempts.iter().filter(|it| matches!(it.as_ref().unwrap(), Attempt::Acquired(_)));
    assert_eq!(won.count(), 1);
}

#[tokio::test]
async fn twenty_first_starts_on_sqlite() {
    twenty_first_starts_have_one_winner(&File::new().url).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn twenty_first_starts_on_a_serializable_database() {
    let url = shared_database();
    let name = database_name(&url);
    psql(&url, &format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable"))
        .unwrap();
    twenty_first_starts_have_one_winner(&url).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_start_during_a_dump_runs_no_ddl() {
    let url = shared_database();
    open(&url).await;
    let admin = App::connect(&shared_admin_url(&url)).await;
    admin
        .run(
            "CREATE TABLE bulk AS SELECT generate_series(1, 100000);
            CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''DDL''; END';
            CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse()",
        )
        .await;
    // Nobody reads the dump, so it stops half way with all its locks.
    let mut dump = Command::new(program_folder().unwrap().join("pg_dump"));
    let mut dump = dump.arg(shared_admin_url(&url)).stdout(Stdio::piped()).spawn().unwrap();
    let locks = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE \
        datname = current_database() AND application_name = 'pg_dump' \
        AND relation = 'tenure.leases'::regclass";
    until("the dump has its locks", async || admin.number(locks).await > 0).await;
    let member = join(&url, "a", steady()).await;
    acquire(&member, "x").await.release().await.unwrap();
    member.leave().await.unwrap();
    assert!(admin.number(locks).await > 0);
    dump.kill().unwrap();
    dump.wait().unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn the_printed_schema_and_grants_suffice_and_nothing_less_does() {
    let (owner, guest) = (shared_database(), shared_database());
    let (role, url) = (database_name(&guest), with_database(&guest, &owner).unwrap());
    assert_fails(Store::open(&url).await, StoreErrorKind::Config, "tenure store schema");

    psql(&owner, &Store::postgres_schema(Some(&Name::new(role).unwrap()))).unwrap();
    let (member, app) = (join(&url, "a", steady()).await, App::connect(&url).await);
    let guard = acquire(&member, "x").await;
    guard.publish("address").await.unwrap();
    renews(&guard).await;
    assert!(app.passes("x", guard.token()).await);
    for forbidden in
        ["TABLE tenure.leases", "DELETE FROM tenure.members", "SELECT tenure.sweep('')"]
    {
        assert_eq!(sqlstate(&app.0.batch_execute(forbidden).await.unwrap_err()), "42501");
    }

    psql(&owner, &format!("REVOKE EXECUTE ON FUNCTION tenure.call FROM {role}")).unwrap();
    assert_fails(open(&url).await.join("b", steady()).await, StoreErrorKind::Config, "grants");
    assert!(app.passes("x", guard.token()).await, "the fence needs only the first grant");

    let swap = format!(
        "GRANT EXECUTE ON FUNCTION tenure.call TO {role}; REVOKE USAGE ON SCHEMA tenure FROM {role}"
    );
    psql(&owner, &swap).unwrap();
    assert_fails(Store::open(&url).await, StoreErrorKind::Config, "grants");
    assert_eq!(app.fence("x", guard.token()).await, Err("42501".into()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn the_printed_schema_runs_without_a_role_and_with_an_odd_one() {
    let url = shared_database();
    let (admin, role) = (shared_admin_url(&url), format!("{} \"; --", database_name(&url)));
    psql(&url, &Store::postgres_schema(None)).unwrap();
    assert!(acquire(&join(&url, "a", steady()).await, "x").await.is_valid());

    let create = format!("CREATE ROLE \"{}\"", role.replace('"', "\"\""));
    psql(&admin, &format!("DROP SCHEMA tenure CASCADE; {create}")).unwrap();
    psql(&admin, &Store::postgres_schema(Some(&Name::new(&role).unwrap()))).unwrap();
    let granted = format!("SELECT has_schema_privilege('{role}', 'tenure', 'USAGE')");
    assert_eq!(psql(&admin, &granted).unwrap(), "t");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn only_the_guarded_ways_in_are_open_to_every_role() {
    let url = shared_database();
    open(&url).await;
    let public = "SELECT string_agg(proname, ' ' ORDER BY proname) FROM pg_proc \
        WHERE pronamespace = 'tenure'::regnamespace AND has_function_privilege('public', oid, 'EXECUTE')";
    assert_eq!(psql(&url, public).unwrap(), "call_records exchange fence format page write");
}

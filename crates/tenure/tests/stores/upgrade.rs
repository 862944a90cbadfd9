//! From a PostgreSQL store of format 1.

use futures_util::future::join_all;
use tenure::basis::Call;
use tenure::{Attempt, Name, Store, StoreErrorKind, Token};
use tenure_lab::{database_name, psql, shared_admin_url, shared_database, with_database};

use crate::support::*;

/// Everything in the schema that a format fixes, with owners and grants, but not their names.
const DEFINITIONS: &str = "SELECT replace(string_agg(it, chr(10) ORDER BY it), current_user, '') FROM (
    SELECT concat_ws(' ', pg_get_functiondef(oid), proowner::regrole, ARRAY(SELECT unnest(proacl)::text ORDER BY 1))
    FROM pg_proc WHERE pronamespace = 'tenure'::regnamespace
    UNION ALL SELECT concat_ws(' ', c.relname, c.relowner::regrole, c.reloptions, t.reloptions,
        attname, atttypid, attstorage)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid LEFT JOIN pg_class t ON t.oid = c.reltoastrelid
    WHERE c.relnamespace = 'tenure'::regnamespace) definitions (it)";

fn format_1() -> String {
    let url = shared_database();
    psql(&url, include_str!("fixtures/postgres-format-1.sql")).unwrap();
    url
}

fn format(url: &str) -> String {
    psql(url, "SELECT tenure.format()").unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn twenty_starts_upgrade_once_and_keep_records_and_leases() {
    let url = format_1();
    let mut old = Puppet::join_as_it_is(&url, steady()).await;
    let claim = Call::Write(old.batch(NONE, &["x"]));
    old.app.call_in_json(&claim).await.unwrap();
    let token = psql(&url, "SELECT token FROM tenure.leases WHERE name = 'x'").unwrap();
    let token: Token = token.parse().unwrap();

    let clusters = join_all((0..20).map(|_| open(&url))).await;
    assert_eq!(format(&url), "2");
    let values: Vec<_> =
        records(&clusters[0], "old/").await.into_iter().map(|it| it.value).collect();
    assert!(values == [&[0, 255, 10][..], "abc".repeat(10_000).as_bytes(), b"", b"one"]);
    assert!(old.app.passes("x", token).await);
    let member = clusters[1].join("new", steady()).await.unwrap();
    assert!(matches!(member.try_acquire("x").await.unwrap(), Attempt::Busy(_)));
    old.release("x").await;
    assert!(acquire(&member, "x").await.token() > token);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_process_of_format_1_is_refused_after_the_upgrade() {
    let url = format_1();
    let sweep = r#"SELECT tenure.call(1, 'default', '{"verb":"sweep"}')"#;
    psql(&url, sweep).unwrap();
    open(&url).await;
    let refusal = App::connect(&url).await.0.batch_execute(sweep).await.unwrap_err();
    assert_eq!(sqlstate(&refusal), "TN002");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_store_that_a_superuser_upgrades_is_like_a_new_one_of_its_owner() {
    let (upgraded, new) = (format_1(), shared_database());
    open(&shared_admin_url(&upgraded)).await;
    open(&new).await;
    let [upgraded, new] = [upgraded, new].map(|url| psql(&url, DEFINITIONS).unwrap());
    assert!(new.contains("tenure.enqueue"));
    assert_eq!(upgraded.lines().zip(new.lines()).find(|(one, other)| one != other), None);
    assert_eq!(upgraded.len(), new.len());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_role_that_may_not_upgrade_is_told_how_and_keeps_its_grants() {
    let (owner, guest) = (format_1(), shared_database());
    let (role, url) = (database_name(&guest), with_database(&guest, &owner).unwrap());
    let grants = format!(
        "GRANT USAGE ON SCHEMA tenure TO {role}; GRANT EXECUTE ON FUNCTION tenure.call TO {role}"
    );
    psql(&owner, &grants).unwrap();
    let advice = "may not upgrade the 'tenure' schema; have an administrator run";
    assert_fails(Store::open(&url).await, StoreErrorKind::Config, advice);
    assert_eq!(format(&url), "1");

    psql(&owner, &Store::postgres_schema(None)).unwrap();
    let member = join(&url, "a", steady()).await;
    assert!(acquire(&member, "x").await.is_valid());
    assert_eq!(records(member.cluster(), "old/").await.len(), 4);
    let enqueue = "SELECT tenure.enqueue('q', 'body')";
    assert!(psql(&url, enqueue).unwrap_err().to_string().contains("permission denied"));
    psql(&owner, &Store::postgres_schema(Some(&Name::new(role).unwrap()))).unwrap();
    psql(&url, enqueue).unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn an_upgrade_during_a_dump_changes_nothing_and_says_why() {
    let url = format_1();
    let dump = App::connect(&url).await;
    dump.run("BEGIN; LOCK tenure.records IN ACCESS SHARE MODE").await;
    assert_fails(Store::open(&url).await, StoreErrorKind::Unreachable, "while a dump");
    assert_eq!(format(&url), "1");
    dump.run("COMMIT").await;
    open(&url).await;
}

//! `tenure.enqueue` by itself: what it stores, refuses and waits for.

use serde_json::{Value, json};
use tenure::Cluster;
use tenure::basis::Hint;
use tenure::records::Write;
use tenure_lab::{Postgres, shared_database};
use tenure_queue::stomp::headers;
use tenure_queue::{Attributes, Destination, Message, limits};
use tokio_postgres::types::ToSql;

use crate::support::*;

/// Takes what waits in a group's outbox.
async fn take(cluster: &Cluster, group: &str) -> Vec<(Value, Vec<u8>)> {
    let found = records(cluster, &format!("queues/{group}/o/")).await;
    commit(cluster, found.iter().map(|record| Write::delete(&record.key)).collect()).await;
    let split = |value: &[u8]| {
        let end = value.iter().position(|&byte| byte == b'\n').unwrap();
        (serde_json::from_slice(&value[..end]).unwrap(), value[end + 1..].to_vec())
    };
    found.iter().map(|record| split(&record.value)).collect()
}

async fn accepts(app: &App, arguments: &str, parameters: &[&(dyn ToSql + Sync)]) -> bool {
    let outcome = app.0.execute(&format!("SELECT tenure.enqueue({arguments})"), parameters).await;
    outcome.inspect_err(|error| assert_eq!(sqlstate(error), "22023", "{error:?}")).is_ok()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn every_argument_and_kind_of_body_is_stored() {
    let url = shared_database();
    let (cluster, app) = (open(&url).await, App::connect(&url).await);
    app.run(
        r#"CREATE DOMAIN blob AS bytea;
        SELECT tenure.enqueue('q', E'é\n');
        SELECT tenure.enqueue('q', '\x00ff'::bytea);
        SELECT tenure.enqueue('q', '\x01'::blob);
        SELECT tenure.enqueue('q', jsonb_build_object('id', 7));
        SELECT tenure.enqueue('q', 'elsewhere', cluster => 'other');
        SELECT tenure.enqueue('/topic/t@g', '', priority => 9, delay => '1.5s', ttl => '1 hour',
            key => E'k\n', duplicate_id => 'd', headers => '{"a": "x", "b": 2, "c": null}')"#,
    )
    .await;
    let text = json!({ "destination": "/queue/q", "headers": { headers::TEXT: "" } });
    let binary = json!({ "destination": "/queue/q", "headers": {} });
    let expected: [(_, Vec<u8>); 4] = [
        (text.clone(), "é\n".into()),
        (binary.clone(), vec![0, 255]),
        (binary, vec![1]),
        (text, r#"{"id": 7}"#.into()),
    ];
    assert_eq!(take(&cluster, "default").await, expected);
    assert_eq!(take(&cluster.store().cluster("other").unwrap(), "default").await.len(), 1);

    let (line, _) = take(&cluster, "g").await.remove(0);
    let left = line["expires"].as_i64().unwrap() - app.number("SELECT tenure.now() / 1000").await;
    assert!((3_000_000..=3_600_000).contains(&left), "{left}");
    let expected = json!({
        "destination": "/topic/t@g", "priority": 9, "delay": 1500, "expires": line["expires"],
        "key": "k\n", "duplicate_id": "d", "headers": { "a": "x", "b": "2", headers::TEXT: "" },
    });
    assert_eq!(line, expected);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn it_takes_exactly_the_names_that_the_broker_takes() {
    let url = shared_database();
    let (cluster, app) = (open(&url).await, App::connect(&url).await);
    app.run("SET synchronous_commit = off; SET standard_conforming_strings = off").await;
    let odd = ('\u{1}'..='\u{a1}')
        .chain('\u{1fff}'..='\u{2030}')
        .chain("\u{1680}\u{205f}\u{3000}\u{feff}".chars());
    let mut names: Vec<_> = odd
        .flat_map(|it| [format!("{it}a"), format!("a{it}"), format!("a{it}a"), format!("a@{it}")])
        .collect();
    names.extend(
        ["", "@g", "a@", "a@g@h", "a@default", ".dead", "/queue/", "/queue/a@g"].map(String::from),
    );
    names.extend(["/topic/a", "/topic/ a", "/other/a", "/queue//topic/a"].map(String::from));
    for extra in [0, 1] {
        let long = "é".repeat(127) + &"a".repeat(1 + extra);
        names.extend([format!("{long}.dead"), format!("a@{}", "g".repeat(64 + extra)), long]);
    }
    for name in names {
        let is_whole = name.starts_with("/queue/") || name.starts_with("/topic/");
        let expected = if is_whole { name.parse() } else { Destination::queue(&name) };
        assert_eq!(accepts(&app, "$1, ''", &[&name]).await, expected.is_ok(), "{name:?}");
        if let (Ok(expected), true) = (expected, name.contains(['@', '/'])) {
            let (line, _) = take(&cluster, expected.group_name()).await.pop().unwrap();
            assert_eq!(line["destination"].as_str().unwrap().parse(), Ok(expected));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn what_is_past_a_limit_raises_at_once() {
    let url = shared_database();
    let (_, app) = (open(&url).await, App::connect(&url).await);
    for size in [limits::BODY_BYTES, limits::BODY_BYTES + 1] {
        let accepted = accepts(&app, "'q', $1::bytea", &[&vec![0u8; size]]).await;
        assert_eq!(accepted, size == limits::BODY_BYTES);
    }
    for size in (limits::HEADER_BYTES - 21..).take(3) {
        let value = "v".repeat(size);
        let headers = [("h", &*value), (headers::TEXT, "")].into_iter();
        let fits = Message::new(Attributes::default(), headers, b"").is_ok();
        let arguments = "'q', '', headers => jsonb_build_object('h', $1::text)";
        assert_eq!(accepts(&app, arguments, &[&value]).await, fits, "{size}");
    }
    for name in ["", "expires", "JMSXGroupID", "dead-reason", "tenure-x", "reply-to", "Expires"] {
        let arguments = "'q', '', headers => jsonb_build_object($1::text, 1)";
        assert_eq!(accepts(&app, arguments, &[&name]).await, !headers::is_reserved(name), "{name}");
    }
    for arguments in [
        "NULL, ''",
        "'q', NULL",
        "'/remote-temp-queue/x', ''",
        "'q', '', cluster => ''",
        "'q', '', priority => 10",
        "'q', '', priority => -1",
        "'q', '', delay => '-1s'",
        "'q', '', delay => '100000 years'",
        "'q', '', ttl => '0'",
        "'q', '', key => repeat('é', 128)",
        "'q', '', duplicate_id => ''",
        "'q', '', headers => '[]'",
        r#"'q', '', headers => '{"a": {}}'"#,
    ] {
        assert!(!accepts(&app, arguments, &[]).await, "{arguments}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn overlapping_transactions_and_the_owner_never_wait_or_fail_at_any_isolation_level() {
    let url = shared_database();
    let member = join(&url, "owner", steady()).await;
    let (first, second) = (App::connect(&url).await, App::connect(&url).await);
    for level in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        let begin = format!("BEGIN ISOLATION LEVEL {level}; SET LOCAL lock_timeout = '1ms'");
        first.run(&format!("{begin}; SELECT tenure.enqueue('q', '1')")).await;
        let guard = acquire(&member, "tenure/queues/group/default").await;
        second.run(&format!("{begin}; SELECT tenure.enqueue('q', '2')")).await;
        commit(member.cluster(), vec![Write::delete_under("queues/default/m/")]).await;
        first.run("SELECT tenure.enqueue('q', '3')").await;
        second.run("SET LOCAL lock_timeout = 0; COMMIT").await;
        assert_eq!(take(member.cluster(), "default").await.len(), 1);
        guard.release().await.unwrap();
        first.run("SELECT tenure.enqueue('q', '4'); SET LOCAL lock_timeout = 0; COMMIT").await;
        let bodies = take(member.cluster(), "default").await.into_iter().flat_map(|it| it.1);
        assert_eq!(bodies.collect::<Vec<_>>(), b"134");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_commit_wakes_the_groups_owner() {
    let url = shared_database();
    let mut owner = Puppet::join(&url, steady()).await;
    owner.take("tenure/queues/group/g").await;
    let (heard, mut hints) = tokio::sync::mpsc::unbounded_channel();
    let listener = tenure_libpq::Target::parse(&url).unwrap();
    let listener = listener.connect(move |message| _ = heard.send(message)).await.unwrap();
    listener.batch_execute(&format!("LISTEN tenure_{}", owner.id)).await.unwrap();
    owner.app.run("SELECT tenure.enqueue('q@g', '')").await;
    let hint = soon("the owner is woken", hints.recv()).await.unwrap();
    assert!(matches!(hint, tokio_postgres::AsyncMessage::Notification(it)
        if it.payload() == Hint::Look.payload()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_transaction_that_enqueues_can_be_prepared() {
    let server = Postgres::builder().setting("max_prepared_transactions", "1").start().unwrap();
    let url = server.fresh_database().unwrap();
    let mut owner = Puppet::join(&url, steady()).await;
    owner.take("tenure/queues/group/default").await;
    owner.app.run("BEGIN; SELECT tenure.enqueue('q', ''); PREPARE TRANSACTION 'it'").await;
    owner.app.run("COMMIT PREPARED 'it'").await;
    assert_eq!(take(&open(&url).await, "default").await.len(), 1);
}

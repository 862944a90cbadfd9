//! Whatever is read from a store is untrusted.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use tenure::basis::{Basis, Call, Reply, async_trait};
use tenure::{Cluster, Error, Name, Store, StoreError, StoreErrorKind};
use tenure_lab::{psql, shared_database};

use crate::support::*;

const TABLES: [&str; 6] = ["store", "clusters", "members", "leases", "standbys", "turns"];
const NUMBERS: [&str; 5] =
    ["0", "-1", "9007199254740992", "9223372036854775807", "-9223372036854775808"];
const HOUR: std::time::Duration = std::time::Duration::from_secs(3600);

/// A row in every table: `x` is held, published, asked for and awaited by members that have gone.
async fn populate(cluster: &Cluster, keep: impl FnOnce()) {
    let options = tenure::MemberOptions::new(steady()).work_outlives_process();
    let holder = cluster.join_with("holder", options).await.unwrap();
    let waiter = cluster.join_with("waiter", options).await.unwrap();
    let (guard, standby) = (acquire(&holder, "x").await, waiter.stand_by("x").unwrap());
    guard.publish("address").await.unwrap();
    standby.obstacle().await.unwrap();
    assert!(cluster.take_turn("x", HOUR).await.unwrap());
    keep();
    waiter.leave().await.unwrap();
    holder.leave().await.unwrap();
}

/// Uses every part of the store, and returns how that failed. A panic fails the test.
async fn exercise(cluster: &Cluster) -> Vec<StoreError> {
    let mut results = vec![cluster.take_turn("x", HOUR).await.map(drop)];
    let leases = cluster.leases().await;
    let holder = leases.iter().flatten().find_map(|lease| Some(lease.grant.as_ref()?.holder.id()));
    results.push(leases.map(drop));
    match cluster.join("newcomer", steady()).await {
        Err(error) => results.push(Err(error)),
        Ok(member) => {
            let mut events = member.events();
            for name in ["x", "y"] {
                let standby = member.stand_by(name).unwrap();
                tokio::select! {
                    _ = soon("a claim is answered", standby.obstacle()) => {}
                    Some(tenure::MemberEvent::StoreFailed(error)) = events.next() => {
                        results.push(Err(error.into()));
                        break;
                    }
                }
            }
            results.push(member.leave().await);
        }
    }
    if let Some(holder) = holder {
        results.push(cluster.declare_dead(holder).await);
    }
    results.push(cluster.store().restored().await);
    let errors = results.into_iter().filter(Result::is_err).map(failure);
    // Those come from a slow machine, not from what is stored.
    errors.filter(|error| *error != StoreError::timed_out()).collect()
}

fn sqlite_template() -> (File, Vec<u8>) {
    let (store, copy) = (File::new(), File::new());
    block_on(async {
        let keep = || _ = store.connect().execute("VACUUM INTO ?", [copy.path.to_str()]).unwrap();
        populate(&open(&store.url).await, keep).await;
    });
    let bytes = fs::read(&copy.path).unwrap();
    (copy, bytes)
}

/// The errors from opening and using `store`.
fn sqlite_errors(store: &File) -> Vec<StoreError> {
    block_on(async {
        match Store::open(&store.url).await {
            Ok(opened) => exercise(&opened.cluster("default").unwrap()).await,
            refused => vec![failure(refused)],
        }
    })
}

#[test]
fn random_damage_to_sqlite_columns_names_the_table() {
    let (template, bytes) = sqlite_template();
    let mut columns = Vec::new();
    for table in TABLES.map(|table| format!("tenure_{table}")) {
        let add = |row: &rusqlite::Row<'_>| {
            columns.push((table.clone(), row.get::<_, String>("name")?));
            Ok(())
        };
        template.connect().pragma(None, "table_info", &table, add).unwrap();
    }
    let others = [
        "NULL",
        "''",
        "'text'",
        "1.5",
        "x'ff00'",
        "CAST(x'ff' AS text)",
        "char(0)",
        "hex(zeroblob(999))",
    ];
    let noticed = std::cell::Cell::new(0);
    let cases = (select(columns), select([&NUMBERS[..], &others].concat()));
    check(120, cases, |((table, column), value)| {
        let store = File::new();
        fs::write(&store.path, &bytes).unwrap();
        let damage = format!("UPDATE OR IGNORE {table} SET {column} = {value}");
        store.connect().execute_batch(&damage).unwrap();
        let errors = sqlite_errors(&store);
        noticed.set(noticed.get() + usize::from(!errors.is_empty()));
        for error in errors {
            let named =
                [&table, "token counter", "has format"].map(|it| error.to_string().contains(it));
            assert!(named.contains(&true) && !error.is_transient(), "{damage}: {error:?}");
        }
    });
    assert!(noticed.get() > 30, "only {} cases were noticed", noticed.get());
}

#[test]
fn random_damage_to_sqlite_bytes_names_the_file() {
    let (_, bytes) = sqlite_template();
    // Most of a page is empty, and damage there would test nothing.
    let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    let noticed = std::cell::Cell::new(0);
    let changes = prop::collection::vec((any::<Index>(), any::<u8>()), 1..6);
    check(120, (changes, prop::option::weighted(0.1, 2..bytes.len())), |(changes, length)| {
        let (store, mut bytes) = (File::new(), bytes.clone());
        changes.into_iter().for_each(|(at, byte)| bytes[*at.get(&used)] = byte);
        bytes.truncate(length.unwrap_or(usize::MAX));
        fs::write(&store.path, bytes).unwrap();
        let errors = sqlite_errors(&store);
        noticed.set(noticed.get() + usize::from(!errors.is_empty()));
        assert!(errors.iter().all(|error| error.to_string().contains("store.db")), "{errors:?}");
    });
    assert!(noticed.get() > 30, "only {} cases were noticed", noticed.get());
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn random_damage_to_postgres_columns_is_called_damage() {
    let url = shared_database();
    let (cluster, app) = block_on(async { (open(&url).await, App::connect(&url).await) });
    let each = |statement: &str| TABLES.map(|table| statement.replace("{}", table)).concat();
    let keep = || _ = psql(&url, &each("CREATE TABLE public.{} AS TABLE tenure.{};")).unwrap();
    block_on(populate(&cluster, keep));
    let put_back = each("DELETE FROM tenure.{}; INSERT INTO tenure.{} TABLE public.{};");

    let columns = "SELECT table_name, column_name, data_type FROM information_schema.columns \
        WHERE table_schema = 'public' AND data_type <> 'boolean' ORDER BY 1, 2";
    let mut damages = each("DELETE FROM tenure.{}\n").lines().map(String::from).collect::<Vec<_>>();
    for line in psql(&url, columns).unwrap().lines() {
        let [table, column, kind] = line.split('|').collect::<Vec<_>>()[..] else { panic!() };
        let values =
            if kind == "text" { &["''", "'text'", "repeat('é', 999)"][..] } else { &NUMBERS };
        let one_row = format!("WHERE ctid = (SELECT min(ctid) FROM tenure.{table})");
        damages.extend(
            values.iter().map(|it| format!("UPDATE tenure.{table} SET {column} = {it} {one_row}")),
        );
    }
    let noticed = std::cell::Cell::new(0);
    check(150, select(damages), |damage| {
        block_on(app.run(&format!("SET LOCAL tenure.calling = on; {put_back} {damage}")));
        let errors = block_on(exercise(&cluster));
        noticed.set(noticed.get() + usize::from(!errors.is_empty()));
        for error in errors {
            let named = error.to_string().contains("tenure.");
            assert!(named && error.kind() == StoreErrorKind::Damaged, "{damage}: {error:?}");
        }
    });
    assert!(noticed.get() > 30, "only {} cases were noticed", noticed.get());
}

async fn names_the_damaged_rows(url: &str, run: impl Fn(&str)) {
    let member = join(url, "a", steady()).await;
    let (cluster, _guards) =
        (member.cluster(), [acquire(&member, "bad").await, acquire(&member, "good").await]);
    run("leases SET token = -1 WHERE name = 'bad'");
    assert_fails(cluster.leases().await, StoreErrorKind::Damaged, "leases, 'bad'");
    assert!(cluster.owner("good").await.unwrap().is_some());
    run("members SET grace = 0");
    assert_fails(
        cluster.lease("good").await,
        StoreErrorKind::Damaged,
        &format!("members, '{}'", member.id()),
    );
}

#[tokio::test]
async fn sqlite_names_a_damaged_row() {
    let store = File::new();
    let run =
        |change: &str| store.connect().execute_batch(&format!("UPDATE tenure_{change}")).unwrap();
    names_the_damaged_rows(&store.url, run).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn postgres_names_a_damaged_row() {
    let url = shared_database();
    names_the_damaged_rows(&url, |change| {
        _ = psql(&url, &format!("UPDATE tenure.{change}")).unwrap()
    })
    .await;
}

#[tokio::test]
async fn a_foreign_or_newer_file_is_left_alone() {
    let [text, byte, database, newer] = [(); 4].map(|()| File::new());
    fs::write(&text.path, "Not a database.\n".repeat(99)).unwrap();
    fs::write(&byte.path, "\n").unwrap();
    database.connect().execute_batch("CREATE TABLE orders (id)").unwrap();
    let running = open(&newer.url).await;
    newer.connect().execute_batch("UPDATE tenure_store SET format = 2").unwrap();
    assert_fails(running.join("a", steady()).await, StoreErrorKind::Config, "has format 2");

    let foreign = "not a Tenure store";
    for (file, words) in [(text, foreign), (byte, foreign), (database, foreign), (newer, "upgrade")]
    {
        let contents =
            || ["", "-wal"].map(|it| fs::read(format!("{}{it}", file.path.display())).ok());
        let before = contents();
        assert_fails(Store::open(&file.url).await, StoreErrorKind::Config, words);
        assert!(contents() == before, "{words}: the file changed");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_foreign_schema_or_another_format_is_left_alone() {
    const OBJECTS: &str = "SELECT count(*) FROM pg_depend WHERE refobjid = 'tenure'::regnamespace";
    let url = shared_database();
    let (running, app) = (open(&url).await, App::connect(&url).await);
    for (format, advice) in [(1, "use a new store"), (3, "upgrade Tenure")] {
        let function = "FUNCTION tenure.format() RETURNS integer LANGUAGE sql";
        app.run(&format!("CREATE OR REPLACE {function} AS 'SELECT {format}'")).await;
        assert_fails(Store::open(&url).await, StoreErrorKind::Config, advice);
        let found = format!("has format {format}");
        assert_fails(running.join("a", steady()).await, StoreErrorKind::Config, &found);
    }
    assert_eq!(app.number("SELECT count(*) FROM tenure.members").await, 0);

    for object in [
        "TABLE tenure.leases (tenant text)",
        "TYPE tenure.kind AS ENUM ('freehold')",
        "FUNCTION tenure.format() RETURNS text LANGUAGE sql AS $$SELECT 'A4'$$",
        "FUNCTION tenure.format(text) RETURNS text LANGUAGE sql AS 'SELECT $1'",
    ] {
        app.run(&format!("DROP SCHEMA tenure CASCADE; CREATE SCHEMA tenure; CREATE {object}"))
            .await;
        assert_fails(Store::open(&url).await, StoreErrorKind::Config, "is not Tenure's");
        assert_eq!(app.number(OBJECTS).await, 1, "{object}");
    }
}

struct Misfit;

#[async_trait]
impl Basis for Misfit {
    async fn call(&self, _: &Name, _: Call) -> Result<Reply, StoreError> {
        Ok(Reply::Overdue(Vec::new()))
    }
}

#[tokio::test]
async fn an_answer_to_another_question_is_an_error() {
    let cluster = Store::from_basis(Misfit).cluster("default").unwrap();
    assert_eq!(exercise(&cluster).await, vec![StoreError::misfit(); 4]);
    assert_eq!(cluster.diagnose(steady()).await, Err(Error::Store(StoreError::misfit())));
}

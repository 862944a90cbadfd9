//! What the topics share: patience, members, and an application's own connections.

use std::path::PathBuf;
use std::time::Duration;

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rusqlite::ErrorCode;
use tempfile::TempDir;
use tenure::basis::{Batch, Call, Claim, Outcome, Profile, Reply};
use tenure::records::{Answer, Commit, Record, Request, Scan, Write};
use tenure::{
    Cluster, Error, Guard, LeaseConfig, Member, MemberId, Name, Store, StoreError, StoreErrorKind,
    Token, fence,
};
use tenure_libpq::{Connection, Target};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::Type;

pub const PATIENCE: Duration = Duration::from_secs(90);

/// Timings under which no load makes a member lapse, and yet it notices things quickly.
pub fn steady() -> LeaseConfig {
    let millis = Duration::from_millis;
    LeaseConfig::new(Duration::from_secs(120), millis(100), millis(25)).unwrap()
}

/// Timings that a test can wait out. A member that uses them may lapse at any moment.
pub fn brief() -> LeaseConfig {
    LeaseConfig::from_duration(Duration::from_secs(3)).unwrap()
}

pub async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !holds().await {
            pause(20).await;
        }
    })
    .await;
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// For tests that are not async themselves. Connections live on from one call to the next.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// Runs `test` on the same random cases every time.
pub fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(1);
    let config = Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |case| {
        test(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

pub async fn open(url: &str) -> Cluster {
    Store::open(url).await.unwrap().cluster("default").unwrap()
}

pub async fn join(url: &str, label: &str, config: LeaseConfig) -> Member {
    open(url).await.join(label, config).await.unwrap()
}

pub async fn acquire(member: &Member, name: &str) -> Guard {
    soon(&format!("{} holds {name}", member.label()), member.acquire(name)).await.unwrap()
}

/// Waits for a heartbeat that was sent after this call.
pub async fn renews(guard: &Guard) {
    let now = tenure::Clock::SYSTEM.now();
    let validity = steady().timing(now).expires_at();
    let extended = soon("a heartbeat is confirmed", guard.extended_past(validity)).await;
    assert!(extended.is_some(), "the lease was lost: {}", guard.lost().await);
}

pub fn put(key: &str, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.to_owned(), value: value.into() }
}

pub async fn commit(cluster: &Cluster, writes: Vec<Write>) {
    let answer = cluster.records(Request::Commit(Commit { writes, ..Commit::default() })).await;
    assert!(matches!(answer, Ok(Answer::Committed(_))), "{answer:?}");
}

/// The first page of the records under `prefix`.
pub async fn records(cluster: &Cluster, prefix: &str) -> Vec<Record> {
    match cluster.records(Request::Scan(Scan::under(prefix))).await {
        Ok(Answer::Page(page)) => page.records,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn failure<T: std::fmt::Debug>(result: tenure::Result<T>) -> StoreError {
    match result {
        Err(Error::Store(error)) => error,
        other => panic!("expected the store to fail, but got {other:?}"),
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    result: tenure::Result<T>,
    kind: StoreErrorKind,
    words: &str,
) {
    let error = failure(result);
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// An application's connection to PostgreSQL.
pub struct App(pub Connection);

impl App {
    pub async fn connect(url: &str) -> Self {
        Self(Target::parse(url).unwrap().connect(drop).await.unwrap())
    }

    pub async fn run(&self, sql: &str) {
        self.0.batch_execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    }

    pub async fn number(&self, query: &str) -> i64 {
        self.0.query_one(&format!("SELECT ({query})::bigint"), &[]).await.unwrap().get(0)
    }

    /// Fails with the SQLSTATE.
    pub async fn fence(&self, name: &str, token: Token) -> Result<(), String> {
        // Not prepared, so that it works through a pooler.
        let (name, token) = ((&name as _, Type::TEXT), (&token.get() as _, Type::INT8));
        let fenced =
            self.0.query_typed(fence::POSTGRES, &[name, token, (&"default", Type::TEXT)]).await;
        fenced.map(drop).map_err(|error| sqlstate(&error))
    }

    pub async fn passes(&self, name: &str, token: Token) -> bool {
        let fenced = self.fence(name, token).await;
        fenced.inspect_err(|code| assert_eq!(code, fence::POSTGRES_STALE)).is_ok()
    }

    /// Makes a call as Tenure does. Fails with the SQLSTATE.
    pub async fn call(&self, call: &Call) -> Result<Reply, String> {
        let write = "SELECT tenure.write(tenure.format(), 'default', member, after, seq, floor, affirm,
                nullif(releases, '{}'), names, waits, jumps,
                nullif(jsonb_build_object('open', open, 'publications', publications, 'audit', audit),
                    '{\"open\": null, \"publications\": [], \"audit\": false}'))
            FROM jsonb_to_record($1::text::jsonb) batch (member text, after bigint, seq bigint, floor bigint,
                    affirm bigint, releases text[], claims jsonb, open bigint, publications jsonb, audit boolean),
                LATERAL (SELECT array_agg(name) names, array_agg(wait) waits, array_agg(jump) jumps
                    FROM jsonb_to_recordset(claims) claim (name text, wait boolean, jump boolean)) lists";
        let other = "SELECT tenure.call(tenure.format(), 'default', $1::text::jsonb)::text";
        let sql = if matches!(call, Call::Write(_)) { write } else { other };
        let row = self.0.query_one(sql, &[&serde_json::to_string(call).unwrap()]).await;
        Ok(serde_json::from_str(row.map_err(|error| sqlstate(&error))?.get(0)).unwrap())
    }
}

pub fn sqlstate(error: &tokio_postgres::Error) -> String {
    error.code().map_or_else(|| error.to_string(), |code| code.code().to_owned())
}

/// A member on PostgreSQL that does only what the test tells it to, and so notices nothing.
pub struct Puppet {
    pub app: App,
    pub id: MemberId,
    seq: u64,
}

impl Puppet {
    pub async fn join(url: &str, config: LeaseConfig) -> Self {
        open(url).await;
        let mut puppet = Self { app: App::connect(url).await, id: MemberId::new(0), seq: 0 };
        puppet.join_again(config).await;
        puppet
    }

    pub async fn join_again(&mut self, config: LeaseConfig) {
        (self.id, self.seq) = (MemberId::new(fastrand::u128(..)), 1);
        let label = Name::new("puppet").unwrap();
        let profile = Profile { id: self.id, label, config, process: None };
        self.app.call(&Call::Join { profile, number: 1 }).await.unwrap();
    }

    pub fn batch(&mut self, releases: &[impl AsRef<str>], claims: &[impl AsRef<str>]) -> Batch {
        self.seq += 1;
        let claim = |name| Claim { name: Name::new(name).unwrap(), wait: true, jump: false };
        Batch {
            member: self.id,
            after: 0,
            seq: self.seq,
            floor: 0,
            open: None,
            releases: releases.iter().map(|name| Name::new(name).unwrap()).collect(),
            claims: claims.iter().map(claim).collect(),
            publications: Vec::new(),
            affirm: None,
            audit: false,
        }
    }

    pub async fn take(&mut self, name: &str) -> Token {
        let call = Call::Write(self.batch(NONE, &[name]));
        let Ok(Reply::Written(written)) = self.app.call(&call).await else { panic!("no write") };
        let [Outcome::Granted(token)] = written.outcomes[..] else { panic!("{written:?}") };
        token
    }

    pub async fn release(&mut self, name: &str) {
        let call = Call::Write(self.batch(&[name], NONE));
        assert!(matches!(self.app.call(&call).await, Ok(Reply::Written(_))));
    }
}

pub const NONE: &[&str] = &[];

/// A place for a SQLite store.
pub struct File {
    pub folder: TempDir,
    pub path: PathBuf,
    pub url: String,
}

impl File {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        Self { url: format!("sqlite:{}", path.display()), path, folder }
    }

    pub fn connect(&self) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(&self.path).unwrap();
        connection.busy_timeout(PATIENCE).unwrap();
        connection
    }

    pub fn passes(&self, name: &str, token: Token) -> bool {
        let fenced = fence_sqlite(&self.connect(), name, token);
        fenced.inspect_err(|code| assert_eq!(*code, ErrorCode::ConstraintViolation)).is_ok()
    }
}

pub fn fence_sqlite(app: &rusqlite::Connection, name: &str, token: Token) -> Result<(), ErrorCode> {
    let fenced = app.execute(fence::SQLITE, (name, token.get(), "default"));
    fenced.map(drop).map_err(|error| error.sqlite_error_code().unwrap())
}

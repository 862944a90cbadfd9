//! The suite for records on stores that are wrong on purpose, and records that are damaged.

use tenure::basis::{Basis, BoxStream, Call, Hint, Reply, async_trait};
use tenure::memory::{Host, Memory};
use tenure::records::{Answer, Commit, Records, Request, Scan, Version, Write};
use tenure::{Error, MemberId, Name, Store, StoreError, StoreErrorKind, conformance};
use tenure_lab::shared_database;

use crate::support::{File, commit, open, put, records, until};

#[derive(Clone, Copy)]
enum Flaw {
    Scan(fn(&mut Scan)),
    Commit(fn(&mut Commit)),
    /// Others can get between a commit's checks and its writes.
    ChecksAhead,
}

struct Wrong(Host, Flaw);

#[async_trait]
impl Basis for Wrong {
    async fn call(&self, cluster: &Name, call: Call) -> Result<Reply, StoreError> {
        self.0.call(cluster, call).await
    }

    fn hints(&self, member: MemberId) -> BoxStream<'static, Hint> {
        self.0.hints(member)
    }

    fn records(&self) -> Option<&dyn Records> {
        Some(self)
    }
}

#[async_trait]
impl Records for Wrong {
    async fn request(&self, cluster: &Name, mut request: Request) -> Result<Answer, StoreError> {
        match (self.1, &mut request) {
            (Flaw::Scan(tamper), Request::Scan(scan)) => tamper(scan),
            (Flaw::Commit(tamper), Request::Commit(commit)) => tamper(commit),
            (Flaw::ChecksAhead, Request::Commit(commit)) => {
                let (fence, expect) = (commit.fence.take(), std::mem::take(&mut commit.expect));
                let checks = Request::Commit(Commit { fence, expect, ..Commit::default() });
                match self.0.request(cluster, checks).await? {
                    Answer::Committed(_) => tokio::task::yield_now().await,
                    refusal => return Ok(refusal),
                }
            }
            _ => {}
        }
        self.0.request(cluster, request).await
    }
}

#[tokio::test]
async fn the_suite_catches_wrong_records() {
    let wider = |scan: &mut Scan| scan.until.push('\u{1}');
    let keep_more = |commit: &mut Commit| {
        for write in &mut commit.writes {
            if let Write::Append { keep, .. } = write {
                *keep = keep.saturating_add(u32::from(*keep > 1));
            }
        }
    };
    let flaws = [
        (Flaw::Scan(wider), "any_keys_are_kept_apart_in_byte_order"),
        (Flaw::Scan(|it| it.limit += 1), "a_page_ends_at_its_limit"),
        (
            Flaw::Scan(|it| it.newer_than = Version(0)),
            "older_records_are_left_out_before_the_limit",
        ),
        (Flaw::Commit(|it| it.writes.reverse()), "writes_apply_in_order_under_one_version"),
        (Flaw::Commit(|it| it.expect.truncate(1)), "one_failed_expectation_stops_the_whole_commit"),
        (Flaw::Commit(|it| it.fence = None), "the_records_of_clusters_never_meet"),
        (Flaw::Commit(keep_more), "appended_records_are_numbered_and_trimmed"),
        (Flaw::Commit(|it| it.wake.clear()), "a_commit_wakes_the_holders_that_it_names"),
        (Flaw::ChecksAhead, "racing_updates_lose_no_count"),
    ];
    for (flaw, case) in flaws {
        let store = Store::from_basis(Wrong(Memory::new().host(), flaw));
        assert_eq!(conformance::run_records(&store).await.unwrap_err().case, case);
    }
}

async fn a_commit_that_meets_damage_leaves_nothing(store: Store) {
    let cluster = store.cluster("default").unwrap();
    let commit = |writes| cluster.records(Request::Commit(Commit { writes, ..Commit::default() }));
    commit(vec![put("log/1x", "")]).await.unwrap();
    let append = Write::Append { prefix: "log/".to_owned(), value: Vec::new(), keep: 1 };
    let Err(Error::Store(error)) = commit(vec![put("k", ""), append]).await else {
        panic!("it applied")
    };
    assert_eq!(error.kind(), StoreErrorKind::Damaged);
    assert!(error.to_string().contains("'log/1x' is not one that was appended"), "{error}");
    let found = cluster.records(Request::Scan(Scan::key("k"))).await.unwrap();
    assert!(matches!(&found, Answer::Page(page) if page.records.is_empty()), "{found:?}");
}

#[tokio::test]
async fn sqlite_undoes_a_commit_that_meets_damage() {
    let file = File::new();
    a_commit_that_meets_damage_leaves_nothing(Store::open(&file.url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn postgres_undoes_a_commit_that_meets_damage() {
    a_commit_that_meets_damage_leaves_nothing(Store::open(&shared_database()).await.unwrap()).await;
}

#[tokio::test]
async fn a_sqlite_file_shrinks_around_a_record_that_stays() {
    let file = File::new();
    let cluster = open(&file.url).await;
    let size = || std::fs::metadata(&file.path).unwrap().len();
    for batch in 0..6 {
        commit(&cluster, vec![put(&format!("bulk/{batch}"), vec![7; 8 << 20])]).await;
    }
    commit(&cluster, vec![put("stays", vec![9; 100_000])]).await;
    assert!(size() > 40 << 20);
    commit(&cluster, vec![Write::delete_under("bulk/")]).await;
    until("the file has shrunk", async || size() < 18 << 20).await;
    assert!(records(&cluster, "stays").await[0].value == [9; 100_000]);
}

//! The cases for [`Records`](crate::records::Records), and the requests that they share.

pub mod commits;
pub mod races;
pub mod random;
pub mod scans;

use super::bench::{Bench, name};
use crate::records::{Answer, Commit, Page, Record, Request, Scan, Version, Write};
use crate::{StoreError, StoreErrorKind, Token};

fn put(key: &str, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.to_owned(), value: value.into() }
}

fn delete(from: &str, until: &str) -> Write {
    Write::Delete { from: from.to_owned(), until: until.to_owned() }
}

fn append(prefix: &str, value: impl Into<Vec<u8>>, keep: u32) -> Write {
    Write::Append { prefix: prefix.to_owned(), value: value.into(), keep }
}

fn range(from: &str, until: &str) -> Scan {
    Scan { from: from.to_owned(), until: until.to_owned(), ..Scan::under("") }
}

fn writing(writes: impl IntoIterator<Item = Write>) -> Commit {
    Commit { writes: writes.into_iter().collect(), ..Commit::default() }
}

fn expecting(key: &str, version: Option<Version>, mut commit: Commit) -> Commit {
    commit.expect.push((key.to_owned(), version));
    commit
}

fn fenced(lease: &str, token: Token, commit: Commit) -> Commit {
    Commit { fence: Some((name(lease), token)), ..commit }
}

fn text(record: &Record) -> String {
    String::from_utf8_lossy(&record.value).into_owned()
}

impl Bench {
    /// One attempt with no time limit: the largest requests are slow on a busy machine.
    async fn try_request(&self, request: Request) -> Result<Answer, StoreError> {
        let cluster = self.cluster.clone();
        let attempt = async move { cluster.store.request(&cluster.name, request).await };
        self.cluster.store.runtime.spawn(attempt).await.expect("a request runs to its end")
    }

    /// Tries again while the store is too busy, and says that nothing applied.
    async fn request(&self, request: Request) -> Answer {
        loop {
            match self.try_request(request.clone()).await {
                Ok(answer) => return answer,
                Err(error) if error.is_transient() && error.kind() != StoreErrorKind::Unknown => {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
                Err(error) => panic!("a request failed: {error}"),
            }
        }
    }

    async fn commit(&self, commit: Commit) -> Answer {
        self.request(Request::Commit(commit)).await
    }

    async fn committed(&self, commit: Commit) -> Version {
        match self.commit(commit).await {
            Answer::Committed(version) => version,
            other => panic!("expected the commit to apply, but got {other:?}"),
        }
    }

    async fn page(&self, scan: Scan) -> Page {
        match self.request(Request::Scan(scan)).await {
            Answer::Page(page) => page,
            other => panic!("expected a page, but got {other:?}"),
        }
    }

    async fn keys(&self, scan: Scan) -> Vec<String> {
        self.page(scan).await.records.into_iter().map(|record| record.key).collect()
    }

    async fn under(&self, prefix: &str) -> Vec<Record> {
        self.page(Scan::under(prefix)).await.records
    }

    async fn record(&self, key: &str) -> Option<Record> {
        self.page(Scan::key(key)).await.records.pop()
    }

    /// Every page of `scan`.
    async fn pages(&self, scan: Scan) -> Vec<Vec<Record>> {
        let (mut next, mut pages) = (Some(scan), Vec::new());
        while let Some(scan) = next {
            let page = self.page(scan.clone()).await;
            next = scan.rest(&page);
            pages.push(page.records);
        }
        pages
    }
}

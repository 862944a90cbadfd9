//! Scans and commits. A commit's values travel as they are, beside JSON in which they are empty.

use serde::Serialize;
use tenure_core::Epoch;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::schema::FORMAT;
use super::{Postgres, errors, parse};
use crate::basis::async_trait;
use crate::records::{Answer, Commit, Page, Record, Records, Request, Scan, Version, Write};
use crate::{Name, StoreError};

#[derive(Serialize)]
struct Envelope<'a> {
    #[serde(flatten)]
    request: &'a Request,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<&'a str>,
}

#[async_trait]
impl Records for Postgres {
    async fn request(&self, cluster: &Name, request: Request) -> Result<Answer, StoreError> {
        match request {
            Request::Scan(scan) => self.scan(cluster, &scan).await.map(Answer::Page),
            commit => self.commit(cluster, commit).await,
        }
    }
}

impl Postgres {
    async fn commit(&self, cluster: &Name, mut request: Request) -> Result<Answer, StoreError> {
        let (sizes, payload) = take_values(&mut request);
        let envelope = Envelope { folder: folder(&request), request: &request };
        let request = serde_json::to_string(&envelope).expect("a request is plain data");
        let call = format!("CALL tenure.exchange({FORMAT}, $1, $2, $3, $4, NULL)");
        let parameters = [
            (&cluster.as_str() as _, Type::TEXT),
            (&request as _, Type::TEXT),
            (&sizes as _, Type::INT4_ARRAY),
            (&payload as _, Type::BYTEA),
        ];
        let rows = self.work.with(async |link| {
            let rows = link.rows(&call, &parameters).await;
            let rows = rows.map_err(|error| errors::of_query(&error))?;
            link.check_replicated().map(|()| rows)
        });
        let rows = rows.await?;
        parse(rows.first().and_then(|row| row.try_get(0).ok()).ok_or_else(StoreError::misfit)?)
    }

    async fn scan(&self, cluster: &Name, scan: &Scan) -> Result<Page, StoreError> {
        let select = format!("SELECT * FROM tenure.page({FORMAT}, $1, $2, $3, $4, $5, $6)");
        let parameters = [
            (&cluster.as_str() as _, Type::TEXT),
            (&scan.from as _, Type::TEXT),
            (&scan.until as _, Type::TEXT),
            (&scan.newer_than.0 as _, Type::INT8),
            (&scan.reverse as _, Type::BOOL),
            (&scan.limit.cast_signed() as _, Type::INT4),
        ];
        let rows = self.work.with(async |link| {
            let failed = |error| errors::of_query(&error);
            let mut rows = link.rows(&select, &parameters).await.map_err(failed)?;
            // One repeat is for the isolation level, and one for a new epoch.
            for _ in 0..2 {
                if rows.is_empty() {
                    rows = link.rows_committed(&select, &parameters).await.map_err(failed)?;
                }
            }
            link.check_replicated().map(|()| rows)
        });
        let rows = rows.await?;
        let (head, records) = rows.split_first().ok_or_else(StoreError::misfit)?;
        page(head, records).map_err(|_| StoreError::misfit())
    }
}

fn page(head: &Row, records: &[Row]) -> Result<Page, tokio_postgres::Error> {
    let record = |row: &Row| {
        let (key, version) = (row.try_get(0)?, Version(row.try_get(1)?));
        Ok(Record { key, version, value: row.try_get(2)? })
    };
    let records = records.iter().map(record).collect::<Result<_, tokio_postgres::Error>>()?;
    Ok(Page { epoch: Epoch(head.try_get(1)?), now: head.try_get(3)?, records })
}

/// The size of each write's value, and the values one after another.
fn take_values(request: &mut Request) -> (Vec<i32>, Vec<u8>) {
    let Request::Commit(commit) = request else { return Default::default() };
    let take = |write: &mut Write| match write {
        Write::Put { value, .. } | Write::Append { value, .. } => std::mem::take(value),
        Write::Delete { .. } => Vec::new(),
    };
    let values: Vec<_> = commit.writes.iter_mut().map(take).collect();
    (values.iter().map(|value| value.len() as i32).collect(), values.concat())
}

/// The first two parts of every key of a fenced commit, if they are the same. Such a folder most
/// likely has one writer, so locking all of it delays nobody.
fn folder(request: &Request) -> Option<&str> {
    let Request::Commit(commit @ Commit { fence: Some(_), .. }) = request else { return None };
    let written = commit.writes.iter().flat_map(|write| match write {
        Write::Put { key, .. } | Write::Append { prefix: key, .. } => [key, key],
        Write::Delete { from, until } => [from, until],
    });
    let mut keys = written.chain(commit.expect.iter().map(|(key, _)| key));
    let first = keys.next()?;
    let folder = &first[..=first.match_indices('/').nth(1)?.0];
    keys.all(|key| key.starts_with(folder)).then_some(folder)
}

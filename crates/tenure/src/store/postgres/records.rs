//! Scans and commits. Values travel as they are, beside JSON in which they are empty.

use serde::Serialize;
use tokio_postgres::types::Type;

use super::schema::FORMAT;
use super::{Postgres, errors, parse};
use crate::basis::async_trait;
use crate::records::{Answer, Commit, Records, Request, Write};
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
    async fn request(&self, cluster: &Name, mut request: Request) -> Result<Answer, StoreError> {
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
        let row = self.work.with(async |link| {
            let row =
                link.row(&call, &parameters).await.map_err(|error| errors::of_query(&error))?;
            link.check_replicated().map(|()| row)
        });
        let row = row.await?;
        let misfit = |_| StoreError::misfit();
        let mut answer = parse(row.try_get("answer").map_err(misfit)?)?;
        if let Answer::Page(page) = &mut answer {
            let sizes: Vec<i32> = row.try_get("sizes").map_err(misfit)?;
            let payload: Option<&[u8]> = row.try_get("payload").map_err(misfit)?;
            let (mut sizes, mut payload) = (sizes.into_iter(), payload.unwrap_or_default());
            for record in &mut page.records {
                let value = sizes.next().and_then(|size| payload.split_off(..size as usize));
                record.value = value.ok_or_else(StoreError::misfit)?.to_vec();
            }
        }
        Ok(answer)
    }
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

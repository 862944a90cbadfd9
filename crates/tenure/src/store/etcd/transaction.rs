//! An exchange as one etcd transaction, and back.

use tenure_core::rules::Stored;

use super::layout::{Layout, single};
use super::proto::{Action, Compare, KeyValue, Operation, Put, Range, Txn, TxnResponse};
use crate::store::documents::{Exchange, Exchanged, Found, Key, Write};
use crate::{MemberId, StoreError};

/// etcd takes 128 operations in a list, counting those of the lists around it.
const FLAT: usize = 128;
const NESTED: usize = 64;

/// Findings of one revision rank above the events of that revision, which may be a part of it.
pub fn as_of(revision: i64, is_whole: bool) -> i64 {
    revision * 2 + i64::from(is_whole)
}

pub fn operations(actions: impl IntoIterator<Item = Action>) -> Vec<Operation> {
    let operation = |action| Operation { action: Some(action) };
    let all: Vec<_> = actions.into_iter().map(operation).collect();
    if all.len() <= FLAT {
        return all;
    }
    let nest =
        |part: &[Operation]| Action::Nested(Txn { success: part.to_vec(), ..Txn::default() });
    all.chunks(NESTED).map(nest).map(operation).collect()
}

/// What each read of a transaction found, in order.
pub fn readings(response: TxnResponse) -> Vec<Vec<KeyValue>> {
    let readings = response.responses.into_iter().flat_map(|it| match (it.read, it.nested) {
        (Some(read), _) => vec![read.found],
        (_, nested) => nested.map(readings).unwrap_or_default(),
    });
    readings.collect()
}

pub fn ranges(layout: &Layout, key: &Key) -> impl Iterator<Item = Range> + use<> {
    [single(layout.document(key))].into_iter().chain(layout.companions(key))
}

fn conditions(exchange: &Exchange) -> impl Iterator<Item = (&Key, &Found)> {
    let checks = exchange.checks.iter().map(|(key, seen)| (key, &**seen));
    checks.chain(exchange.writes.iter().map(|write| (&write.key, &*write.seen)))
}

/// The member whose session a write binds a key to.
pub fn session_of(write: &Write) -> Option<MemberId> {
    match write.key {
        Key::Member(id) if write.seen.document.is_none() && write.body.is_some() => Some(id),
        _ => write.issue.as_ref().map(|member| member.id),
    }
}

pub fn request(
    layout: &Layout,
    exchange: &Exchange,
    session: impl Fn(MemberId) -> Stored<i64>,
) -> Stored<Txn> {
    let mut actions = Vec::new();
    for write in &exchange.writes {
        let (key, lease) = (layout.document(&write.key), session_of(write).map(&session));
        actions.push(match write.body.clone() {
            Some(value) => Action::Put(Put { key, value, lease: 0 }),
            None => Action::Delete(single(key)),
        });
        actions.extend(write.withdraw.iter().map(|it| Action::Delete(single(it.handle.clone()))));
        match (&write.key, &write.issue, lease.transpose()?) {
            (Key::Lease(name), Some(member), Some(lease)) => {
                let (key, value) = layout.ticket(name, lease, member);
                actions.push(Action::Put(Put { key, value, lease }));
            }
            (Key::Member(id), _, Some(lease)) => {
                actions.push(Action::Put(Put { key: layout.presence(*id), value: vec![], lease }));
            }
            (Key::Member(id), ..) if write.body.is_none() => {
                actions.push(Action::Delete(single(layout.presence(*id))));
            }
            _ => {}
        }
        actions.extend(layout.companions(&write.key).map(Action::Read));
    }
    let read = |key| ranges(layout, key).map(Action::Read);
    actions.extend(exchange.reads.iter().chain(&exchange.spare_reads).flat_map(read));
    let unchanged = |(key, seen): (&Key, &Found)| {
        Compare::unchanged(layout.document(key), seen.document.as_ref().map_or(0, |it| it.revision))
    };
    Ok(Txn {
        compare: conditions(exchange).map(unchanged).collect(),
        success: operations(actions),
        failure: operations(conditions(exchange).flat_map(|(key, _)| read(key))),
    })
}

pub fn result(layout: &Layout, exchange: Exchange, response: TxnResponse) -> Stored<Exchanged> {
    let revision = response.header.ok_or_else(StoreError::misfit)?.revision;
    let (applied, mut found) = (response.succeeded, Vec::new());
    let mut readings = readings(response).into_iter();
    let mut take = |key: Key, written: Option<KeyValue>, ranges: usize| {
        let read: Vec<_> = readings.by_ref().take(ranges).collect();
        let entries = written.iter().chain(read.iter().flatten());
        let finding = layout.found(&key, entries, as_of(revision, true));
        found.push((key, finding));
        (read.len() == ranges).then_some(()).ok_or_else(StoreError::misfit)
    };
    let read: Vec<_> = if applied {
        for Write { key, body, .. } in exchange.writes {
            let ranges = layout.companions(&key).iter().count();
            let (own, mod_revision) = (layout.document(&key).into_bytes(), revision);
            let written =
                body.map(|value| KeyValue { key: own, value, mod_revision, ..<_>::default() });
            take(key, written, ranges)?;
        }
        exchange.reads.into_iter().chain(exchange.spare_reads).collect()
    } else {
        conditions(&exchange).map(|(key, _)| key.clone()).collect()
    };
    for key in read {
        let ranges = ranges(layout, &key).count();
        take(key, None, ranges)?;
    }
    Ok(Exchanged { applied, found })
}

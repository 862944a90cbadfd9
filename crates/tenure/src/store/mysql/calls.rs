//! Each [`Call`] as a `CALL`, and its result sets as a [`Reply`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::schema::FORMAT;
use super::wire::{Items, Results, json, literal, name, nullable, stripe, stripe_list, token};
use crate::basis::{Batch, Call, Claim, Grant, Lease, PAGE, Pulse, Reply};
use crate::{MemberId, Name, StoreError, StoreErrorKind, Token};

/// A thousand years keeps the arithmetic in range.
const LONGEST_PERIOD: Duration = Duration::from_secs(31_557_600_000);

/// One obstacle has a whole run taken one by one.
const LONGEST_RUN: usize = 64;

pub fn statement(cluster: &Name, call: &Call, listener: MemberId) -> String {
    let text = |name: &Name| literal(name.as_str());
    // No name has a NUL, so this is the least one after it.
    let past = |name: &Name| literal(format!("{name}\0", name = name.as_str()));
    let lock = |name: &Name| stripe_list([stripe(cluster, name.as_str())]);
    let (procedure, arguments) = match call {
        Call::Join { profile, number } => {
            let (label, duration) = (text(&profile.label), profile.config.duration().as_micros());
            let whole = literal(serde_json::to_vec(profile).expect("a profile is plain data"));
            (
                "join",
                format!(", '{}', {label}, {duration}, {whole}, '{listener}', {number}", profile.id),
            )
        }
        Call::Renew { member, beat } => ("renew", format!(", '{member}', {beat}")),
        Call::Write(batch) => ("write", batch_arguments(cluster, batch)),
        Call::Survey { member } => ("survey", format!(", '{member}'")),
        Call::End { member, beat } => ("end", format!(", '{member}', {}", nullable(*beat))),
        Call::Sweep => ("sweep", String::new()),
        Call::Forget { known } => {
            return format!("CALL tenure_forget({FORMAT}, {})", nullable(known.map(|it| it.0)));
        }
        Call::Read { name } => ("list", format!(", {}, {}, 1", text(name), past(name))),
        Call::List { after, until } => {
            let from = after.as_ref().map_or_else(|| literal(""), past);
            let until = until.as_ref().map_or_else(|| literal([0xff]), text);
            ("list", format!(", {from}, {until}, {PAGE}"))
        }
        Call::Ask { name, token, successor } => {
            let successor = nullable(successor.map(|id| format!("'{id}'")));
            ("ask", format!(", {}, {token}, {successor}, '{}'", text(name), lock(name)))
        }
        Call::Turn { name, period, caller } => {
            let period = LONGEST_PERIOD.min(*period).as_micros();
            ("turn", format!(", {}, {period}, '{caller}', '{}'", text(name), lock(name)))
        }
    };
    format!("CALL tenure_{procedure}({FORMAT}, {}{arguments})", text(cluster))
}

fn batch_arguments(cluster: &Name, batch: &Batch) -> String {
    let Batch { member, after, seq, floor, audit, .. } = batch;
    let mut items = Items::default();
    for run in batch.releases.chunks(LONGEST_RUN) {
        push_run(&mut items, 'r', run.iter().map(|name| (0, name)));
    }
    for run in batch.claims.chunks(LONGEST_RUN) {
        let manner = |claim: &Claim| i64::from(claim.wait) + 2 * i64::from(claim.jump);
        push_run(&mut items, 'c', run.iter().map(|claim| (manner(claim), &claim.name)));
    }
    for it in &batch.publications {
        items.push('p', it.token.get(), it.name.as_str(), it.value.as_bytes());
    }
    let names = batch.releases.iter().chain(batch.claims.iter().map(|claim| &claim.name));
    let stripes = stripe_list(names.map(|name| stripe(cluster, name.as_str())));
    let [open, affirm] = [batch.open, batch.affirm].map(|epoch| nullable(epoch.map(|it| it.0)));
    let items = literal(items.0);
    format!(
        ", '{member}', {after}, {seq}, {floor}, {open}, {affirm}, {audit}, '{stripes}', {items}"
    )
}

/// Items of one kind, after an item in upper case that offers to do them all at once.
fn push_run<'a>(items: &mut Items, kind: char, run: impl Iterator<Item = (i64, &'a Name)>) {
    let (mut singly, mut places, mut names) = (Items::default(), Vec::new(), BTreeSet::new());
    for (number, name) in run {
        places.push([singly.0.len() + Items::HEADER_BYTES + 1, name.as_str().len()]);
        singly.push(kind, number, name.as_str(), &[]);
        names.insert(name);
    }
    if places.len() > 1 && names.len() == places.len() {
        let places = serde_json::to_vec(&places).expect("numbers are plain data");
        items.push(kind.to_ascii_uppercase(), singly.0.len() as i64, "", &places);
    }
    items.0.extend(singly.0);
}

/// Fills the lists of `reply`.
pub fn complete(call: &Call, mut reply: Reply, mut results: Results) -> Result<Reply, StoreError> {
    match (&mut reply, call) {
        (Reply::Pulse(pulse), _) => read_asked(pulse, &mut results)?,
        (Reply::Survey(pulse, standings), _) => {
            read_asked(pulse, &mut results)?;
            for (lease, standing) in results.rows::<(String, Vec<u8>)>()? {
                standings.push((name(lease)?, json(&standing)?));
            }
        }
        (Reply::Written(written), Call::Write(batch)) if batch.audit => {
            match results.rows::<u64>()?.pop() {
                None => return Ok(Reply::Gone),
                Some(seq) if seq == batch.seq => written.stakes = read_stakes(&mut results)?,
                Some(_) => {
                    let message = "a later attempt overtook this one";
                    return Err(StoreError::new(StoreErrorKind::Unknown, message));
                }
            }
        }
        (Reply::Overdue(members), _) => {
            let rows = results.rows::<Vec<u8>>()?;
            *members = rows.iter().map(|member| json(member)).collect::<Result<_, _>>()?;
        }
        (Reply::Leases(leases), _) => *leases = read_leases(&mut results)?,
        _ => {}
    }
    Ok(reply)
}

fn read_asked(pulse: &mut Pulse, results: &mut Results) -> Result<(), StoreError> {
    for (lease, number) in results.rows()? {
        pulse.asked.push((name(lease)?, token(number)?));
    }
    Ok(())
}

fn read_stakes(results: &mut Results) -> Result<Vec<(Name, Option<Token>)>, StoreError> {
    let rows = [results.rows::<(String, Option<i64>)>()?, results.rows()?].into_iter().flatten();
    rows.map(|(lease, number)| Ok((name(lease)?, number.map(token).transpose()?))).collect()
}

fn read_leases(results: &mut Results) -> Result<Vec<Lease>, StoreError> {
    let vacant = |lease: &String, predecessor: Option<String>| -> Result<_, StoreError> {
        let (name, predecessor) = (name(lease.clone())?, predecessor.map(name).transpose()?);
        Ok(Lease { name, grant: None, predecessor, standbys: Vec::new() })
    };
    let mut leases = BTreeMap::new();
    for (lease, predecessor, holder, number, value, asked, affirmed) in
        results.rows::<(String, _, Vec<u8>, _, _, _, _)>()?
    {
        let grant = Grant { holder: json(&holder)?, token: token(number)?, value, asked, affirmed };
        let held = Lease { grant: Some(grant), ..vacant(&lease, predecessor)? };
        leases.insert(lease, held);
    }
    let mut standbys = results.rows::<(String, _, Vec<u8>, i64)>()?;
    standbys.sort_by_key(|(.., place)| *place);
    for (lease, last_holder, standby, _) in standbys {
        let unheld = vacant(&lease, last_holder)?;
        leases.entry(lease).or_insert(unheld).standbys.push(json(&standby)?);
    }
    // Past the first page, either list may lack its part of a lease.
    Ok(leases.into_values().take(PAGE).collect())
}

//! `owner`, `check` and `leases`.

use serde::Serialize;
use serde_json::json;
use tenure::{Lease, MemberId, MemberInfo, Name, Token, format_duration};

use crate::failure::{self, Failure, Result};
use crate::output;
use crate::settings::Settings;

/// A lease in JSON. An overdue holder is no holder.
#[derive(Serialize)]
struct Summary<'a> {
    name: &'a Name,
    holder: Option<&'a Name>,
    token: Option<Token>,
    standbys: Vec<&'a Name>,
    holder_id: Option<MemberId>,
    standby_ids: Vec<MemberId>,
    value: Option<&'a str>,
    previous: Option<&'a Name>,
    state: &'static str,
}

impl<'a> Summary<'a> {
    fn of(lease: &'a Lease) -> Self {
        let owner = lease.owner();
        Self {
            name: &lease.name,
            holder: owner.map(|grant| grant.holder.label()),
            token: owner.map(|grant| grant.token),
            standbys: lease.roster().map(MemberInfo::label).collect(),
            holder_id: owner.map(|grant| grant.holder.id()),
            standby_ids: lease.roster().map(MemberInfo::id).collect(),
            value: owner.and_then(|grant| grant.value.as_deref()),
            previous: lease.previous_owner(),
            state: state(lease),
        }
    }
}

fn state(lease: &Lease) -> &'static str {
    match &lease.grant {
        None => "free",
        Some(grant) if grant.holder.is_overdue() => "overdue",
        Some(grant) if !grant.affirmed => "unconfirmed",
        Some(grant) if grant.asked => "leaving",
        Some(_) => "held",
    }
}

pub async fn owner(settings: &Settings, name: &Name) -> Result<u8> {
    let idle =
        || Lease { name: name.clone(), grant: None, predecessor: None, standbys: Vec::new() };
    let lease = settings.open().await?.lease(name).await?.unwrap_or_else(idle);
    if settings.json {
        output::json(&Summary::of(&lease))?;
        return Ok(if lease.owner().is_some() { failure::DONE } else { failure::NO });
    }
    match lease.grant.map(|grant| grant.holder) {
        None => Err(tenure::Error::NotHeld(name.clone()).into()),
        Some(holder) if holder.is_overdue() => {
            let (label, age) = (holder.label(), format_duration(holder.age));
            Err(Failure::new(
                failure::NO,
                format!("'{name}' is overdue: {label} has been silent for {age}"),
            ))
        }
        Some(holder) => output::line(holder.label()).and(Ok(failure::DONE)),
    }
}

pub async fn check(settings: &Settings, name: &Name, number: u64) -> Result<u8> {
    let cluster = settings.open().await?;
    let live = match i64::try_from(number).map(Token::try_from) {
        Ok(Ok(token)) => cluster.check(name, token).await?,
        _ => false,
    };
    if settings.json {
        output::json(&json!({ "name": name, "token": number, "live": live }))?;
    }
    Ok(if live { failure::DONE } else { failure::NO })
}

pub async fn leases(settings: &Settings) -> Result<u8> {
    let leases = settings.open().await?.leases().await?;
    if settings.json {
        output::json(&leases.iter().map(Summary::of).collect::<Vec<_>>())?;
    } else {
        output::table(["NAME", "STATE", "HOLDER", "TOKEN", "STANDBYS"], leases.iter().map(row))?;
    }
    Ok(failure::DONE)
}

fn row(lease: &Lease) -> [String; 5] {
    let grant = lease.grant.as_ref();
    let standbys: Vec<_> = lease.roster().map(|standby| standby.label().to_string()).collect();
    [
        lease.name.to_string(),
        state(lease).to_owned(),
        grant.map(|grant| grant.holder.label().to_string()).unwrap_or_default(),
        grant.map(|grant| grant.token.to_string()).unwrap_or_default(),
        standbys.join(", "),
    ]
}

//! `elect`.

use serde::Serialize;
use tenure::node::Chronicle;
use tenure::{Election, Member, Name, Obstacle, Status, Token};

use crate::args::Elect;
use crate::failure::{self, Result};
use crate::http::Listener;
use crate::membership::{leave, log_event, log_timings};
use crate::settings::Settings;
use crate::signals::Signals;
use crate::{log, output};

#[derive(Serialize)]
struct Line<'a> {
    group: &'a Name,
    id: &'a Name,
    leader: bool,
    ts: String,
    /// Only a leader has one.
    token: Option<Token>,
}

pub async fn elect(settings: &Settings, elect: Elect) -> Result<u8> {
    let election = Election::under(&elect.path, &elect.group)?;
    let listener = Listener::for_probes(elect.http, &settings.file)?;
    let member = settings.open().await?.join(&settings.label, elect.ttl.config).await?;
    log_timings(&member, elect.ttl.config);
    let _serving = listener.map(|it| it.serve_probes(&member, election.lease())).transpose()?;
    let standing = stand(&member, &election, elect.value.as_deref());
    let result = log::if_slow(standing, name_the_leader(&member, election.lease())).await;
    leave(&member).await;
    result.and(Ok(failure::DONE))
}

async fn stand(member: &Member, election: &Election, value: Option<&str>) -> Result<()> {
    let (mut signals, mut events) = (Signals::catch()?, member.events());
    let mut chronicle = Chronicle::new(member);
    let (candidate, mut statuses) = member.stand(election)?;
    loop {
        tokio::select! {
            status = statuses.next() => {
                let Some(status) = status else { return Ok(()) };
                let term = candidate.term().filter(|term| term.token() == status.token);
                term.iter().filter(|_| status.leader).for_each(|term| chronicle.record(term));
                if let Some((term, value)) = term.zip(value.map(str::to_owned)) {
                    tokio::spawn(async move { term.publish(value).await });
                }
                print(&status)?;
            }
            _ = signals.ending() => candidate.resign(),
            Some(event) = events.next() => log_event(&event),
        }
    }
}

async fn name_the_leader(member: &Member, name: &Name) {
    let grant = member.cluster().lease(name).await.ok().flatten().and_then(|lease| lease.grant);
    if let Some(grant) = grant.filter(|grant| grant.holder.id() != member.id()) {
        log::info(format!("waiting for '{name}': {}", Obstacle::Holder(grant.holder)));
    }
}

fn print(status: &Status) -> Result<()> {
    output::json(&Line {
        group: &status.group,
        id: &status.id,
        leader: status.leader,
        ts: humantime::format_rfc3339_micros(status.ts).to_string(),
        token: status.leader.then_some(status.token),
    })
}

//! Finding the nodes, by `--servers` or in the store, and connecting to them.

use std::env;
use std::time::Duration;

use tenure::queue::{
    Client, ClientEvent, ClientOptions, Credentials, Group, Policy, Seat, Server, Tls, Topology,
};
use tenure::{Cluster, format_duration};
use tokio::time::{Instant, sleep};

use crate::args::{Reach, Trust};
use crate::config::read_unnamed;
use crate::failure::{self, Failure, Result};
use crate::log;
use crate::settings::Settings;

/// Nodes that were started a moment ago get this long to show up in the store.
const ARRIVAL_TIME: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(250);

pub struct Nodes {
    reach: Reach,
    login: Option<Credentials>,
    pub store: Option<(Settings, Cluster)>,
}

impl Nodes {
    pub async fn find(reach: Reach, settings: Option<Settings>) -> Result<Self> {
        let login = login(&reach)?;
        let store = match settings {
            Some(settings) => settings.open().await.map(|cluster| Some((settings, cluster)))?,
            None => None,
        };
        Ok(Self { reach, login, store })
    }

    /// What the store says, once it names a node; `None` without the store. A group of the config
    /// file that has been used, and that no node stands for, has an empty seat.
    pub async fn topology(&self) -> Result<Option<Topology>> {
        let hint = async { log::hint("waiting for a node that serves queues") };
        log::if_slow(self.await_topology(), hint).await
    }

    async fn await_topology(&self) -> Result<Option<Topology>> {
        let Some((settings, cluster)) = &self.store else { return Ok(None) };
        cluster.store().require(tenure::Capability::Records)?;
        let deadline = Instant::now() + ARRIVAL_TIME.min(self.reach.timeout);
        loop {
            let mut topology = cluster.queue_topology().await?;
            if !topology.servers.is_empty() && !topology.groups.is_empty() {
                let named = settings.file.groups()?.into_iter().map(|it| it.group);
                for group in named.chain([Group::default()]) {
                    if !topology.groups.contains_key(&group)
                        && cluster.has_used_queue_group(&group).await?
                    {
                        topology.groups.insert(group, Seat::default());
                    }
                }
                return Ok(Some(topology));
            } else if Instant::now() >= deadline {
                let advice = match topology.servers.is_empty() {
                    true => "no node of this cluster serves queues; start one with `tenure serve`",
                    false => "no node takes queues; if they are drained, see `tenure node resume`",
                };
                return Err(Failure::new(failure::UNREACHABLE, advice));
            }
            sleep(POLL).await;
        }
    }

    /// A client that goes straight to the owner of `group`, if it can tell which that is.
    pub async fn connect(&self, group: &Group) -> Result<Client> {
        let Reach { servers, trust: Trust { tls, ca }, timeout, .. } = &self.reach;
        let mut options = ClientOptions::new(servers).timeout(*timeout).policy(Policy::Owner);
        let mut is_tls = *tls || ca.is_some();
        let mut trust = ca.as_deref().map(Tls::with_ca_file).transpose().map_err(Failure::usage)?;
        let store = self.store.as_ref().filter(|_| servers.is_empty());
        if let Some((settings, cluster)) = store {
            let topology = self.topology().await?.unwrap_or_default();
            is_tls |= topology.servers.iter().any(|server| server.tls);
            (options.servers, options.policy) =
                (addresses(&topology, group, is_tls), Policy::First);
            if options.servers.is_empty() {
                return Err(Failure::usage("no node of this cluster speaks TLS"));
            } else if is_tls && trust.is_none() {
                trust = settings.file.stomp.trust(&settings.file)?;
            }
            options.access.credentials = cluster.queue_administrator().await?;
        }
        let trust = is_tls.then(|| trust.map_or_else(Tls::system, Ok));
        options.access.tls = trust.transpose().map_err(Failure::usage)?;
        options.access.credentials = self.login.clone().unwrap_or(options.access.credentials);

        let client = Client::new(options)?;
        let cluster = store.map(|(_, cluster)| cluster.clone());
        tokio::spawn(follow(client.clone(), cluster, group.clone(), is_tls));
        client.check().await?;
        Ok(client)
    }
}

fn login(reach: &Reach) -> Result<Option<Credentials>> {
    let (user, password) = match (reach.user.clone(), &reach.password_file) {
        (None, None) => return Ok(None),
        (None, Some(_)) => return Err(Failure::usage("--password-file needs --user")),
        (Some(user), Some(file)) => {
            (user, read_unnamed(file).map_err(|cause| format!("--password-file: {cause}")))
        }
        (Some(user), None) => {
            let advice = "--user needs --password-file or TENURE_PASSWORD";
            (user, env::var("TENURE_PASSWORD").map_err(|_| advice.to_owned()))
        }
    };
    let password = password.map_err(Failure::usage)?.trim().to_owned();
    Ok(Some(Credentials::Login { user, password }))
}

/// The owner of `group` comes first.
fn addresses(topology: &Topology, group: &Group, is_tls: bool) -> Vec<String> {
    let owner = topology.groups.get(group).and_then(|seat| seat.owner.as_ref());
    let mut servers: Vec<&Server> = topology.servers.iter().filter(|it| it.tls == is_tls).collect();
    servers.sort_by_key(|&server| Some(server) != owner);
    servers.into_iter().map(|server| server.address.clone()).collect()
}

/// Logs failovers. While no node is reached it asks the store, since all may have new addresses.
async fn follow(client: Client, cluster: Option<Cluster>, group: Group, is_tls: bool) {
    let (mut events, mut is_lost) = (client.events(), true);
    let ask = async || {
        sleep(POLL).await;
        cluster.as_ref()?.queue_topology().await.ok()
    };
    loop {
        tokio::select! {
            Some(event) = events.next() => {
                is_lost = matches!(event, ClientEvent::Interrupted { .. });
                log_event(&event);
            }
            topology = ask(), if is_lost => {
                // An empty list is refused, and the last one kept.
                _ = client.set_servers(addresses(&topology.unwrap_or_default(), &group, is_tls));
            }
        }
    }
}

fn log_event(event: &ClientEvent) {
    match event {
        ClientEvent::Interrupted { cause: Some(cause), .. } => log::info(format!("lost {cause}")),
        ClientEvent::Interrupted { server, .. } => log::info(format!("lost {server}")),
        ClientEvent::Resumed { server, pause, .. } => {
            log::info(format!("going on at {server}, after {}", format_duration(*pause)));
        }
        _ => {}
    }
}

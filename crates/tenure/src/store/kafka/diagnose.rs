//! What about a Kafka cluster can harm leases.

use std::collections::BTreeMap;

use super::errors::Fallible;
use super::layout::STATE_TOPIC;
use super::{Kafka, topics};
use crate::StoreErrorKind;
use crate::basis::{Call, Finding};
use crate::store::any_cluster;

type Settings = BTreeMap<String, String>;

/// Segments longer than this make a start read much that compaction has yet to remove.
const LARGE_SEGMENT: i64 = 64 << 20;

impl Kafka {
    pub(super) async fn examine(&self) -> Fallible<Vec<Finding>> {
        let (brokers, journal) = (&self.parts.brokers, &self.parts.journal);
        let name = brokers.settings.journal.as_str();
        let cluster = brokers.metadata(&[name, STATE_TOPIC]).await?;
        let (id, count) = (cluster.cluster_id.unwrap_or_default(), cluster.brokers.len());
        let found = format!("Kafka cluster {id}, journal '{name}', brokers: {count}");
        let mut findings = vec![Finding::ok("store", found), self.rights().await?];
        if let Some(error) = denial(journal.trim(0).await)? {
            let advice = "grant Delete on it, or the journal and each start grow without bound";
            findings.push(Finding::warning("trimming", error, advice));
        }
        for topic in [name, STATE_TOPIC] {
            let routes = brokers.routes(topic).await?;
            let replicas = routes.iter().map(|route| route.replicas).min().unwrap_or_default();
            match topics::settings(brokers, topic).await {
                Ok(settings) => {
                    findings.push(durability(topic, replicas, &settings));
                    let check = if topic == STATE_TOPIC { compaction } else { retention };
                    findings.push(check(topic, &settings));
                }
                Err(error) => findings.extend(denial(Err(error))?.map(|error| {
                    Finding::warning(
                        "settings",
                        error,
                        "grant DescribeConfigs to have them checked",
                    )
                })),
            }
        }
        if brokers.settings.has_login() && !brokers.settings.has_tls() {
            let found = "the login and all that follows it are not encrypted";
            findings.push(Finding::warning("encryption", found, "use a TLS listener and tls=true"));
        }
        Ok(findings)
    }

    /// Those on a transactional id show only when its lease is taken.
    async fn rights(&self) -> Fallible<Finding> {
        let uses = async {
            let cluster = any_cluster();
            self.parts.journal.write(&cluster, Call::Sweep, Vec::new()).await?;
            self.parts.board.fresh_view("tenure/doctor").await?;
            self.parts.board.register("tenure/doctor", "doctor", None).await
        };
        Ok(match denial(uses.await)? {
            None => Finding::ok("grants", "both topics can be read and written"),
            Some(error) => Finding::problem("grants", error, "grant Read and Write on both topics"),
        })
    }
}

fn denial(result: Fallible<()>) -> Fallible<Option<String>> {
    match result {
        Err(error) if error.kind() == StoreErrorKind::Config => Ok(Some(error.to_string())),
        other => other.map(|()| None),
    }
}

fn text<'a>(settings: &'a Settings, name: &str) -> &'a str {
    settings.get(name).map_or("", String::as_str)
}

fn number(settings: &Settings, name: &str) -> i64 {
    text(settings, name).parse().unwrap_or(-1)
}

fn durability(topic: &str, replicas: usize, settings: &Settings) -> Finding {
    let in_sync = number(settings, "min.insync.replicas");
    let found =
        format!("'{topic}' has replication factor {replicas}, min.insync.replicas={in_sync}");
    if text(settings, "unclean.leader.election.enable") == "true" {
        let found = format!("a replica of '{topic}' that lacks grants may become its leader");
        Finding::problem("durability", found, "set unclean.leader.election.enable=false")
    } else if replicas < 2 || in_sync < 2 {
        let advice = "use three replicas and min.insync.replicas=2: Kafka does not wait for the \
                      disk, so a grant on one broker is lost with its power";
        Finding::warning("durability", found, advice)
    } else {
        Finding::ok("durability", found)
    }
}

fn retention(topic: &str, settings: &Settings) -> Finding {
    let advice = "set cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1";
    if text(settings, "cleanup.policy") != "delete" {
        Finding::problem("retention", format!("'{topic}' is compacted"), advice)
    } else if number(settings, "retention.ms") >= 0 || number(settings, "retention.bytes") >= 0 {
        let found = format!("the broker deletes old records of '{topic}', turns among them");
        Finding::warning("retention", found, advice)
    } else {
        Finding::ok("retention", format!("only Tenure trims '{topic}'"))
    }
}

fn compaction(topic: &str, settings: &Settings) -> Finding {
    let advice = "set cleanup.policy=compact and segment.bytes=2097152";
    if text(settings, "cleanup.policy") != "compact" {
        Finding::warning("compaction", format!("'{topic}' is not only compacted"), advice)
    } else if number(settings, "segment.bytes") > LARGE_SEGMENT {
        let found = format!("'{topic}' has large segments, and a start reads the newest whole");
        Finding::warning("compaction", found, advice)
    } else {
        Finding::ok("compaction", format!("'{topic}' is compacted"))
    }
}

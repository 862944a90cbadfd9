//! What about an etcd cluster can harm leases.

use tenure_core::rules::Stored;

use super::client::Client;
use super::proto::{MemberList, Status, StatusResponse};
use crate::basis::Finding;

/// Half of the quota that etcd has unless it is told otherwise.
const LARGE: i64 = 1 << 30;

pub async fn run(client: &Client) -> Stored<Vec<Finding>> {
    let mut findings = match client.attempt(Status {}).await? {
        Ok(status) => {
            vec![Finding::ok("store", format!("etcd {}", status.version)), space(&status)]
        }
        Err(_) => vec![Finding::ok("store", "etcd, which keeps its status from this user")],
    };
    let (members, listed) =
        (client.call(MemberList {}).await?.members.len(), &client.target.address.hosts);
    findings.push(match members {
        3.. if listed.len() == 1 => Finding::warning(
            "endpoints",
            format!("the URL names one of {members} members"),
            "name them all, unless that address is a load balancer",
        ),
        _ => Finding::ok("endpoints", format!("the URL names {} of {members}", listed.len())),
    });
    if client.target.address.user.is_some() && !client.target.uses_tls() {
        let advice = "serve clients through TLS, and add 'cacert' to the URL";
        findings.push(Finding::warning("security", "the password travels in the clear", advice));
    }
    Ok(findings)
}

fn space(status: &StatusResponse) -> Finding {
    let advice = "every heartbeat adds a revision: start etcd with --auto-compaction-retention=1h, \
        and run 'etcdctl defrag'";
    let found = format!("the database has {} MiB", status.bytes >> 20);
    match &status.alarms[..] {
        [] if status.bytes < LARGE => Finding::ok("space", found),
        [] => Finding::warning("space", found, advice),
        alarms => {
            let found = format!("{found}, and reports {}", alarms.join(", ").trim());
            Finding::problem("space", found, format!("{advice} and 'etcdctl alarm disarm'"))
        }
    }
}

//! What `doctor` checks of ZooKeeper.

use std::time::Duration;

use futures_util::future::join_all;
use tenure_core::rules::Stored;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Ensemble;
use super::nodes::is_open_to_anyone;
use super::sessions::{outlasted_by, timeout_for};
use crate::basis::Finding;
use crate::{LeaseConfig, format_duration, lock};

const ANSWER_TIME: Duration = Duration::from_secs(2);

impl Ensemble {
    pub(super) async fn diagnose(&self) -> Stored<Vec<Finding>> {
        Ok(vec![self.check_servers().await, self.check_sessions().await?, self.check_access()])
    }

    async fn check_servers(&self) -> Finding {
        let hosts = &self.target.hosts;
        let states = join_all(hosts.iter().map(|host| state_of(host))).await;
        let show = |(host, state): (_, &Option<String>)| {
            format!("{host} {}", state.as_deref().unwrap_or("does not serve"))
        };
        let found = hosts.iter().zip(&states).map(show).collect::<Vec<_>>().join("; ");
        let count = |mode: &str| states.iter().flatten().filter(|it| it.contains(mode)).count();
        if count("standalone") > 0 && hosts.len() > 1 && count("standalone") == hosts.len() {
            Finding::warning("servers", found, "name only servers of one ensemble")
        } else if states.contains(&None) {
            Finding::warning("servers", found, "bring it back, or take it out of the URL")
        } else if hosts.len() == 1 && count("leader") + count("follower") == 1 {
            Finding::warning("servers", found, "name every server of the ensemble in the URL")
        } else {
            Finding::ok("servers", found)
        }
    }

    async fn check_sessions(&self) -> Stored<Finding> {
        let session = self.new_session(timeout_for(LeaseConfig::MAX_DURATION)).await?;
        let granted = session.client.session_timeout();
        let longest = outlasted_by(granted).min(LeaseConfig::MAX_DURATION);
        let (timeout, duration) = (format_duration(granted), format_duration(longest));
        let found = format!("last up to {timeout}, so a lease's duration is at most {duration}");
        let needed = timeout_for(LeaseConfig::DEFAULT_DURATION).as_millis();
        Ok(if longest < LeaseConfig::DEFAULT_DURATION {
            Finding::warning(
                "sessions",
                found,
                format!("set maxSessionTimeout to {needed} or more"),
            )
        } else {
            Finding::ok("sessions", found)
        })
    }

    fn check_access(&self) -> Finding {
        let home = &self.layout.home;
        if is_open_to_anyone(&lock(&self.rights).documents) {
            let found = format!("anyone who reaches ZooKeeper may change {home}");
            Finding::warning("access", found, "give it an ACL (setAcl -R), and Tenure a user")
        } else {
            Finding::ok("access", format!("{home} has an ACL"))
        }
    }
}

/// A server's version and role, by the one four-letter command that is allowed by default.
async fn state_of(host: &str) -> Option<String> {
    let ask = async {
        let (mut stream, mut answer) = (TcpStream::connect(host).await?, String::new());
        stream.write_all(b"srvr").await?;
        stream.take(4096).read_to_string(&mut answer).await.map(|_| answer)
    };
    let answer = timeout(ANSWER_TIME, ask).await.ok()?.ok()?;
    if answer.contains("whitelist") {
        return Some("answers".to_owned());
    }
    let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name));
    let version = field("Zookeeper version: ")?.split(['-', ',']).next()?;
    Some(format!("is {version}, {}", field("Mode: ")?))
}

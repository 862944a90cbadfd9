//! Sharing a lock with `etcdctl lock`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use tenure::{Attempt, Cluster, Error, Successor};
use tenure_lab::{Etcd, Server};
use tokio::sync::oneshot;

use super::{etcdctl, keys};
use crate::support::*;

/// `etcdctl lock`, with a command that lasts until its input closes.
struct Foreigner {
    process: Child,
    /// Its revision, once its command runs.
    holds: oneshot::Receiver<i64>,
}

impl Foreigner {
    async fn start(server: &Etcd, name: &str) -> Self {
        let (folder, gate) = (format!("{name}/"), "echo $ETCD_LOCK_REV; cat /proc/$PPID/fd/0");
        let before = keys(server, &folder).len();
        let mut command = server.etcdctl();
        command.args(["lock", "--ttl=60", name, "--", "sh", "-c", gate]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (tell, holds)) = (process.stdout.take().unwrap(), oneshot::channel());
        std::thread::spawn(move || {
            let line = BufReader::new(output).lines().next();
            line.map(|line| tell.send(line.unwrap().parse().unwrap()))
        });
        until("etcdctl contends", async || keys(server, &folder).len() > before).await;
        Self { process, holds }
    }

    async fn wins(&mut self) -> i64 {
        soon("etcdctl holds the lock", &mut self.holds).await.unwrap()
    }
}

impl Drop for Foreigner {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = self.process.kill();
        }
        _ = self.process.wait();
    }
}

async fn line(cluster: &Cluster, name: &str, length: usize) -> Vec<bool> {
    let read = async || cluster.lease(name).await.unwrap().unwrap().standbys;
    until("the line has formed", async || read().await.len() == length).await;
    read().await.iter().map(|standby| standby.foreign).collect()
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn the_lock_passes_both_ways_in_order_and_with_rising_tokens() {
    let server = Etcd::start().unwrap();
    let url = format!("{}/apps", server.url());
    let (a, b) = (join(&url, "a", steady()).await, join(&url, "b", steady()).await);
    let (cluster, first) = (a.cluster(), acquire(&a, "job").await);
    let mut foreigner = Foreigner::start(&server, "/apps/job").await;
    let standby = b.stand_by("job").unwrap();
    assert_eq!(line(cluster, "job", 2).await, [true, false]);
    renews(&first).await;
    assert!(foreigner.holds.try_recv().is_err(), "etcdctl ran beside the holder");

    let token = first.token().get();
    first.release().await.unwrap();
    let revision = foreigner.wins().await;
    let owner = cluster.owner("job").await.unwrap().unwrap();
    assert!(revision > token && owner.holder.foreign, "{revision} after {token}: {owner:?}");
    assert!(matches!(a.try_acquire("job").await, Ok(Attempt::Busy(it)) if it.foreign));
    assert!(matches!(cluster.revoke("job").await, Err(Error::ForeignHolder(..))));
    assert!(matches!(
        cluster.hand_over("job", &Successor::Next).await,
        Err(Error::ForeignHolder(..))
    ));
    renews(&acquire(&b, "other").await).await;
    assert!(b.remaining("job").is_none(), "a standby passed etcdctl");

    drop(foreigner);
    let second = soon("the standby takes over", standby.granted()).await.unwrap();
    assert!(second.token().get() > owner.token.get());
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_lock_that_tenure_has_never_seen_is_respected() {
    let server = Etcd::start().unwrap();
    let mut foreigner = Foreigner::start(&server, "job").await;
    foreigner.wins().await;
    let revision = || {
        let answer = etcdctl(&server, &["get", "job", "--write-out=json"]);
        let answer: serde_json::Value = serde_json::from_str(&answer).unwrap();
        answer["header"]["revision"].as_i64().unwrap()
    };
    let slow = tenure::LeaseConfig::from_duration(std::time::Duration::from_secs(600)).unwrap();
    let member = join(&server.url(), "a", slow).await;
    let before = revision();
    assert!(matches!(member.try_acquire("job").await, Ok(Attempt::Busy(it)) if it.foreign));
    assert_eq!(revision() - before, 2, "a claim, and its withdrawal");
    assert_eq!(keys(&server, "job/").len(), 1, "a refused claim left its key");

    // Neither another cluster's lease, nor a longer name, nor plain data is in its way.
    let elsewhere = member.cluster().store().cluster("other").unwrap();
    let _elsewhere = acquire(&elsewhere.join("a", steady()).await.unwrap(), "job").await;
    let _longer = acquire(&member, "job/1").await;
    etcdctl(&server, &["put", "job/0", "data"]);
    let standby = member.stand_by("job").unwrap();
    assert_eq!(line(member.cluster(), "job", 1).await, [false]);
    drop(foreigner);
    soon("the standby takes over", standby.granted()).await.unwrap().release().await.unwrap();
}

#[tokio::test]
#[ignore = "needs etcd: run cargo xtask test"]
async fn a_handover_passes_standbys_but_no_foreigner() {
    let server = Etcd::start().unwrap();
    // A stagger that no load outlasts, so that only the order decides.
    let seconds = std::time::Duration::from_secs;
    let config = tenure::LeaseConfig::new(seconds(120), seconds(1), seconds(60)).unwrap();
    let member = async |label| join(&server.url(), label, config).await;
    let (a, b, c, d) = (member("a").await, member("b").await, member("c").await, member("d").await);
    let (cluster, held) = (a.cluster(), acquire(&a, "job").await);
    let passed = b.stand_by("job").unwrap();
    line(cluster, "job", 1).await;
    let chosen = c.stand_by("job").unwrap();
    line(cluster, "job", 2).await;
    let mut foreigner = Foreigner::start(&server, "job").await;
    let last = d.stand_by("job").unwrap();
    line(cluster, "job", 4).await;

    let hand_over = async |held: tenure::Guard, to: &str| {
        let (to, obey) = (Successor::Named(to.parse().unwrap()), async {
            held.asked().await;
            held.release().await.unwrap();
        });
        soon("it has moved", async { tokio::join!(cluster.hand_over("job", &to), obey).0 }).await
    };
    assert_eq!(hand_over(held, "c").await.unwrap().unwrap().holder.id(), c.id());
    let held = chosen.granted().await.unwrap();
    until("b has a key again", async || keys(&server, "job/").len() == 4).await;
    let token = held.token();
    assert!(hand_over(held, "d").await.unwrap().unwrap().holder.foreign);
    foreigner.wins().await;
    assert!(d.remaining("job").is_none() && b.remaining("job").is_none());
    drop(foreigner);
    let held = soon("d takes over", last.granted()).await.unwrap();
    let later = held.token();
    drop(held);
    assert!(token < later && later < soon("b takes over", passed.granted()).await.unwrap().token());
}

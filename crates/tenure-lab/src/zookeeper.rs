//! A ZooKeeper server or ensemble of one's own.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::members::{self, Member};
use crate::process::{PATIENCE, command, run};
use crate::tools::packaged;
use crate::wait::poll;
use crate::{Server, java};

/// Sessions expire on a tick, so a short one keeps them close to their timeout.
const SETTINGS: &str = "tickTime=100
initLimit=300
syncLimit=50
minSessionTimeout=200
maxSessionTimeout=120000
maxClientCnxns=0
preAllocSize=4096
clientPortAddress=127.0.0.1
admin.enableServer=false
4lw.commands.whitelist=*
";

/// How to set ZooKeeper up.
#[derive(Default)]
pub struct ZooKeeperBuilder {
    /// How many servers elect a leader. None does on its own.
    voters: usize,
    settings: String,
    properties: Vec<String>,
}

impl ZooKeeperBuilder {
    /// Three servers instead of one.
    pub fn ensemble(mut self) -> Self {
        self.voters = 3;
        self
    }

    /// One server that elects itself at each start, as an ensemble does.
    pub fn ensemble_of_one(mut self) -> Self {
        self.voters = 1;
        self.setting("standaloneEnabled", "false")
    }

    /// Adds a line to `zoo.cfg`, which overrides the lab's own.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!("{name}={value}\n");
        self
    }

    /// Sets a Java system property.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.push(format!("-D{name}={value}"));
        self
    }

    /// Starts the servers and waits until each serves clients.
    pub fn start(self) -> Result<ZooKeeper> {
        let size = self.voters.max(1);
        let members = (0..size).map(|_| Member::new(3)).collect::<Result<Vec<_>>>()?;
        let mut settings = format!("{SETTINGS}{}", self.settings);
        for (id, member) in (1..).zip(&members).take(self.voters) {
            settings += &format!("server.{id}=127.0.0.1:{}:{}\n", member.port(1), member.port(2));
        }
        for (id, member) in (1..).zip(&members) {
            let data = member.path("data");
            fs::create_dir(&data)?;
            fs::write(data.join("myid"), format!("{id}"))?;
            let own = format!("dataDir={}\nclientPort={}\n", data.display(), member.port(0));
            fs::write(member.path("zoo.cfg"), own + &settings)?;
        }
        let mut zookeeper = ZooKeeper { members, properties: self.properties };
        zookeeper.revive()?;
        Ok(zookeeper)
    }
}

/// Debian's ZooKeeper on loopback, with `fsync` on. Members are numbered from 0.
pub struct ZooKeeper {
    members: Vec<Member>,
    properties: Vec<String>,
}

/// A copy of each member's data.
pub struct ZooKeeperBackup(TempDir);

impl ZooKeeper {
    /// Starts one server that grants session timeouts from 200 ms to two minutes.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Begins to describe a server with other settings.
    pub fn builder() -> ZooKeeperBuilder {
        ZooKeeperBuilder::default()
    }

    /// Each member's `host:port`, with commas between them.
    pub fn hosts(&self) -> String {
        members::hosts(&self.members)
    }

    /// A member's answer to a four-letter command such as `mntr`.
    pub fn ask(&self, member: usize, word: &str) -> Result<String> {
        ask(&self.members[member].address(), word)
    }

    /// Waits until a member leads, and says which.
    pub fn leader(&self) -> Result<usize> {
        let leads = |member: &Member| {
            member.is_awake() && mode(&member.address()).is_some_and(|mode| mode != "follower")
        };
        poll(PATIENCE, || self.members.iter().position(leads)).context("no member leads")
    }

    /// Ends a member with SIGKILL.
    pub fn kill_member(&mut self, member: usize) -> Result<()> {
        self.members[member].kill()
    }

    /// Copies the data of the running servers, as an operator would.
    pub fn backup(&self) -> Result<ZooKeeperBackup> {
        let backup = tempfile::tempdir()?;
        for (index, member) in self.members.iter().enumerate() {
            copy(&member.path("data"), &backup.path().join(index.to_string()))?;
        }
        Ok(ZooKeeperBackup(backup))
    }

    /// Kills the servers and starts them on the data of a backup.
    pub fn restore(&mut self, backup: &ZooKeeperBackup) -> Result<()> {
        self.kill()?;
        for (index, member) in self.members.iter().enumerate() {
            fs::remove_dir_all(member.path("data"))?;
            copy(&backup.0.path().join(index.to_string()), &member.path("data"))?;
        }
        self.revive()
    }

    fn launch(&mut self, which: &[usize]) -> Result<()> {
        let jar = packaged("/usr/share/java/zookeeper.jar", "libzookeeper-java")?;
        let class_path = format!("{jar}:/usr/share/java/slf4j-simple.jar");
        let main_class = "org.apache.zookeeper.server.quorum.QuorumPeerMain";
        for &index in which {
            let member = &mut self.members[index];
            let mut arguments = vec!["-Dzookeeper.jmx.log4j.disable=true".to_owned()];
            arguments.extend(self.properties.clone());
            arguments.extend(java::arguments(256, &class_path, main_class));
            arguments.push(member.path("zoo.cfg").display().to_string());
            member.spawn("java", &arguments)?;
        }
        which.iter().try_for_each(|&index| {
            let address = self.members[index].address();
            self.members[index].wait_until_ready(|| mode(&address).is_some())
        })
    }
}

impl Server for ZooKeeper {
    fn url(&self) -> String {
        format!("zk://{}/tenure", self.hosts())
    }

    fn ports(&self) -> Vec<u16> {
        self.members.iter().map(|member| member.port(0)).collect()
    }

    fn kill(&mut self) -> Result<()> {
        self.members.iter_mut().try_for_each(Member::kill)
    }

    fn revive(&mut self) -> Result<()> {
        self.launch(&members::down(&self.members))
    }

    fn log(&self) -> Result<String> {
        self.members.iter().map(Member::log).collect()
    }
}

/// The `host:port` of the server that `cargo xtask test` runs, and a path on it that nothing uses.
///
/// # Panics
///
/// If `TENURE_TEST_ZOOKEEPER` is not set.
#[track_caller]
pub fn shared_zookeeper() -> (String, String) {
    let host = std::env::var("TENURE_TEST_ZOOKEEPER");
    let host = host.expect("TENURE_TEST_ZOOKEEPER is not set: run cargo xtask test");
    (host, format!("/test-{:016x}", fastrand::u64(..)))
}

fn ask(address: &str, word: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    // A server that is starting may accept a connection and never answer it.
    stream.set_read_timeout(Some(Duration::from_secs(2)))?;
    stream.write_all(word.as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

/// `standalone`, `leader` or `follower`, if the member serves clients.
fn mode(address: &str) -> Option<String> {
    let answer = ask(address, "srvr").ok()?;
    answer.lines().find_map(|line| line.strip_prefix("Mode: ")).map(String::from)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    run(command("cp").arg("--archive").args([from, to])).map(drop)
}

//! An etcd member or cluster of one's own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::members::{self, Member};
use crate::process::{PATIENCE, command, run};
use crate::tools::packaged;
use crate::wait::poll;
use crate::{Authority, Server};

/// How to set etcd up.
#[derive(Default)]
pub struct EtcdBuilder<'a> {
    cluster: bool,
    authority: Option<&'a Authority>,
    flags: Vec<String>,
}

impl<'a> EtcdBuilder<'a> {
    /// Three members instead of one.
    pub fn cluster(mut self) -> Self {
        self.cluster = true;
        self
    }

    /// Serves clients only through TLS, with a certificate for `127.0.0.1` and `localhost`.
    pub fn tls(mut self, authority: &'a Authority) -> Self {
        self.authority = Some(authority);
        self
    }

    /// With [`EtcdBuilder::tls`], demands a certificate from the same authority of each client.
    pub fn client_certificates(self) -> Self {
        self.flag("--client-cert-auth").flag("--trusted-ca-file=ca.crt")
    }

    /// Adds an argument, which overrides the lab's own.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Starts the members and waits until each serves clients.
    pub fn start(mut self) -> Result<Etcd> {
        let size = if self.cluster { 3 } else { 1 };
        let members = (0..size).map(|_| Member::new(3)).collect::<Result<Vec<_>>>()?;
        if let Some(authority) = self.authority {
            let server = authority.issue("etcd", &["127.0.0.1", "localhost"])?;
            let root = authority.issue("root", &[])?;
            for member in &members {
                fs::write(member.path("ca.crt"), authority.root_certificate())?;
                for (name, identity) in [("server", &server), ("root", &root)] {
                    fs::write(member.path(&format!("{name}.crt")), &identity.certificate)?;
                    fs::write(member.path(&format!("{name}.key")), &identity.key)?;
                }
            }
            self = self.flag("--cert-file=server.crt").flag("--key-file=server.key");
        }
        let mut etcd = Etcd { members, tls: self.authority.is_some(), flags: self.flags };
        etcd.revive()?;
        Ok(etcd)
    }
}

/// Debian's etcd on loopback, with `fsync` on and its usual timing. Members are numbered from 0.
pub struct Etcd {
    members: Vec<Member>,
    tls: bool,
    flags: Vec<String>,
}

/// What `etcdctl snapshot save` wrote.
pub struct EtcdSnapshot(TempDir);

impl Etcd {
    /// Starts one member without TLS.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Begins to describe a server with other settings.
    pub fn builder<'a>() -> EtcdBuilder<'a> {
        EtcdBuilder::default()
    }

    /// Each member's `host:port`, with commas between them.
    pub fn hosts(&self) -> String {
        members::hosts(&self.members)
    }

    /// With TLS, the file with the authority's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.members[0].path("ca.crt")
    }

    /// `etcdctl` for the members that are awake. With TLS it shows a certificate for `root`.
    pub fn etcdctl(&self) -> Command {
        self.etcdctl_for(self.members.iter().filter(|member| member.is_awake()))
    }

    fn etcdctl_for<'a>(&self, members: impl Iterator<Item = &'a Member>) -> Command {
        let endpoints: Vec<_> = members.map(|member| self.endpoint(member)).collect();
        let mut etcdctl = command("etcdctl");
        etcdctl.arg(format!("--endpoints={}", endpoints.join(",")));
        etcdctl.args(["--dial-timeout=30s", "--command-timeout=30s"]);
        if self.tls {
            for (flag, file) in
                [("--cacert", "ca.crt"), ("--cert", "root.crt"), ("--key", "root.key")]
            {
                etcdctl.arg(flag).arg(self.members[0].path(file));
            }
        }
        etcdctl
    }

    fn endpoint(&self, member: &Member) -> String {
        format!("{}://{}", if self.tls { "https" } else { "http" }, member.address())
    }

    /// A member's metrics, in Prometheus's text format.
    pub fn metrics(&self, member: usize) -> Result<String> {
        fetch(self.members[member].port(2), "metrics")
    }

    /// Waits until a member leads, and says which.
    pub fn leader(&self) -> Result<usize> {
        let leads = |&index: &usize| {
            self.members[index].is_awake()
                && self.metrics(index).is_ok_and(|all| all.contains("\netcd_server_is_leader 1"))
        };
        poll(PATIENCE, || (0..self.members.len()).find(leads)).context("no member leads")
    }

    /// Ends a member with SIGKILL.
    pub fn kill_member(&mut self, member: usize) -> Result<()> {
        self.members[member].kill()
    }

    /// Starts a member again and waits until it serves, for which it needs a quorum.
    pub fn revive_member(&mut self, member: usize) -> Result<()> {
        self.launch(&[member])
    }

    /// Stops a member with SIGSTOP. Its port still accepts connections.
    pub fn freeze_member(&mut self, member: usize) -> Result<()> {
        self.members[member].set_frozen(true)
    }

    /// Saves the leader's data.
    pub fn snapshot(&self) -> Result<EtcdSnapshot> {
        let folder = tempfile::tempdir()?;
        let mut etcdctl = self.etcdctl_for([&self.members[self.leader()?]].into_iter());
        // A snapshot holds only what was committed to the database file, which this forces.
        run(self.etcdctl().arg("defrag"))?;
        run(etcdctl.args(["snapshot", "save"]).arg(folder.path().join("snapshot")))?;
        Ok(EtcdSnapshot(folder))
    }

    /// Kills the members and starts them on a snapshot, so that the revision goes back.
    pub fn restore(&mut self, snapshot: &EtcdSnapshot) -> Result<()> {
        self.kill()?;
        for (index, member) in self.members.iter().enumerate() {
            fs::remove_dir_all(member.path("data"))?;
            run(command("etcdctl")
                .args(["snapshot", "restore"])
                .arg(snapshot.0.path().join("snapshot"))
                .args(self.membership(index)))?;
        }
        self.revive()
    }

    /// The flags that both `etcd` and a restore take.
    fn membership(&self, index: usize) -> [String; 4] {
        let peer = |index: usize| format!("http://127.0.0.1:{}", self.members[index].port(1));
        let all: Vec<_> = (0..self.members.len()).map(|at| format!("m{at}={}", peer(at))).collect();
        [
            format!("--name=m{index}"),
            format!("--data-dir={}", self.members[index].path("data").display()),
            format!("--initial-cluster={}", all.join(",")),
            format!("--initial-advertise-peer-urls={}", peer(index)),
        ]
    }

    fn launch(&mut self, which: &[usize]) -> Result<()> {
        for &index in which {
            let member = &self.members[index];
            let mut arguments = vec![
                format!("--chdir={}", member.path("").display()),
                packaged("/usr/bin/etcd", "etcd-server")?.to_owned(),
                "--logger=zap".to_owned(),
                format!("--listen-client-urls={}", self.endpoint(member)),
                format!("--advertise-client-urls={}", self.endpoint(member)),
                format!("--listen-peer-urls=http://127.0.0.1:{}", member.port(1)),
                format!("--listen-metrics-urls=http://127.0.0.1:{}", member.port(2)),
            ];
            arguments.extend(self.membership(index));
            arguments.extend(self.flags.clone());
            self.members[index].spawn("env", &arguments)?;
        }
        which.iter().try_for_each(|&index| {
            let port = self.members[index].port(2);
            self.members[index].wait_until_ready(|| fetch(port, "health").is_ok())
        })
    }
}

impl Server for Etcd {
    /// Without any options for TLS.
    fn url(&self) -> String {
        format!("etcd://{}", self.hosts())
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

fn fetch(port: u16, page: &str) -> Result<String> {
    std::net::TcpStream::connect(("127.0.0.1", port))?;
    run(command("curl")
        .args(["--silent", "--show-error", "--fail", "--max-time", "10"])
        .arg(format!("http://127.0.0.1:{port}/{page}")))
}

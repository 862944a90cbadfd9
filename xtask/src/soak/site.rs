//! Three `tenure serve` on PostgreSQL with its default settings, and what they use.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tenure_lab::Postgres;

use super::verdict::Level;
use crate::process::{self, Family, run, status_mebibytes, wait_until};
use crate::sandbox::Inside;
use crate::sql::Sql;
use crate::status::Status;

pub const NODES: usize = 3;
pub const SERVICES: usize = 6;
/// Each is due every second.
pub const BUSY_JOBS: usize = 3;
/// With so many, each job keeps a short history, which is full within a minute.
const JOBS: usize = 2000;
/// The sandbox has a network of its own, so these are free.
const FIRST_PORT: usize = 6100;

const STORE: &str = "SELECT pg_database_size(current_database()),
    (SELECT count(*) FROM tenure.records) + (SELECT count(*) FROM tenure.leases)
        + (SELECT count(*) FROM tenure.members) + (SELECT count(*) FROM tenure.standbys)
        + (SELECT count(*) FROM tenure.turns),
    (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database())";

pub struct Site {
    pub url: String,
    nodes: Vec<Family>,
    inside: Inside,
    _postgres: Postgres,
}

impl Site {
    pub fn start(inside: Inside) -> Result<Self> {
        let postgres = Postgres::start()?;
        let url = postgres.fresh_database()?;
        let mut site = Self { url, nodes: Vec::new(), inside, _postgres: postgres };
        site.configure()?;
        run(site.tenure().arg("leases"))?;
        site.nodes = (0..NODES).map(|node| site.spawn(node)).collect::<Result<_>>()?;
        wait_until("every service runs", Duration::from_secs(60), || {
            std::thread::sleep(Duration::from_millis(200));
            let Status { nodes, services, .. } = Status::ask(site.tenure())?;
            let running = services.iter().filter(|it| it.state == "running");
            Ok(nodes.len() == NODES && running.count() == SERVICES)
        })
        .with_context(|| site.log())?;
        Ok(site)
    }

    pub fn tenure(&self) -> Command {
        let mut tenure = Command::new(&self.inside.binary);
        tenure.env("TENURE_STORE", &self.url).stdin(Stdio::null());
        tenure
    }

    /// How often the jobs, or the services, have started.
    pub fn starts(&self, of: &str) -> Result<u64> {
        Ok(fs::metadata(self.file(of))?.len())
    }

    pub fn levels(&self) -> Result<Vec<Level>> {
        let ids = self.nodes.iter().map(|node| node.0.id()).chain([std::process::id()]);
        let names = (0..NODES).map(|node| format!("node{node}")).chain(["the clients".into()]);
        let mut levels = Vec::new();
        for (id, name) in ids.zip(names) {
            let memory = status_mebibytes(id, "RssAnon").with_context(|| self.log())?;
            let descriptors = fs::read_dir(format!("/proc/{id}/fd"))?.count();
            levels.push(Level::new(format!("MiB of {name}"), memory, 0.5));
            levels.push(Level::new(format!("descriptors of {name}"), descriptors as f64, 4.0));
        }
        let processes: usize = self.nodes.iter().map(|node| process::tree(&node.0).len()).sum();
        let store = Sql::connect(&self.url)?.rows(STORE)?.concat();
        levels.extend([
            Level::new("processes of the nodes", processes as f64, 2.0),
            Level::new("MiB of the store", store[0] as f64 / f64::from(1 << 20), 0.5),
            Level::new("rows of the store", store[1] as f64, 0.0),
            Level::new("connections to the store", store[2] as f64, 4.0),
        ]);
        Ok(levels)
    }

    /// The end of what the nodes have logged.
    pub fn log(&self) -> String {
        let log = fs::read_to_string(self.file("log")).unwrap_or_default();
        let lines = Vec::from_iter(log.lines());
        lines[lines.len().saturating_sub(30)..].join("\n")
    }

    /// Each start adds one byte to a file.
    fn configure(&self) -> Result<()> {
        let [jobs, services] = ["jobs", "services"].map(|it| self.file(it).display().to_string());
        let service = |number| {
            format!(
                "[service.service{number}]\ncommand = 'echo >>{services}; exec sleep infinity'\n"
            )
        };
        let job = |number| {
            let fields = if number < BUSY_JOBS { "* * * * * *" } else { "0 0 0 29 2 *" };
            format!("# tenure: seconds name=job{number}\n{fields} echo >>{jobs}\n")
        };
        fs::write(self.file("node.toml"), String::from_iter((0..SERVICES).map(service)))?;
        fs::write(self.file("crontab"), String::from_iter((0..JOBS).map(job)))?;
        Ok([&jobs, &services].into_iter().try_for_each(|file| fs::write(file, ""))?)
    }

    fn spawn(&self, node: usize) -> Result<Family> {
        let mut serve = self.tenure();
        serve.args(["serve", "--quiet", "--id", &format!("node{node}"), "--stomp", &address(node)]);
        serve
            .arg("--config")
            .arg(self.file("node.toml"))
            .arg("--crontab")
            .arg(self.file("crontab"));
        let log = File::options().create(true).append(true).open(self.file("log"))?;
        Family::spawn(serve.stdout(Stdio::null()).stderr(log))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.inside.folder.join(name)
    }
}

pub fn address(node: usize) -> String {
    format!("127.0.0.1:{}", FIRST_PORT + node)
}

//! The other ways to take a lock, each with its own client.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tenure_lab::{Cycles, Etcd, Postgres, Server, ZooKeeper, program_folder};

use crate::bench::distance::Distance;
use crate::bench::rig::Rig;
use crate::process::run;
use crate::sql::Sql;

pub const ETCD: &str = "etcd";

/// For a Go client to connect, and for Java to compile a client, or at first the server.
const GO_WARM_UP: Duration = Duration::from_millis(200);
const JAVA_WARM_UP: Duration = Duration::from_secs(3);

const TABLE: &str = "
    CREATE TABLE locks (name int PRIMARY KEY, holder int, token bigint, until timestamptz)
        WITH (fillfactor = 10);
    INSERT INTO locks SELECT name, NULL, 0, NULL FROM generate_series(0, 999) name";
const CYCLE: &str = "
    UPDATE locks SET holder = :client_id, token = token + 1, until = now() + interval '10 s'
        WHERE name = :client_id AND (holder IS NULL OR until < now()) RETURNING token;
    UPDATE locks SET holder = NULL WHERE name = :client_id AND holder = :client_id;";

#[derive(Clone, Copy)]
pub struct Load {
    pub clients: usize,
    pub one_name: bool,
    pub time: Duration,
}

pub struct Peer {
    pub name: &'static str,
    rate: Box<dyn FnMut(Load) -> Result<f64>>,
    _server: Option<Box<dyn Server>>,
}

impl Load {
    fn after(self, warm_up: Duration) -> Cycles {
        let names = if self.one_name { 1 } else { self.clients };
        Cycles { clients: self.clients, names, warm_up, measure: self.time }
    }
}

impl Peer {
    /// The `Mutex` of etcd's Go client.
    pub fn etcd(distance: Distance) -> Result<Self> {
        let server = Etcd::start()?;
        let hosts = distance.reach(&server.hosts())?;
        let rate = move |load: Load| load.after(GO_WARM_UP).etcd_go(&hosts);
        Ok(Self { name: ETCD, rate: Box::new(rate), _server: Some(Box::new(server)) })
    }

    /// Curator's `InterProcessMutex`.
    pub fn zookeeper(rig: &Rig, distance: Distance) -> Result<Self> {
        tenure_lab::run_java_at_full_speed();
        let (server, warm_up) = (ZooKeeper::start()?, rig.size(JAVA_WARM_UP, GO_WARM_UP));
        Load { clients: 16, one_name: false, time: warm_up }
            .after(warm_up)
            .curator(&server.hosts())?;
        let hosts = distance.reach(&server.hosts())?;
        let rate = move |load: Load| load.after(warm_up).curator(&hosts);
        Ok(Self { name: "ZooKeeper", rate: Box::new(rate), _server: Some(Box::new(server)) })
    }

    /// pgbench with prepared statements, and a connection for each client, which has its own name.
    pub fn row_per_lock(rig: &Rig, postgres: &Postgres, distance: Distance) -> Result<Self> {
        let (database, script) = (postgres.fresh_database()?, rig.fresh_path());
        Sql::connect(&database)?.execute(TABLE)?;
        fs::write(&script, CYCLE)?;
        let url = distance.reach(&database)?;
        let rate = move |Load { clients, time, .. }| {
            let mut pgbench = Command::new(program_folder()?.join("pgbench"));
            pgbench.args(["--no-vacuum", "--protocol=prepared", "--jobs=2", "--file"]).arg(&script);
            pgbench.arg(format!("--client={clients}")).arg(format!("--time={}", time.as_secs()));
            let printed = run(pgbench.arg(&url))?;
            let rate = printed.lines().find_map(|it| it.strip_prefix("tps = ")?.split(' ').next());
            Ok(rate.with_context(|| format!("pgbench printed {printed}"))?.parse()?)
        };
        Ok(Self { name: "a row per lock", rate: Box::new(rate), _server: None })
    }

    /// Cycles a second.
    pub fn rate(&mut self, load: Load) -> Result<f64> {
        (self.rate)(load).context(self.name)
    }
}

//! The other ways to take a lock, each with its own client.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tenure_lab::{Cycles, Etcd, Postgres, Server, ZooKeeper, program_folder};

use crate::bench::distance::Distance;
use crate::bench::report::Rates;
use crate::bench::rig::Rig;
use crate::process::run;
use crate::sql::Sql;

pub const ETCD: &str = "etcd";

const WARM_UP: Duration = Duration::from_millis(300);
const JAVA_WARM_UP: Duration = Duration::from_secs(4);

const TABLE: &str = "
    CREATE TABLE locks (name int PRIMARY KEY, holder int, token bigint, until timestamptz)
        WITH (fillfactor = 10);
    INSERT INTO locks SELECT name, NULL, 0, NULL FROM generate_series(0, 999) name";
/// As with Tenure, the release does not wait for the disk.
const CYCLE: &str = "
    UPDATE locks SET holder = :client_id, token = token + 1, until = now() + interval '10 s'
        WHERE name = :client_id AND (holder IS NULL OR until < now()) RETURNING token;
    UPDATE locks SET holder = NULL WHERE name = :client_id AND holder = :client_id
        RETURNING set_config('synchronous_commit', 'off', true);";

/// Gives the cycles a second of each round.
type Count = Box<dyn Fn(Cycles) -> Result<Vec<f64>>>;

pub struct Peer {
    pub name: &'static str,
    count: Count,
    _server: Option<Box<dyn Server>>,
}

impl Peer {
    /// The `Mutex` of etcd's Go client.
    pub fn etcd(distance: Distance) -> Result<Self> {
        let server = Etcd::start()?;
        let hosts = distance.reach(&server.hosts())?;
        let count = Box::new(move |cycles: Cycles| cycles.etcd_go(&hosts));
        Ok(Self { name: ETCD, count, _server: Some(Box::new(server)) })
    }

    /// Curator's `InterProcessMutex`.
    pub fn zookeeper(rig: &Rig, distance: Distance) -> Result<Self> {
        tenure_lab::run_java_at_full_speed();
        let (server, warm_up) = (ZooKeeper::start()?, rig.size(JAVA_WARM_UP, WARM_UP));
        // This one is for the server's compiler.
        Cycles { clients: 16, names: 8, warm_up, round: warm_up, rounds: 1 }
            .curator(&server.hosts())?;
        let hosts = distance.reach(&server.hosts())?;
        let count = Box::new(move |cycles| Cycles { warm_up, ..cycles }.curator(&hosts));
        Ok(Self { name: "ZooKeeper", count, _server: Some(Box::new(server)) })
    }

    /// pgbench with prepared statements. Each client has a connection and a name of its own.
    pub fn row_per_lock(rig: &Rig, postgres: &Postgres, distance: Distance) -> Result<Self> {
        let (database, script) = (postgres.fresh_database()?, rig.fresh_path());
        Sql::connect(&database)?.execute(TABLE)?;
        fs::write(&script, CYCLE)?;
        let url = distance.reach(&database)?;
        let once = move |Cycles { clients, round, .. }| {
            let mut pgbench = Command::new(program_folder()?.join("pgbench"));
            pgbench.args(["--no-vacuum", "--protocol=prepared", "--jobs=2", "--file"]).arg(&script);
            pgbench.arg(format!("--client={clients}")).arg(format!("--time={}", round.as_secs()));
            let printed = run(pgbench.arg(&url))?;
            let rate = printed.lines().find_map(|it| it.strip_prefix("tps = ")?.split(' ').next());
            Ok(rate.with_context(|| format!("pgbench printed {printed}"))?.parse()?)
        };
        let count =
            Box::new(move |cycles: Cycles| (0..cycles.rounds).map(|_| once(cycles)).collect());
        Ok(Self { name: "a row per lock", count, _server: None })
    }

    pub fn rates(&self, rig: &Rig, clients: usize, names: usize) -> Result<Rates> {
        let (round, rounds, mut rates) = (rig.round(), rig.rounds(), Rates::default());
        let counted = (self.count)(Cycles { clients, names, warm_up: WARM_UP, round, rounds });
        counted.context(self.name)?.into_iter().for_each(|rate| rates.add(rate));
        Ok(rates)
    }
}

//! The peers in rates: one node of RabbitMQ or of NATS, each with its official Go client.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};

use super::Work;
use crate::bench::distance::Distance;
use crate::bench::rig::Rig;
use crate::process::{Family, run, wait_until};
use crate::sandbox::Sandbox;

/// The folder that the clients were built into.
const CLIENTS: &str = "XTASK_BROKER_CLIENTS";
/// Their usual addresses, which are free in the sandbox.
const RABBITMQ: &str = "127.0.0.1:5672";
const NATS: &str = "127.0.0.1:4222";
/// Debian's script on the PATH would switch to the system's account and folders.
const DEBIAN_SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

pub struct Broker {
    pub name: &'static str,
    client: PathBuf,
    address: String,
    _processes: Vec<Family>,
}

/// Outside the sandbox, since Go may have to fetch the clients' libraries.
pub fn build_clients(sandbox: &mut Sandbox) -> Result<()> {
    let folder = sandbox.folder().to_owned();
    for client in ["rabbitmq", "nats"] {
        let mut go = Command::new("go");
        go.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers").join(client));
        run(go.args(["build", "-buildvcs=false", "-o"]).arg(folder.join(client)))?;
    }
    sandbox.env(CLIENTS, &folder);
    Ok(())
}

impl Broker {
    pub fn rabbitmq(rig: &Rig, distance: Distance) -> Result<Self> {
        let home = rig.fresh_path();
        fs::create_dir(&home)?;
        let settings =
            format!("listeners.tcp.1 = {RABBITMQ}\ndistribution.listener.interface = 127.0.0.1\n");
        fs::write(home.join("rabbitmq.conf"), settings)?;
        let mut epmd = Command::new("epmd");
        let epmd = Family::spawn(epmd.args(["-address", "127.0.0.1"]).stderr(Stdio::null()));
        let epmd = epmd.context("install rabbitmq-server")?;

        let mut server = Command::new(server_script()?);
        server.env("HOME", &home).env("RABBITMQ_NODENAME", "bench@localhost");
        for (variable, name) in [
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_CONF_ENV_FILE", "environment"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            server.env(variable, home.join(name));
        }
        let server = serve(&mut server, &home, RABBITMQ)?;
        let (client, address) = (client("rabbitmq")?, distance.reach(RABBITMQ)?);
        Ok(Self { name: "RabbitMQ quorum queue", client, address, _processes: vec![server, epmd] })
    }

    pub fn nats(rig: &Rig, distance: Distance) -> Result<Self> {
        let (home, mut server) = (rig.fresh_path(), Command::new("nats-server"));
        fs::create_dir(&home)?;
        server.args(["--addr", "127.0.0.1", "--jetstream", "--store_dir"]).arg(&home);
        let server = serve(&mut server, &home, NATS)?;
        let (client, address) = (client("nats")?, distance.reach(NATS)?);
        Ok(Self {
            name: "NATS JetStream, without fsync",
            client,
            address,
            _processes: vec![server],
        })
    }

    /// The times to send and to receive.
    pub(super) fn time(&self, Work { count, size, in_flight }: Work) -> Result<[Duration; 2]> {
        let arguments =
            format!("-address={} -count={count} -size={size} -in-flight={in_flight}", self.address);
        let printed = run(Command::new(&self.client).args(arguments.split(' ')))?;
        match printed.split_whitespace().map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(send), Ok(receive)] => Ok([send, receive].map(Duration::from_secs_f64)),
            _ => bail!("the client of {} printed {printed}", self.name),
        }
    }
}

fn client(name: &str) -> Result<PathBuf> {
    Ok(Path::new(&env::var(CLIENTS).context("no client was built")?).join(name))
}

fn serve(server: &mut Command, home: &Path, address: &str) -> Result<Family> {
    let output = File::create(home.join("output"))?;
    server.current_dir(home).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    let server = Family::spawn(server)?;
    wait_until("the broker listens", Duration::from_secs(120), || {
        thread::sleep(Duration::from_millis(100));
        Ok(TcpStream::connect(address).is_ok())
    })
    .with_context(|| fs::read_to_string(home.join("output")).unwrap_or_default())?;
    Ok(server)
}

/// Debian's, or else that of a conda environment on the PATH.
fn server_script() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let of_conda =
        env::split_paths(&path).map(|bin| bin.join("../lib/rabbitmq/sbin/rabbitmq-server"));
    of_conda.chain([DEBIAN_SERVER.into()]).find(|it| it.exists()).context("install rabbitmq-server")
}

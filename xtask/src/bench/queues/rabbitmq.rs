//! The peer: one RabbitMQ node on loopback, and the official Go client.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};

use super::Work;
use crate::bench::rig::Rig;
use crate::process::{Family, run, wait_until};
use crate::sandbox::Sandbox;

const CLIENT: &str = "XTASK_RABBITMQ_CLIENT";
/// Its usual address, which is free in the sandbox.
const ADDRESS: &str = "127.0.0.1:5672";
/// Debian's script on the PATH would switch to the system's account and folders.
const DEBIAN_SERVER: &str = "/usr/lib/rabbitmq/bin/rabbitmq-server";

pub struct RabbitMq {
    client: PathBuf,
    _processes: [Family; 2],
}

/// Outside the sandbox, since Go may have to fetch the client's library.
pub fn build_client(sandbox: &mut Sandbox) -> Result<()> {
    let client = sandbox.folder().join("rabbitmq-client");
    let mut go = Command::new("go");
    go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/rabbitmq"));
    run(go.args(["build", "-buildvcs=false", "-o"]).arg(&client)).context("install golang")?;
    sandbox.env(CLIENT, &client);
    Ok(())
}

impl RabbitMq {
    pub fn start(rig: &Rig) -> Result<Self> {
        let (client, home) = (env::var(CLIENT).context("no client was built")?, rig.fresh_path());
        fs::create_dir(&home)?;
        let settings =
            format!("listeners.tcp.1 = {ADDRESS}\ndistribution.listener.interface = 127.0.0.1\n");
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
        let output = File::create(home.join("output"))?;
        server.current_dir(&home).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let server = Family::spawn(&mut server)?;
        wait_until("RabbitMQ listens", Duration::from_secs(120), || {
            thread::sleep(Duration::from_millis(100));
            Ok(TcpStream::connect(ADDRESS).is_ok())
        })
        .with_context(|| fs::read_to_string(home.join("output")).unwrap_or_default())?;
        Ok(Self { client: client.into(), _processes: [server, epmd] })
    }

    /// The times to send and to receive.
    pub(super) fn time(&self, Work { count, size, in_flight }: Work) -> Result<[Duration; 2]> {
        let arguments =
            format!("-url=amqp://{ADDRESS} -count={count} -size={size} -in-flight={in_flight}");
        let printed = run(Command::new(&self.client).args(arguments.split(' ')))?;
        match printed.split_whitespace().map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(send), Ok(receive)] => Ok([send, receive].map(Duration::from_secs_f64)),
            _ => bail!("RabbitMQ's client printed {printed}"),
        }
    }
}

/// Debian's, or else that of a conda environment on the PATH.
fn server_script() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let of_conda =
        env::split_paths(&path).map(|bin| bin.join("../lib/rabbitmq/sbin/rabbitmq-server"));
    of_conda.chain([DEBIAN_SERVER.into()]).find(|it| it.exists()).context("install rabbitmq-server")
}

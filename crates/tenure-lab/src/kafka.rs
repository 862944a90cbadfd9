//! Apache Kafka in KRaft mode, and its Java clients.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result};

use crate::members::{Member, down, hosts};
use crate::process::{command, run};
use crate::{Authority, Cycles, PASSWORD, Relay, Server, java};

const CLUSTER_ID: &str = "dGVudXJlLWxhYi1rYWZrYQ";

/// Each has [`PASSWORD`] for PLAIN and SCRAM. Only the first has any rights to begin with.
const USERS: [&str; 3] = ["admin", "alice", "bob"];

/// The last three are open only on a [secured](KafkaBuilder::secured) broker.
const LISTENERS: [(&str, &str); 6] = [
    ("CLIENT", "PLAINTEXT"),
    ("CONTROLLER", "PLAINTEXT"),
    ("DIRECT", "PLAINTEXT"),
    ("SASL_PLAINTEXT", "SASL_PLAINTEXT"),
    ("SASL_SSL", "SASL_SSL"),
    ("SSL", "SSL"),
];

/// One broker or three, each also a controller. They stop when dropped.
pub struct Kafka {
    brokers: Vec<Member>,
    relays: Vec<Relay>,
}

/// The choices of [`Kafka::builder`].
#[derive(Default)]
pub struct KafkaBuilder<'a> {
    is_cluster: bool,
    is_relayed: bool,
    authority: Option<&'a Authority>,
}

impl<'a> KafkaBuilder<'a> {
    /// Three brokers.
    pub fn cluster(self) -> Self {
        Self { is_cluster: true, ..self }
    }

    /// Puts a relay in front of each broker. Clients follow the address that a broker advertises,
    /// so they would go round any other.
    pub fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    /// Adds access control, and the listeners `SASL_PLAINTEXT`, `SASL_SSL` and `SSL`. The last
    /// demands a certificate. The users are `admin`, who may do anything, `alice` and `bob`.
    pub fn secured(self, authority: &'a Authority) -> Self {
        Self { authority: Some(authority), ..self }
    }

    /// Starts the brokers, and returns once they answer.
    pub fn start(self) -> Result<Kafka> {
        let listeners = if self.authority.is_some() { LISTENERS.len() } else { 3 };
        let count = if self.is_cluster { 3 } else { 1 };
        let brokers = (0..count).map(|_| Member::new(listeners)).collect::<Result<Vec<_>>>()?;
        let relayed = brokers.iter().filter(|_| self.is_relayed);
        let relays = relayed.map(|it| Relay::to(it.address())).collect::<Result<_>>()?;
        let mut kafka = Kafka { brokers, relays };
        for index in 0..count {
            self.format(&kafka.brokers[index], kafka.settings(index, listeners))?;
        }
        kafka.revive()?;
        Ok(kafka)
    }

    fn format(&self, broker: &Member, mut settings: String) -> Result<()> {
        let file = broker.path("server.properties");
        let mut format = command("java");
        format.args(jvm(64, "kafka.tools.StorageTool", "warn")?);
        format.args(["format", "--cluster-id", CLUSTER_ID, "--config"]).arg(&file);
        if let Some(authority) = self.authority {
            settings += &security(authority, &broker.path(""))?;
            for (user, bits) in USERS.iter().flat_map(|user| [(user, 256), (user, 512)]) {
                let credential = format!("SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]");
                format.args(["--add-scram", &credential]);
            }
        }
        fs::write(&file, settings)?;
        run(&mut format).map(drop)
    }
}

fn security(authority: &Authority, folder: &Path) -> Result<String> {
    let identity = authority.issue("broker", &["127.0.0.1"])?;
    let (keys, roots) = (folder.join("keys.pem"), folder.join("roots.pem"));
    fs::write(&keys, identity.key + &identity.certificate)?;
    fs::write(&roots, authority.root_certificate())?;
    let mut settings = format!(
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:admin;User:CN=admin
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
        ssl.keystore.type=PEM
        ssl.keystore.location={}
        ssl.truststore.type=PEM
        ssl.truststore.location={}
        listener.name.ssl.ssl.client.auth=required\n",
        keys.display(),
        roots.display(),
    );
    let users = USERS.map(|user| format!(" user_{user}=\"{PASSWORD}\"")).concat();
    let plain = format!("plain.PlainLoginModule required{users}");
    let scram = "scram.ScramLoginModule required";
    for listener in ["sasl_plaintext", "sasl_ssl"] {
        for (mechanism, module) in
            [("plain", plain.as_str()), ("scram-sha-256", scram), ("scram-sha-512", scram)]
        {
            settings += &format!(
                "listener.name.{listener}.{mechanism}.sasl.jaas.config=\
                 org.apache.kafka.common.security.{module};\n"
            );
        }
    }
    Ok(settings)
}

fn jvm(heap_mb: u32, main_class: &str, log_level: &str) -> Result<Vec<String>> {
    let logging = [
        format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"),
        "-Dorg.slf4j.simpleLogger.showDateTime=true".to_owned(),
    ];
    let program = java::arguments(heap_mb, &java::class_path("kafka")?, main_class);
    Ok(logging.into_iter().chain(program).collect())
}

impl Kafka {
    /// One broker, open to all.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Brokers with other choices.
    pub fn builder<'a>() -> KafkaBuilder<'a> {
        KafkaBuilder::default()
    }

    /// The `host:port` list of a listener. `DIRECT` is open to all and behind no relay.
    ///
    /// # Panics
    ///
    /// If the brokers have no such listener.
    pub fn hosts(&self, listener: &str) -> String {
        let index = LISTENERS.iter().position(|it| it.0 == listener).expect("a listener's name");
        let each = self.brokers.iter().map(|it| format!("127.0.0.1:{}", it.port(index)));
        each.collect::<Vec<_>>().join(",")
    }

    /// Ends one broker with SIGKILL. [`Server::revive`] brings it back.
    pub fn kill_member(&mut self, index: usize) -> Result<()> {
        self.brokers[index].kill()
    }

    /// The relays of [`KafkaBuilder::relayed`], one for each broker. [`Server::url`] names them.
    pub fn relays(&self) -> &[Relay] {
        &self.relays
    }

    /// Copies the data as a snapshot of the disks would.
    pub fn backup(&self) -> Result<()> {
        self.copy("data", "backup")
    }

    /// Puts the last backup in place of the data. The brokers must be down.
    pub fn restore(&self) -> Result<()> {
        self.copy("backup", "data")
    }

    fn settings(&self, index: usize, listeners: usize) -> String {
        let (brokers, broker) = (&self.brokers, &self.brokers[index]);
        let listeners = |client: String| {
            let others = (1..listeners).map(|it| (LISTENERS[it].0, broker.port(it)));
            let others = others.map(|(name, port)| format!(",{name}://127.0.0.1:{port}"));
            format!("CLIENT://{client}{}", others.collect::<String>())
        };
        let relay = self.relays.get(index).map(|relay| relay.address().to_string());
        let voters = brokers.iter().enumerate();
        let voters = voters.map(|(id, it)| format!("{id}@127.0.0.1:{}", it.port(1)));
        let protocols = LISTENERS.map(|(name, protocol)| format!("{name}:{protocol}"));
        format!(
            "process.roles=broker,controller
            node.id={index}
            log.dirs={data}
            listeners={bound}
            advertised.listeners={advertised}
            listener.security.protocol.map={protocols}
            controller.listener.names=CONTROLLER
            inter.broker.listener.name=DIRECT
            controller.quorum.voters={voters}
            auto.create.topics.enable=false
            offsets.topic.replication.factor={replicas}
            transaction.state.log.replication.factor={replicas}
            transaction.state.log.min.isr={quorum}
            transaction.state.log.num.partitions=4
            num.network.threads=1
            num.io.threads=4
            log.cleaner.dedupe.buffer.size=4194304
            broker.heartbeat.interval.ms=500
            broker.session.timeout.ms=4000\n",
            data = broker.path("data").display(),
            bound = listeners(broker.address()),
            advertised = listeners(relay.unwrap_or_else(|| broker.address())),
            protocols = protocols.join(","),
            voters = voters.collect::<Vec<_>>().join(","),
            replicas = brokers.len(),
            quorum = brokers.len() / 2 + 1,
        )
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        for broker in &self.brokers {
            run(command("rm").arg("-rf").arg(broker.path(to)))?;
            run(command("cp").arg("-a").arg(broker.path(from)).arg(broker.path(to)))?;
        }
        Ok(())
    }

    /// Kafka's Java clients, connected to these brokers.
    pub fn peer(&self) -> Result<KafkaPeer> {
        KafkaPeer::start(&self.hosts("DIRECT"))
    }
}

impl Server for Kafka {
    fn url(&self) -> String {
        let relays: Vec<_> = self.relays.iter().map(|it| it.address().to_string()).collect();
        format!(
            "kafka://{}",
            if relays.is_empty() { hosts(&self.brokers) } else { relays.join(",") }
        )
    }

    fn ports(&self) -> Vec<u16> {
        self.brokers.iter().map(|broker| broker.port(0)).collect()
    }

    fn kill(&mut self) -> Result<()> {
        self.brokers.iter_mut().try_for_each(Member::kill)
    }

    fn revive(&mut self) -> Result<()> {
        let starts = |log: &Path| {
            fs::read_to_string(log).unwrap_or_default().matches("Kafka Server started").count()
        };
        let mut starting = Vec::new();
        for index in down(&self.brokers) {
            let broker = &mut self.brokers[index];
            let mut arguments = jvm(384, "kafka.Kafka", "info")?;
            arguments.push(broker.path("server.properties").display().to_string());
            starting.push((index, broker.path("log"), starts(&broker.path("log"))));
            broker.spawn("java", &arguments)?;
        }
        starting.into_iter().try_for_each(|(index, log, before)| {
            self.brokers[index].wait_until_ready(|| starts(&log) > before)
        })
    }

    fn log(&self) -> Result<String> {
        self.brokers.iter().map(Member::log).collect()
    }
}

impl Cycles {
    /// By krabka's protocol on Kafka's Java clients. Tenure must have made the topic.
    pub fn krabka(self, hosts: &str) -> Result<Vec<f64>> {
        self.count(command("java").args(jvm(512, "Cycles", "error")?).arg(hosts))
    }
}

/// A Java program on kafka-clients: an administrator, a `read_committed` consumer, and candidates
/// in krabka's layout. `peers/kafka` lists its orders. It ends when dropped, or with this process.
pub struct KafkaPeer {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl KafkaPeer {
    /// Starts one for these `host:port`s.
    pub fn start(hosts: &str) -> Result<Self> {
        let mut java = command("java");
        java.args(jvm(256, "Peer", "error")?).arg(hosts);
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("java has no stdout")?);
        Ok(Self { child, answers })
    }

    /// Gives one order, and returns its answer.
    pub fn ask(&mut self, order: &str) -> Result<String> {
        writeln!(self.child.stdin.as_mut().context("java has no stdin")?, "{order}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer = line.strip_prefix("ok ").with_context(|| format!("{order}: {line}"))?;
        Ok(answer.trim_end().to_owned())
    }
}

impl Drop for KafkaPeer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

//! `tenure serve`, and the commands that read and steer a cluster of nodes.

mod config;
mod failures;
mod history;
mod lifecycle;
mod operating;
mod placing;
mod services;

use serde_json::Value;

use crate::harness::{LONG, Launch, Process, Run, Site, is_alive, until, wait_for};

/// The usual port is left to whoever else is on this host.
const SERVE: &str = "serve --stomp 0 --http 127.0.0.1:0";
const CONFIG: &str = "node.toml";

/// Runs until it is stopped.
const IDLE: &str = "begin; idle";

/// A `[service.NAME]` table, to which more keys can be added. Its script has the functions of
/// `prelude.sh`, and goes by `NAME@NODE` in the journal.
fn service(name: &str, script: &str) -> String {
    let prelude = r#"WORK=$TENURE_LEASE WHO=$TENURE_LEASE@$TENURE_NODE; . "$HOME/prelude.sh""#;
    format!("[service.{name}]\ncommand = '''{prelude}; {script} '''\n")
}

impl Site {
    fn serve(&self, label: &str, ttl: &str) -> Launch {
        self.tenure(SERVE).arg("--ttl").arg(ttl).words("--config").arg(CONFIG).label(label)
    }

    /// Starts a node that cannot lapse, and waits until it is active.
    #[track_caller]
    fn node(&self, label: &str) -> Process {
        self.join(label, self.serve(label, LONG))
    }

    /// Waits for a coordinator too, so the first node is the one.
    #[track_caller]
    pub fn join(&self, label: &str, launch: Launch) -> Process {
        let node = launch.start();
        node.logged(&format!("node {label} joined"));
        self.await_node(label, "active");
        until("a node coordinates", || !self.status()["coordinator"].is_null());
        node
    }

    /// What a command that only reads prints. A busy machine can make the store seem unreachable.
    #[track_caller]
    pub fn look(&self, words: &str) -> Value {
        let answered =
            || Some(self.tenure(words).arg("--json").finish()).filter(|it| it.status != Some(69));
        wait_for("the store answers", answered).exits(0).json()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.look("status")
    }

    /// Gives an order that must be carried out, and returns what is printed.
    #[track_caller]
    pub fn order(&self, words: &str) -> String {
        self.tenure(words).label("desk").finish().exits(0).stdout
    }

    #[track_caller]
    fn await_node(&self, label: &str, state: &str) {
        until(&format!("{label} is {state}"), || {
            items(&self.status()["nodes"]).any(|node| node["id"] == label && node["state"] == state)
        });
    }

    #[track_caller]
    fn service_status(&self, name: &str) -> Value {
        let list = self.look("service list");
        items(&list).find(|service| service["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until the service has no node, for this reason.
    #[track_caller]
    fn await_unplaced(&self, name: &str, reason: &str) {
        until(&format!("{name} is unplaced since {reason}"), || {
            let service = self.service_status(name);
            service["state"] == "unplaced" && service["reason"] == reason
        });
    }

    /// Waits until the cluster and the service's own script agree that it runs on one of `nodes`.
    #[track_caller]
    fn running(&self, name: &str, nodes: &[&str]) -> Run {
        wait_for(&format!("{name} runs on one of {nodes:?}"), || {
            let run = self.runs_of(name).pop().filter(|run| is_alive(run.command))?;
            let service = self.service_status(name);
            let is_there =
                |node: &&str| service["node"] == *node && run.who == format!("{name}@{node}");
            (service["token"] == run.token && nodes.iter().any(is_there)).then_some(run)
        })
    }

    #[track_caller]
    fn move_to(&self, name: &str, node: &str) -> Run {
        self.order(&format!("service move {name} --to {node}"));
        self.running(name, &[node])
    }

    fn runs_of(&self, name: &str) -> Vec<Run> {
        self.runs().into_iter().filter(|run| run.who.starts_with(&format!("{name}@"))).collect()
    }

    /// The texts of the stored events.
    #[track_caller]
    fn history(&self) -> Vec<String> {
        let events = self.look("events");
        items(&events).map(|event| event["text"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn await_event(&self, text: &str) {
        until(&format!("'{text}' is stored"), || self.history().iter().any(|it| it.contains(text)));
    }
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

//! What `tenure status --json` says.

use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::process::run;

#[derive(Debug, Deserialize)]
pub struct Status {
    pub coordinator: Option<String>,
    pub nodes: Vec<NodeStatus>,
    pub services: Vec<ServiceStatus>,
}

#[derive(Debug, Deserialize)]
pub struct NodeStatus {
    pub id: String,
    pub state: String,
}

#[derive(Debug, Deserialize)]
pub struct ServiceStatus {
    pub name: String,
    pub state: String,
    pub node: Option<String>,
    pub token: Option<i64>,
    pub reason: String,
}

impl Status {
    pub fn ask(mut tenure: Command) -> Result<Self> {
        let text = run(tenure.args(["status", "--json"]))?;
        serde_json::from_str(&text).with_context(|| format!("bad status: {text}"))
    }

    /// Those of the nodes with this label, leaving out the ones that are down.
    pub fn states_of(&self, label: &str) -> Vec<&str> {
        let live = self.nodes.iter().filter(|node| node.id == label && node.state != "down");
        live.map(|node| node.state.as_str()).collect()
    }

    pub fn service(&self, name: &str) -> Option<&ServiceStatus> {
        self.services.iter().find(|service| service.name == name)
    }
}

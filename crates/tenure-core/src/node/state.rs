//! The records of a cluster's nodes, decoded.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::{
    NodeId, NodeIntent, Offer, Phase, Placement, Plan, Report, Rules, ServiceIntent, keys,
};
use crate::cron::Roster;
use crate::records::{Record, Version};
use crate::{Name, Token};

/// A record's value with its version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned<T> {
    /// The value.
    pub value: T,
    /// The version.
    pub version: Version,
}

impl Versioned<Report> {
    /// When the node brought its offer.
    pub(super) fn offered(&self) -> Version {
        self.value.offered.unwrap_or(self.version)
    }
}

/// All that is stored of nodes and services, but the events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterState {
    /// The label and the token of the last coordinator that wrote.
    pub coordinator: Option<(Name, Token)>,
    /// Each node's report.
    pub reports: BTreeMap<NodeId, Versioned<Report>>,
    /// Each node's plan.
    pub plans: BTreeMap<NodeId, Plan>,
    /// The offers, by digest.
    pub offers: BTreeMap<u64, Versioned<Offer>>,
    /// Each service's placement.
    pub placements: BTreeMap<Name, Placement>,
    /// What operators want of nodes.
    pub node_intents: BTreeMap<NodeId, NodeIntent>,
    /// Whether the nodes of each label are drained.
    pub drains: BTreeMap<Name, bool>,
    /// What operators want of services.
    pub service_intents: BTreeMap<Name, ServiceIntent>,
    /// The nodes that jobs are dealt out to.
    pub roster: Roster,
    /// The version of every record that was read, which is what an overwrite expects.
    pub versions: BTreeMap<String, Version>,
    /// Records that make no sense, with why. They count as absent, and can be overwritten.
    pub damaged: BTreeMap<String, String>,
}

type Decoded<T> = Result<T, Box<dyn std::error::Error>>;

fn decode<T: DeserializeOwned>(record: &Record) -> Decoded<T> {
    Ok(serde_json::from_slice(&record.value)?)
}

fn versioned<T: DeserializeOwned>(record: &Record) -> Decoded<Versioned<T>> {
    Ok(Versioned { value: decode(record)?, version: record.version })
}

/// Sets the entry to `value`, or removes it if that is an error.
fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Decoded<V>) -> Decoded<()> {
    map.remove(&key);
    map.insert(key, value?);
    Ok(())
}

impl ClusterState {
    /// Takes a record from under the state's prefix. Keys from a later version are passed over.
    pub(super) fn absorb(&mut self, record: &Record) {
        self.versions.insert(record.key.clone(), record.version);
        let result = self.try_absorb(record);
        self.note(&record.key, result);
    }

    pub(super) fn absorb_offer(&mut self, record: &Record) {
        let offer = versioned::<Offer>(record);
        let result = offer.map(|offer| drop(self.offers.insert(offer.value.digest, offer)));
        self.note(&record.key, result);
    }

    fn note(&mut self, key: &str, result: Decoded<()>) {
        match result {
            Ok(()) => self.damaged.remove(key),
            Err(cause) => self.damaged.insert(key.to_owned(), cause.to_string()),
        };
    }

    fn try_absorb(&mut self, record: &Record) -> Decoded<()> {
        let path = record.key.strip_prefix(keys::STATE).unwrap_or_default();
        match path.split_once('/').unwrap_or((path, "")) {
            ("coordinator", "") => decode(record).map(|it| self.coordinator = Some(it)),
            ("roster", "") => decode(record).map(|it| self.roster = it),
            ("drain", label) => set(&mut self.drains, label.parse()?, decode(record)),
            ("intent", name) => set(&mut self.service_intents, name.parse()?, decode(record)),
            ("placement", name) => set(&mut self.placements, name.parse()?, decode(record)),
            ("node", rest) => match rest.split_once('/') {
                Some((id, "report")) => set(&mut self.reports, id.parse()?, versioned(record)),
                Some((id, "plan")) => set(&mut self.plans, id.parse()?, decode(record)),
                Some((id, "intent")) => set(&mut self.node_intents, id.parse()?, decode(record)),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// The condition that `key` is still as it was read.
    pub(super) fn unchanged(&self, key: &str) -> (String, Option<Version>) {
        (key.to_owned(), self.versions.get(key).copied())
    }

    /// The report of `node`.
    pub fn report(&self, node: NodeId) -> Option<&Report> {
        self.reports.get(&node).map(|report| &report.value)
    }

    /// Whether operators have drained `node`.
    pub fn is_drained(&self, node: NodeId) -> bool {
        let own = self.node_intents.get(&node).and_then(|intent| intent.drained);
        let by_label = || self.drains.get(&self.report(node)?.label).copied();
        own.or_else(by_label).unwrap_or(false)
    }

    /// Whether `node` is shutting down, has been told to, or has.
    pub fn is_leaving(&self, node: NodeId) -> bool {
        let phase = self.report(node).map(|report| report.phase);
        matches!(phase, Some(Phase::Stopping | Phase::Stopped))
            || self.node_intents.get(&node).is_some_and(|intent| intent.stop)
    }

    /// Whether `node` takes work.
    pub fn is_open(&self, node: NodeId) -> bool {
        self.report(node).is_some_and(|report| report.phase == Phase::Active)
            && !self.is_drained(node)
            && !self.is_leaving(node)
    }

    /// Whether the node's own configuration names `service`, and admits the node.
    pub fn can_run(&self, node: NodeId, service: &Name) -> bool {
        self.report(node).is_some_and(|report| {
            let offer = self.offers.get(&report.offer);
            let rules = offer.and_then(|offer| offer.value.services.get(service));
            rules.is_some_and(|rules| planted!(rules.admit(report), RulesIgnored => true))
        })
    }

    /// Every service that some node names. Where nodes disagree, the rules are those that a live
    /// node brought last.
    pub fn catalog(&self) -> BTreeMap<&Name, &Rules> {
        let mut ranks = BTreeMap::new();
        for report in self.reports.values() {
            let rank = (!report.value.phase.is_over(), report.offered());
            let best = ranks.entry(report.value.offer).or_insert(rank);
            *best = rank.max(*best);
        }
        let mut ranked: Vec<_> = ranks.into_iter().collect();
        ranked.sort_by_key(|&(_, rank)| rank);
        let offers = ranked.iter().filter_map(|(digest, _)| self.offers.get(digest));
        let mut catalog = BTreeMap::new();
        offers.for_each(|offer| catalog.extend(&offer.value.services));
        catalog
    }
}

//! What was confirmed and what arrived, checked as it happens.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::chaos::journal;
use crate::chaos::workload::Audit;

/// A broken run would otherwise report every message.
const MOST_VIOLATIONS: usize = 1000;

/// One delivery, as a consumer saw it.
pub struct Arrival<'a, Id> {
    pub group: &'a str,
    pub token: i64,
    pub id: Id,
    pub body: &'a [u8],
}

pub struct Ledger<Id> {
    producers: BTreeMap<&'static str, Account<Id>>,
    /// Each group, and the tokens under which it delivered.
    terms: BTreeMap<String, BTreeSet<i64>>,
    counts: BTreeMap<&'static str, usize>,
    violations: Vec<String>,
}

/// A producer numbers its messages from 0.
struct Account<Id> {
    /// How many it has begun to send, and how many of those are confirmed.
    offered: u64,
    confirmed: u64,
    /// By number, the id under which each arrived.
    ids: Vec<Option<Id>>,
    received: u64,
    last_arrival: Duration,
}

/// Most are small. A few are large enough to fill a stored batch.
pub fn body(producer: &str, number: u64) -> String {
    let padding = if number % 5000 == 4999 { 300_000 } else { number % 7 * 60 };
    format!("{producer} {number} {}", ".".repeat(padding as usize))
}

impl<Id: Copy + PartialEq> Ledger<Id> {
    pub fn new(producers: impl IntoIterator<Item = &'static str>) -> Self {
        let account = |name| {
            let (ids, last_arrival) = (Vec::new(), Duration::ZERO);
            (name, Account { offered: 0, confirmed: 0, ids, received: 0, last_arrival })
        };
        Self {
            producers: producers.into_iter().map(account).collect(),
            terms: BTreeMap::new(),
            counts: BTreeMap::new(),
            violations: Vec::new(),
        }
    }

    /// The producer is about to send the numbers below `end`.
    pub fn offer(&mut self, producer: &str, end: u64) {
        self.account(producer).offered = end;
    }

    pub fn confirm(&mut self, producer: &str, end: u64) {
        self.account(producer).confirmed = end;
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn violate(&mut self, violation: String) {
        if self.violations.len() < MOST_VIOLATIONS {
            self.violations.push(violation);
        }
    }

    pub fn arrive(&mut self, arrival: &Arrival<'_, Id>) {
        match self.terms.get_mut(arrival.group) {
            Some(tokens) => _ = tokens.insert(arrival.token),
            None => _ = self.terms.insert(arrival.group.into(), [arrival.token].into()),
        }
        let text = String::from_utf8_lossy(arrival.body);
        let mut words = text.splitn(3, ' ');
        let (name, number) = (words.next().unwrap_or_default(), words.next().map(str::parse));
        let fault = match (self.producers.get_mut(name), number) {
            (Some(account), Some(Ok(number)))
                if number < account.offered && text == body(name, number) =>
            {
                account.arrive(number, arrival.id).map(|sort| format!("{sort}: {name} {number}"))
            }
            _ => Some(format!("never sent: {text:.40}")),
        };
        fault.into_iter().for_each(|it| self.violate(format!("{it}, at {:?}", journal::now())));
    }

    pub fn has_violations(&self) -> bool {
        !self.violations.is_empty()
    }

    pub fn received(&self) -> u64 {
        self.producers.values().map(|account| account.received).sum()
    }

    pub fn stalled(&self, since: Duration) -> Vec<String> {
        let stalled = self.producers.iter().filter(|(_, account)| account.last_arrival <= since);
        stalled.map(|(name, _)| format!("no message of '{name}' has arrived")).collect()
    }

    /// The producers whose messages are not all confirmed and received.
    pub fn outstanding(&self) -> Vec<String> {
        let describe = |(name, Account { offered, confirmed, received, .. }): (_, &Account<Id>)| {
            (offered != confirmed || offered != received).then(|| {
                format!("'{name}' has {offered} sent, {confirmed} confirmed, {received} received")
            })
        };
        self.producers.iter().filter_map(describe).collect()
    }

    pub fn judge(&self, least_terms: usize) -> Audit {
        let mut audit = Audit { work: Vec::new(), violations: self.violations.clone() };
        for (name, account) in &self.producers {
            audit.work.push((format!("messages of '{name}'"), account.received as usize));
            let is_lost =
                |&number: &u64| account.ids.get(number as usize).is_none_or(Option::is_none);
            let mut lost = (0..account.confirmed).filter(is_lost);
            if let Some(first) = lost.next() {
                audit.violations.push(format!("lost: {name} {first}, and {} more", lost.count()));
            }
        }
        for (group, terms) in self.terms.iter().map(|(group, tokens)| (group, tokens.len())) {
            audit.work.push((format!("owners of '{group}' that delivered"), terms));
            if terms < least_terms {
                let shortfall = format!("{terms} of {least_terms} owners of '{group}'");
                audit.violations.push(format!("too little work: {shortfall}"));
            }
        }
        audit.work.extend(self.counts.iter().map(|(what, count)| ((*what).to_owned(), *count)));
        audit
    }

    fn account(&mut self, producer: &str) -> &mut Account<Id> {
        self.producers.get_mut(producer).expect("every producer has an account")
    }
}

impl<Id: Copy + PartialEq> Account<Id> {
    /// The sort of violation that this arrival is.
    fn arrive(&mut self, number: u64, id: Id) -> Option<&'static str> {
        let (number, next) = (number as usize, self.ids.len());
        self.ids.resize(next.max(number + 1), None);
        self.last_arrival = journal::now();
        match self.ids[number].replace(id) {
            Some(earlier) if earlier == id => Some("delivered twice"),
            Some(_) => Some("stored twice"),
            None => {
                self.received += 1;
                (number < next).then_some("out of order")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sorts of violation after three messages were confirmed, and these bodies and ids arrived.
    fn sorts(arrivals: &[(&str, u64, u8)]) -> Vec<String> {
        let mut ledger = Ledger::new(["p"]);
        ledger.offer("p", 3);
        ledger.confirm("p", 3);
        for &(producer, number, id) in arrivals {
            let body = body(producer, number);
            ledger.arrive(&Arrival { group: "g", token: id.into(), id, body: body.as_bytes() });
        }
        let violations = ledger.judge(2).violations;
        violations.iter().map(|it| it.split(':').next().unwrap().to_owned()).collect()
    }

    #[test]
    fn each_broken_promise_is_named() {
        let [a, b, c] = [("p", 0, 0), ("p", 1, 1), ("p", 2, 2)];
        assert_eq!(sorts(&[a, b, c]), [""; 0]);
        assert_eq!(sorts(&[a, c]), ["lost"]);
        assert_eq!(sorts(&[a, b]), ["lost"]);
        assert_eq!(sorts(&[a, c, b]), ["out of order"]);
        assert_eq!(sorts(&[a, b, b, c]), ["delivered twice"]);
        assert_eq!(sorts(&[a, b, ("p", 1, 9), c]), ["stored twice"]);
        assert_eq!(sorts(&[a, b, c, ("p", 3, 3), ("q", 0, 4)]), ["never sent"; 2]);
        assert_eq!(sorts(&[a, ("p", 1, 0), ("p", 2, 0)]), ["too little work"]);
    }
}

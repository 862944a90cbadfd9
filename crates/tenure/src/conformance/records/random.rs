//! The same seeded random requests, sent to the store and to memory.

use fastrand::Rng;

use super::{Bench, append, delete, put, range};
use crate::Token;
use crate::conformance::bench::{Actor, name};
use crate::memory::Memory;
use crate::records::{Answer, Commit, Record, Request, Scan, Version, Write};

const SEEDS: u64 = 3;
const STEPS: u64 = 250;
const KEYS: [&str; 10] = ["", "A", "a", "a\u{1}", "a/", "a/b", "a/é", "b", "b/", "é"];
const LOGS: [&str; 2] = ["a/", "b"];

pub async fn random_requests_are_answered_as_in_memory(bench: &Bench) {
    for seed in 0..SEEDS {
        let memory = Bench::new(&Memory::new().host().store()).await;
        let store = Bench::new(bench.cluster.store()).await;
        let (mut model, mut actual) =
            (Side::new(&memory, seed).await, Side::new(&store, seed).await);
        let mut refusals = Vec::new();
        for step in 0..STEPS {
            let ((_, expected), (request, found)) = (model.step().await, actual.step().await);
            assert_eq!(found, expected, "seed {seed}, step {step}: {request:?}");
            refusals.extend(found.0);
        }
        let varied = [Answer::Fenced, Answer::Conflict].iter().all(|it| refusals.contains(it));
        assert!(
            varied && actual.versions.len() > 50,
            "seed {seed} did too little to prove anything"
        );
        store.finish().await;
    }
}

/// One store under test. Versions differ between stores, so they are compared by rank.
struct Side<'a> {
    bench: &'a Bench,
    random: Rng,
    holder: Actor<'a>,
    tokens: Vec<Token>,
    versions: Vec<Version>,
    stored: Vec<Record>,
}

impl<'a> Side<'a> {
    async fn new(bench: &'a Bench, seed: u64) -> Self {
        let mut holder = bench.join("holder").await;
        let (random, tokens) = (Rng::with_seed(seed), vec![holder.take("x").await]);
        Self { bench, random, holder, tokens, versions: Vec::new(), stored: Vec::new() }
    }

    /// Returns the request, its refusal if any, and the records that it found or left.
    async fn step(&mut self) -> (Request, (Option<Answer>, Vec<Record>)) {
        if self.random.u8(..20) == 0 {
            self.holder.release("x").await;
            self.tokens.push(self.holder.take("x").await);
        }
        let is_scan = self.random.u8(..5) < 2;
        let request =
            if is_scan { Request::Scan(self.scan()) } else { Request::Commit(self.commit()) };
        let (refusal, mut records) = match self.bench.request(request.clone()).await {
            Answer::Page(page) => (None, page.records),
            Answer::Committed(_) => (None, self.look().await),
            refusal => (Some(refusal), self.look().await),
        };
        for record in &mut records {
            record.version =
                Version(self.versions.iter().filter(|&&it| it <= record.version).map(|_| 1).sum());
        }
        (request, (refusal, records))
    }

    async fn look(&mut self) -> Vec<Record> {
        self.stored = self.bench.under("").await;
        self.versions.extend(self.stored.iter().map(|record| record.version));
        self.versions.sort();
        self.versions.dedup();
        self.stored.clone()
    }

    fn scan(&mut self) -> Scan {
        let newer_than = self.version().filter(|_| self.random.bool()).unwrap_or_default();
        let (limit, reverse) = (self.random.u32(1..8), self.random.bool());
        Scan { newer_than, limit, reverse, ..range(self.key(), self.key()) }
    }

    fn commit(&mut self) -> Commit {
        let back = self.random.choice([0, 0, 0, 1, usize::MAX]).unwrap_or_default();
        let fence = self.tokens.iter().rev().nth(back).map(|&token| (name("x"), token));
        let expect = (0..self.random.u8(..3)).map(|_| self.expectation()).collect();
        let mut writes: Vec<_> = (0..self.random.u8(..5)).map(|_| self.write()).collect();
        // Only commits with a common key have their versions in order.
        writes.push(put("common", ""));
        Commit { fence, expect, writes, ..Commit::default() }
    }

    fn expectation(&mut self) -> (String, Option<Version>) {
        let key = self.key();
        let right = self.stored.iter().find(|record| record.key == key).map(|it| it.version);
        let guess = self.version().filter(|_| self.random.bool());
        (key.to_owned(), if self.random.u8(..4) == 0 { guess } else { right })
    }

    fn write(&mut self) -> Write {
        let value: Vec<_> = (0..self.random.u8(..4)).map(|_| self.random.u8(..)).collect();
        match self.random.u8(..10) {
            0 => delete(self.key(), self.key()),
            1 => Write::delete(self.key()),
            2..5 => append(LOGS[self.random.usize(..LOGS.len())], value, self.random.u32(1..5)),
            _ => put(self.key(), value),
        }
    }

    fn key(&mut self) -> &'static str {
        KEYS[self.random.usize(..KEYS.len())]
    }

    fn version(&mut self) -> Option<Version> {
        self.versions.iter().rev().nth(self.random.usize(..8)).copied()
    }
}

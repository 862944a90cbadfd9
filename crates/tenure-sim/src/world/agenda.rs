//! What is going to happen, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::clock::Time;

/// Steps by time, and among equals by order of arrival.
#[derive(Debug)]
pub struct Agenda<Step> {
    order: BinaryHeap<Reverse<(u64, u32, u32)>>,
    /// Steps are large, so they stay put while the heap moves their indexes.
    slots: Vec<Option<Step>>,
    free: Vec<u32>,
    added: u32,
}

impl<Step> Agenda<Step> {
    pub fn new() -> Self {
        Self { order: BinaryHeap::new(), slots: Vec::new(), free: Vec::new(), added: 0 }
    }

    pub fn add(&mut self, at: Time, step: Step) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(step);
        self.added += 1;
        self.order.push(Reverse((at.as_nanos() as u64, self.added, slot)));
    }

    /// The next step, unless it comes after `until`.
    pub fn pop_by(&mut self, until: Time) -> Option<(Time, Step)> {
        let Reverse((at, ..)) = self.order.peek()?;
        if Time::from_nanos(*at) <= until { self.pop() } else { None }
    }

    pub fn pop(&mut self) -> Option<(Time, Step)> {
        let Reverse((at, _, slot)) = self.order.pop()?;
        self.free.push(slot);
        Some((Time::from_nanos(at), self.slots[slot as usize].take()?))
    }
}

/// An actor's one timer. A wake-up that comes early is harmless, so none is ever cancelled.
#[derive(Debug, Default)]
pub struct Timer(Option<Time>);

impl Timer {
    /// Returns whether a wake-up at `at` has to be added to the agenda.
    pub fn set(&mut self, at: Time) -> bool {
        let sooner = self.0.is_none_or(|set| at < set);
        if sooner {
            self.0 = Some(at);
        }
        sooner
    }

    /// Returns whether the wake-up that was set for `at` is still wanted.
    pub fn ring(&mut self, at: Time) -> bool {
        self.0.take_if(|set| *set == at).is_some()
    }
}

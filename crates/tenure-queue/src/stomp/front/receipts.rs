//! The frames whose operations are not yet in the store, in their order.

use std::collections::VecDeque;

use crate::limits::WINDOW_OPERATIONS;
use crate::stomp::{FrameWriter, Version};

/// No frame is read while this many bytes of receipts are owed, or are written and not taken.
const BYTES: usize = 1 << 20;

/// One frame with a receipt, or a run of frames without.
struct Awaited {
    /// The lane, and the number of the last operation.
    operation: Option<(usize, u64)>,
    receipt: Option<String>,
}

#[derive(Default)]
pub(super) struct Receipts {
    awaited: VecDeque<Awaited>,
    /// Each counts one more than its length, so that an empty one counts.
    owed_bytes: usize,
    untaken_bytes: usize,
}

impl Receipts {
    pub fn has_room(&self) -> bool {
        self.awaited.len() < 2 * WINDOW_OPERATIONS && self.owed_bytes + self.untaken_bytes < BYTES
    }

    pub fn is_owing(&self) -> bool {
        self.owed_bytes > 0
    }

    pub fn expect(&mut self, operation: Option<(usize, u64)>, receipt: Option<&str>) {
        match (self.awaited.back_mut(), operation, receipt) {
            (_, None, None) => {}
            (Some(Awaited { operation: Some(last), receipt: None }), Some(next), None)
                if last.0 == next.0 =>
            {
                *last = next;
            }
            _ => {
                self.owed_bytes += receipt.map_or(0, |it| it.len() + 1);
                self.awaited.push_back(Awaited { operation, receipt: receipt.map(String::from) });
            }
        }
    }

    /// Writes those that are due, given how far each lane has been answered.
    pub fn write(&mut self, heard: impl Fn(usize) -> u64, version: Version, out: &mut Vec<u8>) {
        let before = out.len();
        let is_due = |it: &mut Awaited| it.operation.is_none_or(|(lane, last)| last <= heard(lane));
        while let Some(awaited) = self.awaited.pop_front_if(is_due) {
            if let Some(receipt) = awaited.receipt {
                self.owed_bytes -= receipt.len() + 1;
                write_receipt(out, version, &receipt);
            }
        }
        self.untaken_bytes += out.len() - before;
    }

    /// Forgets the frame of a failed operation and all after it. Returns that frame's `receipt`
    /// header, or `None` if no frame waits for the operation.
    pub fn cut(&mut self, lane: usize, number: u64) -> Option<Option<String>> {
        let is_hit = |(other, last): (usize, u64)| other == lane && last >= number;
        let first = self.awaited.iter().position(|it| it.operation.is_some_and(is_hit))?;
        let mut cut = self.awaited.split_off(first);
        let receipts = cut.iter().filter_map(|it| it.receipt.as_ref());
        self.owed_bytes -= receipts.map(|receipt| receipt.len() + 1).sum::<usize>();
        cut.pop_front().map(|awaited| awaited.receipt)
    }

    pub fn handle_taken(&mut self) {
        self.untaken_bytes = 0;
    }
}

pub(super) fn write_receipt(out: &mut Vec<u8>, version: Version, id: &str) {
    FrameWriter::new(out, version, "RECEIPT").header("receipt-id", id).end();
}

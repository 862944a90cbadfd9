//! What supervised scripts write down, with the functions of `prelude.sh`.

use std::fs;

use super::{Site, until, wait_for};

/// One start of a script.
#[derive(Clone, Debug)]
pub struct Run {
    pub who: String,
    pub token: u64,
    pub command: u32,
    pub guard: u32,
}

impl Site {
    pub fn journal(&self) -> Vec<String> {
        self.read("journal").lines().map(str::to_owned).collect()
    }

    /// The journal without tokens and process ids.
    pub fn story(&self) -> Vec<String> {
        let shorten = |line: String| parse(&line).map_or(line, |run| format!("{} began", run.who));
        self.journal().into_iter().map(shorten).collect()
    }

    pub fn runs(&self) -> Vec<Run> {
        self.journal().iter().filter_map(|line| parse(line)).collect()
    }

    /// Waits for the `number`th start, counting from one, which must be `who`'s.
    #[track_caller]
    pub fn began(&self, number: usize, who: &str) -> Run {
        let run = wait_for(&format!("{who} begins"), || self.runs().into_iter().nth(number - 1));
        assert_eq!(run.who, who, "start number {number}");
        run
    }

    #[track_caller]
    pub fn noted(&self, line: &str) {
        until(&format!("'{line}' is noted"), || self.journal().iter().any(|it| it == line));
    }

    /// Lets scripts past `await GATE`.
    pub fn open_gate(&self, gate: &str) {
        self.write(gate, "");
    }

    /// Who started while another's tree was alive. Any that are left fail the test at its end.
    pub fn take_overlaps(&self) -> String {
        let overlaps = self.read("overlaps");
        _ = fs::remove_file(self.path("overlaps"));
        overlaps
    }
}

fn parse(line: &str) -> Option<Run> {
    let [who, "began", token, command, guard] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (token, command, guard) = (token.parse().ok()?, command.parse().ok()?, guard.parse().ok()?);
    Some(Run { who: who.to_owned(), token, command, guard })
}

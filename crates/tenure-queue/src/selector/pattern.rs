//! The patterns of `LIKE`, matched in one pass over the text.

use super::{SelectorError, refuse};

/// The most characters in a pattern, without its `%` and its escapes.
const CHARACTERS: usize = 255;

/// A set of places in a pattern. Place N comes after N characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Places([u128; 2]);

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    /// The places before each character, in the order of the characters.
    before: Vec<(char, Places)>,
    /// The places before a `_`.
    before_any: Places,
    /// The places that have a `%`.
    stretching: Places,
    end: usize,
}

impl Places {
    fn add(&mut self, place: usize) {
        self.0[place / 128] |= 1 << (place % 128);
    }

    fn has(self, place: usize) -> bool {
        self.0[place / 128] >> (place % 128) & 1 == 1
    }
}

impl Pattern {
    pub fn new(text: &str, escape: Option<char>) -> Result<Self, SelectorError> {
        let (mut pattern, mut characters) = (Self::default(), text.chars());
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => match characters.next() {
                    Some(next @ ('%' | '_')) => pattern.expect(next),
                    Some(next) if next == character => pattern.expect(next),
                    _ => return refuse("an escape character comes only before %, _ or itself"),
                },
                '%' => {
                    pattern.stretching.add(pattern.end);
                    continue;
                }
                '_' => pattern.before_any.add(pattern.end),
                _ => pattern.expect(character),
            }
            pattern.end += 1;
            if pattern.end > CHARACTERS {
                return refuse(format!("a pattern is longer than {CHARACTERS} characters"));
            }
        }
        Ok(pattern)
    }

    /// Follows every way of matching at once, so that nothing is tried twice.
    pub fn matches(&self, text: &str) -> bool {
        let mut reached = Places([1, 0]);
        for character in text.chars() {
            let before = self.find(character).map_or(Places::default(), |at| self.before[at].1);
            let passing = [0, 1].map(|it| reached.0[it] & (before.0[it] | self.before_any.0[it]));
            let moved = [passing[0] << 1, passing[1] << 1 | passing[0] >> 127];
            reached = Places([0, 1].map(|it| moved[it] | reached.0[it] & self.stretching.0[it]));
            if reached == Places::default() {
                return false;
            }
        }
        reached.has(self.end)
    }

    fn find(&self, character: char) -> Result<usize, usize> {
        self.before.binary_search_by_key(&character, |&(other, _)| other)
    }

    fn expect(&mut self, character: char) {
        let at = self.find(character).unwrap_or_else(|at| {
            self.before.insert(at, (character, Places::default()));
            at
        });
        self.before[at].1.add(self.end);
    }
}

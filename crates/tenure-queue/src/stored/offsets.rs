//! Sets of offsets, at about two bits each however they are scattered.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// No offset reaches this, so arithmetic on a stored one cannot overflow.
pub(crate) const END: u64 = 1 << 60;
/// What a stored set may expand to: four times the longest queue that can be configured.
const MOST_WORDS: u64 = 1 << 23;

/// A set of numbers below 2^60.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    /// No word is zero.
    words: BTreeMap<u64, u64>,
    len: u64,
}

/// Equal words in a row, after a gap.
#[derive(Serialize, Deserialize)]
struct Run {
    gap: u64,
    length: u64,
    word: u64,
}

impl Offsets {
    /// How many there are.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether `offset` is one.
    pub fn contains(&self, offset: u64) -> bool {
        self.words.get(&(offset / 64)).is_some_and(|word| word >> (offset % 64) & 1 == 1)
    }

    /// Adds `offset`.
    pub fn insert(&mut self, offset: u64) {
        self.set(offset / 64, 1 << (offset % 64));
    }

    /// Takes `offset` out, and says whether it was in.
    pub fn remove(&mut self, offset: u64) -> bool {
        self.clear(offset / 64, 1 << (offset % 64))
    }

    /// Adds all of `other`.
    pub fn unite(&mut self, other: &Self) {
        other.words.iter().for_each(|(&index, &bits)| self.set(index, bits));
    }

    /// Takes all of `other` out.
    pub fn subtract(&mut self, other: &Self) {
        other.words.iter().for_each(|(&index, &bits)| _ = self.clear(index, bits));
    }

    /// The least that is not below `offset`.
    pub fn first_from(&self, offset: u64) -> Option<u64> {
        self.words.range(offset / 64..).find_map(|(&index, &word)| {
            let word = if index == offset / 64 { word & u64::MAX << (offset % 64) } else { word };
            (word != 0).then(|| index * 64 + u64::from(word.trailing_zeros()))
        })
    }

    /// The greatest that is below `offset`.
    pub fn last_before(&self, offset: u64) -> Option<u64> {
        self.words.range(..=offset / 64).rev().find_map(|(&index, &word)| {
            let word =
                if index == offset / 64 { word & !(u64::MAX << (offset % 64)) } else { word };
            (word != 0).then(|| index * 64 + u64::from(word.ilog2()))
        })
    }

    /// Whether any is in `range`.
    pub fn any_in(&self, range: Range<u64>) -> bool {
        self.first_from(range.start).is_some_and(|offset| offset < range.end)
    }

    /// Those that are not below `offset`, in order.
    pub fn iter_from(&self, offset: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(self.first_from(offset), |last| self.first_from(last + 1))
    }

    fn set(&mut self, index: u64, bits: u64) {
        let word = self.words.entry(index).or_default();
        self.len += u64::from((bits & !*word).count_ones());
        *word |= bits;
    }

    fn clear(&mut self, index: u64, bits: u64) -> bool {
        let Some(word) = self.words.get_mut(&index) else { return false };
        let common = *word & bits;
        self.len -= u64::from(common.count_ones());
        *word &= !bits;
        if *word == 0 {
            self.words.remove(&index);
        }
        common != 0
    }
}

impl FromIterator<u64> for Offsets {
    fn from_iter<I: IntoIterator<Item = u64>>(offsets: I) -> Self {
        let mut set = Self::default();
        offsets.into_iter().for_each(|offset| set.insert(offset));
        set
    }
}

impl Serialize for Offsets {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (mut runs, mut next) = (Vec::<Run>::new(), 0);
        for (&index, &word) in &self.words {
            match runs.last_mut() {
                Some(run) if index == next && run.word == word => run.length += 1,
                _ => runs.push(Run { gap: index - next, length: 1, word }),
            }
            next = index + 1;
        }
        runs.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Offsets {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (mut words, mut len, mut next) = (Vec::new(), 0, 0_u64);
        for Run { gap, length, word } in Vec::deserialize(from)? {
            let start = next.saturating_add(gap);
            next = start.saturating_add(length);
            if word == 0 || next > END / 64 || length > MOST_WORDS - words.len() as u64 {
                return Err(de::Error::custom("not a set of offsets"));
            }
            words.extend((start..next).map(|index| (index, word)));
            len += length * u64::from(word.count_ones());
        }
        Ok(Self { words: words.into_iter().collect(), len })
    }
}

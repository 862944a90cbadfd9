//! A selector that has been checked, and its value for a message.

use super::Candidate;
use super::field::Field;
use super::pattern::Pattern;
use super::value::{Arithmetic, Relation, Value};

#[derive(Clone, Debug)]
pub enum Expression {
    Literal(Value<'static>),
    Field(Field),
    Calculate(Arithmetic, Box<[Self; 2]>),
    Compare(Relation, Box<[Self; 2]>),
    /// The tested number and its bounds, and whether it has to be outside them.
    Between(Box<[Self; 3]>, bool),
    In(Field, Vec<String>),
    Like(Field, Box<Pattern>),
    IsNull(Field),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Expression {
    /// `None` is unknown.
    pub fn truth(&self, candidate: &Candidate<'_>) -> Option<bool> {
        match self {
            Self::Literal(_) | Self::Field(_) | Self::Calculate(..) => {
                self.value(candidate).boolean()
            }
            Self::Compare(relation, sides) => {
                relation.holds(&sides[0].value(candidate), &sides[1].value(candidate))
            }
            Self::Between(parts, is_outside) => {
                let [tested, low, high] = parts.each_ref().map(|part| part.value(candidate));
                let (lower, upper) = match is_outside {
                    true => (Relation::Less, Relation::Greater),
                    false => (Relation::AtLeast, Relation::AtMost),
                };
                decide(*is_outside, [lower.holds(&tested, &low), upper.holds(&tested, &high)])
            }
            Self::In(field, list) => {
                field.read(candidate).test_text(|text| list.iter().any(|it| it == text))
            }
            Self::Like(field, pattern) => field.read(candidate).test_text(|it| pattern.matches(it)),
            Self::IsNull(field) => Some(matches!(field.read(candidate), Value::Null)),
            Self::Not(inner) => inner.truth(candidate).map(|truth| !truth),
            Self::All(parts) => decide(false, parts.iter().map(|part| part.truth(candidate))),
            Self::Any(parts) => decide(true, parts.iter().map(|part| part.truth(candidate))),
        }
    }

    fn value<'a>(&'a self, candidate: &Candidate<'a>) -> Value<'a> {
        match self {
            Self::Literal(value) => value.borrowed(),
            Self::Field(field) => field.read(candidate),
            Self::Calculate(arithmetic, sides) => {
                let [left, right] = sides.each_ref().map(|side| side.value(candidate).number());
                let result = left.zip(right).and_then(|(a, b)| arithmetic.apply(a, b));
                result.map_or(Value::Null, Value::Number)
            }
            _ => self.truth(candidate).map_or(Value::Null, Value::Boolean),
        }
    }
}

/// `OR` if true is `decisive`, and `AND` if false is.
fn decide(decisive: bool, parts: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for part in parts {
        match part {
            Some(truth) if truth == decisive => return part,
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

//! What an expression comes to, and how two such things compare.

use std::borrow::Cow;
use std::cmp::Ordering;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// A missing header, or the unknown of SQL's three-valued logic.
    Null,
    Boolean(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// A header whose sender named no types. It is read as whatever it is compared with.
    Untyped(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Exact(i64),
    Approximate(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Value<'_> {
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    pub fn boolean(&self) -> Option<bool> {
        match *self {
            Self::Boolean(truth) => Some(truth),
            Self::Untyped(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Untyped(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<Number> {
        match *self {
            Self::Number(number) => Some(number),
            Self::Untyped(text) => text.parse().map(Number::Exact).ok().or_else(|| {
                text.parse().ok().filter(|it: &f64| it.is_finite()).map(Number::Approximate)
            }),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Untyped(text) => Some(text),
            _ => None,
        }
    }

    /// Puts a string to `test`. Null gives unknown, and any other type false.
    pub fn test_text(&self, test: impl FnOnce(&str) -> bool) -> Option<bool> {
        (!matches!(self, Self::Null)).then(|| self.text().is_some_and(test))
    }
}

impl Number {
    fn approximate(self) -> f64 {
        match self {
            Self::Exact(number) => number as f64,
            Self::Approximate(number) => number,
        }
    }

    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Exact(left), Self::Exact(right)) => Some(left.cmp(&right)),
            _ => self.approximate().partial_cmp(&other.approximate()),
        }
    }
}

impl Relation {
    fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Unequal)
    }

    /// Unknown if either is null, and false if they are of unlike types.
    pub fn holds(self, left: &Value<'_>, right: &Value<'_>) -> Option<bool> {
        if matches!(left, Value::Null) || matches!(right, Value::Null) {
            return None;
        }
        if self.is_equality() {
            let texts = left.text().zip(right.text()).map(|(left, right)| left == right);
            if let Some(is_equal) = texts.or_else(|| Some(left.boolean()? == right.boolean()?)) {
                return Some(is_equal == (self == Self::Equal));
            }
        }
        let Some((left, right)) = left.number().zip(right.number()) else { return Some(false) };
        Some(left.order(right).map_or(self == Self::Unequal, |order| match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }))
    }
}

impl Arithmetic {
    /// `None` where whole numbers have no result: on overflow, and on division by zero.
    pub fn apply(self, left: Number, right: Number) -> Option<Number> {
        if let (Number::Exact(left), Number::Exact(right)) = (left, right) {
            let result = match self {
                Self::Add => left.checked_add(right),
                Self::Subtract => left.checked_sub(right),
                Self::Multiply => left.checked_mul(right),
                Self::Divide => left.checked_div(right),
            };
            return result.map(Number::Exact);
        }
        let (left, right) = (left.approximate(), right.approximate());
        Some(Number::Approximate(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        }))
    }
}

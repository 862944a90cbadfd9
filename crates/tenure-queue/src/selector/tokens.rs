//! The words of a selector: Java's identifiers and numbers, and SQL's strings and operators.

use super::value::{Number, Value};
use super::{SelectorError, refuse};

const KEYWORDS: [&str; 9] = ["AND", "BETWEEN", "ESCAPE", "IN", "IS", "LIKE", "NOT", "NULL", "OR"];
const SIGNS: [&str; 13] = ["<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", ","];

pub struct Token<'a> {
    pub text: &'a str,
    pub kind: Kind,
}

pub enum Kind {
    /// A keyword or a sign.
    Grammar,
    Identifier,
    Literal(Value<'static>),
    /// 2⁶³, which is a number only after a minus.
    LeastMagnitude,
}

pub fn read(mut rest: &str) -> Result<Vec<Token<'_>>, SelectorError> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else { return Ok(tokens) };
        let token = if first == '\'' {
            string(rest)?
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|it: char| it.is_ascii_digit())
        {
            number(rest)?
        } else if is_in_word(first) {
            word(rest)
        } else if let Some(text) = SIGNS.into_iter().find(|sign| rest.starts_with(sign)) {
            Token { text, kind: Kind::Grammar }
        } else {
            let hint = match first {
                '!' => "; write <> for \"not equal\"",
                '"' => "; a string is in single quotes",
                _ => "",
            };
            return refuse(format!("{first:?} has no meaning in a selector{hint}"));
        };
        rest = &rest[token.text.len()..];
        tokens.push(token);
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '¢'..='¥' | '₠'..='⃀')
}

fn word(rest: &str) -> Token<'_> {
    let text = &rest[..rest.find(|it| !is_in_word(it)).unwrap_or(rest.len())];
    let is = |word: &str| word.eq_ignore_ascii_case(text);
    let kind = if KEYWORDS.into_iter().any(is) {
        Kind::Grammar
    } else if is("TRUE") || is("FALSE") {
        Kind::Literal(Value::Boolean(is("TRUE")))
    } else {
        Kind::Identifier
    };
    Token { text, kind }
}

fn string(rest: &str) -> Result<Token<'_>, SelectorError> {
    let mut end = 0;
    // A doubled quote reads as one string directly after another.
    while rest[end..].starts_with('\'') {
        let Some(length) = rest[end + 1..].find('\'') else {
            return refuse("a string has no closing quote");
        };
        end += length + 2;
    }
    let value = Value::Text(rest[1..end - 1].replace("''", "'").into());
    Ok(Token { text: &rest[..end], kind: Kind::Literal(value) })
}

fn number(rest: &str) -> Result<Token<'_>, SelectorError> {
    let is_hexadecimal = rest.starts_with("0x") || rest.starts_with("0X");
    let ends = |&(at, character): &(usize, char)| match character {
        '+' | '-' => is_hexadecimal || !rest[..at].ends_with(['e', 'E']),
        _ => character != '.' && !is_in_word(character),
    };
    let text = &rest[..rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at)];
    match number_of(&text.to_ascii_lowercase().replace('_', "")) {
        Some(kind) => Ok(Token { text, kind }),
        None => refuse(format!("{text} is not a number in the range of a long or a double")),
    }
}

fn number_of(text: &str) -> Option<Kind> {
    let whole = text.strip_suffix('l').unwrap_or(text);
    let bits = |digits, radix| u64::from_str_radix(digits, radix).ok().map(u64::cast_signed);
    let number = if let Some(digits) = whole.strip_prefix("0x") {
        Number::Exact(bits(digits, 16)?)
    } else if let Some(digits) = whole.strip_prefix("0b") {
        Number::Exact(bits(digits, 2)?)
    } else if !whole.bytes().all(|byte| byte.is_ascii_digit()) {
        let approximate = match text.strip_suffix('f') {
            Some(single) => single.parse::<f32>().ok()?.into(),
            None => text.strip_suffix('d').unwrap_or(text).parse::<f64>().ok()?,
        };
        Number::Approximate(Some(approximate).filter(|it| it.is_finite())?)
    } else if whole.starts_with('0') {
        Number::Exact(bits(whole, 8)?)
    } else if whole.parse() == Ok(i64::MIN.unsigned_abs()) {
        return Some(Kind::LeastMagnitude);
    } else {
        Number::Exact(whole.parse().ok()?)
    };
    Some(Kind::Literal(Value::Number(number)))
}

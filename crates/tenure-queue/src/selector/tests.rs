use proptest::prelude::*;

use super::*;
use crate::Attributes;

const TYPED: &[(&str, &str)] = &[
    (
        "JMS_TenureTypes",
        "n=int,big=long,price=double,ratio=float,on=boolean,off=boolean,nan=double",
    ),
    ("n", "7"),
    ("big", "9007199254740993"),
    ("price", "2.5"),
    ("ratio", "0.1"),
    ("on", "true"),
    ("off", "false"),
    ("nan", "NaN"),
    ("digits", "7"),
    ("name", "it's 50%_größe"),
    ("order", "first"),
    ("größe", "L"),
    ("type", "own"),
];

fn message(attributes: Attributes<'_>, headers: &[(&str, &str)]) -> Message {
    Message::new(attributes, headers.iter().copied(), b"").unwrap()
}

fn truth(text: &str, message: &Message) -> Option<bool> {
    let id = Some("7-3-4-0".parse().unwrap());
    let selector = Selector::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    let candidate = Candidate { message, id, stored_at: 1000, count: 2 };
    let truth = selector.0.truth(&candidate);
    assert_eq!(selector.matches(&candidate), truth == Some(true));
    truth
}

/// Each of `selectors` is on a line, or follows a semicolon.
#[track_caller]
fn expect(headers: &[(&str, &str)], expected: Option<bool>, selectors: &str) {
    let message = message(Attributes::default(), headers);
    for text in selectors.split([';', '\n']) {
        assert_eq!(truth(text, &message), expected, "{text}");
    }
}

fn cause(text: &str) -> String {
    Selector::parse(text).expect_err(text).0
}

#[test]
fn logic_has_three_values() {
    let values = [("on", Some(true)), ("off", Some(false)), ("missing", None)];
    let (yes, no) = (Some(true), Some(false));
    let and = [[yes, no, None], [no, no, no], [None, no, None]];
    let or = [[yes, yes, yes], [yes, no, None], [yes, None, None]];
    for (row, (left, value)) in values.into_iter().enumerate() {
        expect(TYPED, value.map(|it| !it), &format!("NOT {left}"));
        for (column, (right, _)) in values.into_iter().enumerate() {
            expect(TYPED, and[row][column], &format!("{left} AND {right}"));
            expect(TYPED, or[row][column], &format!("{left} or {right}"));
        }
    }
}

#[test]
fn a_missing_property_is_unknown_except_to_is_null() {
    let unknown = "x = 1; x <> 1; x = x; x + 1 > 0; -x < 0; x IN ('a'); x NOT IN ('a'); N = 7
        x LIKE '%'; x NOT LIKE '%'; x BETWEEN 1 AND 2; x NOT BETWEEN 1 AND 2; n BETWEEN 1 AND x";
    expect(TYPED, None, unknown);
    expect(TYPED, Some(true), "x IS NULL; n is not null; n NOT BETWEEN 8 AND x; ; \t");
    expect(TYPED, Some(false), "x IS NOT NULL; n IS NULL; n BETWEEN 8 AND x");
}

#[test]
fn operators_bind_as_in_sql() {
    let selectors = "NOT n = 8; on OR on AND off; NOT (NOT off AND off); 1 + 2 * 3 = n
        (1 + 2) * 3 = 9; 10 - 2 - 1 = n; 28 / 2 / 2 = n; - -n = +7; n--1 = 8; NOT x IS NOT NULL
        n BETWEEN n - 1 AND price * 3 AND on; (n > 1) = TRUE; NOT order LIKE 'x%'";
    expect(TYPED, Some(true), selectors);
}

#[test]
fn numbers_are_written_and_promoted_as_in_java() {
    let selectors = "n = 7L; n = 7.; n = .7e1; n = 70E-1; n = 7d; n = 0x7; 010 = 8; 0b11 = 3
        1_000 = 1000; 0xE+1 = 15; 0xFFFFFFFFFFFFFFFFL = -1; n / 2 = 3; n / 2.0 = 3.5; 0 = 0.0
        price * 2 = 5; big > 9007199254740992; big = 9007199254740992.0; ratio = 0.1f
        ratio <> 0.1; -9223372036854775808 < -9223372036854775807; n / 0.0 > big; nan <> nan
        n >= 7; n <= 7; n BETWEEN 7 AND 7";
    expect(TYPED, Some(true), selectors);
    expect(TYPED, Some(false), "nan = nan; nan >= 0; n < 7; n > 7; n NOT BETWEEN 7 AND 7");
    expect(TYPED, None, "n / 0 = 0; big * big > 0; -9223372036854775808 / -1 > 0; name + 1 > 0");
}

#[test]
fn unlike_types_never_compare() {
    let selectors = "digits = 7; digits <> 7; digits > 1; n = '7'; n <> '7'; on = 1; on = 'true'
        n IN ('7'); n LIKE '7'; order > name; order < name; on > off; 1 = 'a'";
    expect(TYPED, Some(false), selectors);
    expect(TYPED, Some(true), "digits = '7'; on = TRUE; on <> off; order <> 'First'; größe = 'L'");
}

#[test]
fn an_untyped_header_is_read_as_what_it_is_compared_with() {
    let headers = &[("n", "7"), ("padded", "07"), ("price", "2.5"), ("on", "True"), ("s", "inf")];
    let selectors = "n = 7; n = '7'; n > price; price * 2 = 5; padded = 7; n <> padded; on
        on = TRUE; on = 'True'; n IN ('7'); n LIKE '_'; n BETWEEN 1 AND 10";
    expect(headers, Some(true), selectors);
    expect(headers, Some(false), "s > 0; s <> 0; s = TRUE; padded = '7'");
}

#[test]
fn like_and_in_test_strings() {
    let selectors = r"name LIKE 'it''s%'; name LIKE '%gr__e'; name LIKE '%50\%\_%' ESCAPE '\'
        order LIKE 'ffir%' ESCAPE 'f'; order NOT LIKE 'f.*'; order LIKE '%%first%%'
        order IN ('last', 'first'); order NOT IN ('First', ''); order NOT LIKE ''";
    expect(TYPED, Some(true), selectors);
    expect(
        TYPED,
        Some(false),
        "order LIKE 'FIRST'; order LIKE 'first_'; order LIKE 'f!%' ESCAPE '!'",
    );
}

#[test]
fn a_pattern_that_would_backtrack_is_matched_in_one_pass() {
    let long = "a".repeat(60_000);
    expect(&[("s", &long)], Some(false), &format!("s LIKE '{}%b'", "%a".repeat(254)));
    expect(&[("s", &long)], Some(true), &format!("s LIKE '{}'", "%a".repeat(255)));
}

#[test]
fn header_fields_are_read() {
    let defaults = "JMSDeliveryMode = 'PERSISTENT'; JMSPriority = 4; JMSTimestamp = 1000
        JMSMessageID = 'ID:7-3-4-0'; JMSCorrelationID IS NULL; JMSType IS NULL; JMSExpiration = 0
        JMSXGroupID IS NULL; JMSXDeliveryCount = 2; type = 'own'";
    expect(TYPED, Some(true), defaults);
    let sheltered = [("JMS_TenureTypes", "priority=int"), ("JMS_Tenure_priority", "70")];
    expect(&sheltered, Some(true), "priority = 70 AND JMSPriority = 4");
    expect(&[("type", "car")], Some(true), "JMSType = 'car'; type = 'car'");
    let priority = 9.try_into().unwrap();
    let attributes = Attributes { persistent: false, priority, expires: Some(5), key: Some("k") };
    let headers = [
        ("JMSMessageID", "ID:x"),
        ("JMSTimestamp", "3"),
        ("correlation-id", "c"),
        ("JMSType", "t"),
    ];
    let given = "JMSDeliveryMode = 'NON_PERSISTENT' AND JMSPriority = 9 AND JMSTimestamp = 3
        AND JMSMessageID = 'ID:x' AND JMSCorrelationID = 'c' AND JMSType = 't'
        AND JMSExpiration = 5 AND JMSXGroupID = 'k'";
    assert_eq!(truth(given, &message(attributes, &headers)), Some(true));
}

#[test]
fn what_is_outside_the_grammar_is_refused_with_its_cause() {
    for (text, expected) in [
        ("a != 1", "write <>"),
        ("a = \"x\"", "single quotes"),
        ("a % 2 = 0", "'%' has no meaning"),
        ("a.b = 1", "'.' has no meaning"),
        ("a = 1; DROP TABLE t", "';' has no meaning"),
        ("a = 'x", "no closing quote"),
        ("a = 'x''", "no closing quote"),
        ("a == 1", "= is out of place"),
        ("a = 1 LIMIT 1", "LIMIT is out of place"),
        ("lower(a) = 'x'", "( is out of place"),
        ("a = 1) OR (b = 2", ") is out of place"),
        ("a = 1 AND", "ends too soon"),
        ("(a = 1", "ends too soon"),
        ("a, b", "not one condition"),
        ("*", "not one condition"),
        ("(a, b) = (1, 2)", "a list or a keyword"),
        ("like = 1", "a list or a keyword"),
        ("a + 1", "a number where a condition belongs"),
        ("a AND 'x'", "a string where a condition belongs"),
        ("a > 'x'", "a string where a number belongs"),
        ("a BETWEEN 'a' AND 'b'", "a string where a number belongs"),
        ("1 < a < 3", "a condition where a number belongs"),
        ("a = NULL", "IS NULL"),
        ("a NOT NULL", "IS NULL"),
        ("a IS TRUE", "IS is followed only"),
        ("a + 1 IS NULL", "only an identifier"),
        ("a IN (1, 2)", "IN takes only strings"),
        ("a IN ()", "empty"),
        ("a LIKE b", "LIKE takes only strings"),
        ("a LIKE 'x' ESCAPE 'ab'", "one character"),
        ("a LIKE 'x!' ESCAPE '!'", "escape character"),
        ("a = 9223372036854775808", "too large"),
        ("a = 9223372036854775809", "not a number"),
        ("a = 1e999", "not a number"),
        ("a = 08", "not a number"),
        ("a = 1x", "not a number"),
    ] {
        assert!(cause(text).contains(expected), "{text}: {}", cause(text));
    }
}

#[test]
fn length_and_nesting_are_limited_within_a_small_stack() {
    let checks = || {
        let nested = |depth| format!("{}on{}", "(".repeat(depth), ")".repeat(depth));
        expect(TYPED, Some(true), &nested(SELECTOR_DEPTH));
        expect(TYPED, Some(true), &format!("{}on", "NOT ".repeat(SELECTOR_DEPTH)));
        expect(TYPED, Some(true), &format!("{}0 > 0", "1+".repeat(SELECTOR_DEPTH - 1)));
        expect(TYPED, Some(true), &format!("{}on", "n=1 OR ".repeat(1100)));
        let runs = [("-", 8000), ("NOT ", 2000), ("1+", 4000), ("a=", 4000)];
        let runs = runs.map(|(piece, count)| piece.repeat(count) + "a");
        for text in runs.into_iter().chain([nested(SELECTOR_DEPTH + 1), nested(4000)]) {
            assert!(cause(&text).contains("nested"), "{}", cause(&text));
        }
        assert!(cause(&"(".repeat(SELECTOR_BYTES)).contains("ends too soon"));
        assert!(cause(&" ".repeat(SELECTOR_BYTES + 1)).contains("longer than 8192"));
        assert!(cause(&format!("a LIKE '{}'", "_".repeat(256))).contains("longer than 255"));
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(checks).unwrap().join().unwrap();
}

fn is_like(text: &[u8], pattern: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'%', rest @ ..] => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        [first, rest @ ..] => {
            text.first().is_some_and(|it| [*it, b'_'].contains(first)) && is_like(&text[1..], rest)
        }
    }
}

const WORDS: &[&str] = &[
    "n", "on", "x", "1", "2.5", "'a'", "TRUE", "NULL", "NOT", "AND", "OR", "IN", "IS", "LIKE",
    "ESCAPE", "BETWEEN", "(", ")", ",", "=", "<>", "<", "+", "-", "*", "/",
];

proptest! {
    #[test]
    fn like_agrees_with_its_definition(text in "[ab]{0,7}", pattern in "[ab%_]{0,6}") {
        let expected = is_like(text.as_bytes(), pattern.as_bytes());
        // The prefix moves the pattern across the boundary between two words of places.
        for prefix in [String::new(), "c".repeat(125)] {
            let selector = format!("s LIKE '{prefix}{pattern}'");
            expect(&[("s", &(prefix + &text))], Some(expected), &selector);
        }
    }

    #[test]
    fn any_text_is_refused_or_has_a_negation(
        words in prop::collection::vec(prop::sample::select(WORDS), 1..8),
        noise in "[0-9a-fxlL._'+é€ -]{1,12}",
    ) {
        let message = message(Attributes::default(), TYPED);
        for text in [words.join(" "), format!("n = {noise}")] {
            if Selector::parse(&text).is_ok() {
                let negation = truth(&format!("NOT ({text})"), &message);
                prop_assert_eq!(negation, truth(&text, &message).map(|it| !it));
            }
        }
    }
}

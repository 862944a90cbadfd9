//! Names.

use tenure_core::{Name, NameError};

use crate::bench::name;

#[test]
fn a_name_is_limited_in_bytes_and_has_no_nul() {
    assert_eq!(Name::new(""), Err(NameError::Empty));
    assert_eq!(Name::new("a\0b"), Err(NameError::Nul));
    assert!(Name::new("é".repeat(256)).is_ok());
    assert_eq!(Name::new("é".repeat(256) + "a"), Err(NameError::TooLong(513)));
}

#[test]
fn names_compare_byte_for_byte() {
    assert_ne!(name("é"), name("e\u{301}"));
    assert_ne!(name("a"), name("a "));
    assert!(name("Z") < name("a"));
}

#[test]
fn display_cannot_forge_a_line_or_drive_a_terminal() {
    let text = "a\n\u{1b}[2J\u{202e}é";
    assert_eq!(name(text).to_string(), r"a\n\u{1b}[2J\u{202e}é");
    assert_eq!(name(text).as_str(), text);
}

#[test]
fn a_stored_name_is_checked_too() {
    assert!(serde_json::from_str::<Name>(r#""""#).is_err());
    assert_eq!(serde_json::from_str::<Name>(r#""a""#).unwrap(), "a");
}

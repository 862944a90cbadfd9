//! Small files that people write by hand.

use std::fs;
use std::path::Path;

use tenure::Store;

use crate::failure::{Failure, Result};

/// The most that is read of a config file, or of a file with a secret.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Points out what a web page or a word processor puts in a line, and the eye passes over.
pub fn pasted_character(line: &str) -> Option<String> {
    line.chars().find_map(|character| {
        let kind = match character {
            '\u{2018}'..='\u{201f}' => "a curly quote",
            '\u{200b}' | '\u{feff}' => "an invisible character",
            _ if character.is_whitespace() && !character.is_ascii() => "an unusual space",
            _ => return None,
        };
        Some(format!("; the line has {kind} (U+{:04X})", u32::from(character)))
    })
}

/// A small text file, without its byte-order mark.
pub fn read(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let is_misplaced_url = name.contains(['@', '=']) && Store::url_may_hold_secret(&name);
    let name = if is_misplaced_url { "a file name that looks like a URL" } else { &name };
    read_unnamed(path).map_err(|cause| Failure::usage(format!("{name}: {cause}")))
}

/// [`read`], for a path that may be a misplaced secret: the error leaves it out.
pub fn read_unnamed(path: &Path) -> Result<String, String> {
    let file = fs::File::open(path).map(|file| std::io::Read::take(file, MAX_FILE_BYTES + 1));
    match file.and_then(std::io::read_to_string) {
        Ok(text) if text.len() as u64 > MAX_FILE_BYTES => Err("it is larger than 1 MiB".into()),
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

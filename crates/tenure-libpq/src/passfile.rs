//! The password file, `~/.pgpass`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use secrecy::{ExposeSecret, SecretSlice};

/// Finds the password for a host, port, database and user. The error says why the file was passed over.
pub(crate) fn look_up(file: &Path, wanted: [&str; 4]) -> Result<Option<SecretSlice<u8>>, String> {
    let ignored =
        |reason: &dyn std::fmt::Display| format!("{} was ignored: {reason}", file.display());
    let metadata = match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| ignored(&error))?,
    };
    if !metadata.is_file() {
        return Err(ignored(&"it is not a plain file"));
    }
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(ignored(&"others have access to it, so run chmod 600 on it"));
    }
    let contents = SecretSlice::from(fs::read(file).map_err(|error| ignored(&error))?);
    Ok(find(contents.expose_secret(), wanted).map(SecretSlice::from))
}

fn find(contents: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let mut lines = contents.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let password = lines.find_map(|line| {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        wanted.iter().try_fold(line, |rest, wanted| {
            let (field, after) = take_field(rest);
            after.filter(|_| rest.starts_with(b"*:") || field == wanted.as_bytes())
        })
    })?;
    Some(take_field(password).0).filter(|password| !password.is_empty())
}

/// Unescapes one field, and returns what follows its colon if it has one.
fn take_field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    let mut bytes = line.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(*bytes.next().unwrap_or(byte)),
            _ => field.push(*byte),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(contents: &str, host: &str) -> Option<String> {
        find(contents.as_bytes(), [host, "5432", "jobs", "app"])
            .map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn the_first_matching_line_wins() {
        let file = "#db:*:*:*:comment\ndb:5433:*:*:port\ndb:*:*:root:user\ndb:5432:jobs:app:right\r\n*:*:*:*:fallback";
        assert_eq!(password(file, "db").unwrap(), "right");
        assert_eq!(password(file, "#db").unwrap(), "fallback");
    }

    #[test]
    fn backslashes_escape_colons_stars_and_themselves() {
        assert_eq!(password(r"\:\:1:*:*:*:a\:b\\c:ignored", "::1").unwrap(), r"a:b\c");
        assert_eq!(password(r"*:*:*:*:ends\", "db").unwrap(), r"ends\");
        assert_eq!(password(r"\*:*:*:*:literal", "db"), None);
    }

    #[test]
    fn short_lines_partial_wildcards_and_empty_passwords_give_nothing() {
        assert_eq!(password("db:5432:jobs:app\nd*:*:*:*:partial", "db"), None);
        assert_eq!(password("db:*:*:*:\n*:*:*:*:later", "db"), None);
    }
}

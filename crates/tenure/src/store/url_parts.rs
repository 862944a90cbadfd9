//! What the URLs of several stores have in common.
//!
//! No message repeats a value: a password with a stray `/` or `?` may have spilled into it.

use std::net::Ipv6Addr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tenure_core::rules::Stored;

use super::misconfigured;

/// A file that an option names. It is read for each connection, so that it can be rotated.
pub struct File {
    option: String,
    /// Absolute, since the working folder may change.
    pub path: PathBuf,
}

impl File {
    pub fn new(option: &str, path: &str) -> Stored<Self> {
        let path = std::path::absolute(path);
        let path = path.map_err(|error| misconfigured(format!("{option}: {error}")))?;
        Ok(Self { option: option.to_owned(), path })
    }

    pub fn read(&self) -> Stored<Vec<u8>> {
        std::fs::read(&self.path).map_err(|error| self.unreadable(error))
    }

    /// The first line, without the byte order mark that an editor may have left.
    pub fn read_password(&self) -> Stored<String> {
        let text =
            String::from_utf8(self.read()?).map_err(|_| self.unreadable("it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().to_owned())
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> crate::StoreError {
        misconfigured(format!("cannot read {} {}: {cause}", self.option, self.path.display()))
    }
}

pub fn decode(text: &str) -> Stored<String> {
    let text = percent_decode_str(text).decode_utf8().map(String::from);
    text.map_err(|_| misconfigured("the store's URL is not UTF-8 once it is decoded"))
}

/// Reads `NAME` or `[ADDRESS]`, with `:PORT` or without. An address keeps its brackets.
pub fn host_and_port(text: &str, usual_port: u16) -> Option<(&str, u16)> {
    let text = text.trim();
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)?),
        None => (text, usual_port),
    };
    let is_valid = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(zoned) => zoned.split('%').next()?.parse::<Ipv6Addr>().is_ok(),
        None => host.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it)),
    };
    (is_valid && !host.is_empty()).then_some((host, port))
}

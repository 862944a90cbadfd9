//! A run's output as the mail that cron would send.

use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use tenure::Escaped;
use tenure::cron::Run;

use super::Entry;
use crate::supervise::Output;

/// How much of the end of the output a mail has.
pub const BODY_BYTES: usize = 256 << 10;
/// Keeps each header within the 998 bytes of a line.
const HEADER_BYTES: usize = 900;

/// Where it is on this host, if it is.
pub fn sendmail() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin", "/usr/lib"].map(PathBuf::from));
    folders.map(|folder| folder.join("sendmail")).find(|it| it.is_absolute() && it.is_file())
}

/// Refuses a value of the variable `name` that would be more than one header, or an option.
pub fn check(name: &str, value: &str) -> Result<(), String> {
    let is_plain = value.chars().all(|it| it == ' ' || it.is_ascii_graphic());
    if !is_plain || value.len() > HEADER_BYTES {
        return Err(format!("{name} is at most {HEADER_BYTES} printable ASCII characters"));
    }
    let is_address = |address: &str| {
        address.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && address.chars().all(|it| it.is_ascii_alphanumeric() || "@!%-._+='".contains(it))
    };
    match name {
        _ if value.is_empty() => Ok(()),
        "MAILTO" if !value.split(',').map(str::trim).all(is_address) => {
            Err("MAILTO is a list of plain addresses, with commas between them".into())
        }
        "MAILFROM" if !is_address(value) => Err("MAILFROM is one plain address".into()),
        _ => Ok(()),
    }
}

pub fn is_wanted(entry: &Entry) -> bool {
    entry.variables.get("MAILTO") != Some("")
}

pub fn command(sendmail: &Path, entry: &Entry) -> Vec<std::ffi::OsString> {
    let from = variable(entry, "MAILFROM").into_iter().flat_map(|from| ["-f", from]);
    let options = ["-i", "-t"].into_iter().chain(from);
    [sendmail.into()].into_iter().chain(options.map(Into::into)).collect()
}

/// The message about a `run` as `user`.
pub fn message(entry: &Entry, run: &Run, user: &str, output: &Output) -> String {
    let (node, job) = (run.node().as_str(), run.job().as_str());
    let headers = [
        ("From", variable(entry, "MAILFROM").map_or(format!("{user} (Cron Daemon)"), Into::into)),
        ("To", variable(entry, "MAILTO").unwrap_or(user).into()),
        ("Subject", format!("Cron <{user}@{node}> {}", entry.command)),
        ("Auto-Submitted", "auto-generated".into()),
        ("MIME-Version", "1.0".into()),
        (
            "Content-Type",
            variable(entry, "CONTENT_TYPE").unwrap_or("text/plain; charset=UTF-8").into(),
        ),
        ("Content-Transfer-Encoding", "8bit".into()),
        ("X-Tenure-Job", job.into()),
        ("X-Tenure-Scheduled", run.scheduled().to_string()),
    ];
    let mut text = String::new();
    for (name, value) in headers {
        let value = Escaped(&value).to_string();
        _ = writeln!(text, "{name}: {}", &value[..value.floor_char_boundary(HEADER_BYTES)]);
    }
    if output.left_out > 0 {
        _ = write!(text, "\n[the first {} bytes are left out]", output.left_out);
    }
    text + "\n" + &output.text
}

fn variable<'a>(entry: &'a Entry, name: &str) -> Option<&'a str> {
    entry.variables.get(name).filter(|value| !value.is_empty())
}

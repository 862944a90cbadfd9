//! A false wall clock for a server, which libfaketime reads from a file in the server's folder.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::process::write_server_file;

const FILE: &str = "clock";

pub(crate) fn is_false(folder: &Path) -> bool {
    folder.join(FILE).exists()
}

pub(crate) fn set(folder: &Path, offset: i32) -> Result<()> {
    // Renamed into place, so that the server never reads half of it.
    let draft = folder.join("next-clock");
    write_server_file(&draft, &format!("{offset:+}\n"))?;
    Ok(fs::rename(draft, folder.join(FILE))?)
}

/// The server's environment, as arguments for `env`.
pub(crate) fn variables(folder: &Path) -> Vec<String> {
    if !is_false(folder) {
        return Vec::new();
    }
    vec![
        // The loader expands $LIB.
        "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1".to_owned(),
        format!("FAKETIME_TIMESTAMP_FILE={}", folder.join(FILE).display()),
        "FAKETIME_NO_CACHE=1".to_owned(),
        "FAKETIME_DONT_FAKE_MONOTONIC=1".to_owned(),
    ]
}

//! Results on stdout.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::failure::{self, Failure, Result};

pub fn line(text: impl Display) -> Result<()> {
    io::stdout().write_all(format!("{text}\n").as_bytes()).map_err(failure)
}

/// A closed pipe ends the program quietly, as SIGPIPE would.
pub fn failure(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Failure::silent(failure::of_signal(libc::SIGPIPE)),
        _ => Failure::new(failure::OTHER, format!("cannot write to stdout: {error}")),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string(value).map_err(io::Error::from)?)
}

/// A state or a policy, as JSON spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = Table::new();
    let dash = |cell: String| if cell.is_empty() { "-".to_owned() } else { cell };
    let rows = rows.into_iter().map(|row| row.map(dash));
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt())
}

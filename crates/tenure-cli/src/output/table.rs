//! Tables that lose nothing. In a pipe each row is one line. In a terminal that is too narrow,
//! empty columns are left out, one column wraps, and those after it go beneath their row.

use std::io;

use clap::builder::styling::{AnsiColor, Style};
use tenure::Escaped;
use textwrap::core::display_width;

use super::{is_terminal, line, prose, style_on, width, wrapping};
use crate::failure::Result;

const GAP: usize = 2;
/// Narrower text is harder to read than a line beneath the row.
const NARROWEST_WRAP: usize = 24;

struct Column<'a> {
    title: &'a str,
    cells: Vec<String>,
    width: usize,
}

/// Cells are escaped here.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut columns = header.map(|title| Column { title, cells: Vec::new(), width: title.len() });
    for row in rows {
        for (column, cell) in columns.iter_mut().zip(row) {
            let cell = Escaped(&cell).to_string();
            column.width = column.width.max(display_width(&cell));
            column.cells.push(cell);
        }
    }
    let is_coloured = !style_on(&io::stdout(), Style::new().bold()).is_plain();
    line(lines(columns.into(), width().unwrap_or(usize::MAX), is_coloured).join("\n"))
}

/// A [`table`] that may have no rows. A person then gets `advice`, and a program the header.
pub fn listing<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    advice: &str,
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() && is_terminal() { prose(advice) } else { table(header, rows) }
}

fn lines(columns: Vec<Column<'_>>, width: usize, is_coloured: bool) -> Vec<String> {
    let (beside, beneath) = arrange(columns, width);
    let paint = |text: &str, style: Style| match is_coloured {
        true => format!("{style}{text}{style:#}"),
        false => text.to_owned(),
    };
    let titles = beside.iter().map(|it| paint(it.title, Style::new().bold()));
    let mut lines = vec![join(&beside, titles)];
    for row in 0..beside[0].cells.len() {
        let parts: Vec<_> = beside.iter().map(|column| column.parts(row)).collect();
        for number in 0..parts.iter().map(Vec::len).max().unwrap_or_default() {
            let cells = beside.iter().zip(&parts).map(|(column, parts)| {
                parts.get(number).map_or(String::new(), |it| paint(it, style_of(column.title, it)))
            });
            lines.push(join(&beside, cells));
        }
        let labelled = |Column { title, cells, .. }: &Column<'_>| {
            let label = paint(&format!("{}:", title.to_lowercase()), Style::new().dimmed());
            format!("{label} {}", paint(&cells[row], style_of(title, &cells[row])))
        };
        let rest: Vec<_> =
            beneath.iter().filter(|it| !it.cells[row].is_empty()).map(labelled).collect();
        if !rest.is_empty() {
            let indented = wrapping(width).initial_indent("  ").subsequent_indent("  ");
            lines.push(textwrap::fill(&rest.join("  "), indented));
        }
    }
    lines
}

/// The columns that stand side by side, of which there is at least one, and the rest.
fn arrange(mut columns: Vec<Column<'_>>, width: usize) -> (Vec<Column<'_>>, Vec<Column<'_>>) {
    let needed = columns.iter().map(|column| column.width + GAP).sum::<usize>() - GAP;
    if needed > width && columns[0].cells.iter().any(|cell| !cell.is_empty()) {
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
    }
    let (mut room, mut count) = (width, 0);
    for column in &mut columns {
        if column.width > room && count > 0 {
            let words = column.cells.iter().flat_map(|cell| cell.split(' '));
            if room < words.map(display_width).fold(NARROWEST_WRAP, usize::max) {
                break;
            }
        }
        column.width = column.width.min(room);
        room = room.saturating_sub(column.width + GAP);
        count += 1;
    }
    let beneath = columns.split_off(count);
    (columns, beneath)
}

impl Column<'_> {
    /// The lines of one cell.
    fn parts(&self, row: usize) -> Vec<String> {
        match self.cells[row].as_str() {
            "" => vec!["-".to_owned()],
            cell => {
                textwrap::wrap(cell, wrapping(self.width)).into_iter().map(Into::into).collect()
            }
        }
    }
}

fn join(columns: &[Column<'_>], cells: impl Iterator<Item = String>) -> String {
    let padded = columns.iter().zip(cells).map(|(column, cell)| {
        let padding = (column.width + GAP).saturating_sub(display_width(&cell));
        cell + &" ".repeat(padding)
    });
    padded.collect::<String>().trim_end_matches(' ').to_owned()
}

/// Green is well, yellow passes or was asked for, and red needs a look.
fn style_of(title: &str, cell: &str) -> Style {
    match cell {
        _ if !["STATE", "OUTCOME", "RESULT"].contains(&title) => Style::new(),
        "active" | "held" | "running" | "succeeded" | "ok" => AnsiColor::Green.on_default(),
        "starting" | "restarting" | "stopping" | "stopped" | "draining" | "drained" | "leaving"
        | "unconfirmed" | "waiting" | "paused" | "skipped" | "cancelled" | "warning" => {
            AnsiColor::Yellow.on_default()
        }
        "down" | "failed" | "timed_out" | "unknown" | "unplaced" | "missed" | "problem" => {
            AnsiColor::Red.on_default()
        }
        _ if cell.ends_with("overdue") => AnsiColor::Red.on_default(),
        _ => Style::new(),
    }
}

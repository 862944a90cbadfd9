//! The latest figures of each row, a file for each, so that partial runs add up to one table.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::chart;
use super::report::{self, Figure};
use super::rows::Row;

#[derive(Deserialize, Serialize)]
pub struct Measured {
    pub machine: String,
    /// The load average when the row began.
    pub load: String,
    pub figures: Vec<Figure>,
}

pub struct Results {
    folder: PathBuf,
    chart: PathBuf,
}

impl Results {
    /// Only a full-sized run into the usual folder draws the manual's chart.
    pub fn open(folder: Option<&Path>, small: bool) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
        let apart = folder.map(Path::to_owned).or(small.then(|| root.join("target/bench-small")));
        let chart = apart.clone().unwrap_or(root.join("docs")).join("performance.svg");
        let folder = apart.unwrap_or(root.join("target/bench"));
        fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
        Ok(Self { folder, chart })
    }

    pub fn keep(&self, row: Row, measured: &Measured) -> Result<()> {
        Ok(fs::write(self.file(row), serde_json::to_vec_pretty(measured)?)?)
    }

    /// Writes the table and the chart of all that is kept, and returns their paths.
    pub fn publish(&self) -> Result<[PathBuf; 2]> {
        let (mut machines, mut loads, mut figures) = (BTreeSet::new(), Vec::new(), Vec::new());
        for &row in Row::value_variants().iter().filter(|&&row| self.file(row).exists()) {
            let measured: Measured = serde_json::from_slice(&fs::read(self.file(row))?)
                .with_context(|| self.file(row).display().to_string())?;
            if !measured.machine.is_empty() {
                machines.insert(measured.machine);
                loads.push(format!("{} {}", row.name(), measured.load));
            }
            figures.extend(measured.figures);
        }
        let (machines, loads) = (Vec::from_iter(machines).join("\n"), loads.join(", "));
        let (table, lines) = (self.folder.join("table.md"), report::table(&figures));
        fs::write(&table, format!("{machines}\n\n{lines}\n\nLoad before each row: {loads}.\n"))?;
        fs::write(&self.chart, chart::draw(&figures))?;
        Ok([table, self.chart.clone()])
    }

    fn file(&self, row: Row) -> PathBuf {
        self.folder.join(row.name()).with_extension("json")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partial_runs_add_up_in_the_order_of_the_rows_and_the_latest_counts() -> Result<()> {
        let folder = tempfile::tempdir()?;
        for (row, text) in [(Row::Jms, "old"), (Row::Takeover, "first"), (Row::Jms, "new")] {
            let figures = vec![Figure::new(row.name(), text)];
            let measured = Measured { machine: "m".into(), load: "0".into(), figures };
            Results::open(Some(folder.path()), false)?.keep(row, &measured)?;
        }
        let [table, chart] = Results::open(Some(folder.path()), false)?.publish()?;
        let table = fs::read_to_string(table)?;
        assert!(table.contains("| takeover | first |  |  |  |  |\n| jms | new |"), "{table}");
        assert!(!table.contains("| old |") && chart.starts_with(folder.path()));
        Ok(())
    }
}

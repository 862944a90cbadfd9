//! `completions` and `man`.

use std::path::Path;
use std::{fs, io};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::args::{Cli, help};
use crate::failure::{self, Failure, Result};
use crate::{log, output};

pub fn completions(shell: Shell) -> Result<u8> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenure", &mut script);
    // With two colons, zsh would offer no option after the name in `lock NAME --wait 5 -- CMD`.
    let script = String::from_utf8_lossy(&script).replace("\n'*::", "\n'*:");
    output::line(script.trim_end()).and(Ok(failure::DONE))
}

pub fn man(folder: &Path) -> Result<u8> {
    let mut tenure = Cli::command().disable_help_subcommand(true);
    tenure.build();
    let count = fs::create_dir_all(folder).and_then(|()| write_pages(&tenure, folder));
    let count = count.map_err(|error| {
        Failure::usage(format!(
            "cannot write to {}: {error}; name another folder",
            folder.display()
        ))
    })?;
    log::info(format!("wrote {count} pages to {}", folder.display()));
    Ok(failure::DONE)
}

/// Returns how many there are, for `command` and all below it.
fn write_pages(command: &Command, folder: &Path) -> io::Result<usize> {
    // Unlike the page's own synopsis, the usage line shows where `--` goes.
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let man = Man::new(command.clone().override_usage(usage))
        // An empty date would be left out, and shift the fields after it.
        .date(r#""""#)
        .source(concat!("Tenure ", env!("CARGO_PKG_VERSION")))
        .manual("Tenure Manual");
    // Hyphens would end up inside options and paths. The macros reset them from these registers.
    let mut page = b".nr HY 0\n.ds AD l\n".to_vec();
    man.render(&mut page)?;
    page.extend(closing_sections(command.get_bin_name().unwrap_or("tenure")).to_roff().bytes());
    fs::write(folder.join(man.get_filename()), page)?;
    command.get_subcommands().try_fold(1, |count, it| Ok(count + write_pages(it, folder)?))
}

fn closing_sections(command: &str) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    for line in help::examples(command) {
        match line.strip_prefix("# ") {
            Some(comment) => roff.control("PP", []).text([roman(format!("{comment}:"))]),
            None => {
                roff.control("RS", []).control("nf", []).text([bold(line)]);
                roff.control("fi", []).control("RE", [])
            }
        };
    }
    if command == "tenure" {
        roff.control("SH", ["EXIT STATUS"]);
        for (status, meaning) in help::STATUSES {
            roff.control("TP", []).text([bold(status)]).text([roman(meaning)]);
        }
        roff.control("SH", ["NOTES"]).text([roman(help::DURATIONS)]);
    } else {
        roff.control("SH", ["SEE ALSO"]).text([bold("tenure"), roman("(1)")]);
    }
    roff
}

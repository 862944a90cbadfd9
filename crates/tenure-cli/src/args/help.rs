//! What help and the man pages say beyond the options. It is added only when one of them is asked
//! for, so that no other start pays for it.

use clap::{Command, CommandFactory};

use super::Cli;

/// For each command a heading, and then pairs of a comment and what to type.
const EXAMPLES: &str = include_str!("examples.txt");

pub const DURATIONS: &str = "Durations read 500ms, 10s or 1h30m; a bare number is seconds.";

pub const STATUSES: [(&str, &str); 8] = [
    ("0", "done"),
    ("1", "the answer is no"),
    ("2", "wrong usage, configuration or input"),
    ("69", "the store is unreachable"),
    ("70", "any other failure"),
    ("75", "the lease is busy"),
    ("76", "the lease was lost"),
    ("other", "lock and run exit as their command did"),
];

/// The lines of the examples of `command`, which is spelt like `tenure queue send`.
pub fn examples(command: &str) -> impl Iterator<Item = &'static str> {
    let of_command = |block: &'static str| block.strip_prefix(command)?.strip_prefix(":\n");
    EXAMPLES.split("\n\n").find_map(of_command).unwrap_or_default().lines()
}

/// The command line with all of its help.
pub fn explained() -> Command {
    explain(Cli::command(), "tenure")
}

fn explain(command: Command, path: &str) -> Command {
    let heading = *command.get_styles().get_header();
    let mut text = format!("{heading}Examples:{heading:#}");
    text.extend(examples(path).map(|line| format!("\n  {line}")));
    if path == "tenure" {
        text += &format!("\n\n{heading}Exit status:{heading:#}\n");
        text.extend(STATUSES.map(|(status, meaning)| format!("  {status:5}  {meaning}\n")));
        text += &format!("\n{DURATIONS}");
    }
    command.after_help(text).mut_subcommands(|it| {
        let path = format!("{path} {}", it.get_name());
        explain(it, &path)
    })
}

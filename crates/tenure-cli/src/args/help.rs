//! What help and the man pages say beyond the options. It is added only when one of them is asked
//! for, so that no other start pays for it.

use clap::{Arg, Command, CommandFactory};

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
    let mut tenure = Cli::command();
    tenure.build();
    let is_refused =
        |it: &Arg| ["store", "config", "cluster", "id"].contains(&it.get_id().as_str());
    let hide = |it: Arg| if is_refused(&it) { it.hide(true) } else { it };
    explain(tenure.mut_subcommand("demo", |demo| demo.mut_args(hide)), "tenure")
}

fn explain(command: Command, path: &str) -> Command {
    if command.get_name() == "help" {
        return command;
    }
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::Parser;

    use super::*;

    fn every_command() -> Vec<Command> {
        let mut tenure = Cli::command().disable_help_subcommand(true);
        tenure.build();
        let (mut all, mut next) = (vec![tenure], 0);
        while let Some(command) = all.get(next).cloned() {
            all.extend(command.get_subcommands().cloned());
            next += 1;
        }
        all
    }

    fn path(command: &Command) -> &str {
        command.get_bin_name().unwrap_or("tenure")
    }

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_command_has_a_summary_of_its_own_and_every_option_has_help() {
        let mut summaries = BTreeSet::new();
        for command in every_command() {
            let summary = command.get_about().unwrap().to_string();
            assert!(summaries.insert(summary), "{} shares its summary", path(&command));
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{argument} of {}", path(&command));
            }
        }
    }

    #[test]
    fn every_command_has_examples_that_parse_and_fit_a_narrow_terminal() {
        for command in every_command() {
            let (path, mut count) = (path(&command), 0);
            for line in examples(path) {
                assert!(line.len() <= 58, "help would wrap: {line}");
                if !line.starts_with('#') {
                    let call = line[line.find(path).expect(line)..].split(['|', '>', ')']).next();
                    let words = shlex::split(&call.unwrap().replace("$TENURE_TOKEN", "7"));
                    Cli::try_parse_from(words.unwrap()).unwrap_or_else(|it| panic!("{line}: {it}"));
                    count += 1;
                }
            }
            assert!(count > 0, "{path} has no example");
        }
    }
}

//! `console` blocks: commands, and what they print.

use super::shell::Shell;

/// A reader takes a moment before looking, so these are repeated until they show what the page does.
const LOOKS: [&str; 10] = [
    "curl",
    "tenure cron list",
    "tenure cron runs",
    "tenure events",
    "tenure leases",
    "tenure owner",
    "tenure queue list",
    "tenure queue peek",
    "tenure service list",
    "tenure status",
];

pub fn follow(shell: &mut Shell<'_>, block: &str) {
    let block = block.strip_prefix("$ ").expect("a console block starts with a command");
    for exchange in block.split("\n$ ") {
        let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
        if LOOKS.iter().any(|look| command.starts_with(look)) {
            shell.repeat(command, shown);
        } else {
            shell.expect(command, shown);
        }
    }
}

/// `…` stands for any text. Spacing is ignored, and so are the numbers that differ in each run.
pub fn fits(shown: &str, output: &str) -> bool {
    let (shown, output) = (steady(shown), steady(output));
    let mut parts = shown.split('…').map(str::trim);
    let Some(rest) = output.strip_prefix(parts.next().unwrap()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// A word with five digits or more is a token, a time or an address.
fn steady(text: &str) -> String {
    let varies = |word: &str| word.matches(|it: char| it.is_ascii_digit()).count() >= 5;
    let words = text.split_whitespace().map(|word| if varies(word) { "#" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_what_varies_is_forgiven() {
    assert!(fits("a  leads with 1798763987869535\n", "a leads with 1798763990869161"));
    assert!(fits("a\n…\nd … f\n", "a\nb\nc\nd e f\n"));
    for (shown, output) in [("1 2", "1 3"), ("a", "a b"), ("a … c", "a b"), ("… b … a …", "a b")]
    {
        assert!(!fits(shown, output), "{shown}");
    }
}

//! What is said of a command line that cannot be read.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use tenure::{Escaped, Store};

/// clap's complaint without its usage text, and without repeating a secret or a page of input.
pub fn one_line(mut error: clap::Error) -> String {
    // Its advice to move a mistyped option behind `--` would make it the command.
    error.remove(ContextKind::Suggested);
    let mut text = error.render().to_string();
    let stray_word = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::InvalidArg).is_some_and(|it| !it.to_string().starts_with('-'));
    let advice = match error.kind() {
        _ if !text.contains("-- <CMD>") => "",
        ErrorKind::MissingRequiredArgument if text.contains("  <CMD>") => {
            "; write the lease's name, then --, then the command"
        }
        _ if stray_word => "; put -- before the command",
        _ => "",
    };
    for (_, quoted) in error.context() {
        let ContextValue::String(quoted) = quoted else { continue };
        let shown = match quoted.char_indices().nth(60) {
            _ if Store::url_may_hold_secret(quoted) => "…".to_owned(),
            Some((end, _)) => format!("{}…", Escaped(&quoted[..end])),
            None => Escaped(quoted).to_string(),
        };
        text = text.replace(quoted, &shown);
    }
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said = paragraphs.take_while(|it| !it.starts_with("Usage:") && !it.starts_with("For more"));
    let said: Vec<_> =
        said.map(|it| it.lines().map(str::trim).collect::<Vec<_>>().join(" ")).collect();
    format!("{}{advice} (see --help)", said.join("; "))
}

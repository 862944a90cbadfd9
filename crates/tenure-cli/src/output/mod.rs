//! Results on stdout. A terminal gets them wrapped and coloured, and a pipe gets them plain.

mod table;

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::Style;
use serde::Serialize;
use tenure::Escaped;
use textwrap::{Options, WordSplitter};

pub use self::table::{listing, table};
use crate::failure::{self, Failure, Result};

/// `text` as it is, so it must hold nothing that others wrote, unless that is escaped.
pub fn line(text: impl Display) -> Result<()> {
    io::stdout().write_all(format!("{text}\n").as_bytes()).map_err(failure)
}

/// Sentences for people.
pub fn prose(text: impl Display) -> Result<()> {
    let text = Escaped(&text.to_string()).to_string();
    line(textwrap::fill(&text, wrapping(width().unwrap_or(usize::MAX))))
}

/// A closed pipe ends the program quietly, as SIGPIPE would.
pub fn failure(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Failure::silent(failure::of_signal(libc::SIGPIPE)),
        _ => Failure::new(failure::OTHER, format!("cannot write to stdout: {error}")),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(inert(&serde_json::to_string(value).map_err(io::Error::from)?))
}

/// `value` if JSON is wanted, and else the sentence.
pub fn answer(wants_json: bool, value: &impl Serialize, sentence: impl Display) -> Result<()> {
    if wants_json { json(value) } else { prose(sentence) }
}

/// An [`answer`] that may be no. The sentence is then the failure, and JSON is printed all the same.
pub fn verdict(
    wants_json: bool,
    value: &impl Serialize,
    is_yes: bool,
    sentence: &str,
) -> Result<u8> {
    if is_yes || wants_json {
        answer(wants_json, value, sentence)?;
    }
    if is_yes { Ok(failure::DONE) } else { Err(Failure::new(failure::NO, sentence)) }
}

/// The same JSON, without the control characters that JSON allows and a terminal acts on.
pub fn inert(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for character in json.chars() {
        let mut bytes = [0; 4];
        let text = &*character.encode_utf8(&mut bytes);
        if character < '\x7f' || Escaped(text).to_string() == text {
            inert.push(character);
        } else {
            inert += &format!("\\u{:04x}", u32::from(character));
        }
    }
    inert
}

/// A state or a policy, as JSON spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// Such as `1 job` or `2 jobs`.
pub fn count(number: impl Display, thing: &str) -> String {
    let number = number.to_string();
    format!("{number} {thing}{}", if number == "1" { "" } else { "s" })
}

/// `style` if `stream` is a terminal whose user wants colour, and else none.
pub fn style_on(stream: &impl RawStream, style: Style) -> Style {
    let is_wanted = stream.is_terminal() && AutoStream::choice(stream) != ColorChoice::Never;
    if is_wanted { style } else { Style::new() }
}

pub fn is_terminal() -> bool {
    IsTerminal::is_terminal(&io::stdout())
}

/// The terminal's columns, if stdout is one and knows them.
fn width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|&columns| columns > 0)
}

/// Lines break only at spaces, so that a name or a token can be copied.
fn wrapping(width: usize) -> Options<'static> {
    Options::new(width).word_splitter(WordSplitter::NoHyphenation).break_words(false)
}

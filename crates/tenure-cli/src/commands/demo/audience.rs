//! Whoever follows the demo: a person at a terminal, or a program that must not be kept waiting.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use tokio::sync::mpsc;

use crate::failure::Result;
use crate::output;

pub struct Audience {
    /// It gets the report alone.
    pub wants_json: bool,
    /// Each press of Enter, if a person is there.
    presses: Option<mpsc::Receiver<()>>,
}

impl Audience {
    pub fn new(wants_json: bool) -> Self {
        let is_person = !wants_json && io::stdin().is_terminal() && io::stdout().is_terminal();
        let presses = is_person.then(|| {
            let (pressed, presses) = mpsc::channel(1);
            std::thread::spawn(move || {
                io::stdin().lines().map_while(Result::ok).for_each(|_| _ = pressed.try_send(()));
            });
            presses
        });
        Self { wants_json, presses }
    }

    pub fn is_person(&self) -> bool {
        self.presses.is_some()
    }

    /// A paragraph.
    pub fn tell(&self, text: impl Display) -> Result<()> {
        if self.wants_json { Ok(()) } else { output::prose(text).and_then(|()| output::line("")) }
    }

    /// Something to click or copy, which therefore is never wrapped.
    pub fn offer(&self, text: impl Display) -> Result<()> {
        if self.wants_json { Ok(()) } else { output::line(format!("    {text}\n")) }
    }

    pub fn show<const N: usize>(&self, header: [&str; N], rows: [[String; N]; 3]) -> Result<()> {
        if self.wants_json { Ok(()) } else { output::table(header, rows).and(output::line("")) }
    }

    /// Asks a person for Enter, and waits for it. One that was pressed earlier does not count.
    pub async fn prompt(&mut self, text: impl Display) -> Result<()> {
        if let Some(presses) = &mut self.presses {
            _ = presses.try_recv();
            output::prose(text)?;
            presses.recv().await;
        }
        Ok(())
    }
}

//! Runs the scripts that every client shares.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::program::Program;
use super::server::{Line, Servers};
use super::{MOMENT, PATIENCE};

struct Stage {
    servers: Servers,
    /// The program, while it is in no call.
    program: Option<Program>,
    call: Option<JoinHandle<(Program, String)>>,
}

impl Stage {
    async fn step(&mut self, text: &str) {
        let line = Line::parse(text);
        match line.words[0] {
            "start" => self.program = Some(Program::start(&line, &self.servers)),
            "call" => {
                let (mut program, call) = (self.program.take().unwrap(), line.words[1..].join(" "));
                self.call = Some(tokio::spawn(async move {
                    let outcome = program.call(&call).await;
                    (program, outcome)
                }));
            }
            "returns" | "fails" => {
                let (program, outcome) = self.call.take().unwrap().await.unwrap();
                self.program = Some(program);
                assert_eq!(outcome, text);
            }
            "blocks" => {
                sleep(MOMENT).await;
                assert!(!self.call.as_ref().unwrap().is_finished());
            }
            _ => self.servers.step(&line).await,
        }
    }
}

/// The line at which the script at `path` fails.
async fn failure(path: PathBuf) -> Option<String> {
    let mut stage = Stage { servers: Servers::listen().await, program: None, call: None };
    let script = fs::read_to_string(&path).unwrap();
    for (number, text) in (1..).zip(script.lines()) {
        let step = AssertUnwindSafe(timeout(PATIENCE, stage.step(text))).catch_unwind();
        if !text.is_empty() && !text.starts_with('#') && !matches!(step.await, Ok(Ok(()))) {
            return Some(format!("{}:{number}: {text}", path.display()));
        }
    }
    None
}

#[tokio::test]
async fn the_client_follows_every_script() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../clients/scripts"));
    let paths = folder.unwrap().map(|entry| entry.unwrap().path());
    let scripts = paths.filter(|path| path.extension().is_some_and(|it| it == "script"));
    let outcomes = join_all(scripts.map(failure)).await;
    assert!(!outcomes.is_empty());
    assert_eq!(outcomes.into_iter().flatten().collect::<Vec<_>>(), [""; 0]);
}

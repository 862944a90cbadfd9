//! One reader's shell, which keeps its variables and jobs from block to block.

use std::io::{PipeWriter, Write};
use std::time::{Duration, Instant};

use super::{root, transcript};
use crate::harness::{ISOLATED, Process, Site};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Shell<'a> {
    /// Where in the manual it is, for a failure to name.
    pub place: String,
    site: &'a Site,
    input: PipeWriter,
    commands: usize,
    _bash: Process,
}

impl<'a> Shell<'a> {
    pub fn start(site: &'a Site) -> Self {
        let (stdin, mut input) = std::io::pipe().unwrap();
        let launch = site.program(ISOLATED).arg("bash").without("TENURE_STORE").stdin(stdin);
        let _bash = launch.env("PYTHONPATH", root().join("target/stomp-clients/python")).start();
        writeln!(input, r#"set -e; trap 'echo $? >"$HOME/$step.status"' EXIT"#).unwrap();
        let mut shell = Self { place: "the start".into(), site, input, commands: 0, _bash };
        shell.run("ip link set lo up");
        shell
    }

    /// Every command of the script must succeed.
    pub fn run(&mut self, script: &str) {
        self.expect(script, "");
    }

    /// Runs it once. What it left in the background may print the rest of `shown` later.
    pub fn expect(&mut self, script: &str, shown: &str) {
        let deadline = Instant::now() + PATIENCE;
        let succeeded = self.enter(script, ";");
        while !(succeeded && self.printed(shown)) {
            assert!(succeeded && Instant::now() < deadline, "{}", self.complaint(script, shown));
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Runs it until it succeeds and prints `shown`.
    pub fn repeat(&mut self, script: &str, shown: &str) {
        let deadline = Instant::now() + PATIENCE;
        while !(self.enter(script, "&& :;") && self.printed(shown)) {
            assert!(Instant::now() < deadline, "{}", self.complaint(script, shown));
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    /// Whether the script succeeded. A failure ends the shell, unless `then` starts with `&&`.
    fn enter(&mut self, script: &str, then: &str) -> bool {
        self.commands += 1;
        let step = self.step();
        self.site.write(&format!("{step}.sh"), script);
        let source = r#". "$HOME/$step.sh" >"$HOME/$step.out" 2>&1 </dev/null"#;
        let report = r#"echo $? >"$HOME/$step.status""#;
        writeln!(self.input, "step={step}; {source} {then} {report}").unwrap();
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(status) = self.site.read(&format!("{step}.status")).strip_suffix('\n') {
                return status == "0";
            }
            assert!(Instant::now() < deadline, "{}", self.complaint(script, "its end"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn step(&self) -> String {
        format!(".steps/{}", self.commands)
    }

    /// Without the shell's notices of killed jobs, which come at no fixed moment.
    fn output(&self) -> String {
        let output = self.site.read(&format!("{}.out", self.step()));
        let is_notice = |line: &str| line.contains(": line ") && line.contains(" Killed ");
        output.split_inclusive('\n').filter(|line| !is_notice(line)).collect()
    }

    fn printed(&self, shown: &str) -> bool {
        shown.is_empty() || transcript::fits(shown, &self.output())
    }

    fn complaint(&self, script: &str, shown: &str) -> String {
        let (place, output) = (&self.place, self.output());
        format!("{place}:\n{script}\n--- expected success, and\n{shown}\n--- got\n{output}")
    }
}

//! A page's blocks, marks and prose.

use std::fs;
use std::path::Path;

use super::{RUN, root};

pub struct Page {
    /// Its path in the repository.
    pub name: String,
    /// Each with the number of its first line.
    pub steps: Vec<(usize, Step)>,
    /// The lines outside blocks and marks.
    pub prose: Vec<String>,
}

pub enum Step {
    Block {
        language: String,
        mark: Mark,
        text: String,
    },
    /// A command that the reader does not see.
    First(String),
    /// The same, repeated until it succeeds.
    Until(String),
}

#[derive(Default)]
pub enum Mark {
    #[default]
    None,
    NotRun(String),
    RunBy(String),
}

impl Step {
    pub fn text(&self) -> &str {
        let (Self::Block { text, .. } | Self::First(text) | Self::Until(text)) = self;
        text
    }
}

impl Page {
    pub fn all() -> Vec<Self> {
        let mut names = vec!["README.md".to_owned(), "CHANGELOG.md".to_owned()];
        for folder in ["docs", "examples", "clients/scripts"] {
            collect(Path::new(folder), &mut names);
        }
        let read = |name: &String| fs::read_to_string(root().join(name)).unwrap();
        names.iter().map(|name| Self::parse(name, &read(name))).collect()
    }

    pub fn parse(name: &str, markdown: &str) -> Self {
        let mut page = Self { name: name.to_owned(), steps: Vec::new(), prose: Vec::new() };
        let (mut lines, mut next_mark) = ((1..).zip(markdown.lines()), Mark::None);
        while let Some((number, line)) = lines.next() {
            let comment = line.trim().strip_prefix("<!--").and_then(|it| it.strip_suffix("-->"));
            if let Some(language) = line.trim().strip_prefix("```") {
                let body = lines.by_ref().map(|(_, it)| it).take_while(|it| it.trim() != "```");
                let text = body.flat_map(|line| [line, "\n"]).collect();
                let (language, mark) = (language.to_owned(), std::mem::take(&mut next_mark));
                page.steps.push((number, Step::Block { language, mark, text }));
            } else if let Some(comment) = comment {
                match comment.split_once(':').map(|(key, it)| (key.trim(), it.trim().to_owned())) {
                    Some(("first", command)) => page.steps.push((number, Step::First(command))),
                    Some(("until", command)) => page.steps.push((number, Step::Until(command))),
                    Some(("not run", reason)) => next_mark = Mark::NotRun(reason),
                    Some(("run by", file)) => next_mark = Mark::RunBy(file),
                    _ => panic!("{name}:{number}: no such mark"),
                }
            } else if !line.is_empty() {
                assert!(matches!(next_mark, Mark::None), "{name}:{number}: a mark has no block");
                page.prose.push(line.to_owned());
            }
        }
        page
    }

    pub fn runnable(&self) -> impl Iterator<Item = &(usize, Step)> {
        self.steps.iter().filter(|(_, step)| match step {
            Step::Block { language, mark: Mark::None, .. } => RUN.contains(&language.as_str()),
            Step::Block { .. } => false,
            Step::First(_) | Step::Until(_) => true,
        })
    }
}

fn collect(folder: &Path, names: &mut Vec<String>) {
    for entry in fs::read_dir(root().join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            collect(&path, names);
        } else if path.extension().is_some_and(|it| it == "md") {
            names.push(path.to_str().unwrap().to_owned());
        }
    }
}

//! The README and the manual, run from their Markdown. docs/contributing/README.md has the rules.

mod alerts;
mod links;
mod page;
mod shell;
mod transcript;

use std::path::PathBuf;

use tenure_lab::{Authority, PgBouncer, Postgres, psql};

use self::page::{Mark, Page, Step};
use self::shell::Shell;
use crate::harness::{ISOLATED, Site, by_socket};

/// What a page calls PostgreSQL, and the pooler in front of it.
const DATABASE: &str = "postgres://app@db/jobs";
const POOLER: &str = "postgres://app@pgbouncer:6432/jobs";

/// Blocks of these languages show a result or a notation, and are no commands or code.
const SHOWN: [&str; 3] = ["diff", "json", "text"];
const RUN: [&str; 6] = ["console", "crontab", "python", "sh", "sql", "toml"];

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Why nothing runs this step, if it is a block that something should.
fn neglect(page: &Page, step: &Step) -> Option<String> {
    let Step::Block { language, mark, .. } = step else { return None };
    let names_the_page = |file: &str| {
        std::fs::read_to_string(root().join(file)).is_ok_and(|it| it.contains(&page.name))
    };
    match (mark, language.as_str()) {
        (Mark::NotRun(reason), _) if reason.contains(' ') => None,
        (Mark::NotRun(_), _) => Some("give a reason".into()),
        (Mark::RunBy(file), _) if names_the_page(file) => None,
        (Mark::RunBy(file), _) => Some(format!("{file} does not read this page")),
        (_, "rust" | "rust,no_run") if names_the_page("crates/tenure/src/lib.rs") => None,
        (_, language) if RUN.contains(&language) || SHOWN.contains(&language) => None,
        (_, language) => Some(format!("nothing runs a block of '{language}' here")),
    }
}

fn neglected(page: &Page) -> Vec<String> {
    let blame = |(line, step): &(usize, Step)| {
        Some(format!("{}:{line}: {}", page.name, neglect(page, step)?))
    };
    page.steps.iter().filter_map(blame).collect()
}

#[test]
fn every_block_is_run_or_says_why_not() {
    let found: Vec<_> = Page::all().iter().flat_map(neglected).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_block_that_nothing_runs_is_found() {
    for (above, language, count) in [
        ("", "sh", 0),
        ("<!-- not run: it needs a printer -->", "ini", 0),
        ("", "ini", 1),
        ("", "", 1),
        ("", "rust", 1),
        ("<!-- not run: -->", "sh", 1),
        ("<!-- run by: Cargo.toml -->", "sh", 1),
    ] {
        let page = Page::parse("docs/new.md", &format!("{above}\n```{language}\nx\n```\n"));
        assert_eq!(neglected(&page).len(), count, "{above} {language}");
    }
}

/// `TENURE_TEST_PAGE` picks the pages that have it in their paths.
#[test]
#[ignore = "needs PostgreSQL, PgBouncer, etcd, stomp.py and root: run cargo xtask test"]
fn every_page_does_what_it_says() {
    let postgres = &Postgres::start().unwrap();
    psql(&postgres.admin_url("postgres"), "CREATE ROLE app").unwrap();
    let wanted = std::env::var("TENURE_TEST_PAGE").unwrap_or_default();
    let mut pages = Page::all();
    pages.retain(|page| page.name.contains(&wanted) && page.runnable().next().is_some());
    assert!(!pages.is_empty());
    std::thread::scope(|scope| {
        for page in &pages {
            let thread = std::thread::Builder::new().name(page.name.clone());
            thread.spawn_scoped(scope, move || follow(page, postgres)).unwrap();
        }
    });
}

fn follow(page: &Page, postgres: &Postgres) {
    let needs = |url| page.runnable().any(|(_, step)| step.text().contains(url));
    let database = (needs(DATABASE) || needs(POOLER)).then(|| postgres.fresh_database().unwrap());
    let pooler = database.as_ref().filter(|_| needs(POOLER));
    let pooler = pooler.map(|database| PgBouncer::start(postgres, database, 4).unwrap());
    let direct = database.map(|url| by_socket(&url, postgres.socket_folder()));
    let pooled = pooler.as_ref().map(|it| by_socket(&it.url(), it.socket_folder()));

    let site = Site::sqlite();
    std::os::unix::fs::symlink(root().join("examples"), site.path("examples")).unwrap();
    let mut shell = Shell::start(&site);
    for (line, step) in page.runnable() {
        let text = step.text().replace(DATABASE, direct.as_deref().unwrap_or_default());
        let text = text.replace(POOLER, pooled.as_deref().unwrap_or_default());
        shell.place = format!("{}:{line}", page.name);
        match step {
            Step::First(_) => shell.run(&text),
            Step::Until(_) => shell.repeat(&text, ""),
            Step::Block { language, .. } => run_block(&site, &mut shell, language, &text),
        }
    }
}

fn run_block(site: &Site, shell: &mut Shell<'_>, language: &str, text: &str) {
    let title = text.lines().next().and_then(|line| line.strip_prefix("# "));
    let file = title.filter(|it| it.contains('.') && !it.contains([' ', '/'])).unwrap_or("block");
    site.write(file, text);
    match language {
        "sh" => shell.run(text),
        "console" => transcript::follow(shell, text),
        "crontab" => shell.run(&format!("tenure cron check {file}")),
        "python" => shell.run(&format!("python3 {file}")),
        "sql" => shell.run(&format!(
            r#"tenure lock relay -- sh -c \
            'psql -X "$0" -v ON_ERROR_STOP=1 -v token=$TENURE_TOKEN -f {file}' "$TENURE_STORE""#
        )),
        "toml" => a_node_starts_with(text),
        other => unreachable!("{other} is not run"),
    }
}

/// Makes up the files that the config file names.
fn a_node_starts_with(config: &str) {
    let site = Site::sqlite();
    let authority = Authority::new().unwrap();
    let identity = authority.issue("a", &["a.example.com"]).unwrap();
    for name in config.split('"').filter(|it| !it.contains(['/', ' '])) {
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("crt") => site.write(name, &identity.certificate),
            Some("key") => site.write(name, &identity.key),
            Some("pem") => site.write(name, authority.root_certificate()),
            Some("cron") => site.write(name, "@yearly true\n"),
            Some("password" | "token") => site.write(name, format!("the-secret-in-{name}")),
            _ => {}
        }
    }
    site.write("node.toml", config);
    let serve = "ip link set lo up && exec tenure serve --config node.toml";
    site.program(ISOLATED).words("sh -c").arg(serve).start().logged(" joined");
}

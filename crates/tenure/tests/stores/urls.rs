//! Reading a store's URL. Nothing here is opened unless it leads nowhere, or to the test's own
//! folder or port.

use proptest::prelude::*;
use proptest::sample::select;
use tenure::{Store, StoreErrorKind};
use tenure_lab::Relay;
use tenure_libpq::Target;

use crate::support::*;

/// Passwords start and end with this, so that a leak of either end shows.
const MARK: &str = "Zq9";

const WITH_SECRET: [&str; 13] = [
    "postgres://app:{secret}@{address}/db",
    "  postgresql://app:{secret}@{address}/db?sslmode=disable\n",
    "postgres://{address}/db?password={secret}",
    "postgres://{address}/db?%70assword={secret}",
    "postgres://{address}/db?oauth_client_secret={secret}",
    "host=127.0.0.1 port={port} password={secret}",
    "password = '{secret}' host=127.0.0.1 port={port}",
    "host=127.0.0.1 port={port} scram_client_key={secret}",
    "postgres:app:{secret}@{address}/db",
    "postgress://app:{secret}@{address}/db",
    "jdbc:postgresql://{address}/db?password={secret}",
    "app:{secret}@{address}/db",
    "sqlite://app:{secret}@{address}/db",
];

#[test]
fn no_error_shows_a_password_and_every_url_with_one_is_flagged() {
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::to(unused.local_addr().unwrap()).unwrap();
    relay.refuse(true);
    let address = relay.address().to_string();
    let pieces = select(
        &["a", "é", " ", ":", "@", "/", "://", "?", "&", "=", "'", "\\", "%", "%40", "#", ",", "["]
            [..],
    );
    let cases = (select(&WITH_SECRET[..]), prop::collection::vec(pieces, 0..4));
    check(1500, cases, |(template, pieces)| {
        let url = template
            .replace("{address}", &address)
            .replace("{port}", &relay.address().port().to_string())
            .replace("{secret}", &format!("{MARK}{}{MARK}", pieces.concat()));
        assert!(Store::url_may_hold_secret(&url), "{url}");
        if let Ok(target) = Target::parse(url.trim()) {
            let shown = target.to_string();
            assert!(!shown.contains(MARK) && shown.contains(&address), "{url} leads to {shown}");
        }
        let error = failure(block_on(Store::open(&url)));
        assert!(!format!("{error} {error:?}").contains(MARK), "{url}: {error}");
    });
}

#[test]
fn any_text_that_names_no_store_is_refused_in_one_line() {
    let start =
        select(&["", "postgres:", "postgres://", "host=", "mongodb://", "=", ":", "é:"][..]);
    check(1500, (start, "(?s).{0,12}|[ -~]{0,24}"), |(start, rest)| {
        let url = format!("{start}{rest}");
        if Target::parse(url.trim()).is_ok() && !url.trim().is_empty() || url.contains("sqlite:") {
            return;
        }
        let error = failure(block_on(Store::open(&url)));
        assert_eq!(error.kind(), StoreErrorKind::Config, "{url}: {error}");
        assert!(!error.to_string().contains(char::is_control), "{url}: {error}");
    });
}

#[test]
fn a_url_without_a_secret_is_not_flagged() {
    for url in ["postgres://app@db:5432/jobs", "host=db user=app", "sqlite:/srv/a:b@c/password.db"]
    {
        assert!(!Store::url_may_hold_secret(url), "{url}");
    }
}

#[test]
fn a_sqlite_path_is_taken_as_written() {
    let folder = tempfile::tempdir().unwrap();
    let cases = (select(&["sqlite:", "sqlite://", " sqlite:"][..]), "[ -.0->@-~é]{1,12}\\.db");
    check(20, cases, |(scheme, file)| {
        let path = folder.path().join(file);
        block_on(Store::open(&format!("{scheme}{}", path.display()))).unwrap();
        assert!(path.is_file());
    });
}

#[tokio::test]
async fn a_sqlite_url_that_cannot_work_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path().display();
    for (location, words) in [
        ("".to_owned(), "no path"),
        (":memory:".to_owned(), "no other process"),
        ("~/store.db".to_owned(), "not expanded"),
        (format!("{here}/store.db?mode=rwc"), "no options"),
        (format!("{here}/absent/store.db"), "its folder"),
        (format!("{here}"), "not a regular file"),
        (format!("{here}/a\0b"), "NUL"),
    ] {
        assert_fails(
            Store::open(&format!("sqlite:{location}")).await,
            StoreErrorKind::Config,
            words,
        );
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

//! What connection strings mean, by example and by property. Nothing here connects.

use std::fs;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secrecy::ExposeSecret;

use crate::tls::SslMode;
use crate::{ParseError, Target};

fn parse_in(text: &str, variables: &[(&str, &str)]) -> Result<Target, ParseError> {
    Target::parse_with(text, |name| {
        variables.iter().find(|(it, _)| *it == name).map(|(_, value)| value.to_string())
    })
}

fn parse(text: &str) -> Result<Target, ParseError> {
    parse_in(text, &[("PGUSER", "me")])
}

fn password(target: &Target) -> Option<&str> {
    target.settings.password.as_ref().map(ExposeSecret::expose_secret)
}

#[test]
fn both_notations_name_the_same_servers() {
    for (text, shown) in [
        ("postgresql://db", "me@db:5432/me"),
        ("postgres://app:pw@db:6432/jobs", "app@db:6432/jobs"),
        ("postgres://a,b:2,[::1]:3,[::2]/jobs", "me@a:5432,b:2,[::1]:3,[::2]:5432/jobs"),
        ("postgres://%2Frun%2Fpg/jobs", "me@%2Frun%2Fpg:5432/jobs"),
        ("postgres://a/one?host=b&dbname=two&port=7&", "me@b:7/two"),
        ("postgres://db/a+b?user=app@server", "app%40server@db:5432/a%2Bb"),
        ("host = a,b port=7\tdbname='my \\'jobs' user=a\\ b", "a%20b@a:7,b:7/my%20%27jobs"),
        ("hostaddr=::1 dbname=first dbname=last", "me@[::1]:5432/last"),
    ] {
        assert_eq!(parse(text).unwrap().to_string(), format!("postgres://{shown}"), "{text}");
    }
}

#[test]
fn no_host_means_the_default_socket_which_the_password_file_calls_localhost() {
    for text in ["", "postgres://", "postgres:///jobs", "host=''"] {
        let target = parse(text).unwrap();
        assert!(target.settings.hosts[0].is_socket());
        assert_eq!(target.settings.hosts[0].name_in_passfile(), "localhost");
    }
    assert_eq!(
        parse("host=/elsewhere").unwrap().settings.hosts[0].name_in_passfile(),
        "/elsewhere"
    );
}

#[test]
fn refusals_name_the_option() {
    for (text, expected) in [
        ("sslmod=require", "unknown option \"sslmod\""),
        ("postgres://a:pw@db?pool_size=3", "unknown option \"pool_size\""),
        ("password='pw' sslmod=require", "unknown option \"sslmod\""),
        ("sslmode=requir", "sslmode (or PGSSLMODE) must be one of"),
        ("sslmode=''", "sslmode"),
        ("gssencmode=require", "gssencmode"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("requirepeer=postgres", "requirepeer"),
        ("sslcrldir=/lists", "sslcrldir"),
        ("sslcertmode=require", "sslcertmode"),
        ("replication=database", "replication"),
        ("sslrootcert=system sslmode=require", "needs sslmode=verify-full"),
        ("sslnegotiation=direct", "needs sslmode=require"),
        ("ssl_max_protocol_version=TLSv1.1", "must admit"),
        ("target_session_attrs=standby", "must write"),
        ("target_session_attrs=read-only", "must write"),
        ("host=a,b port=1,2,3", "one for each host"),
        ("host=a,b hostaddr=::1", "same number"),
        ("hostaddr=db", "IP address"),
        ("port=65536", "port"),
        ("connect_timeout=3s", "whole number"),
        ("postgres://[::1", "IPv6"),
        ("postgres://db/%00", "zero byte"),
        ("postgres://db/%zz", "%25"),
        ("postgres://a:p@ss@db", "%40"),
        ("postgres://a:12/ss@db", "%2F"),
        ("dbname='open", "closing quote"),
        ("mysql://db", "postgres:// URL"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn older_spellings_still_ask_for_tls() {
    let mode = |text, variables| parse_in(text, variables).unwrap().settings.tls.mode;
    assert_eq!(mode("postgres://me@db?ssl=true", &[]), SslMode::Require);
    assert_eq!(mode("user=me requiressl=1", &[]), SslMode::Require);
    assert_eq!(mode("user=me", &[("PGREQUIRESSL", "1")]), SslMode::Require);
    assert_eq!(mode("user=me sslrootcert=system", &[]), SslMode::VerifyFull);
    assert_eq!(mode("user=me", &[]), SslMode::Prefer);
}

#[test]
fn the_timeout_defaults_to_three_seconds_and_zero_lifts_it() {
    let timeouts = ["", "connect_timeout=9", "connect_timeout=0"]
        .map(|it| parse(it).unwrap().settings.connect_timeout);
    assert_eq!(timeouts, [Duration::from_secs(3), Duration::from_secs(9), Duration::MAX]);
}

#[test]
fn the_string_beats_the_service_which_beats_the_variables() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().to_str().unwrap();
    let own =
        "[other]\nbad line\n[jobs]\n# a comment\n  host=served\nport=2\nport=9\n[last]\ndbname=no";
    fs::write(folder.path().join(".pg_service.conf"), own).unwrap();
    fs::write(
        folder.path().join("pg_service.conf"),
        "[jobs]\ndbname=hidden\n[shared]\nhost=system",
    )
    .unwrap();
    let variables = [
        ("HOME", home),
        ("PGSYSCONFDIR", home),
        ("PGUSER", "me"),
        ("PGPORT", "3"),
        ("PGSERVICE", "jobs"),
    ];
    let shown = |text| {
        parse_in(text, &variables)
            .map(|it| it.to_string())
            .unwrap_or_else(|error| error.to_string())
    };

    assert_eq!(shown("host=given"), "postgres://me@given:2/me");
    assert_eq!(shown("service=shared"), "postgres://me@system:3/me");
    assert_eq!(shown("port=''"), "postgres://me@served:5432/me");
    assert!(shown("service=other").contains("line 2 of"));
    assert!(shown("service=absent").contains("no service file defines \"absent\""));
    let missing =
        parse_in("service=jobs", &[("PGSERVICEFILE", &format!("{home}/missing"))]).unwrap_err();
    assert!(missing.to_string().contains("cannot read service file"));
}

/// Text that is dense in the characters and words that the parser cares about.
fn noise() -> impl Strategy<Value = String> {
    r"(postgres://)?([:/@?&=,%'\\ \[\]]|host|port|password|sslmode|%[0-9a-f]{2}|[0-9]|\PC){0,24}"
}

/// Passwords with unescaped separators, in which every word has the letters `zq`, which no message has.
fn awkward_password() -> impl Strategy<Value = String> {
    r"[0-9]{0,2}([:/@?&=,%'\\ #\[\]]{0,2}zq[a-z]?){1,4}"
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(5432),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_a_target_or_a_one_line_error(text in noise()) {
        let shown = parse(&text).map_or_else(|error| error.to_string(), |target| target.to_string());
        prop_assert_eq!(shown.lines().count(), 1);
    }

    #[test]
    fn escaped_values_survive_both_notations_and_display(
        user in r"\PC{1,8}",
        secret in r"[\PC'\\ @/:]{1,12}",
        database in r"\PC{1,8}",
        port in 1..=u16::MAX,
    ) {
        prop_assume!(!user.contains("://") && !database.contains("://"));
        let [u, s, d] = [&user, &secret, &database].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
        let url = format!("postgres://{u}:{s}@db:{port}/{d}");
        let [u, s, d] = [&user, &secret, &database].map(|it| it.replace('\\', r"\\").replace('\'', r"\'"));
        let pairs = format!("user='{u}' password='{s}' host=db port={port} dbname='{d}'");
        for text in [url, pairs] {
            let target = parse(&text)?;
            prop_assert_eq!(password(&target), Some(secret.as_str()));
            let again = parse(&target.to_string())?;
            prop_assert_eq!(password(&again), None);
            let settings = &again.settings;
            prop_assert_eq!((&settings.user, &settings.database, settings.hosts[0].port), (&user, &database, port));
        }
    }

    #[test]
    fn no_part_of_a_password_is_ever_shown(secret in awkward_password()) {
        // One that opens with a quote is a quoted password, and what follows the closing quote is no part of it.
        let secret = secret.trim_start_matches([' ', '\'']);
        for template in [
            "postgres://app:{}@db/jobs",
            "postgres://app:{}@db:5432?sslmode=require",
            "postgres://db/jobs?password={}",
            "postgres://db:5432?password={}&user=app",
            "postgres://db/jobs&password={}",
            "postgres:/app:{}@db/jobs",
            " postgres://app:{}@db/jobs",
            "mysql://app:{}@db/jobs?a=b",
            "dbname=postgres://app:{}@db/jobs",
            "host=db password={} user=app",
            "host=db password='{}' user=app",
            "host=db user= password={}",
            "host=db;Password={};user=app",
        ] {
            let text = template.replace("{}", secret);
            let shown = match parse(&text) {
                Ok(target) => format!("{target} {target:?}"),
                Err(error) => format!("{error} {error:?}"),
            };
            prop_assert!(!shown.contains("zq"), "{} is shown as {}", text, shown);
        }
    }
}

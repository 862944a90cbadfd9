//! Every `sslmode`, and the files that go with them.

use std::fs;
use std::process::Command;

use tenure_lab::{Authority, Identity, Postgres, psql};
use tenure_libpq::ConnectErrorKind::{Config, Denied, Tls};

use crate::user::User;

const WHICH_TLS: &str =
    "SELECT coalesce(version, 'clear') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const TLS: &str = "TLSv1.3";

/// A server for `db.test` and 127.0.0.1, with one role for each kind of access rule.
struct Secured {
    postgres: Postgres,
    authority: Authority,
    identity: Identity,
    user: User,
    root: String,
}

impl Secured {
    fn start() -> Self {
        let authority = Authority::new().unwrap();
        let identity =
            authority.issue("common.test", &["db.test", "*.pool.test", "127.0.0.1"]).unwrap();
        let postgres = Postgres::builder()
            .tls(&authority, &identity)
            .access_rule("hostnossl all only_tls all reject")
            .access_rule("hostssl all only_clear all reject")
            .access_rule("hostssl all certified all cert")
            .access_rule("host all certified all reject")
            .access_rule("host all scram all scram-sha-256")
            .start()
            .unwrap();
        let roles = ["only_tls", "only_clear", "certified", "scram"]
            .map(|it| format!("CREATE USER {it} PASSWORD 'pw';"));
        psql(&postgres.admin_url("postgres"), &roles.concat()).unwrap();
        let user = User::asking(WHICH_TLS);
        let root = user.write("root", &authority.root_certificate());
        Self { postgres, authority, identity, user, root }
    }

    fn with(&self, options: &str) -> String {
        format!(
            "hostaddr=127.0.0.1 port={} dbname=postgres user=postgres host=db.test {options}",
            self.postgres.port()
        )
    }

    /// Restarts the server with a certificate and key from the user's home folder.
    fn present(&mut self, certificate: &str, key: &str) {
        for (from, to) in [(certificate, "server.crt"), (key, "server.key")] {
            fs::write(
                self.postgres.data_folder().join(to),
                fs::read(self.user.path(from)).unwrap(),
            )
            .unwrap();
        }
        self.postgres.restart().unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_server_without_tls_suits_only_the_weak_modes() {
    let postgres = Postgres::start().unwrap();
    let (user, url) = (User::asking(WHICH_TLS), postgres.admin_url("postgres"));
    for mode in ["disable", "allow", "prefer"] {
        user.both_get(&format!("{url}?sslmode={mode}"), "clear");
    }
    for mode in ["require", "verify-ca", "verify-full"] {
        user.both_fail(&format!("{url}?sslmode={mode}"), Tls);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_weak_modes_fall_back_as_the_access_rules_demand() {
    let server = Secured::start();
    for (options, expected) in [
        ("", TLS),
        ("sslmode=disable", "clear"),
        ("sslmode=allow", "clear"),
        ("sslmode=allow user=only_tls", TLS),
        ("sslmode=prefer user=only_clear", "clear"),
        ("sslmode=require", TLS),
        ("sslmode=require sslsni=0 ssl_max_protocol_version=TLSv1.2", "TLSv1.2"),
    ] {
        server.user.both_get(&server.with(options), expected);
    }
    server.user.both_fail(&server.with("sslmode=disable user=only_tls"), Denied);
    server.user.both_fail(&server.with("sslmode=require user=only_clear"), Denied);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_chain_and_the_name_are_verified() {
    let server = Secured::start();
    let Secured { user, root, .. } = &server;
    for host in ["db.test", "DB.test", "a.pool.test", "127.0.0.1"] {
        user.both_get(
            &server.with(&format!("sslmode=verify-full sslrootcert={root} host={host}")),
            TLS,
        );
    }
    for host in ["other.test", "common.test", "a.b.pool.test", "127.0.0.2"] {
        user.both_fail(
            &server.with(&format!("sslmode=verify-full sslrootcert={root} host={host}")),
            Tls,
        );
        user.both_get(
            &server.with(&format!("sslmode=verify-ca sslrootcert={root} host={host}")),
            TLS,
        );
    }
    user.both_fail(&server.with("sslmode=verify-ca"), Config);

    let target = user.target(&server.with("sslmode=require"));
    user.write(".postgresql/root.crt", &Authority::new().unwrap().root_certificate());
    assert_eq!(user.ask(&target).unwrap_err().kind(), Tls);
    for mode in ["require", "verify-ca", "verify-full"] {
        user.both_fail(&server.with(&format!("sslmode={mode}")), Tls);
    }
    user.write(".postgresql/root.crt", &server.authority.root_certificate());
    assert_eq!(user.ask(&target).unwrap(), TLS);
    user.both_get(&server.with("sslmode=verify-full"), TLS);

    let bystander = server.authority.issue("bystander", &[]).unwrap();
    let list = user.write("list", &server.authority.revocation_list(&[&bystander]).unwrap());
    user.write(
        ".postgresql/root.crl",
        &server.authority.revocation_list(&[&server.identity]).unwrap(),
    );
    user.both_get(&server.with(&format!("sslmode=verify-full sslcrl={list}")), TLS);
    user.both_fail(&server.with("sslmode=verify-full"), Tls);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn what_psql_weakens_silently_is_refused() {
    let server = Secured::start();
    let Secured { user, root, .. } = &server;
    let (missing, stranger) =
        (user.path("missing"), user.write("other", &Authority::new().unwrap().root_certificate()));
    for (options, psql_gets, kind) in [
        (format!("sslmode=prefer sslrootcert={stranger}"), "clear", Tls),
        (format!("sslmode=require sslrootcert={missing}"), TLS, Config),
        (format!("sslmode=verify-full sslrootcert={root} sslcrl={missing}"), TLS, Config),
        (format!("sslmode=require sslcert={missing}"), TLS, Config),
    ] {
        assert_eq!(user.ask_psql(&server.with(&options)).unwrap(), psql_gets);
        user.fails(&server.with(&options), kind);
    }
}

/// The system's roots are named by a variable of the process, so the accepting half runs as a child.
#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn system_roots_are_used_on_request() {
    if let Ok(text) = std::env::var("TENURE_TEST_CHILD_TARGET") {
        let user = User::asking(WHICH_TLS);
        return assert_eq!(user.ask(&user.target(&text)).unwrap(), TLS);
    }
    let server = Secured::start();
    let text = server.with("sslrootcert=system");
    server.user.ask(&server.user.target(&text)).unwrap_err();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--ignored", "system_roots_are_used_on_request"])
        .env("TENURE_TEST_CHILD_TARGET", text);
    let report =
        String::from_utf8(child.env("SSL_CERT_FILE", &server.root).output().unwrap().stdout)
            .unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn client_certificates_log_in() {
    let server = Secured::start();
    let user = &server.user;
    let text = server.with("sslmode=require user=certified");
    user.both_fail(&text, Denied);

    let identity = server.authority.issue("certified", &[]).unwrap();
    let (certificate, key) =
        (user.write("crt", &identity.certificate), user.write("key", &identity.key));
    user.both_get(&format!("{text} sslcert={certificate} sslkey={key}"), TLS);
    user.write(".postgresql/postgresql.crt", &identity.certificate);
    user.both_fail(&text, Config);
    user.write(".postgresql/postgresql.key", &identity.key);
    user.both_get(&text, TLS);
    user.fails(&format!("{text} sslcertmode=disable"), Denied);

    user.openssl("pkcs8 -topk8 -in key -outform DER -nocrypt -out der");
    user.both_get(&format!("{text} sslkey={}", user.path("der")), TLS);
    user.openssl("pkey -in key -aes128 -passout pass:phrase -out locked");
    assert!(
        user.fails(&format!("{text} sslkey={} sslpassword=phrase", user.path("locked")), Config)
            .contains("encrypted")
    );
    user.chmod("key", 0o644);
    assert!(user.both_fail(&format!("{text} sslkey={key}"), Config).contains("chmod 600"));

    let forged = Authority::new().unwrap().issue("certified", &[]).unwrap();
    user.write(".postgresql/postgresql.key", &forged.key);
    assert!(user.both_fail(&text, Config).contains("not the key"));
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn channel_binding_can_be_required() {
    let server = Secured::start();
    for binding in ["disable", "prefer", "require"] {
        server.user.both_get(
            &server.with(&format!("user=scram password=pw channel_binding={binding}")),
            TLS,
        );
    }
    server.user.both_fail(
        &server.with("user=scram password=pw channel_binding=require sslmode=disable"),
        Tls,
    );
    server.user.both_fail(&server.with("channel_binding=require"), Tls);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_self_signed_certificate_can_be_its_own_root() {
    let mut server = Secured::start();
    for signature in ["-sha256", "-sha512", "-sha384 -sigopt rsa_padding_mode:pss"] {
        server.user.openssl(&format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=db.test -keyout key -out crt {signature}"
        ));
        server.present("crt", "key");
        let Secured { user, root, .. } = &server;
        let pinned = format!("sslmode=verify-full sslrootcert={}", user.path("crt"));
        user.both_get(
            &server.with(&format!("{pinned} user=scram password=pw channel_binding=require")),
            TLS,
        );
        user.both_fail(&server.with(&format!("{pinned} host=other.test")), Tls);
        user.both_fail(&server.with(&format!("sslmode=verify-ca sslrootcert={root}")), Tls);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_certificate_without_extensions_is_verified_too() {
    let mut server = Secured::start();
    for name in ["ca", "namesake"] {
        server.user.openssl(&format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout {name}.key -out {name}"
        ));
    }
    server
        .user
        .openssl("req -new -newkey rsa:2048 -nodes -subj /CN=db.test -keyout key -out request");
    server.user.openssl("x509 -req -in request -CA ca -CAkey ca.key -set_serial 1 -out crt");
    server.present("crt", "key");
    let verified = format!("sslmode=verify-full sslrootcert={}", server.user.path("ca"));
    let user = &server.user;
    user.both_get(&server.with("sslmode=require"), TLS);
    user.both_get(&server.with(&verified), TLS);
    user.both_get(&server.with(&format!("{verified} ssl_max_protocol_version=TLSv1.2")), "TLSv1.2");
    user.both_fail(&server.with(&format!("{verified} host=other.test")), Tls);
    user.both_fail(&server.with(&format!("{verified} sslrootcert={}", user.path("namesake"))), Tls);

    // With no days of validity it expires within the second.
    user.openssl("x509 -req -in request -CA ca -CAkey ca.key -set_serial 2 -days 0 -out crt");
    server.present("crt", "key");
    let target = server.user.target(&server.with(&verified));
    let error = tenure_lab::wait_until("it has expired", crate::user::LIMIT, || {
        server.user.ask(&target).err()
    });
    assert!(error.to_string().contains("Expired"), "{error}");
}

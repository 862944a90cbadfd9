//! Where passwords come from.

use tenure_lab::{Postgres, psql};
use tenure_libpq::ConnectErrorKind::Denied;

use crate::user::User;

fn server_with_password(password: &str) -> Postgres {
    let postgres = Postgres::builder().password_auth().start().unwrap();
    psql(&postgres.admin_url("postgres"), &format!("CREATE ROLE app LOGIN PASSWORD '{password}'"))
        .unwrap();
    postgres
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_string_beats_the_variable_which_beats_the_file() {
    let postgres = server_with_password(r"p@s/s: \é");
    let port = postgres.port();
    let pairs = format!("host=127.0.0.1 port={port} user=app dbname=postgres");
    let mut user = User::asking("SELECT current_user");

    assert!(user.both_fail(&pairs, Denied).contains("wants a password"));
    user.both_get(
        &format!("postgres://app:p%40s%2Fs:%20%5C%C3%A9@127.0.0.1:{port}/postgres"),
        "app",
    );
    user.write(
        ".pgpass",
        &format!("127.0.0.1:1:*:*:no\n127.0.0.1:{port}:postgres:app:p@s/s\\: \\\\é\n"),
    );
    user.both_get(&pairs, "app");
    user.both_fail(&format!("{pairs} hostaddr=127.0.0.1 host=db.invalid"), Denied);
    user.both_fail(&format!("{pairs} host={}", postgres.socket_folder().display()), Denied);

    user.set("PGPASSWORD", "mistaken");
    assert!(!user.both_fail(&pairs, Denied).contains("mistaken"));
    user.both_get(&format!(r"{pairs} password='p@s/s: \\é'"), "app");
    user.both_get(&format!("{pairs} password=''"), "app");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_password_file_must_be_private_and_is_read_on_every_connect() {
    let postgres = server_with_password("old");
    let user = User::asking("SELECT current_user");
    let file = user.write("secrets", "*:*:*:app:old");
    let url = format!("postgres://app@127.0.0.1:{}/postgres?passfile={file}", postgres.port());
    let target = user.target(&url);
    assert_eq!(user.ask(&target).unwrap(), "app");

    psql(&postgres.admin_url("postgres"), "ALTER ROLE app PASSWORD 'new'").unwrap();
    assert!(
        user.ask(&target)
            .unwrap_err()
            .to_string()
            .contains(&format!("the password came from {file}"))
    );
    user.write("secrets", "*:*:*:app:new");
    assert_eq!(user.ask(&target).unwrap(), "app");

    user.chmod("secrets", 0o640);
    assert!(user.both_fail(&url, Denied).contains("chmod 600"));
}

//! Finding the server, and the writer among several.

use std::collections::HashSet;
use std::net::TcpListener;

use tenure_lab::{PASSWORD, PgBouncer, Postgres, Relay, database_name, psql, wait_until};
use tenure_libpq::ConnectErrorKind::{
    Config, Crowded, Denied, NoSuchDatabase, ReadOnly, Unreachable,
};

use crate::user::{LIMIT, User};

fn on_ports(ports: &[u16]) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("postgres://postgres@{}/postgres", hosts.join(","))
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn every_way_to_name_a_server_reaches_it() {
    let postgres =
        Postgres::builder().setting("listen_addresses", "127.0.0.1,::1").start().unwrap();
    let (port, folder) = (postgres.port(), postgres.socket_folder().display().to_string());
    let mut user = User::asking("SELECT coalesce(host(inet_server_addr()), 'socket')");
    user.set("PGUSER", "postgres");

    user.both_get(&format!("postgres://127.0.0.1:{port}"), "127.0.0.1");
    user.both_get(&format!("host=db.invalid hostaddr=127.0.0.1 port={port}"), "127.0.0.1");
    user.both_get(&format!("postgres://{}:{port}", folder.replace('/', "%2F")), "socket");
    user.both_get(
        &format!("postgres:///postgres?host={folder}&port={port}&sslmode=verify-full"),
        "socket",
    );
    user.both_get(&format!("host={folder}/missing,127.0.0.1 port={port}"), "127.0.0.1");
    let tuned = "keepalives_idle=5 keepalives_interval=2 keepalives_count=2 tcp_user_timeout=90000 gssencmode=disable";
    user.both_get(&format!("host=127.0.0.1 port={port} {tuned}"), "127.0.0.1");
    // Many containers have no IPv6 loopback.
    if TcpListener::bind("[::1]:0").is_ok() {
        user.both_get(&format!("postgres://[::1]:{port}"), "::1");
    }
    assert_ne!(user.ask(&user.target(&format!("host=localhost port={port}"))).unwrap(), "socket");

    user.write(".pg_service.conf", "[jobs]\nhost=127.0.0.1\n");
    user.set("PGHOST", &folder).set("PGPORT", &port.to_string());
    user.both_get("postgres://", "socket");
    user.both_get("service=jobs", "127.0.0.1");
    user.both_get(&format!("service=jobs host={folder}"), "socket");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_server_receives_options_and_the_application_name() {
    let postgres = Postgres::start().unwrap();
    let url = postgres.admin_url("postgres");
    let mut user = User::asking(
        "SELECT current_setting('application_name') || ' ' || current_setting('work_mem')",
    );
    assert_eq!(user.ask(&user.target(&url)).unwrap(), "tenure 4MB");
    user.both_get(&format!("{url}?application_name=app&options=-c%20work_mem%3D7MB"), "app 7MB");
    user.both_fail(&format!("{url}?options=-cno_such_setting%3D1"), Config);
    user.set("PGAPPNAME", "variable")
        .set("PGOPTIONS", "-c work_mem=9MB")
        .both_get(&url, "variable 9MB");
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn the_writer_is_found_and_followed_through_a_failover() {
    let mut primary = Postgres::start().unwrap();
    let standby = primary.replica().unwrap();
    let user = User::asking("SHOW port");
    let url = on_ports(&[standby.port(), primary.port()]);
    for wanted in ["read-write", "primary"] {
        user.both_get(&format!("{url}?target_session_attrs={wanted}"), &primary.port().to_string());
    }
    for wanted in ["any", "prefer-standby"] {
        let target = user.target(&format!("{url}?target_session_attrs={wanted}"));
        assert_eq!(user.ask(&target).unwrap(), primary.port().to_string());
    }
    user.fails(
        &format!("{}?options=-cdefault_transaction_read_only%3Don", on_ports(&[primary.port()])),
        ReadOnly,
    );

    let target = user.target(&url);
    user.ask(&target).unwrap();
    primary.crash().unwrap();
    let message = user.fails(&url, ReadOnly);
    assert!(message.contains(&format!("{}: the server is read-only", standby.port())), "{message}");
    assert!(message.contains(&format!("{}: Connection refused", primary.port())), "{message}");
    standby.promote().unwrap();
    assert_eq!(user.ask(&target).unwrap(), standby.port().to_string());
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_frozen_host_is_overtaken_or_times_out() {
    let postgres = Postgres::start().unwrap();
    let frozen = Relay::to(("127.0.0.1", postgres.port())).unwrap();
    frozen.freeze();
    let user = User::asking("SELECT 1");
    let without_limit =
        format!("{}?connect_timeout=0", on_ports(&[frozen.address().port(), postgres.port()]));
    assert_eq!(user.ask(&user.target(&without_limit)).unwrap(), "1");

    let message = user
        .fails(&format!("{}?connect_timeout=1", on_ports(&[frozen.address().port()])), Unreachable);
    assert!(message.contains("no answer within 1 s"), "{message}");
    frozen.thaw();
    wait_until("the abandoned attempts are closed", LIMIT, || {
        (frozen.connections() == 0).then_some(())
    });
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn hosts_are_shuffled_on_request_and_the_last_to_work_goes_first() {
    let servers = [Postgres::start().unwrap(), Postgres::start().unwrap()];
    let first = Relay::to(("127.0.0.1", servers[0].port())).unwrap();
    let user = User::asking("SHOW port");
    let url = on_ports(&[first.address().port(), servers[1].port()]);

    let mut reached = HashSet::new();
    wait_until("both servers have been chosen", LIMIT, || {
        reached
            .insert(user.ask(&user.target(&format!("{url}?load_balance_hosts=random"))).unwrap());
        (reached.len() == 2).then_some(())
    });

    // One try could lose its head start on a busy machine; without the memory, every try would go to the first host.
    wait_until("the second host is preferred", LIMIT, || {
        let target = user.target(&url);
        first.refuse(true);
        user.ask(&target).unwrap();
        first.refuse(false);
        (user.ask(&target.clone()).unwrap() == servers[1].port().to_string()).then_some(())
    });
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn refusals_are_told_apart_with_and_without_pgbouncer() {
    let mut postgres = Postgres::builder().password_auth().start().unwrap();
    let direct = postgres.fresh_database().unwrap();
    let pooler = PgBouncer::start(&postgres, &direct, 2).unwrap();
    let (user, name) = (User::asking("SELECT current_user"), database_name(&direct));
    for url in [direct.clone(), pooler.url()] {
        user.both_get(&url, name);
        user.both_fail(&url.replace(PASSWORD, "wrong"), Denied);
        user.both_fail(&format!("{url}?dbname=absent"), NoSuchDatabase);
    }
    user.both_fail(&format!("{}?options=-cwork_mem%3D7MB", pooler.url()), Config);

    psql(&postgres.admin_url("postgres"), &format!("ALTER ROLE {name} CONNECTION LIMIT 0"))
        .unwrap();
    assert!(user.both_fail(&direct, Crowded).contains("too many connections"));
    postgres.stop().unwrap();
    user.both_fail(&direct, Unreachable);
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn a_standby_behind_pgbouncer_is_read_only_until_promoted() {
    let primary = Postgres::start().unwrap();
    let url = primary.fresh_database().unwrap();
    let standby = primary.replica().unwrap();
    let pooler = PgBouncer::start(&standby, &url, 1).unwrap();
    let user = User::asking("SELECT 1");
    user.fails(&pooler.url(), ReadOnly);
    standby.promote().unwrap();
    user.both_get(&pooler.url(), "1");
}

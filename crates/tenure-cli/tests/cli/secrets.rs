//! A password stays out of logs, errors, and other processes' arguments and environments.

use tenure_lab::{PASSWORD, Postgres, Relay};

use crate::harness::{Finished, LONG, Site};

#[track_caller]
fn keeps_secret(finished: Finished) -> Finished {
    assert!(!format!("{}{}", finished.stdout, finished.stderr).contains(PASSWORD), "{finished:#?}");
    finished
}

#[test]
fn no_error_repeats_a_password() {
    let site = Site::sqlite();
    let socket = site.path("no-server");
    let socket = socket.display();
    for url in [
        format!("postgres://me:{PASSWORD}@127.0.0.1:port/db"),
        format!("postgres://me:{PASSWORD}@[::1/db"),
        format!("postgres://me:{PASSWORD}%zz@/db?host={socket}"),
        format!("postgres://me:{PASSWORD}@/db?host={socket}"),
        format!("postgres:///db?host={socket}&password={PASSWORD}&sslmode=maybe"),
        format!("mysql://me:{PASSWORD}@/db?socket={socket}"),
        format!("mysql://me:a/{PASSWORD}@/db?socket={socket}"),
        format!("postgress://me:{PASSWORD}@/db"),
        format!("host={socket} password='{PASSWORD}"),
        format!("me:{PASSWORD}@/db"),
    ] {
        site.write("unquoted.toml", format!("store = {url}"));
        site.write("misnamed.toml", format!("url = \"{url}\""));
        for launch in [
            site.tenure("leases --store").arg(&url),
            site.tenure("lock job -- true").store(&url),
            site.tenure("doctor").store(&url),
            site.tenure("").arg(&url),
            site.tenure("leases").arg(&url),
            site.tenure("leases").arg(format!("--stor={url}")),
            site.tenure("check job").arg(&url),
            site.tenure("leases --config").arg(&url),
            site.tenure("leases --store").arg(format!("@{url}")),
            site.tenure("leases --config unquoted.toml"),
            site.tenure("leases --config misnamed.toml"),
        ] {
            let finished = keeps_secret(launch.finish());
            assert!(matches!(finished.status, Some(2 | 69)), "{url}: {finished:#?}");
        }
        keeps_secret(site.tenure("lock --help").store(&url).finish()).exits(0);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
fn no_child_or_log_sees_the_password_and_check_still_works() {
    let server = Postgres::builder().password_auth().start().unwrap();
    let relay = Relay::for_url(&server.fresh_database().unwrap()).unwrap();
    let site = Site::on(&relay.url());
    site.write("url", &site.url);
    site.write("config.toml", format!("store = '{}'", site.url));
    let run = || site.run("a", LONG).without("TENURE_STORE").env("OWN_SECRET", "kept");
    let launches = [
        run().store(&site.url),
        run().arg("--store").arg(&site.url),
        run().words("--store @url"),
        run().words("--config config.toml"),
    ];
    for (index, launch) in launches.into_iter().enumerate() {
        let script = "cd /; [ $OWN_SECRET = kept ] && tenure check job $TENURE_TOKEN && begin
            await $TENURE_TOKEN";
        let holder = launch.script(script).start();
        let run = site.began(index + 1, "a");
        for id in [run.guard, run.command] {
            for part in ["cmdline", "environ"] {
                let text = std::fs::read_to_string(format!("/proc/{id}/{part}")).unwrap();
                assert!(!text.contains(PASSWORD), "{text:?}");
            }
        }
        relay.cut();
        site.open_gate(&run.token.to_string());
        keeps_secret(holder.finish()).exits(0);
    }
    keeps_secret(site.tenure("doctor").finish());
    let wrong = site.url.replace(PASSWORD, &format!("{PASSWORD}-wrong"));
    keeps_secret(site.tenure("lock job -- true").store(&wrong).finish()).refuses(2, "password");
}

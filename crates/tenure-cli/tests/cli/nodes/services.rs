//! The keys that say how a service is started, checked, restarted and stopped.

use std::time::{Duration, Instant};

use super::{CONFIG, SERVE, service};
use crate::harness::{LONG, Site, is_alive, on_sql_stores, until};

on_sql_stores!(a_failing_service_is_restarted_in_place_and_then_moved);

fn a_failing_service_is_restarted_in_place_and_then_moved(site: &Site) {
    let script = r#"begin; await fail; [ "$TENURE_NODE" = a ] && exit 3; idle"#;
    site.write(CONFIG, service("one", script) + "restarts = 2\nrestart_delay = '20ms'\n");
    let _a = site.node("a");
    site.running("one", &["a"]);
    let _b = site.node("b");
    site.open_gate("fail");
    site.running("one", &["b"]);
    assert_eq!(site.story(), ["one@a began", "one@a began", "one@a began", "one@b began"]);
    assert!(site.runs().is_sorted_by(|one, next| one.token < next.token));
    site.await_event("'one' failed on a: it exited with status 3");
    site.await_event("'one' goes to b: a gave up on it");
}

#[test]
fn a_service_that_cannot_start_says_why() {
    let site = &Site::sqlite();
    let services = [
        ("absent", "command = ['no-such-program']", "it could not start: command not found"),
        (
            "homeless",
            "command = 'true'\ndirectory = 'x'",
            "it could not start: there is no folder x",
        ),
        ("done", "command = 'true'", "it exited with status 0"),
    ];
    let tables =
        services.map(|(name, keys, _)| format!("[service.{name}]\n{keys}\nrestart_delay = '1h'\n"));
    site.write(CONFIG, tables.concat());
    let a = site.node("a");
    a.logged("no-such-program: command not found");
    for (name, _, cause) in services {
        until("it has failed", || site.service_status(name)["state"] == "restarting");
        assert_eq!(site.service_status(name)["last_failure"], cause);
        assert!(site.order("service list").contains(&format!("; failed once: {cause}\n")));
    }
}

#[test]
fn an_unhealthy_service_is_restarted() {
    let site = &Site::sqlite();
    let health = r#"
        health = 'echo >>"checks-$TENURE_TOKEN"; [ ! -e "sick-$TENURE_TOKEN" ]'
        health_interval = "20ms"
        health_failures = 2
        [service.hung]
        command = ["sleep", "600"]
        health = ["sleep", "600"]
        health_interval = "20ms"
        health_timeout = "20ms"
        restart_delay = "1h"
    "#;
    site.write(CONFIG, service("one", "begin; idle") + health);
    let _a = site.node("a");
    let first = site.running("one", &["a"]);
    until("it has passed checks", || site.read(&format!("checks-{}", first.token)).len() > 3);
    assert!(is_alive(first.command));
    site.open_gate(&format!("sick-{}", first.token));
    assert!(site.began(2, "one@a").token > first.token);
    site.await_event("'one' failed on a: its health check failed");
    site.await_event("'hung' failed on a: its health check failed");
}

#[test]
fn a_service_that_ignores_term_is_killed_after_its_stop_timeout() {
    let site = &Site::sqlite();
    let stubborn = service("one", "trap 'note ignored TERM' TERM; begin; idle");
    site.write(CONFIG, stubborn + "stop_timeout = 2\n");
    let _a = site.node("a");
    let (run, asked) = (site.running("one", &["a"]), Instant::now());
    site.order("service stop one --wait 25s");
    assert!(asked.elapsed() >= Duration::from_secs(2) && !is_alive(run.command));
    assert_eq!(site.story(), ["one@a began", "one@a ignored TERM"]);
}

#[test]
fn a_service_gets_its_arguments_variables_and_folder() {
    let site = &Site::sqlite();
    let report = "echo \"$1|$2|$MODE|$KEPT|$(pwd)|$(cat)\" >>\"$HOME/journal\"; exec sleep 600";
    site.write("etc/app/report", report);
    let config = r#"
        [service.placed]
        command = ["sh", "./report", "two words", "$HOME"]
        directory = "app"
        env = { MODE = "a=b 'c'" }
        [service.plain]
        command = ["sh", "etc/app/report"]
    "#;
    site.write("etc/node.toml", config);
    let launch = site.tenure(SERVE).words("--config etc/node.toml --ttl").arg(LONG);
    let input = std::fs::File::open(site.path("etc/node.toml")).unwrap();
    let _a = launch.env("MODE", "outer").env("KEPT", "kept").stdin(input).start();
    let home = site.home().display();
    site.noted(&format!("two words|$HOME|a=b 'c'|kept|{home}/etc/app|"));
    site.noted(&format!("||outer|kept|{home}|"));
}

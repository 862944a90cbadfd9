//! What a person sees at a terminal, what a pipe gets, and the manual that the binary carries.

use std::fs;

use crate::harness::{LONG, Site, Terminal};

const LONG_NAME: &str = "billing/reports/monthly-summary";

/// What `line` prints at the terminal.
fn screen(terminal: &Terminal, line: &str) -> String {
    terminal.press(&format!("echo be''gin; {line}; echo do''ne\n"));
    terminal.shows("begin\r\n");
    terminal.shows("done\r\n").replace('\r', "")
}

#[test]
fn a_table_fits_its_terminal_and_loses_nothing() {
    let site = Site::sqlite();
    let elect = |label| site.tenure("elect --ttl").arg(LONG).arg(LONG_NAME).label(label).start();
    let leader = elect("web-1.example.com");
    let token = leader.printed(1)["token"].to_string();
    let standby = elect("web-2.example.com");
    standby.logged(&format!("waiting for '{LONG_NAME}': web-1.example.com holds it"));
    site.await_standbys(LONG_NAME, &["web-2.example.com"]);

    let terminal = Terminal::open(&site);
    for columns in [40, 60, 80] {
        let table = screen(&terminal, &format!("stty cols {columns}; tenure leases"));
        assert!(table.lines().all(|line| line.len() <= columns), "{table}");
        for cell in [LONG_NAME, "held", "web-1.example.com", &token, "web-2.example.com"] {
            assert!(table.contains(cell), "{cell} in {table}");
        }
    }
    let piped = screen(&terminal, "tenure leases | cat");
    assert!(piped.lines().count() == 2 && piped.lines().all(|line| line.len() > 80), "{piped}");
    let empty = screen(&terminal, "tenure leases --cluster other");
    assert_eq!(empty, "No lease is held or awaited in the cluster 'other'.\n");
}

#[test]
fn only_a_terminal_that_wants_colour_gets_it() {
    let site = Site::sqlite();
    let leader = site.tenure("elect job --ttl").arg(LONG).start();
    leader.printed(1);
    let terminal = Terminal::open(&site);
    let both = |variables: &str, after: &str| {
        let line = format!("(export {variables}; tenure leases; tenure owner x) {after}");
        screen(&terminal, &line)
    };
    let coloured = both("TERM=xterm", "");
    assert!(coloured.contains("\x1b[32mheld") && coloured.contains("\x1b[31mtenure:"));
    let plain = both("TERM=xterm NO_COLOR=1", "");
    assert!(!plain.contains('\x1b'), "{plain:?}");
    assert_eq!([&both("TERM=dumb", ""), &both("TERM=xterm", "2>&1 | cat")], [&plain; 2]);
}

#[test]
fn no_command_passes_control_characters_on() {
    const ODD: &str = "a\x1b[2J\u{9b}\x7f\u{202e}z";
    let (site, quoted) = (Site::sqlite(), r#""a\u001b[2J\u009b\u007f\u202ez""#);
    let config = format!(
        "id = {quoted}\nlabels = {{ {quoted} = {quoted} }}\nservice.{quoted}.command = 'sleep 600'"
    );
    site.write(".config/tenure/config.toml", config);
    site.write("jobs", format!("MAILTO=''\n# tenure: name=job\n0 0 29 2 * echo '{ODD}'\n"));
    let node = site.tenure("serve --stomp 0 --http 0 --crontab jobs --ttl").arg(LONG).start();
    node.logged("started on");
    node.logged("is in force");
    site.tenure("queue send jobs").arg(ODD).finish().exits(0);
    site.write("name", ODD);

    let terminal = Terminal::open(&site);
    let commands = "status; service list; leases; events; cron check jobs; cron run job --wait; \
        cron list; cron runs; queue list; queue peek jobs; owner \"$(cat name)\"; \
        service restart \"$(cat name)\"";
    let is_odd = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
    for command in commands.split("; ") {
        let shown = screen(&terminal, &format!("tenure {command}; tenure {command} --json"));
        assert!(!shown.contains(is_odd), "{command}: {shown:?}");
        assert!(shown.matches("[2J").count() >= 2, "{command} does not show the name: {shown}");
    }
    assert!(!node.stderr().contains(is_odd));
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    let site = Site::sqlite();
    site.write(".config/tenure/config.toml", "[service.relay]\ncommand = 'exec sleep 600'");
    site.write("jobs", "MAILTO=''\n# tenure: name=job\n0 0 29 2 * true\n");
    let serve = || site.tenure("serve --stomp 0 --http 0 --crontab jobs --ttl").arg(LONG);
    let nodes = ["a", "b"].map(|label| site.join(label, serve().label(label)));
    nodes[0].logged("is in force");
    site.tenure("queue send jobs 1 2 3").finish().exits(0);
    let candidates = ["a", "b"].map(|it| site.tenure("elect x --ttl").arg(LONG).label(it).start());
    crate::harness::until("one stands by", || site.owner("x")["standbys"][0].is_string());

    let into_nowhere = |words: &str| {
        let (_, closed) = std::io::pipe().unwrap();
        let finished = site.tenure(words).arg("--quiet").stdout(closed).finish();
        assert_eq!(finished.stderr, "", "{words}");
        finished
    };
    let commands = "status; leases; owner x; check x 1 --json; elect y; handover x; release x; \
        events; events --follow; doctor; bench --time 10ms; completions bash; service list; \
        service restart relay; node resume a; cron check jobs; cron list; cron runs; \
        cron run job --wait; cron pause job; cron activate a; queue list; queue peek jobs; \
        queue receive jobs; queue send jobs 4 --json; queue purge jobs; queue move; \
        queue delete jobs; store restored";
    commands.split("; ").for_each(|words| _ = into_nowhere(words).exits(141));
    if cfg!(feature = "postgres") {
        into_nowhere("store schema").exits(141);
    }
    for words in ["--help", "--version", "queue send --help"] {
        into_nowhere(words).exits(0);
    }
    drop(candidates);
}

#[test]
fn a_slow_handover_names_the_holder() {
    let site = Site::sqlite();
    let _holder = site.run("a", LONG).script("trap '' TERM; begin; idle").start();
    site.began(1, "a");
    let _standby = site.standby("b", LONG);
    for verb in ["handover", "release"] {
        site.tenure(verb).arg("job").start().logged("waiting for a to let go of 'job'");
    }
}

#[test]
fn completions_and_man_pages_need_no_store_and_no_config() {
    let site = Site::sqlite();
    site.write(".config/tenure/config.toml", "not TOML");
    let complete = "source <(tenure completions bash); COMP_WORDS=(tenure queue send --dup); \
        COMP_CWORD=3; _tenure tenure --dup send; echo $COMPREPLY";
    assert_eq!(site.program("bash -c").arg(complete).finish().stdout, "--duplicate-id\n");
    for shell in ["zsh", "fish"] {
        let script = site.tenure("completions").arg(shell).finish().exits(0).stdout;
        assert!(script.contains("duplicate-id"), "{shell}");
    }

    site.tenure("man new/man1").finish().exits(0);
    for page in fs::read_dir(site.path("new/man1")).unwrap() {
        let text = fs::read_to_string(page.unwrap().path()).unwrap();
        assert!(text.contains(".SH EXAMPLES\n.PP"), "{text}");
    }
    assert!(site.read("new/man1/tenure-queue-send.1").contains(r"\-\-duplicate\-id"));
    assert!(site.read("new/man1/tenure.1").contains("EXIT STATUS"));
    let help = site.tenure("help queue send").finish().exits(0).stdout;
    assert!(help.contains("\n  seq 1000 | tenure queue send jobs\n"), "{help}");
    assert!(!site.sqlite_file().unwrap().exists());
}

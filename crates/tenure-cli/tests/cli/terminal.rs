//! A supervised command on a real terminal, under a shell with job control.

use crate::harness::{Site, Terminal, is_alive, is_stopped, on_sql_stores, until};

const ASK: &str = "tenure lock job --ttl 2m -- sh ask";

on_sql_stores!(the_command_reads_the_terminal_and_hears_ctrl_c);

fn open(site: &Site) -> Terminal {
    site.write("ask", r#". ./prelude.sh; begin; read -r line </dev/tty; echo "got <$line>""#);
    site.write("sleep", ". ./prelude.sh; begin; exec sleep 600");
    Terminal::open(site)
}

fn wrapper_of(guard: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{guard}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:\t")).unwrap().parse().unwrap()
}

fn the_command_reads_the_terminal_and_hears_ctrl_c(site: &Site) {
    let terminal = open(site);
    terminal.press(&format!("{ASK}\n"));
    site.began(1, "someone");
    terminal.press("hello\n");
    terminal.shows("got <hello>");
    terminal.job_exits(0);

    terminal.press(&format!("{ASK}\n"));
    site.began(2, "someone");
    terminal.press("\x03");
    terminal.job_exits(130);
    site.tenure("owner job").finish().exits(1);
}

#[test]
fn ctrl_z_and_fg_work_alone_in_a_script_and_in_a_pipeline() {
    let site = Site::sqlite();
    let terminal = open(&site);
    let lines = [ASK.to_owned(), format!("sh -c '{ASK}; exit $?'"), format!("{ASK} | cat")];
    for (index, line) in lines.iter().enumerate() {
        terminal.press(&format!("{line}\n"));
        let run = site.began(index + 1, "someone");
        terminal.await_foreground(run.command);
        terminal.press("\x1a");
        terminal.prompts();
        until("all have stopped", || is_stopped(run.command) && is_stopped(wrapper_of(run.guard)));
        terminal.press("fg\n");
        terminal.await_foreground(run.command);
        terminal.press("again\n");
        terminal.shows("got <again>");
        terminal.job_exits(0);
    }
}

#[test]
fn the_keys_reach_a_command_in_a_script_that_never_uses_the_terminal() {
    let site = Site::sqlite();
    let terminal = open(&site);
    terminal.press("sh -c 'trap : INT; tenure lock job --ttl 2m -- sh sleep; exit $?'\n");
    let run = site.began(1, "someone");
    terminal.press("\x1a");
    terminal.prompts();
    until("all have stopped", || is_stopped(run.command) && is_stopped(wrapper_of(run.guard)));
    terminal.press("fg\n");
    until("the command goes on", || !is_stopped(run.command));
    terminal.press("\x03");
    terminal.job_exits(130);
}

#[test]
fn a_script_gets_the_terminal_back() {
    let site = Site::sqlite();
    let terminal = open(&site);
    terminal.press(&format!("sh -c '{ASK}; read -r line; echo \"then <$line>\"'\n"));
    site.began(1, "someone");
    terminal.press("one\ntwo\n");
    terminal.shows("got <one>");
    terminal.shows("then <two>");
    terminal.job_exits(0);
}

#[test]
fn the_rest_of_a_pipeline_keeps_the_terminal() {
    let site = Site::sqlite();
    let terminal = open(&site);
    site.write("pager", r#"read -r _; read -r key </dev/tty; echo "key <$key>"; touch end"#);
    site.write("page", ". ./prelude.sh; begin; echo; await end");
    terminal.press("tenure lock job --ttl 2m -- sh page | sh pager\n");
    site.began(1, "someone");
    terminal.press("q\n");
    terminal.shows("key <q>");
    terminal.job_exits(0);
}

#[test]
fn a_background_command_that_reads_waits_for_fg() {
    let site = Site::sqlite();
    let terminal = open(&site);
    terminal.press(&format!("{ASK} &\n"));
    terminal.prompts();
    let run = site.began(1, "someone");
    until("all have stopped", || is_stopped(run.command) && is_stopped(wrapper_of(run.guard)));
    terminal.press("jobs\n");
    terminal.prompts();
    terminal.press("fg\n");
    terminal.await_foreground(run.command);
    terminal.press("late\n");
    terminal.shows("got <late>");
    terminal.job_exits(0);
}

#[test]
fn closing_the_terminal_ends_the_command_and_frees_the_lease() {
    let site = Site::sqlite();
    let terminal = open(&site);
    terminal.press("tenure lock job --ttl 2m -- sh sleep\n");
    let run = site.began(1, "someone");
    terminal.hang_up();
    until("the lease is free", || site.owner("job")["state"] == "free");
    assert!(!is_alive(run.command));
}

//! Options, variables, the config file and defaults.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Launch, Site};

const CONFIG: &str = ".config/tenure/config.toml";

/// The store, cluster and label that a command finds itself under, from another folder.
#[track_caller]
fn in_force(site: &Site, launch: Launch) -> String {
    let script = r#"cd /; tenure check job $TENURE_TOKEN &&
        echo "$TENURE_STORE $TENURE_CLUSTER $(tenure owner job)""#;
    let found = launch.words("lock job").script(script).finish().exits(0).stdout;
    found.trim().replace(&format!("sqlite:{}/", site.home().display()), "")
}

fn bare(site: &Site, options: &str) -> Launch {
    site.tenure(options).without("TENURE_STORE")
}

fn config(name: &str) -> String {
    format!("store = 'sqlite:{name}.db'\ncluster = '{name}'\nid = '{name}'\n")
}

#[test]
fn an_option_beats_a_variable_which_beats_the_file_which_beats_the_default() {
    let site = Site::sqlite();
    let host = site.program("uname -n").finish().stdout;
    let default = format!(".local/state/tenure/store.db default {}", host.trim());
    assert_eq!(in_force(&site, bare(&site, "")), default);

    site.write(CONFIG, config("file"));
    assert_eq!(in_force(&site, bare(&site, "")), ".config/tenure/file.db file file");

    let variables = |options| {
        bare(&site, options).store("sqlite:var.db").env("TENURE_CLUSTER", "var").label("var")
    };
    assert_eq!(in_force(&site, variables("")), "var.db var var");
    let options = "--store sqlite:option.db --cluster option --id option";
    assert_eq!(in_force(&site, variables(options)), "option.db option option");
}

#[test]
fn one_config_file_is_in_force_also_inside_the_command() {
    let site = Site::sqlite();
    site.write(CONFIG, "this one is broken");
    site.write("xdg/tenure/config.toml", config("xdg"));
    site.write("etc/var.toml", config("var"));
    site.write("option.toml", config("option"));
    let xdg = bare(&site, "").env("XDG_CONFIG_HOME", site.path("xdg"));
    assert_eq!(in_force(&site, xdg), "xdg/tenure/xdg.db xdg xdg");
    let named = |options| bare(&site, options).env("TENURE_CONFIG", "etc/var.toml");
    assert_eq!(in_force(&site, named("")), "etc/var.db var var");
    assert_eq!(in_force(&site, named("--config option.toml")), "option.db option option");
    assert_eq!(in_force(&site, bare(&site, "--config option.toml")), "option.db option option");
}

#[test]
fn a_config_file_may_be_a_pipe() {
    let site = Site::sqlite();
    let script = "mkfifo pipe; echo \"id = 'piped'\" >pipe &
        TENURE_CONFIG=pipe tenure lock job -- tenure owner job";
    assert_eq!(site.shell(script).finish().exits(0).stdout, "piped\n");
}

#[test]
fn files_saved_on_windows_are_read() {
    let site = Site::sqlite();
    site.write("etc/url", "\u{feff}sqlite:store.db\r\n");
    site.write("etc/config.toml", "\u{feff}store = '@url'\r\ncluster = 'one'\r\nid = 'a'\r\n");
    assert_eq!(in_force(&site, bare(&site, "--config etc/config.toml")), "etc/store.db one a");
}

#[test]
fn the_default_store_is_private_and_says_once_that_it_covers_this_host_only() {
    let site = Site::sqlite();
    let state = |options| bare(&site, options).env("XDG_STATE_HOME", site.path("state"));
    let nested = state("lock job -- tenure owner job").finish().exits(0);
    assert_eq!(nested.stderr.lines().count(), 1, "{nested:#?}");
    nested.says("state/tenure/store.db, which covers this host only");
    let folder = site.path("state/tenure").metadata().unwrap();
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
    assert_eq!(state("leases --quiet").finish().exits(0).stderr, "");
    assert_eq!(site.tenure("leases").finish().exits(0).stderr, "");
}

#[test]
fn help_and_version_need_no_store() {
    let site = Site::sqlite();
    assert!(site.tenure("--help").finish().exits(0).stdout.contains("handover"));
    assert!(site.tenure("--version").finish().exits(0).stdout.starts_with("tenure "));
    site.tenure("").without("TENURE_STORE").finish().exits(2).says("Usage:");
    assert!(!site.path("store.db").exists());
}

//! A node runs nothing that others can change, and gives its jobs nothing of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, lchown, symlink};

use super::by_hand;
use crate::harness::{LONG, Site, TENURE};

const NOBODY: Option<u32> = Some(65534);

fn set_mode(site: &Site, name: &str, mode: u32) {
    fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_file_that_others_can_change_is_refused() {
    let site = Site::sqlite();
    site.write("etc/jobs/file", by_hand("name=job", "true"));
    symlink("etc/jobs/file", site.path("link")).unwrap();
    let serve = |source: &str| site.serve_with("a", LONG, &format!("--crontab {source}"));
    let refused = |cause: &str| {
        for source in ["etc/jobs/file", "etc/jobs", "link"] {
            serve(source).finish().refuses(2, cause);
        }
        site.tenure("cron check etc/jobs").env("TZ", "UTC").finish().exits(0);
    };
    let is_root = rustix::process::geteuid().is_root();
    for name in ["etc/jobs/file", "etc/jobs", "etc"] {
        set_mode(&site, name, 0o777);
        refused("anyone can write to");
        set_mode(&site, name, 0o775);
        if is_root {
            chown(site.path(name), None, NOBODY).unwrap();
            refused("group 65534 can write to");
            chown(site.path(name), NOBODY, Some(0)).unwrap();
            refused("belongs to user 65534");
            chown(site.path(name), Some(0), None).unwrap();
        }
    }
    if is_root {
        lchown(site.path("link"), NOBODY, None).unwrap();
        serve("link").finish().refuses(2, "link belongs to user 65534");
    }

    // As in /tmp, others cannot replace the file, but they can add one beside it.
    set_mode(&site, "etc/jobs", 0o1777);
    serve("etc/jobs").finish().refuses(2, "anyone can write to it");
    let node = site.enlist("a", serve("etc/jobs/file"));
    set_mode(&site, "etc/jobs/file", 0o666);
    node.logged("run chmod o-w on it; the running crontab stays");
}

#[test]
fn a_job_inherits_no_descriptor_of_its_node() {
    let site = Site::sqlite();
    site.write("secret", "hunter2");
    site.crontab("crontab", &by_hand("name=look", "cat <&7"));
    let script = format!("exec {TENURE} serve --http 127.0.0.1:0 --crontab crontab 7<secret");
    let node = site.enlist("a", site.shell(&script).label("a").env("TZ", "UTC"));
    assert!(fs::exists(format!("/proc/{}/fd/7", node.id())).unwrap());
    let tick = site.run_job("look");
    assert!(tick["output"].as_str().unwrap().contains("Bad file descriptor"), "{tick}");
}

#[test]
#[ignore = "needs user namespaces: run cargo xtask test"]
fn in_a_user_namespace_the_hosts_folders_may_lead_to_a_file() {
    let site = Site::sqlite();
    site.write("etc/file", by_hand("name=job", "true"));
    let serve = || {
        let serve = site.program("unshare --user --map-current-user").arg(TENURE);
        serve.words("serve --http 127.0.0.1:0 --crontab etc/file").label("a").env("TZ", "UTC")
    };
    // For any other user, `/` is such a folder.
    if rustix::process::geteuid().is_root() {
        chown(site.path("etc/file"), NOBODY, None).unwrap();
        serve().finish().refuses(2, "it belongs to user");
        chown(site.path("etc/file"), Some(0), None).unwrap();
        chown(site.path("etc"), NOBODY, None).unwrap();
    }
    site.enlist("a", serve());
}

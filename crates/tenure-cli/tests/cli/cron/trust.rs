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
    let is_root = rustix::process::geteuid().is_root();
    let (file, folder) = ("etc/jobs/file", "etc/jobs");
    for (name, sources) in [(file, &[file, folder, "link"][..]), (folder, &[folder])] {
        let refused = |cause: &str| {
            for source in sources {
                serve(source).finish().refuses(2, cause);
            }
            site.tenure("cron check etc/jobs").env("TZ", "UTC").finish().exits(0);
        };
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
        serve("link").finish().refuses(2, "belongs to user 65534");
    }

    // Others can add a file beside it, but whatever they put in its place is theirs.
    set_mode(&site, "etc/jobs", 0o777);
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

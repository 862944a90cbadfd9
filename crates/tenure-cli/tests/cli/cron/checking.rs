//! `cron check`: a file means what it means to cron, or is refused with its line and cause.

use serde_json::{Value, json};

use crate::harness::{Finished, Site};

const SAMPLE: &str = "\
# m h dom mon dow command
GREETING = \"hello, world \"
CRON_TZ=America/New_York

# tenure: name=backup timeout=2h on-failure='page \"the team\"'
30 2 * * * /usr/local/bin/backup --to 'a b' # nightly
@weekly date +\\%F \\\\%first%second \\% line
@reboot cd /srv && ./warm-up
";

fn check(site: &Site, options: &str, text: impl AsRef<[u8]>) -> Finished {
    site.write("crontab", text);
    let check = site.tenure("cron check crontab --from 2027-03-13T12:00-05:00").words(options);
    check.without("TENURE_STORE").env("TZ", "UTC").finish()
}

fn names(site: &Site, text: &str) -> Vec<String> {
    column(&check(site, "--json", text).exits(0).json(), "name")
}

fn column(lines: &Value, key: &str) -> Vec<String> {
    lines.as_array().unwrap().iter().map(|line| line[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_line_is_explained_without_a_store() {
    let site = Site::sqlite();
    let lines = check(&site, "--json --count 2", SAMPLE).exits(0).json();
    let [backup, weekly, reboot] = &lines.as_array().unwrap()[..] else { panic!("{lines}") };
    assert_eq!((&backup["line"], &backup["name"]), (&json!(6), &json!("backup")));
    assert_eq!(backup["command"], "/usr/local/bin/backup --to 'a b' # nightly");
    assert_eq!(backup["stdin"], Value::Null);
    assert_eq!(backup["next"], json!(["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"]));
    assert_eq!(weekly["command"], r"date +%F \\");
    assert_eq!(weekly["stdin"], "first\nsecond % line\n");
    // A name that changed with a release would part a job from its history.
    assert_eq!((&reboot["name"], &reboot["next"]), (&json!("warm-up-1c97a2c5b697"), &json!([])));

    let text = check(&site, "", SAMPLE).exits(0).stdout;
    assert!(text.contains("crontab:6: backup") && text.contains("At 02:30"), "{text}");
    assert!(check(&site, "", "0 0 30 2 * true").stdout.contains("never"));
    assert!(!site.path(".local").exists());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let site = Site::sqlite();
    let clean = check(&site, "--json", SAMPLE).exits(0).stdout;
    for saved in [
        format!("\u{feff}{SAMPLE}").into_bytes(),
        SAMPLE.replace('\n', "\r\n").into(),
        SAMPLE.replace('\n', " \n\t").into(),
        SAMPLE.replace("30 2 * * * ", "30\t02  *\t*\t*\t").into(),
        SAMPLE.trim_end().into(),
        [b"# caf\xe9", SAMPLE.as_bytes()].concat(),
    ] {
        assert_eq!(check(&site, "--json", saved).exits(0).stdout, clean);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_with_its_line() {
    let site = Site::sqlite();
    for (lines, cause) in [
        ("61 * * * * true", "2: bad minute \"61\""),
        ("* * * * true", "2: bad day of the week"),
        ("* * * * *", "2: expected a command"),
        ("* * * * * * true", "2: too many time fields; for seconds"),
        ("0\u{a0}0 * * * * true", "an unusual space (U+00A0)"),
        ("@fortnightly true", "@daily"),
        ("export KEY=hunter2", "2: expected time fields"),
        ("KEY='hunter2", "2: the value of KEY has no closing quote"),
        ("CRON_TZ=Mars/Olympus", "2: this host has no time zone"),
        ("MAILTO=-oQ/tmp", "2: MAILTO is a list of plain addresses"),
        ("MAILTO=a\rBcc: b", "2: a carriage return"),
        ("@daily a\0b", "2: this is not UTF-8"),
        ("# tenure: timeuot=1h\n@daily true", "2: timeuot: no such option"),
        ("# tenure: timeout=soon\n@daily true", "2: timeout: not a duration"),
        ("# tenure: retries=101\n@daily true", "crontab:3: "),
        ("# tenure: local\n# tenure: local\n@daily true", "3: local is given twice"),
        ("# tenure: local", "2: no job follows"),
        ("# tenure: name=a\n@daily x\n# tenure: name=a\n@daily y", "5: the name 'a' is taken"),
        (&format!("@daily {}", "x".repeat(70_000)), "2: the line is longer than 64 KiB"),
        (&"@daily true\n".repeat(50_001), "50002: a node has at most 50000 jobs"),
    ] {
        let refused = check(&site, "", format!("# first\n{lines}\n")).refuses(2, cause);
        assert!(refused.stderr.contains("crontab:") && !refused.stderr.contains("hunter2"));
    }
    site.tenure("cron check /dev/zero").finish().refuses(2, "larger than 16 MiB");
}

#[test]
fn a_job_is_known_by_its_command_wherever_and_whenever_it_runs() {
    let site = Site::sqlite();
    let before = names(&site, "@daily /bin/report --key hunter2\n@hourly KEY=hunter2 sync\n");
    let after =
        names(&site, "A=1\n5 * * * * KEY=hunter2 sync\n@weekly /bin/report --key hunter2\n");
    assert_eq!(before, [&*after[1], &after[0]]);
    assert!(before[0].starts_with("report-") && !before.concat().contains("hunter2"));

    let lines = ["@daily x\n", "@hourly x\n", "@hourly x\n", "# tenure: retries=1\n@hourly x\n"];
    let all = names(&site, &lines.concat());
    assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
    let reordered = names(&site, &[lines[3], lines[1], lines[2], lines[0]].concat());
    assert_eq!(reordered, [&*all[3], &all[1], &all[2], &all[0]]);

    let disabled = names(&site, "# tenure: name=old\n#0 2 * * * old\n0 3 * * * new\n");
    assert!(disabled[0].starts_with("new-"), "{disabled:?}");
}

#[test]
fn a_folder_is_read_without_its_leftovers() {
    let site = Site::sqlite();
    site.write("jobs/a", "CRON_TZ=Asia/Tokyo\n@daily root one\n");
    for name in ["b", "c.cron", ".hidden", "a~", "a.dpkg-old", "below/d"] {
        site.write(&format!("jobs/{name}"), "@daily daemon two\n");
    }
    let check = |words| site.tenure("cron check --json").words(words).env("TZ", "UTC").finish();
    let own = check("jobs jobs/b").exits(0).json();
    assert_eq!(column(&own, "file"), ["jobs/a", "jobs/b", "jobs/c.cron"]);
    assert_eq!(column(&own, "zone"), ["Asia/Tokyo", "UTC", "UTC"]);
    let system = check("jobs --system").says("passing over jobs/c.cron").json();
    assert_eq!(column(&system, "user"), ["root", "daemon"]);
    assert_eq!(column(&system, "command"), ["one", "two"]);
}

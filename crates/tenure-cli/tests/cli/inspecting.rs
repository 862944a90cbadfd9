//! `owner`, `check` and `leases`, and names that must stay text.

use serde_json::json;

use crate::harness::{LONG, Site, on_sql_stores};

on_sql_stores!(
    a_lease_that_nobody_holds_is_a_no,
    a_held_lease_shows_its_holder_token_and_standbys,
    odd_names_stay_text,
);

fn a_lease_that_nobody_holds_is_a_no(site: &Site) {
    site.tenure("owner job").finish().refuses(1, "nobody holds 'job'");
    let owner = site.tenure("owner job --json").finish().exits(1).json();
    let expected = json!({
        "name": "job", "holder": null, "token": null, "standbys": [], "holder_id": null,
        "standby_ids": [], "value": null, "previous": null, "state": "free",
    });
    assert_eq!(owner, expected);
    for token in [0, 1, u64::MAX] {
        assert!(!site.is_live("job", token));
    }
    assert_eq!(site.tenure("--json leases").finish().exits(0).json(), json!([]));
    let table = site.tenure("leases").finish().exits(0).stdout;
    assert_eq!(table, "NAME  STATE  HOLDER  TOKEN  STANDBYS\n");
}

fn a_held_lease_shows_its_holder_token_and_standbys(site: &Site) {
    let _holder = site.run("a", LONG).script("begin; idle").start();
    let token = site.began(1, "a").token;
    let _standbys = ["b", "c"].map(|label| site.standby(label, LONG));

    assert_eq!(site.tenure("owner job").finish().exits(0).stdout, "a\n");
    let owner = site.tenure("owner job --json").finish().exits(0).json();
    let shown = ["name", "holder", "token", "standbys", "state"].map(|key| &owner[key]);
    assert_eq!(json!(shown), json!(["job", "a", token, ["b", "c"], "held"]));
    assert_eq!(site.tenure("leases --json").finish().exits(0).json(), json!([owner]));
    let table = site.tenure("leases").finish().exits(0).stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["job", "held", "a", &token.to_string(), "b,", "c"]);

    assert!(site.is_live("job", token));
    assert!(!site.is_live("job", token - 1) && !site.is_live("other", token));
    let check = site.tenure(&format!("check job {token} --json")).finish().exits(0).json();
    assert_eq!(check, json!({ "name": "job", "token": token, "live": true }));
}

fn odd_names_stay_text(site: &Site) {
    let names = [
        r#"'"; DROP TABLE tenure.leases; -- $1 %s \ $(touch x)"#,
        "two\nlines\r\t\u{1b}[2J\u{9b}\u{202e}",
        "🦀 größe 名前",
        &"é".repeat(256),
        " ",
    ];
    let is_plain = |text: &str, lines| {
        let odd = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
        assert!(text.lines().count() == lines && !text.contains(odd), "{text:?}");
    };
    for (index, name) in names.into_iter().enumerate() {
        let tenure = |verb| site.tenure(verb).env("TENURE_CLUSTER", name).env("TENURE_ID", name);
        let script = r#"printf %s "$TENURE_LEASE"; tenure check "$TENURE_LEASE" $TENURE_TOKEN && begin
            idle"#;
        let holder = tenure("lock --ttl 2m").arg(name).script(script).start();
        site.began(index + 1, "someone");
        assert_eq!(holder.stdout(), name);

        let leases = tenure("leases --json").finish().exits(0).json();
        assert_eq!([&leases[0]["name"], &leases[0]["holder"]], [name, name]);
        is_plain(&tenure("leases").finish().exits(0).stdout, 2);
        is_plain(&tenure("owner").arg(name).finish().exits(0).stdout, 1);
        is_plain(
            &tenure("lock --wait 1ms").arg(name).words("-- true").finish().exits(75).stderr,
            2,
        );
        is_plain(&tenure("release").arg(name).finish().exits(0).stdout, 1);
        holder.finish().exits(76);
    }
}

#[test]
fn a_name_may_start_with_a_dash() {
    let site = Site::sqlite();
    site.tenure("owner -- -v").finish().refuses(1, "nobody holds '-v'");
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let site = Site::sqlite();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    site.tenure("leases").stdout(full).finish().refuses(70, "cannot write to stdout");
}

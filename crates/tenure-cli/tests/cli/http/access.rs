//! Tokens, TLS, and keeping web pages out.

use std::io::{self, Read, Write};

use rustix::process::Signal;
use serde_json::json;
use tenure_lab::Authority;

use super::client::{Client, Server};
use super::{ADMIN, READER, configure, tokens};
use crate::harness::{Site, over_tls};

pub const TLS: &str = "[http]\ncertificate = 'node.crt'\nkey = 'node.key'\n";

/// Writes the files that [`TLS`] names.
pub fn certify(site: &Site) -> Authority {
    let authority = Authority::new().unwrap();
    let identity = authority.issue("node", &["localhost", "192.0.2.1"]).unwrap();
    site.write(".config/tenure/node.crt", identity.certificate);
    site.write(".config/tenure/node.key", identity.key);
    authority
}

fn health_over_tls(client: &Client, authority: &Authority) -> io::Result<String> {
    let (mut stream, mut answer) =
        (over_tls(client.connect(), "localhost", authority), String::new());
    stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).and(Ok(answer))
}

#[test]
fn tokens_have_roles_and_are_named_in_the_history() {
    let site = Site::sqlite();
    configure(&site, &tokens(&site));
    let node = Server::node(&site, "a");
    for stranger in
        [node.client.clone(), node.bearing(&ADMIN[1..]), node.with("authorization", ADMIN)]
    {
        assert_eq!(stranger.get("/metrics").headers["www-authenticate"], "Bearer");
        stranger.get("/api/v1/status").refuses(401, "unauthorized");
        stranger.get("/console/views/session").refuses(401, "unauthorized");
        stranger.get("/console/web/../views/session").refuses(404, "no_such_route");
        let page = stranger.get("/");
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(page.text.contains("<title>Tenure") && policy.contains("script-src 'self';"));
        stranger.get("/healthz").is(200);
        stranger.get("/leader/job").is(503);
    }
    let (admin, reader) = (node.bearing(ADMIN), node.bearing(READER));
    reader.get("/api/v1/status").is(200);
    reader.get("/metrics").is(200);
    reader.post("/api/v1/nodes/drain", json!({ "node": "a" })).refuses(403, "forbidden");
    reader.post("/api/v1/members", json!({})).refuses(403, "forbidden");
    reader.send("DELETE", &admin.member("m").path, "").refuses(403, "forbidden");

    admin.post("/api/v1/nodes/drain", json!({ "node": "a" })).is(200);
    let history = reader.get("/api/v1/events").text;
    assert!(history.contains(r#""by":"ops@127.0.0.1""#), "{history}");
    assert!(!node.process.stderr().contains("-secret-"));
}

#[test]
fn a_web_page_can_neither_drive_nor_read_it() {
    let site = Site::sqlite();
    configure(&site, "http.advertise = 'http://node.test:80'");
    let node = Server::node(&site, "a");
    let drain = json!({ "node": "a" });
    for host in ["page.test", "localhost.page.test", "127.0.0.1.page.test:80"] {
        for path in ["/api/v1/status", "/", "/console/views/overview"] {
            node.with("host", host).get(path).refuses(403, "foreign_host");
        }
    }
    for origin in ["http://page.test", "null", "http://127.0.0.1:1"] {
        let page = node.with("origin", origin);
        page.post("/api/v1/nodes/drain", drain.clone()).refuses(403, "foreign_origin");
        page.send("OPTIONS", "/api/v1/nodes/drain", "").refuses(403, "foreign_origin");
    }
    node.with("sec-fetch-site", "cross-site").get("/leader/job").refuses(403, "foreign_origin");
    for form in ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]
    {
        let form = node.with("content-type", form);
        form.send("POST", "/api/v1/nodes/drain", &drain.to_string()).refuses(415, "not_json");
    }
    node.send("POST", "/api/v1/store/restored", "").refuses(415, "not_json");

    let own = node.with("origin", &format!("http://{}", node.address));
    assert_eq!(own.get("/api/v1/nodes").is(200)[0]["drained"], false);
    for host in ["localhost:80", "[::1]:80", "NODE.test"] {
        node.with("host", host).get("/api/v1/status").is(200);
    }
}

#[test]
fn a_reload_replaces_tokens_unless_the_file_is_bad() {
    let site = Site::sqlite();
    let config = tokens(&site);
    configure(&site, &config);
    let node = Server::node(&site, "a");
    let status = |secret| node.bearing(secret).get("/api/v1/status").status;
    let rotated = "rotated-secret-0123456789";
    site.write(".config/tenure/reader.token", rotated);
    for (text, complaint) in [
        (format!("[http]\naddress = '127.0.0.1:1'\n{config}"), "`http.address` needs a restart"),
        (config.replace("'admin'", "'root'"), "http.token.ops.role"),
    ] {
        configure(&site, &text);
        node.process.signal(Signal::HUP);
        node.process.logged(complaint);
        assert_eq!([status(READER), status(rotated)], [200, 401]);
    }
    configure(&site, &config);
    node.process.signal(Signal::HUP);
    node.process.logged("reloaded");
    assert_eq!([status(READER), status(rotated)], [401, 200]);
}

#[test]
fn a_reload_replaces_the_certificate() {
    let site = Site::sqlite();
    let old = certify(&site);
    configure(&site, TLS);
    let node = Server::node(&site, "a");
    let address = site.tenure("status --json").finish().json()["nodes"][0]["address"].take();
    assert_eq!(address, format!("https://{}", node.address));
    assert!(health_over_tls(&node, &old).unwrap().ends_with("ok\n"));

    let new = certify(&site);
    node.process.signal(Signal::HUP);
    node.process.logged("reloaded");
    assert!(health_over_tls(&node, &new).unwrap().ends_with("ok\n"));
    assert!(health_over_tls(&node, &old).is_err());
}

#[test]
#[ignore = "needs network namespaces and curl: run cargo xtask test"]
fn another_address_is_served_with_tokens_and_tls() {
    let site = Site::sqlite();
    site.write("root.crt", certify(&site).root_certificate());
    configure(&site, &format!("{TLS}{}", tokens(&site)));
    let script = format!(
        "ip link set lo up && ip address add 192.0.2.1/32 dev lo || exit 1
         tenure serve --http 192.0.2.1:7468 &
         ask() {{ curl -s -o /dev/null -w '%{{http_code}} ' --cacert root.crt \"$@\"; }}
         until ask -f https://192.0.2.1:7468/healthz >/dev/null; do sleep 0.1; done
         ask https://192.0.2.1:7468/api/v1/status
         ask https://192.0.2.1:7468/api/v1/status -H 'Authorization: Bearer {READER}'"
    );
    let isolated = site.program("unshare --user --map-root-user --net sh -c").arg(script);
    assert_eq!(isolated.finish().exits(0).stdout, "401 200 ");
}

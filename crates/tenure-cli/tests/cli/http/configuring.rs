//! Where a node listens, and what it refuses to start with.

use std::net::TcpListener;

use super::access::{TLS, certify};
use super::client::Server;
use super::{ADMIN, configure, tokens};
use crate::harness::{Site, until};

#[test]
fn nodes_on_one_host_find_their_own_ports() {
    let site = Site::sqlite();
    let nodes = ["a", "b"].map(|label| Server::start(site.tenure("serve --stomp 0").label(label)));
    assert_ne!(nodes[0].address, nodes[1].address);
    for (index, node) in nodes.iter().enumerate() {
        assert!(node.address.starts_with("127.0.0.1:"));
        until("the status has its address", || {
            node.get("/api/v1/nodes").is(200)[index]["address"]
                == format!("http://{}", node.address)
        });
    }
}

#[test]
fn the_file_gives_the_address_and_the_one_to_advertise() {
    let site = Site::sqlite();
    configure(
        &site,
        "\u{feff}[http]\r\naddress = '127.0.0.2:0'\r\nadvertise = 'https://a.test/'\r\n",
    );
    let node = Server::start(site.tenure("serve --stomp 0"));
    assert!(node.address.starts_with("127.0.0.2:"));
    assert_eq!(node.get("/api/v1/nodes").is(200)[0]["address"], "https://a.test");
}

#[test]
fn an_address_that_is_taken_is_refused() {
    let site = Site::sqlite();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for command in ["serve --http ADDR", "elect db --http ADDR", "run job --http ADDR -- true"] {
        let refused = site.tenure(&command.replace("ADDR", &address.to_string())).finish();
        refused.refuses(2, &format!("cannot listen at {address}"));
    }
    site.tenure("serve --http nowhere").finish().refuses(2, "an IP address and a port");
}

#[test]
fn another_address_needs_tokens_and_tls() {
    let site = Site::sqlite();
    certify(&site);
    // Reserved for documentation, so that no host has it.
    for command in ["serve --http 192.0.2.1:0", "elect db --http [2001:db8::1]:0"] {
        for (config, need) in [
            (String::new(), "needs credentials"),
            (TLS.to_owned(), "needs credentials"),
            (tokens(&site), "needs TLS"),
            ("http.tls_by_proxy = true".to_owned(), "a proxy lets others in"),
        ] {
            configure(&site, &config);
            site.tenure(command).finish().refuses(2, need);
        }
    }
}

#[test]
fn complaints_name_the_line_and_the_key_and_no_secret() {
    let site = Site::sqlite();
    certify(&site);
    let ops = "[http.token.ops]\nrole = 'admin'";
    for (config, complaint) in [
        ("http = 'SECRET'".to_owned(), ":1: http: "),
        ("[http]\ntoken = 'SECRET'".to_owned(), ":2: http.token: "),
        ("[http]\ntoken = ['SECRET']".to_owned(), ":2: http.token: "),
        ("[http.token]\nops = 'SECRET'".to_owned(), ":2: http.token.ops: "),
        ("[http.token.ops]\nrole = 'SECRET'".to_owned(), ":2: http.token.ops.role: "),
        (ops.to_owned(), ":2: http.token.ops: give either"),
        (format!("{ops}\nsecret = SECRET"), ":3: "),
        (format!("{ops}\nsecret = ['SECRET']"), ":3: http.token.ops.secret: "),
        (format!("{ops}\nsecret = 'SECRET and more'"), ":3: http.token.ops.secret: a secret is"),
        (format!("{ops}\nsecret = ''"), ":3: http.token.ops.secret: a secret is"),
        (format!("{ops}\nsecrit = 'SECRET'"), ":3: http.token.ops"),
        (format!("{ops}\nfile = 'SECRET'"), ":3: http.token.ops.file: cannot read"),
        (
            format!(
                "{ops}\nsecret = 'SECRET'\n[http.token.two]\nrole = 'admin'\nsecret = 'SECRET'"
            ),
            ":6: http.token.two.secret: the token 'ops' has the same",
        ),
        ("[http]\naddress = 'SECRET'".to_owned(), ":2: http.address: "),
        ("[http]\nadvertise = 'http://a:SECRET@b'".to_owned(), ":2: http.advertise: "),
        ("[http]\nmax_members = -1".to_owned(), ":2: http.max_members: "),
        ("[http]\nkey = 'node.key'".to_owned(), ":2: http.key: TLS needs both"),
        (TLS.replace("node.key", "SECRET"), ":3: http.key: cannot read"),
        (TLS.replace("node.key", "node.crt"), ":3: http.key: the file has no"),
        (TLS.replace("node.crt", "node.key"), ":2: http.certificate: the file has no"),
    ] {
        configure(&site, &config.replace("SECRET", ADMIN));
        let refused =
            site.tenure("serve --stomp 0").finish().refuses(2, &format!("config.toml{complaint}"));
        assert!(!refused.stderr.contains(ADMIN), "{refused:?}");
    }
}

//! The `[stomp]` and `[queues]` tables, and the options beside them.

use std::net::TcpListener;

use super::access::{PASSWORD, users};
use super::{Broker, CONFIG};
use crate::harness::Site;

#[test]
fn queues_are_served_on_loopback_unless_they_are_switched_off() {
    let site = Site::sqlite();
    let nodes = ["a", "b"].map(|label| Broker::of(site.tenure("serve --http 0").label(label)));
    assert!(nodes.iter().all(|node| node.address.starts_with("127.0.0.1:")));
    nodes[1].client().send("/queue/q", "");

    for (option, config) in [("--stomp off", "address = 0"), ("", "address = false")] {
        let site = Site::sqlite();
        site.write(CONFIG, format!("[stomp]\n{config}"));
        let node = site.tenure("serve --http 0").words(option).start();
        node.logged("coordinates");
        node.signal(rustix::process::Signal::TERM);
        assert!(!node.finish().exits(0).stderr.contains("STOMP"));
    }
}

#[test]
fn an_address_that_is_taken_or_open_to_strangers_is_refused() {
    let site = Site::sqlite();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let serve = |address: &str| site.tenure("serve --http 0 --stomp").arg(address).finish();
    serve(&taken).refuses(2, "cannot listen");
    serve("nowhere").refuses(2, "an IP address and a port");
    serve("192.0.2.1:0").refuses(2, "add a [stomp.user.NAME] table");
    site.write(CONFIG, users());
    serve("192.0.2.1:0").refuses(2, "set stomp.certificate and stomp.key");
    let proxy = |words: &str| site.tenure("proxy --servers").arg(&taken).words(words).finish();
    proxy("--listen 192.0.2.1:0").refuses(2, "not a loopback address");
    proxy("--listen 0 --servers portless").refuses(2, "HOST:PORT");
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_the_password() {
    let site = Site::sqlite();
    let user = format!("[stomp.user.u]\npassword = '{PASSWORD}'");
    for (config, complaint) in [
        ("[stomp]\nport = 1".to_owned(), ":2: stomp.port: unknown field"),
        ("[stomp]\naddress = true".to_owned(), ":2: stomp.address"),
        ("[stomp]\nadvertise = 'a'".to_owned(), ":2: stomp.advertise: write a host and a port"),
        ("[stomp]\ntls_by_proxy = true".to_owned(), ":2: stomp.tls_by_proxy: a proxy lets others"),
        (format!("[stomp]\nca = '{PASSWORD}'"), ":2: stomp.ca: cannot read"),
        (format!("[stomp.user]\nu = '{PASSWORD}'"), ":2: stomp.user.u: invalid type"),
        ("[stomp.user.u]\nadmin = ['*']".to_owned(), ":1: stomp.user.u: give either"),
        ("[stomp.user.u]\npassword = 'short'".to_owned(), ":2: stomp.user.u.password: a secret is"),
        (user.clone(), ":1: stomp.user.u: give it a right"),
        (format!("{user}\nsend = '*'"), ":3: stomp.user.u.send: write a list"),
        (format!("{user}\nsend = ['{PASSWORD}']"), ":3: stomp.user.u.send: write \"*\""),
        ("[queues]\nmax_messages = 5".to_owned(), ":2: queues.max_messages: invalid type"),
        ("[queues.'a b']".to_owned(), ":1: queues"),
        ("[queues.eu]\nmax_bytes = '1 parsec'".to_owned(), ":2: queues.eu.max_bytes: write a"),
        ("[queues.eu]\ndelivery_limit = 0".to_owned(), ":1: queues.eu: delivery_limit is above"),
        ("[queues.eu]\nfailback = true".to_owned(), ":1: queues.eu: needs a preferred node"),
    ] {
        site.write(CONFIG, config);
        let refused = site.broker("a").finish().refuses(2, &format!("config.toml{complaint}"));
        assert!(!refused.stderr.contains("0123456789"), "{refused:?}");
    }
}

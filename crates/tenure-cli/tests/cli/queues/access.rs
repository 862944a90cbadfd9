//! Users, their rights, and reloading them.

use rustix::process::Signal;

use super::stomp::Stomp;
use super::{Broker, CONFIG};
use crate::harness::Site;

pub const PASSWORD: &str = r"pass:word\0123456789";

pub fn users() -> String {
    format!(
        "[stomp.user.shop]\npassword = '{PASSWORD}'\nsend = ['/queue/orders.*']\n\
         [stomp.user.billing]\npassword = '{PASSWORD}'\nreceive = ['/queue/orders.*', '/topic/*']\n\
         [stomp.user.ops]\npassword = '{PASSWORD}'\nadmin = ['*']\n"
    )
}

fn log_in(broker: &Broker, user: &str) -> Stomp {
    Stomp::connect(&broker.address, &format!("accept-version:1.2|login:{user}|passcode:{PASSWORD}"))
}

#[test]
fn a_user_has_only_its_rights_at_the_owner_at_another_node_and_through_a_proxy() {
    let site = Site::sqlite();
    site.write(CONFIG, users());
    let [owner, other] = site.cluster(["a", "b"]);
    let proxy = site.proxy(&[&other]);
    for entry in [&owner, &other, &proxy] {
        for login in
            ["host:a", "login:shop|passcode:wrong", &format!("login:x|passcode:{PASSWORD}")]
        {
            Stomp::open(&entry.address).say(&format!("CONNECT|{login}")).error("passcode is wrong");
        }
        let mut shop = log_in(entry, "shop");
        shop.call("SEND|destination:/queue/orders.eu|reply-to:/temp-queue/r", "order");
        let mut billing = log_in(entry, "billing");
        let order = billing.consume("/queue/orders.eu").message("order");
        billing.ack(&order).send(&order["reply-to"], "thanks");
        billing
            .say(&format!("SUBSCRIBE|id:2|destination:{}", &order["reply-to"]))
            .error("no right");
        shop.consume("/temp-queue/r").message("thanks");

        shop.say("SUBSCRIBE|id:2|destination:/queue/orders.eu").error("no right");
        log_in(entry, "shop")
            .say("SUBSCRIBE|id:1|destination:/queue/orders.eu|browser:true")
            .error("no right");
        let error =
            log_in(entry, "shop").say("SEND|destination:/queue/pay|receipt:r").error("no right");
        assert_eq!(&error["receipt-id"], "r");
        let mut smuggler = log_in(entry, "shop");
        smuggler.say("BEGIN|transaction:t").say("SEND|destination:/queue/pay|transaction:t");
        smuggler.say("COMMIT|transaction:t").error("no right");
    }
    log_in(&other, "ops").send("/queue/pay", "only").consume("/queue/pay").message("only");
    assert!([owner, other, proxy].iter().all(|it| !it.process.stderr().contains("0123456789")));
}

#[test]
fn a_user_cannot_delete_the_subscription_of_another() {
    let site = Site::sqlite();
    site.write(CONFIG, users());
    let node = Broker::start(&site, "a");
    let durable = "id:s|destination:/topic/t|activemq.subscriptionName:audit";
    log_in(&node, "ops").call(&format!("SUBSCRIBE|{durable}"), "").call("DISCONNECT", "");
    for user in ["shop", "billing"] {
        log_in(&node, user).say(&format!("UNSUBSCRIBE|{durable}")).error("no right");
    }
    log_in(&node, "ops").call(&format!("UNSUBSCRIBE|{durable}"), "");
}

#[test]
fn a_resuming_client_is_held_to_its_rights_and_numbers_and_cannot_pass_for_a_node() {
    let site = Site::sqlite();
    site.write(CONFIG, users());
    let node = Broker::start(&site, "a");
    let hello = "accept-version:1.2|tenure-protocol:1|tenure-group:default";
    let connect =
        || Stomp::connect(&node.address, &format!("{hello}|login:shop|passcode:{PASSWORD}"));
    let open = format!(
        "SEND|destination:/tenure/open|tenure-session:{:032}|tenure-attempt:1|tenure-heard:0|tenure-sent:0",
        7
    );
    let reply = |client: &mut Stomp| loop {
        let frame = client.next().unwrap();
        if frame.get("tenure-notice") != Some("servers") {
            return frame;
        }
    };
    let replayed = "SUBSCRIBE|id:1|destination:/queue/orders.eu";
    assert_eq!(&reply(connect().say(replayed).say(&open))["tenure-code"], "forbidden");
    let mut client = connect();
    assert_eq!(&reply(client.say(&open))["tenure-notice"], "opened");
    let refused = reply(client.say("SEND|destination:/queue/pay|receipt:1"));
    assert_eq!(&refused["tenure-refusal"], "forbidden");
    let done = reply(client.say("SEND|destination:/queue/orders.eu|receipt:2"));
    assert_eq!((&done["receipt-id"], done.get("tenure-refusal")), ("2", None));
    let gap = reply(client.say("SEND|destination:/queue/orders.eu|receipt:4"));
    assert_eq!(&gap["tenure-code"], "violation");

    for role in ["node", "administrator"] {
        let mut impostor = Stomp::open(&node.address);
        impostor.say(&format!("CONNECT|{hello}|tenure-role:{role}|tenure-challenge:{:032}", 1));
        let echo = impostor.expect("CONNECTED")["tenure-proof"].to_owned();
        impostor.say(&format!("SEND|destination:/tenure/proof|tenure-proof:{echo}")).say(&open);
        impostor.error("proof is wrong");
    }
}

#[test]
fn a_reload_disconnects_just_those_whose_terms_have_changed() {
    let site = Site::sqlite();
    let node = Broker::start(&site, "a");
    let reload = |config: &str, logged: &str| {
        site.write(CONFIG, config);
        node.process.signal(Signal::HUP);
        node.process.logged(logged);
    };
    let mut anonymous = node.client();
    reload(&users(), "reloaded");
    anonymous.error("have changed");

    let (mut shop, mut ops) = (log_in(&node, "shop"), log_in(&node, "ops"));
    let narrowed = users().replace("send = ['/queue/orders.*']", "send = ['/queue/other']");
    reload(&format!("{narrowed}[queues.eu]"), "`queues` needs a restart");
    shop.send("/queue/orders.eu", "");
    reload(&narrowed, "reloaded");
    shop.error("have changed");
    ops.send("/queue/q", "");
    log_in(&node, "shop")
        .send("/queue/other", "")
        .say("SEND|destination:/queue/orders.eu")
        .error("no right");
}

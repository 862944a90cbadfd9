//! Joining, heartbeats, and the end of a member.

use std::time::Duration;

use super::bench::{Bench, LONG, batch, claim, name, profile};
use crate::LeaseConfig;
use crate::basis::{Batch, Call, Profile, Reply};

pub async fn joining_again_only_raises_the_numbers(bench: &Bench) {
    let micros = Duration::from_micros;
    let config = LeaseConfig::new(LONG + micros(1), micros(2002), micros(3003));
    let config = config.and_then(|it| it.with_grace(micros(4004))).expect("valid timings");
    let profile = Profile { config, process: Some("a process".into()), ..profile("a", LONG) };
    let mut a = bench.join_as(profile.clone()).await;
    let token = a.take("x").await;
    for (number, stored) in [(7, 7), (7, 7), (3, 7), (9, 9)] {
        assert_eq!(bench.pulse(Call::Join { profile: profile.clone(), number }).await.seq, stored);
        let grant = bench.grant("x").await;
        assert_eq!((grant.token, grant.holder.beat), (token, stored));
        assert_eq!(grant.holder.profile, profile);
    }
}

pub async fn a_beat_only_rises(bench: &Bench) {
    const PAUSE: Duration = Duration::from_millis(30);
    let mut a = bench.join("a").await;
    a.take("x").await;
    assert_eq!(bench.grant("x").await.holder.beat, 1, "a batch is no heartbeat");
    assert_eq!(a.renew(10).await.seq, a.seq, "a heartbeat is no batch");
    for late in [10, 4] {
        tokio::time::sleep(PAUSE).await;
        let age = bench.grant("x").await.holder.age;
        a.renew(late).await;
        let holder = bench.grant("x").await.holder;
        assert_eq!(holder.beat, 10);
        assert!(holder.age >= age.max(PAUSE / 2), "a late copy made the member look fresh");
    }
    let before = std::time::Instant::now();
    a.renew(11).await;
    let holder = bench.grant("x").await.holder;
    assert!(holder.beat == 11 && holder.age <= before.elapsed() + PAUSE, "{holder:?}");
}

pub async fn an_end_is_conditional_on_the_beat(bench: &Bench) {
    let mut a = bench.join("a").await;
    let token = a.take("x").await;
    a.renew(5).await;
    for other in [1, 4, 6] {
        assert!(!bench.end(a.id(), Some(other)).await, "ended on the wrong beat");
    }
    assert_eq!(bench.grant("x").await.token, token);
    assert!(bench.end(a.id(), Some(5)).await);
    for beat in [Some(5), Some(1), None] {
        assert!(bench.end(a.id(), beat).await, "a member that is gone counts as ended");
    }
}

pub async fn an_ended_member_stays_gone(bench: &Bench) {
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    a.take("alone").await;
    a.take("awaited").await;
    b.wait("awaited").await;
    b.take("other").await;
    a.wait("other").await;
    assert!(bench.end(a.id(), None).await);

    let member = a.id();
    let write = Batch { claims: vec![claim("late")], ..batch(member, 0, 99) };
    for late in [Call::Renew { member, beat: 98 }, Call::Write(write), Call::Survey { member }] {
        assert_eq!(bench.call(late).await, Reply::Gone);
    }
    let [awaited, other] = &bench.list(None).await[..] else { panic!("expected two leases") };
    assert_eq!((&awaited.grant, &awaited.predecessor), (&None, &Some(name("a"))));
    assert_eq!(other.standbys, []);
    b.take("awaited").await;
}

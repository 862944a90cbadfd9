//! Epochs, and the pause in grants that follows a new one.

use super::bench::{Bench, LONG, claim, profile};
use crate::basis::{Call, Claim, Epoch, Outcome, Standing};

async fn forget(bench: &Bench, known: Option<Epoch>) -> bool {
    bench.done(Call::Forget { known }).await
}

pub async fn a_new_epoch_pauses_grants_until_it_is_opened(bench: &Bench) {
    let elsewhere = Bench::new(bench.cluster.store()).await;
    let (mut a, neighbour) = (bench.join("a").await, elsewhere.join("neighbour").await);
    let (old, kept) = (a.epoch().await, a.take("kept").await);
    assert!(forget(bench, None).await);
    let history = a.renew(10).await.history;
    assert!(history.epoch > old && !history.open, "{history:?}");

    assert_eq!(a.take("kept").await, kept);
    assert!(!a.write(|batch| batch.open = Some(old)).await.history.open, "a late copy opened it");
    let outcome = a.bid(Claim { wait: false, jump: true, ..claim("x") }).await;
    assert!(matches!(outcome, Outcome::Waiting(Standing::Free { after: None, .. })), "{outcome:?}");
    assert_eq!(bench.line("x").await, [a.id()]);

    let open =
        a.write(|batch| (batch.open, batch.claims) = (Some(history.epoch), vec![claim("x")]));
    let written = open.await;
    assert!(written.history.open);
    assert!(matches!(written.outcomes[..], [Outcome::Granted(it)] if it.get() > history.epoch.0));
    assert_eq!(neighbour.renew(10).await.history, history, "each cluster is opened by itself");
    elsewhere.finish().await;

    let unknown = bench.cluster.store.cluster(crate::random_id().to_string()).expect("a name");
    let unknown = Bench::in_cluster(unknown);
    let history = unknown.join("b").await.renew(10).await.history;
    assert!(!history.open, "a cluster that seems new may be one that the store forgot");
    unknown.finish().await;
}

pub async fn a_grant_must_be_affirmed_in_a_new_epoch(bench: &Bench) {
    let mut a = bench.join("a").await;
    let old = a.epoch().await;
    a.take("x").await;
    assert!(bench.grant("x").await.affirmed);
    forget(bench, None).await;
    let new = a.renew(10).await.history.epoch;
    a.take("x").await;
    bench.pulse(Call::Join { profile: a.profile.clone(), number: 1 }).await;
    a.write(|batch| (batch.affirm, batch.audit) = (Some(old), true)).await;
    assert!(!bench.grant("x").await.affirmed);
    assert!(!a.write(|batch| batch.affirm = Some(new)).await.history.open);
    assert!(bench.grant("x").await.affirmed);
}

pub async fn epochs_rise_past_what_is_known(bench: &Bench) {
    let mut a = bench.join("a").await;
    let (first, token) = (a.epoch().await, a.take("x").await);
    assert!(forget(bench, Some(first)).await);
    let second = a.epoch().await;
    assert!(second > first && second.0 > token.get());
    assert!(!forget(bench, Some(first)).await, "a second report started another epoch");
    assert_eq!(a.epoch().await, second);
    let lost = Epoch(second.0 + 5_000_000);
    assert!(forget(bench, Some(lost)).await);
    assert!(a.epoch().await > lost);
}

pub async fn the_longest_duration_is_kept(bench: &Bench) {
    let short = bench.join_as(profile("short", LONG / 2)).await;
    assert_eq!(short.renew(2).await.history.longest, LONG / 2);
    bench.end(bench.join("long").await.id(), None).await;
    bench.join_as(profile("shorter", LONG / 3)).await;
    assert_eq!(short.renew(3).await.history.longest, LONG);
}

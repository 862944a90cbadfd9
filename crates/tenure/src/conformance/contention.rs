//! Calls that race.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;

use super::bench::{Bench, LONG, claim, name};
use crate::basis::{Call, Claim, Outcome, Reply, Standing};
use crate::{LeaseConfig, Term, lock, random_id};

const ROUNDS: usize = 12;
const RACERS: usize = 5;

pub async fn racing_claims_have_one_winner(bench: &Bench) {
    let mut racers = join_all((0..RACERS).map(|_| bench.join("racer"))).await;
    for _ in 0..ROUNDS {
        // Each names the leases in another order, which must not deadlock.
        let bids = racers.iter_mut().enumerate().map(|(index, racer)| {
            let mut leases = ["x", "y", "z"];
            leases.rotate_left(index % 3);
            racer.write(move |batch| batch.claims = leases.map(claim).into())
        });
        let outcomes = join_all(bids).await.into_iter().flat_map(|written| written.outcomes);
        assert_eq!(outcomes.filter(|it| matches!(it, Outcome::Granted(_))).count(), 3);
        let releases = racers
            .iter_mut()
            .map(|racer| racer.write(|batch| batch.releases = ["x", "y", "z"].map(name).into()));
        join_all(releases).await;
        assert_eq!(bench.list(None).await, []);
    }
}

pub async fn an_end_and_a_renewal_never_both_win(bench: &Bench) {
    for round in 0..ROUNDS * 2 {
        let member = bench.join("a").await.id();
        let mut calls = [Call::End { member, beat: Some(1) }, Call::Renew { member, beat: 2 }];
        calls.rotate_left(round % 2);
        let replies = join_all(calls.map(|call| bench.call(call))).await;
        let (ended, refused) = (Reply::Done(true), Reply::Gone);
        assert_eq!(replies.contains(&ended), replies.contains(&refused), "{replies:?}");
    }
}

pub async fn racing_callers_share_one_turn(bench: &Bench) {
    for round in 0..ROUNDS {
        let lease = round.to_string();
        let turns = join_all((0..RACERS).map(|_| bench.turn(&lease, LONG, random_id()))).await;
        assert_eq!(turns.into_iter().filter(|&turn| turn).count(), 1);
    }
}

/// Each lease is made again by others, so that a version which starts afresh would match once more.
pub async fn what_a_handle_remembers_decides_nothing(bench: &Bench) {
    let (mut a, mut b, mut c) =
        (bench.join("a").await, bench.join("b").await, bench.join("c").await);
    let once = || Claim { wait: false, ..claim("x") };
    let first = a.take("x").await;
    assert!(matches!(c.bid(once()).await, Outcome::Busy(holder) if holder.id() == a.id()));
    a.release("x").await;
    let second = b.take("x").await;
    assert!(matches!(c.wait("x").await, Standing::Behind(holder) if holder.id() == b.id()));
    assert!(matches!(a.bid(once()).await, Outcome::Busy(holder) if holder.id() == b.id()));
    assert!(second > first && bench.grant("x").await.token == second);

    assert!(bench.end(b.id(), None).await);
    assert_eq!(bench.call(Call::Renew { member: b.id(), beat: 99 }).await, Reply::Gone);
    assert!(c.take("x").await > second);
}

pub async fn members_take_turns_without_overlap(bench: &Bench) {
    let millis = Duration::from_millis;
    let config = LeaseConfig::new(LONG, millis(200), millis(25)).expect("valid timings");
    let last = Mutex::new(None::<Term>);
    let racer = async |index| {
        let member = bench.handle(index).join("racer", config).await.expect("a member joins");
        for _ in 0..ROUNDS {
            let guard = member.acquire("x").await.expect("a wait ends in a grant");
            let before = lock(&last).replace(guard.term());
            if let Some(before) = before {
                assert!(!before.is_valid(), "two members hold the lease");
                assert!(before.token() < guard.token(), "a token fell");
            }
            tokio::time::sleep(millis(2)).await;
            assert_eq!(bench.grant("x").await.token, guard.token());
        }
        member.leave().await.expect("a member leaves");
    };
    join_all((0..RACERS).map(racer)).await;
}

//! Standbys, their ranks, and members that are overdue.

use super::bench::{Actor, Bench, claim, name};
use crate::Token;
use crate::basis::{Call, Claim, Outcome, Reply, Standing};

/// A holder of `x` with its token, and three standbys in the order of the line.
async fn line_up(bench: &Bench) -> (Actor<'_>, Token, [Actor<'_>; 3]) {
    let mut holder = bench.join("holder").await;
    let token = holder.take("x").await;
    let (d, c, b) = (bench.join("d").await, bench.join("c").await, bench.join("b").await);
    let mut standbys = [b, c, d];
    for standby in &mut standbys {
        let standing = standby.wait("x").await;
        assert!(
            matches!(&standing, Standing::Behind(it) if it.id() == holder.id()),
            "{standing:?}"
        );
    }
    (holder, token, standbys)
}

pub async fn succession_is_by_order_of_registration(bench: &Bench) {
    let (mut a, token, [mut b, mut c, mut d]) = line_up(bench).await;
    b.wait("x").await;
    assert_eq!(bench.line("x").await, [b.id(), c.id(), d.id()], "a second claim moved a standby");
    assert_eq!(b.rank().await, None);

    a.release("x").await;
    assert_eq!([b.rank().await, c.rank().await, d.rank().await], [Some(0), Some(1), Some(2)]);
    let standing = c.wait("x").await;
    assert!(matches!(standing, Standing::Free { rank: 1, after, .. } if after == Some(token)));
    let outcome = a.bid(Claim { wait: false, ..claim("x") }).await;
    assert!(matches!(outcome, Outcome::Waiting(Standing::Free { rank: 3, .. })), "{outcome:?}");

    b.release("x").await;
    b.wait("x").await;
    assert!(c.take("x").await > token);
    assert_eq!(bench.line("x").await, [d.id(), a.id(), b.id()]);
    assert_eq!(bench.read("x").await.expect("it is held").predecessor, Some(name("holder")));
    assert_eq!(c.survey().await.1, []);
    d.wait("x").await;
}

pub async fn a_jump_passes_standbys_but_no_holder(bench: &Bench) {
    let (mut a, token, [b, mut c, mut d]) = line_up(bench).await;
    let jump = || Claim { jump: true, ..claim("x") };
    assert!(matches!(d.bid(jump()).await, Outcome::Waiting(Standing::Behind(_))));
    a.release("x").await;
    assert!(matches!(d.bid(jump()).await, Outcome::Granted(next) if next > token));
    assert!(matches!(c.bid(jump()).await, Outcome::Waiting(Standing::Behind(_))));
    assert_eq!(bench.line("x").await, [b.id(), c.id()]);
}

pub async fn an_ask_moves_the_successor_to_the_head(bench: &Bench) {
    let (mut a, token, [mut b, c, mut d]) = line_up(bench).await;
    let other = a.take("y").await;
    assert!(!bench.ask("x", other, Some(c.id())).await);
    for successor in [d.id(), d.id(), a.id(), crate::random_id()] {
        assert!(bench.ask("x", token, Some(successor)).await);
        assert_eq!(bench.line("x").await, [d.id(), b.id(), c.id()]);
    }
    a.release("x").await;
    b.wait("x").await;
    d.take("x").await;
}

pub async fn an_overdue_holder_keeps_its_lease(bench: &Bench) {
    let (mut late, mut b) = (bench.join_overdue("late").await, bench.join("b").await);
    let token = late.take("x").await;
    let outcome = b.bid(Claim { wait: false, jump: true, ..claim("x") }).await;
    let watching = matches!(&outcome, Outcome::Waiting(Standing::Behind(it)) if it.is_overdue());
    assert!(watching, "{outcome:?}");
    let Reply::Overdue(overdue) = bench.call(Call::Sweep).await else { panic!("not a sweep") };
    assert_eq!(overdue.iter().map(|it| it.id()).collect::<Vec<_>>(), [late.id()]);
    assert_eq!(bench.grant("x").await.token, token, "the store's clock ended a grant");
    late.renew(10).await;
}

pub async fn an_overdue_standby_has_no_rank(bench: &Bench) {
    let mut late = bench.join_overdue("late").await;
    let (mut a, mut b) = (bench.join("a").await, bench.join("b").await);
    a.take("x").await;
    late.wait("x").await;
    b.wait("x").await;
    a.release("x").await;
    assert_eq!(b.rank().await, Some(0));
    b.take("x").await;
    assert_eq!(bench.line("x").await, [late.id()]);
}

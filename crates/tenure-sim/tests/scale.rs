//! What grows with the size of a cluster, and what does not.

use tenure_sim::scale::{Size, measure};

#[test]
fn the_idle_load_grows_with_the_nodes_and_not_with_the_services() {
    let idle = |nodes, services| {
        let figures = measure(Size { nodes, services }).expect("the cluster recovers");
        (figures.idle.calls + figures.idle_views.calls, figures.idle.rows + figures.idle_views.rows)
    };
    let (few, many, wide) = (idle(4, 4), idle(4, 200), idle(8, 4));
    assert!(many.0 * 100 <= few.0 * 105 && many.1 * 100 <= few.1 * 105, "{few:?}, {many:?}");
    assert!(wide.0 > few.0 * 3 / 2 && wide.0 < few.0 * 5 / 2, "{few:?}, {wide:?}");
}

#[test]
fn the_views_after_a_recovery_read_only_what_has_moved() {
    let figures = measure(Size { nodes: 10, services: 200 }).expect("the cluster recovers");
    assert_eq!(figures.node.moved, 20);
    assert!(figures.node.views.rows / 9 < 100, "{figures}");
}

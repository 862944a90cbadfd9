//! The model check, within its small bounds.

use stateright::{Checker, Model};
use tenure_sim::model::{Bounds, LeaseModel};

#[test]
fn every_state_keeps_the_promises_and_takeovers_are_reached() {
    LeaseModel::new(Bounds::SMALL).checker().spawn_dfs().join().assert_properties();
}

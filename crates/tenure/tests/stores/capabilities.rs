//! What each kind of store can do, in the code and in the manual.

use tenure::{Capability, Store, StoreKind};

use crate::support::*;

#[test]
fn the_manual_has_the_table_of_the_code() {
    let table =
        include_str!("../../../../docs/stores.md").lines().skip_while(|it| !it.starts_with('|'));
    let cells = |line: &'static str| line.trim_matches('|').split('|').map(str::trim).collect();
    let rows: Vec<Vec<_>> = table.take_while(|line| line.starts_with('|')).map(cells).collect();
    assert_eq!(rows[0][3..], Capability::ALL.map(|it| it.to_string()));
    assert_eq!(rows.len() - 2, StoreKind::ALL.len());
    for (row, kind) in rows[2..].iter().zip(StoreKind::ALL) {
        assert!(row[0].starts_with(&format!("[{}]", kind.name)), "{row:?}");
        assert!(row[1].starts_with(&format!("`{}:", kind.schemes[0])), "{row:?}");
        assert_eq!(row[2], format!("`{}`", kind.feature));
        let cell = |it| if kind.capabilities.contains(&it) { "yes" } else { "no" };
        assert_eq!(row[3..], Capability::ALL.map(cell), "{}", kind.name);
    }
}

#[tokio::test]
async fn a_store_refuses_what_it_lacks_and_names_those_that_have_it() {
    let file = File::new();
    let store = Store::open(&file.url).await.unwrap();
    assert_eq!(store.capabilities(), StoreKind::SQLITE.capabilities);
    store.require(Capability::SqlFence).unwrap();
    let refusal = failure(store.require(Capability::FencedProducer)).to_string();
    assert_eq!(refusal, "this store has no fenced producer; that takes one of: Kafka");
}

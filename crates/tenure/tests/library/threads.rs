//! What only real time and real threads can show.

use std::time::Duration;

use tenure::{LeaseConfig, Store};

#[tokio::test]
async fn blocking_the_applications_runtime_starves_no_heartbeat() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("sqlite:{}/store.db", folder.path().display())).await.unwrap();
    let config = LeaseConfig::from_duration(Duration::from_secs(3)).unwrap();
    let member = store.cluster("default").unwrap().join("a", config).await.unwrap();
    let guard = member.acquire("x").await.unwrap();
    std::thread::sleep(config.duration() + config.grace());
    assert!(guard.is_valid());
}

//! ZooKeeper.

use tenure::{Store, conformance};
use tenure_lab::{Server, ZooKeeper};

#[tokio::test]
#[ignore = "needs ZooKeeper: run cargo xtask test"]
async fn conforms() {
    let server = ZooKeeper::start().unwrap();
    let open = async || Store::open(&server.url()).await.unwrap();
    let handles = [open().await, open().await, open().await];
    conformance::run(&handles[0]).await.unwrap_or_else(|failure| panic!("{failure}"));
    conformance::run_apart(&handles).await.unwrap_or_else(|failure| panic!("{failure}"));
}

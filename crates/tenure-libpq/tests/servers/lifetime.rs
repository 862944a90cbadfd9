//! What a connection delivers, and how it ends.

use futures_util::FutureExt;
use tenure_lab::{Postgres, Relay, psql, wait_until};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::AsyncMessage;

use crate::user::{LIMIT, User};

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn messages_arrive_until_the_server_goes() {
    let mut postgres = Postgres::start().unwrap();
    let url = postgres.admin_url("postgres");
    let target = User::asking("").target(&url);
    let (sender, mut messages) = mpsc::unbounded_channel();
    // Spawned, which also proves that the future can be sent between threads.
    let connecting =
        tokio::spawn(
            async move { target.connect(move |message| sender.send(message).unwrap()).await },
        );
    let connection = connecting.await.unwrap().unwrap();

    connection
        .batch_execute("LISTEN news; DO $$ BEGIN RAISE NOTICE 'hello'; END $$")
        .await
        .unwrap();
    psql(&url, "NOTIFY news, 'extra'").unwrap();
    let mut next = async || timeout(LIMIT, messages.recv()).await.unwrap().unwrap();
    assert!(matches!(next().await, AsyncMessage::Notice(notice) if notice.message() == "hello"));
    assert!(matches!(next().await, AsyncMessage::Notification(news) if news.payload() == "extra"));
    assert!(connection.closed().now_or_never().is_none());

    postgres.stop().unwrap();
    timeout(LIMIT, connection.closed()).await.unwrap();
    timeout(LIMIT, connection.closed()).await.unwrap();
    assert!(connection.is_closed());
}

/// `wait_until` blocks the only thread of the runtime, so these closes get no help from the connection's task.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn a_drop_says_goodbye_when_idle_and_hangs_up_when_busy() {
    const GOODBYE: &[u8] = b"X\0\0\0\x04";
    let postgres =
        Postgres::builder().setting("client_connection_check_interval", "10ms").start().unwrap();
    let relay = Relay::for_url(&postgres.admin_url("postgres")).unwrap();
    let target = User::asking("").target(&relay.url());

    let idle = target.connect(drop).await.unwrap();
    relay.stall_next(GOODBYE);
    drop(idle);
    wait_until("the goodbye is sent", LIMIT, || (relay.stalled() == 1).then_some(()));
    relay.thaw();

    let busy = target.connect(drop).await.unwrap();
    assert!(busy.batch_execute("SELECT pg_sleep(3600)").now_or_never().is_none());
    tokio::task::yield_now().await;
    drop(busy);
    wait_until("the server has seen both leave", LIMIT, || {
        (relay.connections() == 0).then_some(())
    });
}

//! Moves rows from `outbox` to `delivered`, in order and from one process at a time. Each move is
//! fenced, so a relay that was paused past its lease cannot move a row when it wakes.
//!
//! ```text
//! cargo run --example outbox_relay -- postgres://app@localhost/shop alpha
//! psql postgres://app@localhost/shop -c "INSERT INTO outbox (body) VALUES ('hello')"
//! ```

use std::time::Duration;

use tenure::{LeaseConfig, Store, Term, fence};
use tokio_postgres::{Client, NoTls};

const CLUSTER: &str = "default";

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS outbox (id bigserial PRIMARY KEY, body text NOT NULL);
    CREATE TABLE IF NOT EXISTS delivered (id bigint PRIMARY KEY, body text NOT NULL, token bigint)";

const MOVE: &str = "
    WITH moved AS (DELETE FROM outbox WHERE id = (SELECT min(id) FROM outbox) RETURNING id, body)
    INSERT INTO delivered SELECT id, body, $1 FROM moved";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, label] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: outbox_relay POSTGRES_URL LABEL".into());
    };
    let cluster = Store::open(url).await?.cluster(CLUSTER)?;
    let member = cluster.join(label, LeaseConfig::default()).await?;
    loop {
        // A relay that fails lets go, which gives the others their turn.
        if let Err(error) = member.lead("outbox", |term| relay(url, term)).await? {
            eprintln!("the relay failed: {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn relay(url: &str, term: Term) -> Result<(), tokio_postgres::Error> {
    let (mut client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute(TABLES).await?;
    println!("relaying with token {}", term.token());
    loop {
        let pause = if move_one(&mut client, &term).await? { 0 } else { 200 };
        tokio::select! {
            biased;
            () = term.stopping() => return Ok(()),
            () = tokio::time::sleep(Duration::from_millis(pause)) => {}
        }
    }
}

async fn move_one(client: &mut Client, term: &Term) -> Result<bool, tokio_postgres::Error> {
    let token = term.token().get();
    let transaction = client.transaction().await?;
    transaction.execute(fence::POSTGRES, &[&term.name().as_str(), &token, &CLUSTER]).await?;
    let moved = transaction.execute(MOVE, &[&token]).await?;
    transaction.commit().await?;
    Ok(moved > 0)
}

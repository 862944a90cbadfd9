//! Shouts each line of the queue `in` into the queue `out`, once, whichever nodes you kill.
//!
//! ```text
//! cargo run --example queue_worker -- 127.0.0.1:61613
//! echo hello | tenure queue send in
//! tenure queue receive out
//! ```

use tenure::queue::{Client, ClientError, ClientOptions, Destination, Refusal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ClientError> {
    let client = Client::connect(ClientOptions::new(std::env::args().skip(1))).await?;
    let mut events = client.events();
    let out = Destination::queue("out")?;
    let mut consumer = client.consume(&Destination::queue("in")?).await?;
    loop {
        let delivery = tokio::select! {
            delivery = consumer.receive() => delivery?,
            Some(event) = events.next() => {
                println!("{event:?}");
                continue;
            }
            _ = tokio::signal::ctrl_c() => return client.close().await,
        };
        let mut transaction = client.transaction();
        transaction.send(&out, &delivery.body().to_ascii_uppercase())?;
        transaction.ack(delivery)?;
        match transaction.commit().await {
            // After a long outage the message has gone back to its queue, and comes again.
            Ok(()) | Err(ClientError::Refused(Refusal::Revoked)) => {}
            Err(error) => return Err(error),
        }
    }
}

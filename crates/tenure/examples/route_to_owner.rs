//! Gives each conversation one owner: the first process that is asked about it. The others say where
//! to go. Run it twice with two addresses, and type the same conversation's name into both:
//!
//! ```text
//! cargo run --example route_to_owner -- sqlite:/tmp/example.db 127.0.0.1:8001
//! ```

use std::collections::HashMap;

use tenure::{Attempt, LeaseConfig, Store};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: route_to_owner STORE ADDRESS".into());
    };
    let cluster = Store::open(url).await?.cluster("default")?;
    let member = cluster.join(address, LeaseConfig::default()).await?;
    let mut owned = HashMap::new();
    // Heartbeats have a thread of their own, so blocking this one is harmless.
    for line in std::io::stdin().lines() {
        let conversation = format!("conversation/{}", line?);
        match member.try_acquire(&conversation).await? {
            Attempt::Acquired(guard) => {
                guard.publish(format!("http://{address}/")).await?;
                println!("{conversation} is now ours");
                owned.insert(conversation, guard);
            }
            Attempt::AlreadyHeld => println!("{conversation} is ours"),
            Attempt::Busy(_) => match cluster.owner(&conversation).await?.and_then(|it| it.value) {
                Some(place) => println!("{conversation} is at {place}"),
                None => println!("{conversation} is moving; ask again"),
            },
        }
    }
    Ok(member.leave().await?)
}

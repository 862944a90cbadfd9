//! Stands in an election and reports each change. Run it in two terminals, and end the leader:
//!
//! ```text
//! cargo run --example election -- sqlite:/tmp/example.db alpha
//! ```

use tenure::{Election, LeaseConfig, Store};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, label] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: election STORE LABEL".into());
    };
    let cluster = Store::open(url).await?.cluster("default")?;
    let member = cluster.join(label, LeaseConfig::default()).await?;
    let (candidate, mut statuses) = member.stand(&Election::under("/billing", "scheduler")?)?;
    loop {
        tokio::select! {
            status = statuses.next() => match status {
                Some(status) if status.leader => println!("leading with token {}", status.token),
                Some(_) => println!("no longer leading"),
                None => return Ok(member.leave().await?),
            },
            _ = tokio::signal::ctrl_c() => candidate.resign(),
        }
    }
}

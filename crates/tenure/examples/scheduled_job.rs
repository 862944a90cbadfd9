//! Runs a job every five seconds, once among all its copies. Start two, and end one:
//!
//! ```text
//! cargo run --example scheduled_job -- sqlite:/tmp/example.db alpha
//! ```

use tenure::Store;
use tenure::cron::{Crontab, Job, Options, Overlap, Run, Schedule, TimeZone};
use tenure::node::Node;

async fn report(run: Run) {
    println!("the report for {}, with token {}", run.scheduled(), run.term().token());
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, label] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: scheduled_job STORE LABEL".into());
    };
    let job = Job::new("report", Schedule::parse("*/5 * * * * *", TimeZone::UTC)?, report)?
        .options(Options { overlap: Overlap::Skip, retries: 2, ..Options::default() })?;
    let cluster = Store::open(url).await?.cluster("default")?;
    let node = Node::builder(&cluster, label)?.crontab(Crontab::new([job])?).start().await?;
    tokio::signal::ctrl_c().await?;
    Ok(node.shutdown().await?)
}

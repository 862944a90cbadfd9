//! A node's memory while ten million messages wait.

use anyhow::{Result, ensure};
use tenure::queue::{Destination, Group};

use super::Work;
use super::nodes::Nodes;
use crate::bench::distance::Distance;
use crate::bench::report::Figure;
use crate::bench::rig::Rig;
use crate::process::status_mebibytes;

const BACKLOG: Work = Work { in_flight: 8000, ..Work::bulk(10_000_000) };
const LIMIT_MIB: f64 = 256.0;

/// The node that stores them is killed, and the next one delivers the first hundredth.
pub async fn measure(rig: &Rig) -> Result<Vec<Figure>> {
    let (mut nodes, backlog) =
        (Nodes::start(rig, 2, Distance::Near).await?, BACKLOG.sized_for(rig));
    let (client, queue) = (nodes.client().await?, Destination::queue("bench")?);
    backlog.send(&client, &queue).await?;
    let first = nodes.settle().await?;
    let storing = status_mebibytes(nodes.processes[first].0.id(), "VmHWM")?;

    nodes.processes[first].0.kill()?;
    let waiting: u64 = client.list(&Group::default()).await?.iter().map(|it| it.waiting).sum();
    ensure!(waiting == backlog.count as u64, "{waiting} of {} messages wait", backlog.count);
    backlog.divided_by(100).receive(&client, &queue).await?;
    let taking_over = status_mebibytes(nodes.processes[1 - first].0.id(), "VmHWM")?;

    let figure = |(which, peak): (&str, f64)| {
        let what = format!("memory of the node that {which} {} waiting messages", backlog.count);
        Figure::new(what, format!("peak RSS {peak:.1} MiB"))
            .target(format!("under {LIMIT_MIB} MiB"), peak < LIMIT_MIB)
    };
    Ok([("stored", storing), ("took over", taking_over)].map(figure).into())
}

//! Sending and receiving, beside a RabbitMQ quorum queue, and beside itself under an old snapshot.

use std::time::Duration;

use anyhow::Result;
use tenure::queue::{Client, Destination};
use tokio::runtime::Runtime;

use super::Work;
use super::nodes::Nodes;
use super::rabbitmq::RabbitMq;
use crate::bench::report::{Figure, Times};
use crate::bench::rig::Rig;
use crate::sql::Sql;

const ROUNDS: usize = 3;
/// Each kind of work, and the least ratios to RabbitMQ's rates of sending and of receiving.
const RACES: [(Work, [f64; 2]); 3] = [
    (Work::bulk(150_000), [3.0, 2.0]),
    (Work { size: 1024, ..Work::bulk(50_000) }, [3.0, 2.0]),
    (Work::singly(2000), [1.0, 1.0]),
];
const UNDER_SNAPSHOT: [Work; 2] = [Work::bulk(200_000), Work::singly(1000)];
/// What passes after the snapshot is taken and before the measuring begins.
const AGEING: [Work; 2] = [Work::bulk(500_000), Work::singly(3000)];

/// The times of sending, and of receiving.
#[derive(Default)]
struct Rounds([Times; 2]);

struct Lone<'a> {
    client: Client,
    nodes: Nodes<'a>,
    runtime: Runtime,
}

pub fn beside_rabbitmq(rig: &Rig, divisor: usize) -> Result<Vec<Figure>> {
    let (rabbitmq, tenure) = (RabbitMq::start(rig)?, Lone::start(rig)?);
    let warm_up = Work::bulk(20_000).divided_by(divisor);
    tenure.time(warm_up).and(rabbitmq.time(warm_up))?;
    let mut figures = Vec::new();
    for (work, least) in RACES.map(|(work, least)| (work.divided_by(divisor), least)) {
        let [mut ours, mut theirs] = <[Rounds; 2]>::default();
        for _ in 0..ROUNDS {
            ours.add(tenure.time(work)?);
            theirs.add(rabbitmq.time(work)?);
        }
        figures.extend(ours.compare(work, "", ("RabbitMQ quorum queue", &theirs), least));
    }
    Ok(figures)
}

pub fn under_old_snapshot(rig: &Rig, divisor: usize) -> Result<Vec<Figure>> {
    let (tenure, works) = (Lone::start(rig)?, UNDER_SNAPSHOT.map(|it| it.divided_by(divisor)));
    let measure = || -> Result<Vec<Rounds>> {
        AGEING.iter().try_for_each(|work| tenure.time(work.divided_by(divisor)).map(drop))?;
        let rounds = |&work| {
            let mut rounds = Rounds::default();
            (0..ROUNDS).try_for_each(|_| tenure.time(work).map(|it| rounds.add(it))).and(Ok(rounds))
        };
        works.iter().map(rounds).collect()
    };
    let without = measure()?;
    let dump = Sql::connect(&tenure.nodes.url)?;
    dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM tenure.records")?;
    let with = measure()?;
    dump.execute("COMMIT")?;
    let compare = |(work, (with, without)): (_, (&Rounds, _))| {
        with.compare(work, ", with an old snapshot open", ("without one", without), [0.8; 2])
    };
    Ok(works.into_iter().zip(with.iter().zip(&without)).flat_map(compare).collect())
}

impl<'a> Lone<'a> {
    fn start(rig: &'a Rig) -> Result<Self> {
        let runtime = crate::runtime()?;
        let nodes = runtime.block_on(Nodes::start(rig, 1))?;
        Ok(Self { client: runtime.block_on(nodes.client())?, nodes, runtime })
    }

    fn time(&self, work: Work) -> Result<[Duration; 2]> {
        let (client, queue) = (&self.client, &Destination::queue("bench")?);
        self.runtime.block_on(async {
            Ok([work.send(client, queue).await?, work.receive(client, queue).await?])
        })
    }
}

impl Rounds {
    fn add(&mut self, times: [Duration; 2]) {
        self.0.iter_mut().zip(times).for_each(|(all, time)| all.add(time));
    }

    fn compare(
        &self,
        Work { count, size, in_flight }: Work,
        condition: &str,
        (peer, theirs): (&str, &Self),
        least: [f64; 2],
    ) -> [Figure; 2] {
        let rate = |time: Duration| count as f64 / time.as_secs_f64();
        let show = |it: &Times| {
            format!("{:.0} a second, worst {:.0}", rate(it.median()), rate(it.worst()))
        };
        [(0, "send"), (1, "receive")].map(|(half, verb)| {
            let (ours, theirs, least) = (&self.0[half], &theirs.0[half], least[half]);
            let ratio = rate(ours.median()) / rate(theirs.median());
            let what = format!("{verb} {count} of {size} B, {in_flight} in flight{condition}");
            Figure { ratio: Some(ratio), ..Figure::new(what, show(ours)) }
                .beside(format!("{peer}: {}", show(theirs)))
                .target(format!("at least {least} times"), ratio >= least)
        })
    }
}

//! Sending and receiving, beside other brokers, and beside itself under an old snapshot.

use std::time::Duration;

use anyhow::Result;
use tenure::queue::{Client, Destination};
use tokio::runtime::Runtime;

use super::Work;
use super::brokers::Broker;
use super::nodes::Nodes;
use crate::bench::distance::Distance;
use crate::bench::report::{Figure, Rates};
use crate::bench::rig::{self, Rig};
use crate::sql::Sql;

/// Each kind of work, and the least ratios to RabbitMQ's rates of sending and of receiving.
const RACES: [(Work, [f64; 2]); 3] = [
    (Work::bulk(100_000), [3.0, 2.0]),
    (Work { size: 1024, ..Work::bulk(40_000) }, [3.0, 2.0]),
    (Work::singly(500), [1.0, 1.0]),
];
const UNDER_SNAPSHOT: [Work; 2] = [Work::bulk(150_000), Work::singly(500)];
/// What passes after the snapshot is taken and before the measuring begins.
const AGEING: [Work; 2] = [Work::bulk(500_000), Work::singly(2000)];

/// The rates of sending, and of receiving.
#[derive(Default)]
struct Rounds([Rates; 2]);

struct Lone<'a> {
    client: Client,
    nodes: Nodes<'a>,
    runtime: Runtime,
}

pub fn beside_brokers(rig: &Rig, distance: Distance) -> Result<Vec<Figure>> {
    let (rabbitmq, nats) = (Broker::rabbitmq(rig, distance)?, Broker::nats(rig, distance)?);
    let (tenure, warm_up) = (Lone::start(rig, distance)?, Work::bulk(20_000).sized_for(rig));
    tenure.time(warm_up).and(rabbitmq.time(warm_up)).and(nats.time(warm_up))?;
    let (suffix, mut figures) = (distance.suffix(), distance.proof()?);
    for (work, least) in RACES.map(|(work, least)| (work.sized_for(rig), least)) {
        let ([mut ours, mut durable, mut volatile], mut commits) = (<[Rounds; 3]>::default(), 0.0);
        for _ in 0..rig.rounds() {
            let times;
            (times, commits) = rig::commits_during(&tenure.nodes.url, || tenure.time(work))?;
            ours.add(work, times);
            durable.add(work, rabbitmq.time(work)?);
            if work.in_flight > 1 {
                volatile.add(work, nats.time(work)?);
            }
        }
        let [send, receive] = ours.compare(work, suffix, rabbitmq.name, &durable);
        figures.extend([send.at_least(least[0]), receive.at_least(least[1])]);
        if work.in_flight > 1 {
            figures.extend(
                ours.compare(work, suffix, nats.name, &volatile).map(|it| it.at_least(1.0)),
            );
            let what =
                format!("sends and acknowledgements for each commit, {} B{suffix}", work.size);
            figures.push(Figure::new(what, format!("{:.0}", 2.0 * work.count as f64 / commits)));
        }
    }
    Ok(figures)
}

pub fn under_old_snapshot(rig: &Rig) -> Result<Vec<Figure>> {
    let tenure = Lone::start(rig, Distance::Near)?;
    let works = UNDER_SNAPSHOT.map(|it| it.sized_for(rig));
    let measure = || -> Result<Vec<Rounds>> {
        AGEING.iter().try_for_each(|work| tenure.time(work.sized_for(rig)).map(drop))?;
        let rounds = |&work| {
            let mut rounds = Rounds::default();
            for _ in 0..rig.rounds() {
                rounds.add(work, tenure.time(work)?);
            }
            Ok(rounds)
        };
        works.iter().map(rounds).collect()
    };
    let without = measure()?;
    let dump = Sql::connect(&tenure.nodes.url)?;
    dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM tenure.records")?;
    let with = measure()?;
    dump.execute("COMMIT")?;
    let compare = |(work, (with, without)): (_, (&Rounds, _))| {
        with.compare(work, ", with an old snapshot open", "without one", without)
            .map(|it| it.keeps(0.8))
    };
    Ok(works.into_iter().zip(with.iter().zip(&without)).flat_map(compare).collect())
}

impl<'a> Lone<'a> {
    fn start(rig: &'a Rig, distance: Distance) -> Result<Self> {
        let runtime = crate::runtime()?;
        let nodes = runtime.block_on(Nodes::start(rig, 1, distance))?;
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
    fn add(&mut self, work: Work, times: [Duration; 2]) {
        let rates = times.map(|time| work.count as f64 / time.as_secs_f64());
        self.0.iter_mut().zip(rates).for_each(|(all, rate)| all.add(rate));
    }

    fn compare(&self, work: Work, condition: &str, peer: &str, theirs: &Self) -> [Figure; 2] {
        let Work { count, size, in_flight } = work;
        [(0, "send"), (1, "receive")].map(|(half, verb)| {
            let what = format!("{verb} {count} of {size} B, {in_flight} in flight{condition}");
            Figure::rates(what, &self.0[half], peer, &theirs.0[half])
        })
    }
}

//! A file's lines through `tenure queue send` and `receive`, and through a `SKIP LOCKED` table.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio_postgres::NoTls;

use super::nodes::{Nodes, address};
use crate::bench::distance::Distance;
use crate::bench::report::{Figure, Rates};
use crate::bench::rig::Rig;
use crate::process::run;

const LINES: usize = 300_000;
const LINE_BYTES: usize = 256;
const BATCH: usize = 100;

const TABLE: &str = "DROP TABLE IF EXISTS queue;
    CREATE TABLE queue (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text NOT NULL)";
const SEND: &str = "INSERT INTO queue (body) SELECT unnest($1::text[])";
const RECEIVE: &str = "DELETE FROM queue
    WHERE id = ANY (ARRAY(SELECT id FROM queue ORDER BY id LIMIT 100 FOR UPDATE SKIP LOCKED))
    RETURNING body";

pub fn measure(rig: &Rig, distance: Distance) -> Result<Vec<Figure>> {
    let (runtime, count) = (crate::runtime()?, rig.size(LINES, LINES / 100));
    let nodes = runtime.block_on(Nodes::start(rig, 1, distance))?;
    let table = distance.reach(&nodes.postgres.fresh_database()?)?;
    let (input, output) = (rig.fresh_path(), rig.fresh_path());
    let line = |_| (0..LINE_BYTES).map(|_| fastrand::alphanumeric()).chain(['\n']);
    let text = String::from_iter((0..count).flat_map(line));
    fs::write(&input, &text)?;

    let [mut ours, mut theirs] = <[[Rates; 3]; 2]>::default();
    let note = |rates: &mut [Rates; 3], [send, receive]: [Duration; 2]| {
        for (rates, time) in rates.iter_mut().zip([send + receive, send, receive]) {
            rates.add(count as f64 / time.as_secs_f64());
        }
    };
    for _ in 0..rig.rounds() {
        note(&mut ours, through_tenure(rig, &nodes.url, count, &input, &output)?);
        ensure!(fs::read_to_string(&output)? == text, "other lines came out of Tenure");
        note(&mut theirs, runtime.block_on(through_table(&table, &input, &output))?);
        ensure!(fs::read(&output)?.len() == text.len(), "other lines came out of the table");
    }
    let figure = |(part, what): (usize, &str)| {
        let what = format!("`tenure queue {what}`, {count} lines{}", distance.suffix());
        Figure::rates(what, &ours[part], "`SKIP LOCKED` in batches of 100", &theirs[part])
    };
    let [both, send, receive] =
        [(0, "send`, then `receive"), (1, "send"), (2, "receive")].map(figure);
    Ok(vec![both.at_least(1.5), send, receive])
}

fn through_tenure(
    rig: &Rig,
    url: &str,
    count: usize,
    input: &Path,
    output: &Path,
) -> Result<[Duration; 2]> {
    let queue = |verb| {
        let mut tenure = rig.tenure(url);
        tenure.args(["queue", verb, "lines", "--servers", &address(0)]);
        tenure
    };
    let start = Instant::now();
    run(queue("send").stdin(File::open(input)?))?;
    let sending = start.elapsed();
    run(queue("receive").args(["--count", &count.to_string()]).stdout(File::create(output)?))?;
    Ok([sending, start.elapsed() - sending])
}

async fn through_table(url: &str, input: &Path, output: &Path) -> Result<[Duration; 2]> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute(TABLE).await?;

    let start = Instant::now();
    let (text, send) = (fs::read_to_string(input)?, client.prepare(SEND).await?);
    for batch in Vec::from_iter(text.lines()).chunks(BATCH) {
        client.execute(&send, &[&batch]).await?;
    }
    let sending = start.elapsed();
    let (mut output, receive) =
        (BufWriter::new(File::create(output)?), client.prepare(RECEIVE).await?);
    while let rows @ [_, ..] = &client.query(&receive, &[]).await?[..] {
        rows.iter().try_for_each(|row| writeln!(output, "{}", row.get::<_, &str>(0)))?;
    }
    output.flush()?;
    Ok([sending, start.elapsed() - sending])
}

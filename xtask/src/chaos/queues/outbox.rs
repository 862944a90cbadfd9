//! The producer that calls `tenure.enqueue`.

use std::ops::Range;
use std::thread;

use anyhow::Result;

use super::clients::{Clients, PACE, Producer};
use super::ledger;
use crate::sql::Sql;

const BURST: u64 = 100;

pub fn start(clients: Clients, producer: Producer, url: &str) -> Result<()> {
    Sql::connect(url)?.execute("CREATE TABLE enqueued AS SELECT 0::bigint AS next")?;
    let url = url.to_owned();
    thread::spawn(move || {
        let (mut connection, mut next) = (None, 0);
        loop {
            thread::sleep(PACE * 5);
            let numbers = clients.due(producer, next, BURST);
            next = numbers.end;
            while !numbers.is_empty() && enqueue(&mut connection, &url, producer, &numbers).is_err()
            {
                thread::sleep(PACE);
            }
            clients.ledger().confirm(producer.name, next);
        }
    });
    Ok(())
}

/// The application's own row changes in the same transaction, so a repeat sends nothing.
fn enqueue(
    connection: &mut Option<Sql>,
    url: &str,
    Producer { name, queue, .. }: Producer,
    numbers: &Range<u64>,
) -> Result<()> {
    let sql = connection.take().map_or_else(|| Sql::connect(url), Ok)?;
    let call =
        |number| format!("PERFORM tenure.enqueue('{queue}', '{}');", ledger::body(name, number));
    let (calls, Range { start, end }) = (String::from_iter(numbers.clone().map(call)), numbers);
    sql.execute(&format!(
        "DO $$ BEGIN
            UPDATE enqueued SET next = {end} WHERE next = {start};
            IF FOUND THEN {calls} END IF;
        END $$"
    ))?;
    *connection = Some(sql);
    Ok(())
}

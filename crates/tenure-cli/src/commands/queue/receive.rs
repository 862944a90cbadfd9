//! `queue receive` and `queue peek`.

use std::io::ErrorKind;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tenure::queue::{Client, Consumer, ConsumerOptions, Delivery};
use tokio::time::timeout;

use super::printer::{Printer, reader_leaves};
use super::{Nodes, about, short};
use crate::args::{QueueReceive, Reading};
use crate::failure::{self, Failure, Result};
use crate::signals::Signals;
use crate::{log, output};

/// One write takes no more messages once it has this many bytes.
const WRITE_BYTES: usize = 32 << 10;
/// After a signal, a write that is under way gets this long.
const LAST_WRITE_TIME: Duration = Duration::from_secs(1);

struct Receiving<'a> {
    options: &'a QueueReceive,
    consumer: Consumer,
    printer: Printer,
    signals: Signals,
    left: u64,
    /// What it has taken and not written in full, with whether any of each may have been seen.
    unwritten: Vec<(Delivery, bool)>,
}

pub async fn receive(nodes: &Nodes, options: QueueReceive, json: bool) -> Result<()> {
    let Reading { queue, null, .. } = &options.reading;
    let left = options.count.unwrap_or(u64::MAX);
    let client = nodes.connect(&queue.group()).await?;
    let consumer = match consume(&client, &options, left).await {
        Ok(consumer) => consumer,
        Err(failure) => {
            _ = client.close().await;
            return Err(failure);
        }
    };
    let (printer, signals) = (Printer::start(json, *null), Signals::catch()?);
    let unwritten = Vec::new();
    let mut receiving =
        Receiving { options: &options, consumer, printer, signals, left, unwritten };
    let received = receiving.run().await;

    let Receiving { consumer, unwritten, mut signals, .. } = receiving;
    drop(consumer);
    for (delivery, may_be_seen) in unwritten {
        if may_be_seen {
            delivery.release()
        } else {
            delivery.put_back()
        };
    }
    let closed = tokio::select! {
        closed = client.close() => closed.map_err(about(queue)),
        signal = signals.ending() => Err(Failure::silent(failure::of_signal(signal))),
    };
    closed.and(received)
}

/// A subscription that exists is read as it is: described in any other way, it would be replaced.
async fn consume(client: &Client, options: &QueueReceive, count: u64) -> Result<Consumer> {
    let Reading { queue, selector, .. } = &options.reading;
    let mut how = ConsumerOptions::default().prefetch(count.min(options.prefetch.into()) as u32);
    let mut selector = selector.clone();
    if let Some(name) = &options.subscription {
        let all = client.list(&queue.group()).await.map_err(about(queue))?;
        how = match all.into_iter().find(|it| it.durable && it.subscription.as_ref() == Some(name))
        {
            None => how.durable(name),
            Some(it)
                if it.destination == *queue && (selector.is_none() || selector == it.selector) =>
            {
                selector = it.selector;
                if it.shared { how.shared_durable(name) } else { how.durable(name) }
            }
            Some(_) => {
                let cause = "has another topic or selector; delete it first";
                return Err(Failure::usage(format!("the subscription '{name}' {cause}")));
            }
        };
    }
    how = selector.into_iter().fold(how, ConsumerOptions::selector);
    client.consume_with(queue, how).await.map_err(about(queue))
}

impl Receiving<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut reader_leaves = pin!(reader_leaves());
        let (queue, mut is_first) = (&self.options.reading.queue, true);
        while self.left > 0 {
            let next = async {
                match self.options.idle {
                    Some(idle) => self.consumer.receive_within(idle).await,
                    None => self.consumer.receive().await.map(Some),
                }
            };
            let hint = async {
                log::hint(format!("waiting for messages in '{}'; Ctrl-C ends", short(queue)));
            };
            let next = if std::mem::take(&mut is_first) {
                log::if_slow(next, hint).left_future()
            } else {
                next.right_future()
            };
            let first = tokio::select! {
                biased;
                signal = self.signals.ending() => return self.interrupted(signal),
                () = &mut reader_leaves => return Err(output::failure(ErrorKind::BrokenPipe.into())),
                next = next => next.map_err(about(queue))?,
            };
            let Some(first) = first else { break };
            if let Some(signal) = self.print(first).await? {
                return self.interrupted(signal);
            }
        }
        Ok(())
    }

    /// Prints `first` and what waits behind it. Returns a signal that came meanwhile.
    async fn print(&mut self, first: Delivery) -> Result<Option<i32>> {
        let (mut bytes, mut batch, mut next) = (Vec::new(), Vec::new(), Some(first));
        while let Some(delivery) = next {
            let start = bytes.len();
            self.printer.format(&delivery, &mut bytes);
            batch.push((delivery, start..bytes.len()));
            self.left -= 1;
            let has_room = self.left > 0 && bytes.len() < WRITE_BYTES && self.options.prefetch > 0;
            // An error comes again at the next wait.
            next = has_room.then(|| self.consumer.try_receive().ok()).flatten().flatten();
        }
        let mut writing = pin!(self.printer.write(bytes));
        let (written, signal) = tokio::select! {
            written = &mut writing => (Some(written), None),
            signal = self.signals.ending() => {
                (timeout(LAST_WRITE_TIME, writing).await.ok(), Some(signal))
            }
        };
        for (delivery, place) in batch {
            match written {
                Some((written, _)) if place.end <= written => drop(delivery.ack()),
                Some((written, _)) => self.unwritten.push((delivery, place.start < written)),
                None => self.unwritten.push((delivery, true)),
            }
        }
        written.map_or(Ok(()), |(_, result)| result).map_err(output::failure).and(Ok(signal))
    }

    /// A signal is the usual end, unless a number of messages was asked for.
    fn interrupted(&self, signal: i32) -> Result<()> {
        self.options.count.map_or(Ok(()), |_| Err(Failure::silent(failure::of_signal(signal))))
    }
}

pub async fn peek(nodes: &Nodes, reading: Reading, count: u64, json: bool) -> Result<()> {
    let Reading { queue, selector, null } = &reading;
    let client = nodes.connect(&queue.group()).await?;
    let printer = Printer::start(json, *null);
    let shown = async {
        let mut browser = client.browse(queue, selector.as_deref()).await.map_err(about(queue))?;
        let (mut bytes, mut shown) = (Vec::new(), 0);
        loop {
            let next = browser.next().await;
            let message = next.as_ref().ok().and_then(Option::as_ref).filter(|_| shown < count);
            message.inspect(|message| printer.format(message, &mut bytes));
            if message.is_none() || bytes.len() >= WRITE_BYTES {
                printer.write(std::mem::take(&mut bytes)).await.1.map_err(output::failure)?;
            }
            if message.is_none() {
                return next.map(|next| (shown, next.is_some())).map_err(about(queue));
            }
            shown += 1;
        }
    };
    let shown = shown.await;
    _ = client.close().await;
    match shown? {
        (_, true) => log::info(format!("there are more than {count}; --count shows them")),
        (0, false) => log::hint(format!("'{}' has no message to show", short(queue))),
        _ => {}
    }
    Ok(())
}

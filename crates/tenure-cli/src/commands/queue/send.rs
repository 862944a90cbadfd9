//! `queue send`.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;

use futures_util::FutureExt;
use serde_json::json;
use tenure::queue::{Client, ClientError, Confirmation, Draft};
use tokio::sync::mpsc;

use super::lines::{Batch, Lines};
use super::{Nodes, short, status_of};
use crate::args::QueueSend;
use crate::failure::{Failure, Result};
use crate::{log, output};

struct Sending<'a> {
    client: &'a Client,
    options: &'a QueueSend,
    unconfirmed: VecDeque<Confirmation>,
    confirmed: usize,
}

pub async fn send(nodes: &Nodes, options: QueueSend, json: bool) -> Result<()> {
    let client = nodes.connect(&options.queue.group()).await?;
    let mut sending =
        Sending { client: &client, options: &options, unconfirmed: VecDeque::new(), confirmed: 0 };
    let sent = sending.run(input(&options)).await;
    // All that is in doubt has been reported, and would only be waited for again.
    if sending.unconfirmed.is_empty() {
        _ = client.close().await;
    }
    sent?;
    let summary = json!({ "queue": short(&options.queue), "sent": sending.confirmed });
    if json {
        return output::json(&summary);
    }
    log::hint(format!("sent {}", output::count(sending.confirmed, "message")));
    Ok(())
}

/// A thread reads, so that a refusal ends the command even while its input is silent.
fn input(options: &QueueSend) -> mpsc::Receiver<io::Result<Batch>> {
    let (batches, input) = mpsc::channel(2);
    if options.messages.is_empty() {
        if io::stdin().is_terminal() {
            log::hint("each line that you type is a message; Ctrl-D ends");
        }
        let mut lines = Lines::new(io::stdin(), options.null);
        std::thread::spawn(move || {
            std::iter::from_fn(|| lines.next_batch().transpose())
                .try_for_each(|batch| batches.blocking_send(batch))
        });
    } else {
        let mut batch = Batch::default();
        options.messages.iter().for_each(|message| batch.push(message.as_bytes()));
        _ = batches.try_send(Ok(batch));
    }
    input
}

impl Sending<'_> {
    async fn run(&mut self, mut input: mpsc::Receiver<io::Result<Batch>>) -> Result<()> {
        loop {
            let is_waiting = !self.unconfirmed.is_empty();
            let batch = tokio::select! {
                biased;
                confirmed = self.confirm(), if is_waiting => {
                    confirmed?;
                    continue;
                }
                batch = input.recv() => batch,
            };
            match batch {
                Some(Ok(batch)) => self.enqueue(&batch).await?,
                Some(Err(error)) => {
                    self.confirm_all().await?;
                    let cause = format!("cannot read the input: {error}{}", self.progress());
                    return Err(Failure::usage(cause));
                }
                None => return self.confirm_all().await,
            }
        }
    }

    async fn enqueue(&mut self, batch: &Batch) -> Result<()> {
        for body in batch.messages() {
            let number = self.confirmed + self.unconfirmed.len() + 1;
            let id = self.options.duplicate_id.as_ref().map(|id| format!("{id}-{number}"));
            let draft = draft(self.options, body, id.as_deref());
            match self.client.enqueue(&self.options.queue, draft).await {
                Ok(confirmation) => self.unconfirmed.push_back(confirmation),
                Err(error) => {
                    self.confirm_all().await?;
                    return Err(self.failure(&error));
                }
            }
        }
        Ok(())
    }

    /// Waits for the oldest confirmation, and takes those that came with it.
    async fn confirm(&mut self) -> Result<()> {
        let Some(oldest) = self.unconfirmed.front_mut() else { return Ok(()) };
        let mut next = Some(oldest.await);
        while let Some(answer) = next {
            self.unconfirmed.pop_front();
            answer.map_err(|error| self.failure(&error))?;
            self.confirmed += 1;
            let oldest = self.unconfirmed.front_mut();
            next = oldest.and_then(|oldest| tokio::task::unconstrained(oldest).now_or_never());
        }
        Ok(())
    }

    async fn confirm_all(&mut self) -> Result<()> {
        while !self.unconfirmed.is_empty() {
            self.confirm().await?;
        }
        Ok(())
    }

    /// Blames the first message that is not confirmed.
    fn failure(&self, error: &ClientError) -> Failure {
        let (queue, number) = (short(&self.options.queue), self.confirmed + 1);
        let cause = format!("'{queue}': message {number}: {error}{}", self.progress());
        Failure::new(status_of(error), cause)
    }

    fn progress(&self) -> String {
        match (self.confirmed, self.unconfirmed.len()) {
            (0, 0) => String::new(),
            (stored, 0) => format!("; {stored} before it stored"),
            (stored, later) => format!("; {stored} before it stored, {later} after it unconfirmed"),
        }
    }
}

fn draft<'a>(options: &'a QueueSend, body: &'a [u8], id: Option<&'a str>) -> Draft<'a> {
    let mut draft = str::from_utf8(body)
        .map_or(Draft::bytes(body), Draft::text)
        .priority(options.priority)
        .persistent(!options.non_persistent)
        .delay(options.delay.unwrap_or_default());
    draft = options.ttl.into_iter().fold(draft, Draft::time_to_live);
    draft = options.key.as_deref().into_iter().fold(draft, Draft::key);
    draft = id.into_iter().fold(draft, Draft::duplicate_id);
    options.headers.iter().fold(draft, |draft, (name, value)| draft.header(name, value))
}

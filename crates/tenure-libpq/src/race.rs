//! Tries alternatives in order, without letting a slow one hold up the rest.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};

const HEAD_START: Duration = Duration::from_millis(250);

/// Returns the first success, or every error in the order of `attempts`.
///
/// The next attempt starts when one fails, or when the latest has had its head start. The losers are dropped.
pub(crate) async fn first_success<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
) -> Result<T, Vec<E>> {
    let mut waiting = attempts.into_iter().enumerate();
    let mut running = FuturesUnordered::new();
    let mut errors = Vec::new();
    loop {
        if let Some((place, attempt)) = waiting.next() {
            running.push(async move { attempt.await.map_err(|error| (place, error)) });
        }
        tokio::select! {
            biased;
            outcome = running.next() => match outcome {
                Some(Ok(winner)) => return Ok(winner),
                Some(Err(error)) => errors.push(error),
                None => break,
            },
            () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
    errors.sort_by_key(|(place, _)| *place);
    Err(errors.into_iter().map(|(_, error)| error).collect())
}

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

#[cfg(test)]
mod tests {
    use super::*;

    /// Each attempt is how many virtual milliseconds it takes, and how it ends.
    async fn race(attempts: &[(u64, Result<char, char>)]) -> Result<char, Vec<char>> {
        let run = |&(millis, outcome)| async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            outcome
        };
        first_success(attempts.iter().map(run).collect()).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_attempt_has_a_head_start_and_stays_in_the_race() {
        assert_eq!(race(&[(200, Ok('a')), (1, Ok('b'))]).await, Ok('a'));
        assert_eq!(race(&[(300, Ok('a')), (1, Ok('b'))]).await, Ok('b'));
        assert_eq!(race(&[(300, Ok('a')), (100, Ok('b'))]).await, Ok('a'));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_starts_the_next_attempt_at_once() {
        assert_eq!(race(&[(400, Ok('a')), (1, Err('b')), (1, Ok('c'))]).await, Ok('c'));
    }

    #[tokio::test(start_paused = true)]
    async fn errors_keep_the_order_of_the_attempts() {
        assert_eq!(race(&[(900, Err('a')), (1, Err('b'))]).await, Err(vec!['a', 'b']));
    }
}

//! Making views on other threads. One of 10,000 rows would hold up the probes, and the keep-alives of
//! programs that hold leases here.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tenure::StoreError;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use crate::http::refusal::{Code, Refusal};

const THREADS: usize = 4;
/// The longest that a view waits for the store.
const VIEW_TIME: Duration = Duration::from_secs(20);

pub fn places() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(THREADS))
}

/// If the future is dropped, so is the view's.
pub async fn work(
    State(places): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let made = async {
        let (place, (mut sender, answer)) = (places.acquire_owned().await, oneshot::channel());
        let make = async move {
            let _place = place;
            tokio::select! {
                biased;
                () = sender.closed() => {}
                response = next.run(request) => drop(sender.send(response)),
            }
        };
        tokio::task::spawn_blocking(|| Handle::current().block_on(make));
        answer.await.map_err(|_| Code::Internal.because("the view could not be made"))
    };
    timeout(VIEW_TIME, made).await.map_err(|_| tenure::Error::from(StoreError::timed_out()))?
}

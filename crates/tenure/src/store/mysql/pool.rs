//! Connections, each used by one call at a time and only while it has never failed.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::link::{Dialer, Link};
use crate::{StoreError, lock};

/// Well within the session's `wait_timeout`.
const LONGEST_IDLE: Duration = Duration::from_secs(4 * 3600);

pub struct Pool {
    dialer: Arc<Dialer>,
    idle: Arc<Idle>,
    slots: Semaphore,
}

struct Idle {
    links: Mutex<Vec<(Link, Instant)>>,
    most: usize,
}

impl Idle {
    fn put(&self, link: Link) {
        let mut links = lock(&self.links);
        links.push((link, Instant::now()));
        if links.len() > self.most {
            links.remove(0);
        }
    }
}

impl Pool {
    pub fn new(dialer: Arc<Dialer>, most_idle: usize, most: usize) -> Self {
        let idle = Arc::new(Idle { links: Mutex::default(), most: most_idle });
        Self { dialer, idle, slots: Semaphore::new(most) }
    }

    pub async fn lend(&self) -> Result<Loan<'_>, StoreError> {
        let _slot = self.slots.acquire().await.expect("the semaphore is never closed");
        let idle = lock(&self.idle.links).pop().filter(|(_, since)| since.elapsed() < LONGEST_IDLE);
        let link = match idle {
            Some((link, _)) => link,
            None => self.connect().await?,
        };
        Ok(Loan { pool: self, link: Some(link), _slot })
    }

    pub fn close_idle(&self) {
        lock(&self.idle.links).clear();
    }

    /// An attempt outlives its caller, and serves the next. Otherwise a server that is slower to
    /// accept than callers are patient would see nothing but abandoned attempts.
    async fn connect(&self) -> Result<Link, StoreError> {
        let (dialer, idle) = (self.dialer.clone(), self.idle.clone());
        let (to_caller, result) = oneshot::channel();
        tokio::spawn(async move {
            if let Err(Ok(link)) = to_caller.send(dialer.connect().await) {
                idle.put(link);
            }
        });
        result.await.unwrap_or_else(|_| Err(StoreError::timed_out()))
    }
}

/// Unless it is given back, the connection is closed, and so are the idle ones, which most likely
/// share its fate.
pub struct Loan<'a> {
    pool: &'a Pool,
    link: Option<Link>,
    _slot: SemaphorePermit<'a>,
}

impl Loan<'_> {
    pub fn give_back(mut self) {
        self.link.take().into_iter().for_each(|link| self.pool.idle.put(link));
    }
}

impl Deref for Loan<'_> {
    type Target = Link;

    fn deref(&self) -> &Link {
        self.link.as_ref().expect("a loan has its link until it ends")
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut Link {
        self.link.as_mut().expect("a loan has its link until it ends")
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if self.link.is_some() {
            self.pool.close_idle();
        }
    }
}

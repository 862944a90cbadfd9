//! The signals that a waiting or supervising process receives.

use std::io;
use std::task::Poll;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::supervise::linux;

const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [i32; 5] = [SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT];

pub struct Signals {
    streams: Vec<(i32, Signal)>,
    /// Those that were ignored when the process started, as under `nohup`.
    pub ignored: Vec<i32>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let numbers = ENDING.into_iter().chain(OTHERS);
        let ignored = numbers.clone().filter(|&number| linux::is_ignored(number)).collect();
        let streams = numbers.map(|number| Ok((number, signal(SignalKind::from_raw(number))?)));
        Ok(Self { streams: streams.collect::<io::Result<_>>()?, ignored })
    }

    pub async fn next(&mut self) -> i32 {
        std::future::poll_fn(|context| {
            let mut streams = self.streams.iter_mut();
            let arrived = streams
                .find_map(|(number, it)| it.poll_recv(context).is_ready().then_some(*number));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub fn is_ending(&self, number: i32) -> bool {
        ENDING.contains(&number) && !self.ignored.contains(&number)
    }

    /// The next signal that ends a process with no command to pass it on to.
    pub async fn ending(&mut self) -> i32 {
        loop {
            match self.next().await {
                number if self.is_ending(number) => return number,
                SIGTSTP if !self.ignored.contains(&SIGTSTP) => linux::suspend(false),
                _ => {}
            }
        }
    }
}

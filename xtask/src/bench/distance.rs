//! A server that is not on loopback: a relay that adds 1 ms to each round trip.
//!
//! It shares the cores with what is measured, so one thread carries all of a server's connections.
//! The timers are the kernel's, since tokio's count whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::report::{Figure, Times};

const ADDED: Duration = Duration::from_millis(1);
const CHUNK: usize = 256 * 1024;

/// How long replies are held. The relay's own hops take the rest of [`ADDED`].
static HOLD: LazyLock<Duration> = LazyLock::new(|| {
    let own = added_by(ADDED).map_or(Duration::ZERO, |it| it.median().saturating_sub(ADDED));
    ADDED.saturating_sub(own)
});

#[derive(Clone, Copy, PartialEq)]
pub enum Distance {
    Near,
    Far,
}

impl Distance {
    /// `url` with its one `127.0.0.1:PORT` at this distance. A relay lasts as long as the row.
    pub fn reach(self, url: &str) -> Result<String> {
        if self == Self::Near {
            return Ok(url.to_owned());
        }
        let (before, rest) = url.split_once("127.0.0.1:").context("a server is not on loopback")?;
        let (port, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let relay = start_relay((Ipv4Addr::LOCALHOST, port.parse()?).into(), *HOLD)?;
        Ok(format!("{before}{relay}{after}"))
    }

    /// The end of a figure's name.
    pub fn suffix(self) -> &'static str {
        if self == Self::Far { ", 1 ms away" } else { "" }
    }

    /// What the relay really adds, as a line of the table.
    pub fn proof(self) -> Result<Vec<Figure>> {
        let added = (self == Self::Far).then(|| added_by(*HOLD)).transpose()?;
        let figure = |added: Times| {
            let millis = added.median().div_duration_f64(ADDED);
            Figure::new("time added to a round trip", format!("median {millis:.2} ms"))
                .target("0.9 to 1.1 ms", (0.9..=1.1).contains(&millis))
        };
        Ok(added.map(figure).into_iter().collect())
    }
}

/// Round trips to an echo through a relay, less the median of those without.
fn added_by(hold: Duration) -> Result<Times> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let echo = listener.local_addr()?;
    thread::spawn(move || {
        listener.incoming().take(2).flatten().for_each(|it| _ = io::copy(&mut &it, &mut &it));
    });
    let round_trips = |address: SocketAddr, less: Duration| -> Result<Times> {
        let (mut stream, mut times) = (std::net::TcpStream::connect(address)?, Times::default());
        for _ in 0..200 {
            let start = Instant::now();
            stream.write_all(&[0])?;
            stream.read_exact(&mut [0])?;
            times.add(start.elapsed().saturating_sub(less));
        }
        Ok(times)
    };
    let direct = round_trips(echo, Duration::ZERO)?.median();
    round_trips(start_relay(echo, hold)?, direct)
}

fn start_relay(server: SocketAddr, hold: Duration) -> Result<SocketAddr> {
    let runtime = crate::runtime()?;
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        runtime.block_on(async {
            let listener = TcpListener::from_std(listener)?;
            loop {
                tokio::spawn(carry(listener.accept().await?.0, server, hold));
            }
        })
    });
    Ok(address)
}

async fn carry(mut client: TcpStream, server: SocketAddr, hold: Duration) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((requests, to_client), (replies, mut to_server)) = (client.split(), server.split());
    let forward = async {
        tokio::io::copy_buf(&mut BufReader::with_capacity(CHUNK, requests), &mut to_server).await?;
        to_server.shutdown().await
    };
    tokio::try_join!(forward, delay(replies, to_client, hold)).map(drop)
}

/// Reading goes on while earlier bytes are held, so that the delay limits no throughput.
#[allow(deprecated, reason = "AsyncFd is unsound only for a descriptor that it does not own")]
async fn delay(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, hold: Duration) -> io::Result<()> {
    let (queue, mut held) = mpsc::channel(1024);
    let timer = AsyncFd::new(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?)?;
    let read = async move {
        let mut buffer = vec![0; CHUNK];
        while let length @ 1.. = from.read(&mut buffer).await? {
            _ = queue.send((Instant::now() + hold, buffer[..length].to_vec())).await;
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = held.recv().await {
            sleep_until(&timer, due).await?;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

async fn sleep_until(timer: &AsyncFd<OwnedFd>, due: Instant) -> io::Result<()> {
    while let Some(left) = due.checked_duration_since(Instant::now()).filter(|it| !it.is_zero()) {
        let it_value = left.try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(timer, TimerfdTimerFlags::empty(), &once)?;
        timer.readable().await?.clear_ready();
    }
    Ok(())
}

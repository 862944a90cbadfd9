//! The threads that carry one connection's bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::faults::{Chunk, Direction, Link, Switchboard, reset};

/// Beyond this many held chunks the relay stops reading, and TCP makes the sender wait.
const MOST_HELD_CHUNKS: usize = 1024;
/// How often a write that is blocked looks whether its connection has been cut.
const WRITE_PATIENCE: Duration = Duration::from_millis(50);
const CONNECT_PATIENCE: Duration = Duration::from_millis(1500);

/// Connects a new client to the server, as far as the faults allow.
pub(super) fn open(
    client: TcpStream,
    server: &[SocketAddr],
    board: &Arc<Switchboard>,
) -> io::Result<()> {
    let (refused, blackholed, cuts) = {
        let faults = board.lock();
        (faults.refusing || faults.closed, faults.blackholed, faults.cuts)
    };
    // Not under the lock: behind a firewall this takes long, and faults must be able to end meanwhile.
    let server = (!refused && !blackholed).then(|| connect(server));
    let server = server.transpose().inspect_err(|_| reset(&client))?;
    let sockets: Vec<_> = [Some(client), server].into_iter().flatten().map(Arc::new).collect();
    let mut faults = board.lock();
    // The server may have accepted already, so a cut since then is meant for this connection too.
    if refused || faults.cuts != cuts {
        sockets.iter().for_each(|socket| reset(socket));
        return Ok(());
    }
    for socket in &sockets {
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(WRITE_PATIENCE))?;
    }
    faults.links_opened += 1;
    let (id, dead) = (faults.links_opened, blackholed || faults.blackholed);
    faults.links.insert(id, Link { sockets: sockets.clone(), dead, ..Link::default() });

    let board = Arc::clone(board);
    thread::spawn(move || {
        match &sockets[..] {
            [client, server] => thread::scope(|scope| {
                scope.spawn(|| carry(client, server, Direction::ToServer, id, &board));
                carry(server, client, Direction::ToClient, id, &board);
            }),
            _ => drop(io::copy(&mut &*sockets[0], &mut io::sink())),
        }
        board.lock().links.remove(&id);
    });
    Ok(())
}

/// Reading runs apart from writing, so that a delay adds latency without limiting throughput.
fn carry(from: &TcpStream, to: &TcpStream, direction: Direction, id: u64, board: &Switchboard) {
    let (queue, chunks) = mpsc::sync_channel(MOST_HELD_CHUNKS);
    thread::scope(|scope| {
        scope.spawn(move || read_all(from, &queue));
        for chunk in chunks.iter().filter(|chunk| board.admit(id, direction, chunk)) {
            // A failure is ignored: the other direction may still hold bytes that must arrive.
            let _ = deliver(&chunk.bytes, to, || board.lock().links.contains_key(&id));
        }
    });
}

fn read_all(mut from: &TcpStream, queue: &SyncSender<Chunk>) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = match from.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            outcome => outcome.unwrap_or(0),
        };
        if queue.send(Chunk { bytes: buffer[..length].to_vec(), read_at: Instant::now() }).is_err()
            || length == 0
        {
            return;
        }
    }
}

fn deliver(
    mut bytes: &[u8],
    mut to: &TcpStream,
    is_connected: impl Fn() -> bool,
) -> io::Result<()> {
    if bytes.is_empty() {
        return to.shutdown(Shutdown::Write);
    }
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                    && is_connected() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn connect(server: &[SocketAddr]) -> io::Result<TcpStream> {
    let attempt = |address| TcpStream::connect_timeout(address, CONNECT_PATIENCE).ok();
    server.iter().find_map(attempt).ok_or_else(|| ErrorKind::ConnectionRefused.into())
}

//! A STOMP client that shares no code with the server, and escapes nothing.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(45);

pub struct Stomp<S = TcpStream> {
    pub stream: BufReader<S>,
    /// How many heart-beats have come.
    pub beats: usize,
    receipts: usize,
}

#[derive(Debug)]
pub struct Frame {
    pub command: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

pub fn tcp(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// A frame whose lines are separated by `|` in `head`.
pub fn frame(head: &str, body: &str) -> String {
    format!("{}\n\n{body}\0", head.replace('|', "\n"))
}

impl Stomp {
    pub fn open(address: &str) -> Self {
        Self::over(tcp(address))
    }

    #[track_caller]
    pub fn connect(address: &str, headers: &str) -> Self {
        let mut client = Self::open(address);
        client.say(&format!("CONNECT|host:test|{headers}")).expect("CONNECTED");
        client
    }
}

impl<S: Read + Write> Stomp<S> {
    pub fn over(stream: S) -> Self {
        Self { stream: BufReader::new(stream), beats: 0, receipts: 0 }
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.stream.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    #[track_caller]
    pub fn say(&mut self, head: &str) -> &mut Self {
        self.write(frame(head, ""))
    }

    /// Sends a frame, whose receipt must be the next to come.
    #[track_caller]
    pub fn call(&mut self, head: &str, body: &str) -> &mut Self {
        self.receipts += 1;
        let id = format!("call-{}", self.receipts);
        self.write(frame(&format!("{head}|receipt:{id}"), body)).receipt(&id)
    }

    #[track_caller]
    pub fn send(&mut self, destination: &str, body: &str) -> &mut Self {
        self.call(&format!("SEND|destination:{destination}"), body)
    }

    /// Subscribes with the id `s`, to acknowledge each message by itself.
    #[track_caller]
    pub fn consume(&mut self, destination: &str) -> &mut Self {
        self.call(&format!("SUBSCRIBE|id:s|ack:client-individual|destination:{destination}"), "")
    }

    #[track_caller]
    pub fn ack(&mut self, message: &Frame) -> &mut Self {
        self.call(&format!("ACK|id:{}", &message["ack"]), "")
    }

    #[track_caller]
    pub fn receipt(&mut self, id: &str) -> &mut Self {
        assert_eq!(&self.expect("RECEIPT")["receipt-id"], id);
        self
    }

    #[track_caller]
    pub fn message(&mut self, body: &str) -> Frame {
        let message = self.expect("MESSAGE");
        assert_eq!(message.text(), body, "{:?}", message.headers);
        message
    }

    #[track_caller]
    pub fn expect(&mut self, command: &str) -> Frame {
        let frame = self.next().unwrap_or_else(|| panic!("it closed before {command}"));
        assert_eq!(frame.command, command, "{:?}", frame.headers);
        frame
    }

    /// The next frame is an ERROR with `text` in its message, and is the last.
    #[track_caller]
    pub fn error(&mut self, text: &str) -> Frame {
        let error = self.expect("ERROR");
        assert!(error["message"].contains(text), "expected '{text}' in {:?}", error.headers);
        assert!(self.next().is_none());
        error
    }

    /// `None` once the server has closed the connection.
    #[track_caller]
    pub fn next(&mut self) -> Option<Frame> {
        let mut command = self.until(b'\n')?;
        while command.is_empty() {
            self.beats += 1;
            command = self.until(b'\n')?;
        }
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let mut frame = Frame { command: text(command), headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = text(self.until(b'\n')?).split_once(':') {
            frame.headers.push((name.to_owned(), value.to_owned()));
        }
        frame.body = vec![0; frame.get("content-length").map_or(0, |it| it.parse().unwrap())];
        self.stream.read_exact(&mut frame.body).unwrap();
        frame.body.extend(self.until(0)?);
        Some(frame)
    }

    #[track_caller]
    fn until(&mut self, end: u8) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.stream.read_until(end, &mut bytes) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => None,
            Err(error) => panic!("no frame came: {error}"),
            Ok(_) => bytes.pop_if(|last| *last == end).map(|_| bytes),
        }
    }
}

impl Frame {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|(other, value)| (other == name).then_some(value.as_str()))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

impl std::ops::Index<&str> for Frame {
    type Output = str;

    #[track_caller]
    fn index(&self, name: &str) -> &str {
        self.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers))
    }
}

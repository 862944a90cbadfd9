//! The servers' side of a script. `clients/scripts/README.md` has the notation.

use std::collections::BTreeMap;
use std::sync::Arc;

use tenure_queue::stomp::{Decoder, FrameWriter, Version};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::{MOMENT, PATIENCE};

/// A line of a script.
pub struct Line<'a> {
    pub words: Vec<&'a str>,
    pub body: Option<String>,
}

pub struct Servers {
    listeners: BTreeMap<&'static str, Arc<TcpListener>>,
    connections: BTreeMap<String, Connection>,
    session: Option<String>,
}

struct Connection {
    stream: TcpStream,
    decoder: Decoder,
    has_credit: bool,
    /// The messages of credit that it has been given in all.
    credit: u32,
    beats: usize,
}

#[derive(Debug)]
struct Sent {
    command: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (words, body) = text.split_once(" | ").map_or((text, None), |it| (it.0, Some(it.1)));
        let body = body.map(|body| body.replace("\\n", "\n"));
        Self { words: words.split_whitespace().collect(), body }
    }

    pub fn option(&self, name: &str) -> Option<&'a str> {
        self.words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn list(&self, name: &str) -> Vec<&'a str> {
        self.option(name).map_or(Vec::new(), |list| list.split(',').collect())
    }
}

impl Servers {
    pub async fn listen() -> Self {
        let (host, mut listeners) = (tenure_lab::own_host(), BTreeMap::new());
        for name in ["a", "b", "c"] {
            listeners.insert(name, Arc::new(TcpListener::bind((host, 0)).await.unwrap()));
        }
        Self { listeners, connections: BTreeMap::new(), session: None }
    }

    pub fn address(&self, name: &str) -> String {
        self.listeners[name].local_addr().unwrap().to_string()
    }

    /// Does the servers' lines of `script`.
    pub async fn play(&mut self, script: &str) {
        for text in script.lines().map(str::trim).filter(|text| !text.is_empty()) {
            let done = timeout(PATIENCE, self.step(&Line::parse(text))).await;
            done.unwrap_or_else(|_| panic!("gave up on '{text}'"));
        }
    }

    /// Waits until `name` has been given `messages` of credit, and no more.
    pub async fn expect_credit(&mut self, name: &str, messages: u32) {
        let connection = self.connection(name);
        timeout(PATIENCE, connection.wait(|it| it.credit >= messages)).await.unwrap();
        connection.expect_nothing().await;
        assert_eq!(connection.credit, messages);
    }

    pub async fn step(&mut self, line: &Line<'_>) {
        let (name, listener) = (line.words[0], self.listeners[line.words[0]].clone());
        match line.words[1..] {
            ["accepts", ..] => {
                self.answer(name, &["tenure-protocol:1", "accept-version:1.2"]).await;
                let beat = line.option("heart-beat").unwrap_or("0");
                let beat = format!("heart-beat:{beat},{beat}");
                let mut headers = self.list(line);
                headers.extend(["version:1.2".into(), "tenure-protocol:1".into(), beat]);
                self.connection(name).send("CONNECTED", &headers, "").await;
            }
            ["answers", ref headers @ ..] => self.answer(name, headers).await,
            ["<-", "open", ..] => self.expect_opening(name, line).await,
            ["<-", "credit"] => self.connection(name).wait(|it| it.has_credit).await,
            ["<-", "heart-beat"] => self.connection(name).wait(|it| it.beats > 0).await,
            ["<-", "nothing"] => self.connection(name).expect_nothing().await,
            ["<-", command, ref headers @ ..] => {
                self.connection(name).next().await.check(command, headers, line.body.as_deref());
            }
            ["->", ref words @ ..] => {
                let (command, headers, body) = self.frame(words, line);
                self.connection(name).send(command, &headers, &body).await;
            }
            ["cuts"] => drop(self.connections.remove(name).expect("it has a connection")),
            ["stops"] => {
                self.connections.remove(name);
                tokio::spawn(async move { while listener.accept().await.is_ok() {} });
            }
            ["is-left"] => while self.connection(name).fill().await {},
            ["is-not-dialled"] => assert!(timeout(MOMENT, listener.accept()).await.is_err()),
            _ => panic!("no such line"),
        }
    }

    fn connection(&mut self, name: &str) -> &mut Connection {
        self.connections.get_mut(name).expect("it has a connection")
    }

    async fn answer(&mut self, name: &str, headers: &[&str]) {
        let (stream, _) = self.listeners[name].accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let decoder = Decoder::default();
        let mut connection = Connection { stream, decoder, has_credit: false, credit: 0, beats: 0 };
        connection.next().await.check("CONNECT", headers, None);
        self.connections.insert(name.to_owned(), connection);
    }

    async fn expect_opening(&mut self, name: &str, line: &Line<'_>) {
        let sent = self.connection(name).next().await;
        sent.check("SEND", &["destination:/tenure/open", "receipt:!"], None);
        for name in ["attempt", "heard", "sent"] {
            assert_eq!(
                Some(&*sent.headers[&format!("tenure-{name}")]),
                line.option(name),
                "{name}"
            );
        }
        let session = &sent.headers["tenure-session"];
        assert_eq!(self.session.get_or_insert_with(|| session.clone()), session);
        let mut claims: Vec<_> = sent.body.lines().collect();
        let mut held: Vec<_> = line.list("held").iter().map(|id| format!("1 {id}")).collect();
        claims.sort_unstable();
        held.sort_unstable();
        assert_eq!(claims, held);
    }

    fn list(&self, line: &Line<'_>) -> Vec<String> {
        let all: Vec<_> = self.listeners.keys().map(|name| self.address(name)).collect();
        let seat = |role| line.option(role).map(|it| format!("tenure-{role}:{}", self.address(it)));
        let all = Some(format!("tenure-servers:{}", all.join(",")));
        [all, seat("owner"), seat("failover")].into_iter().flatten().collect()
    }

    fn frame<'a>(&self, words: &[&'a str], line: &Line<'_>) -> (&'a str, Vec<String>, String) {
        let split = |text: String| text.split(' ').map(String::from).collect::<Vec<_>>();
        let notice = |rest: &str| split(format!("subscription:tenure tenure-notice:{rest}"));
        let body = line.body.clone().unwrap_or_default();
        match *words {
            ["opened", ..] => {
                let token = line.option("token").unwrap_or("7");
                let revoked = line.list("revoked").iter().map(|id| format!("{id}\n")).collect();
                ("MESSAGE", notice(&format!("opened tenure-token:{token}")), revoked)
            }
            ["servers", ..] => ("MESSAGE", [notice("servers"), self.list(line)].concat(), body),
            ["message", ack] => {
                let (id, returns) = ack.rsplit_once('-').unwrap();
                let count = returns.parse::<u32>().unwrap() + 1;
                let headers = format!(
                    "subscription:1 message-id:{id} ack:{ack} JMSXDeliveryCount:{count} \
                     redelivered:{} timestamp:1 tenure-token:7 tenure-size:{}",
                    count > 1,
                    body.len() + 20
                );
                ("MESSAGE", split(headers), body)
            }
            _ => (words[0], words[1..].iter().map(|&it| it.to_owned()).collect(), body),
        }
    }
}

impl Connection {
    /// Says whether it is still open.
    async fn fill(&mut self) -> bool {
        let is_between_frames = self.decoder.buffered() == 0;
        let buffer = self.decoder.buffer(1 << 16);
        let start = buffer.len();
        let read = self.stream.read_buf(buffer).await.unwrap_or(0);
        let new = &buffer[start..];
        let follows_frame = new.windows(2).any(|pair| pair == b"\0\n");
        self.beats += usize::from(follows_frame || (is_between_frames && new.starts_with(b"\n")));
        read > 0
    }

    /// The next frame that has arrived, other than credit.
    fn take(&mut self) -> Option<Sent> {
        loop {
            let frame = self.decoder.next_frame().unwrap()?;
            if frame.header("destination") != Some("/tenure/credit") {
                let headers = frame.headers().rev().map(|(name, it)| (name.into(), it.into()));
                let (command, body) = (frame.command.into(), String::from_utf8_lossy(frame.body));
                return Some(Sent { command, headers: headers.collect(), body: body.into() });
            }
            self.credit += frame.header("tenure-messages").unwrap().parse::<u32>().unwrap();
            self.has_credit |= self.credit > 0 && frame.header("tenure-bytes") != Some("0");
        }
    }

    async fn next(&mut self) -> Sent {
        loop {
            if let Some(sent) = self.take() {
                return sent;
            }
            assert!(self.fill().await, "the client has closed the connection");
        }
    }

    async fn wait(&mut self, is_over: impl Fn(&Self) -> bool) {
        loop {
            if let Some(sent) = self.take() {
                panic!("unexpected {sent:?}");
            } else if is_over(self) {
                return;
            }
            assert!(self.fill().await, "the client has closed the connection");
        }
    }

    async fn expect_nothing(&mut self) {
        _ = timeout(MOMENT, self.wait(|_| false)).await;
    }

    async fn send(&mut self, command: &str, headers: &[String], body: &str) {
        let mut out = Vec::new();
        let headers = headers.iter().map(|header| header.split_once(':').unwrap());
        let frame = FrameWriter::new(&mut out, Version::V1_2, command);
        headers.fold(frame, |frame, (name, value)| frame.header(name, value)).text(body.as_bytes());
        self.stream.write_all(&out).await.unwrap();
    }
}

impl Sent {
    fn check(&self, command: &str, headers: &[&str], body: Option<&str>) {
        assert_eq!(self.command, command, "{self:?}");
        for (name, value) in headers.iter().map(|header| header.split_once(':').unwrap()) {
            let value = if name == "id" { value.replace(',', " ") } else { value.to_owned() };
            assert_eq!(self.headers.get(name), Some(&value).filter(|it| *it != "!"), "{self:?}");
        }
        assert!(body.is_none_or(|body| body == self.body), "{self:?}");
    }
}

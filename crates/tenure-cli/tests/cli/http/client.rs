//! A process that serves HTTP, and calls to it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use crate::harness::{LONG, Launch, Process, Site, until, wait_for};

const PATIENCE: Duration = Duration::from_secs(45);

pub struct Server {
    pub process: Process,
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub sent: SystemTime,
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub json: Value,
}

/// A member that the test keeps on a node.
pub struct Remote {
    client: Client,
    pub path: String,
}

impl Server {
    #[track_caller]
    pub fn start(launch: Launch) -> Self {
        let process = launch.start();
        let address = wait_for("it listens", || {
            let log = process.stderr();
            Some(log.split_once("listening for HTTP at ")?.1.split_once('\n')?.0.to_owned())
        });
        Self { process, client: Client { address, headers: Vec::new() } }
    }

    /// A node on a free port, once it is active.
    #[track_caller]
    pub fn node(site: &Site, label: &str) -> Self {
        let node = Self::start(
            site.tenure("serve --stomp 0 --http 127.0.0.1:0 --ttl").arg(LONG).label(label),
        );
        until(&format!("{label} is active"), || {
            let status = site.tenure("status --json").finish().json();
            let is_active = |it: &Value| it["id"] == label && it["state"] == "active";
            status["nodes"].as_array().unwrap().iter().any(is_active)
        });
        node
    }
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn bearing(&self, secret: &str) -> Self {
        self.with("authorization", &format!("Bearer {secret}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.with("content-type", "application/json").send("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        let sent = SystemTime::now();
        let (parts, mut body) = self.open(method, path, body).into_parts();
        let text = body.read_to_string().unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Reply { sent, status: parts.status.as_u16(), headers: parts.headers, text, json }
    }

    /// The response, with its body still to be read.
    #[track_caller]
    pub fn open(&self, method: &str, path: &str, body: &str) -> ureq::http::Response<ureq::Body> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = self.headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let response = match body {
            "" => agent.run(request.body(()).unwrap()),
            _ => agent.run(request.body(body).unwrap()),
        };
        response.unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Sends `bytes` as they are, and reads until the server closes the connection.
    #[track_caller]
    pub fn raw(&self, bytes: &str) -> String {
        let mut stream = self.connect();
        stream.write_all(bytes.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    #[track_caller]
    pub fn join(&self, label: &str, ttl_ms: u64) -> Remote {
        let joined = self.post("/api/v1/members", json!({ "label": label, "ttl_ms": ttl_ms }));
        let id = joined.is(201)["id"].as_str().unwrap().to_owned();
        Remote { client: self.clone(), path: format!("/api/v1/members/{id}") }
    }

    /// A member that cannot expire within one wait.
    #[track_caller]
    pub fn member(&self, label: &str) -> Remote {
        self.join(label, 120_000)
    }
}

impl Remote {
    #[track_caller]
    pub fn call(&self, verb: &str, body: Value) -> Reply {
        self.client.post(&format!("{}/{verb}", self.path), body)
    }

    /// Polls until `name` is granted.
    #[track_caller]
    pub fn acquire(&self, name: &str) -> Reply {
        let poll =
            || Some(self.call("acquire", json!({ "name": name }))).filter(|it| it.status != 202);
        let granted = wait_for(&format!("'{name}' is granted"), poll);
        assert_eq!(granted.json["state"], "held", "{granted:?}");
        granted
    }

    #[track_caller]
    pub fn claims(&self) -> Value {
        self.call("keep-alive", json!({})).is(200)["leases"].take()
    }

    #[track_caller]
    pub fn leave(&self) {
        self.client.send("DELETE", &self.path, "").is(204);
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        self.json
    }

    #[track_caller]
    pub fn refuses(self, status: u16, code: &str) {
        assert!(self.json["error"] == code && self.json["message"].is_string(), "{self:#?}");
        self.is(status);
    }
}

//! The OpenAPI document, held to the real routes and to real responses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::client::{Client, Server};
use super::configure;
use crate::harness::{LONG, Site, until};

/// Calls operations, and checks each request and answer against the document.
struct Tour {
    client: Client,
    document: Value,
    member: String,
    succeeded: BTreeSet<(String, String)>,
}

impl Tour {
    #[track_caller]
    fn call(&mut self, request: &str, body: Value, status: u16) -> Value {
        let (method, target) = request.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let operation = &self.document["paths"][path][method.to_lowercase()];
        for (name, _) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            let mut parameters = operation["parameters"].as_array().unwrap().iter();
            assert!(parameters.any(|it| it["name"] == name && it["in"] == "query"), "{request}");
        }
        let mut text = String::new();
        if !body.is_null() {
            self.check(&operation["requestBody"]["content"]["application/json"], &body, request);
            text = body.to_string();
        }
        let target = target.replace("{id}", &self.member).replace("{name}", "relay");
        let client = self.client.with("content-type", "application/json");
        let mut response = client.open(method, &target, &text);
        assert_eq!(
            response.status(),
            status,
            "{request}: {:?}",
            response.body_mut().read_to_string()
        );

        let key = if status < 400 { status.to_string() } else { "default".to_owned() };
        let described = &operation["responses"][key];
        let kind = response.body().mime_type().map(str::to_owned);
        let content = kind.as_ref().map_or(described, |kind| &described["content"][kind]);
        assert!(content.is_object(), "{request}: {status} with {kind:?} is not described");
        let mut answer = Value::Null;
        if kind.as_deref() == Some("application/json") {
            answer = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
            self.check(content, &answer, request);
        }
        if status < 400 {
            self.succeeded.insert((method.to_lowercase(), path.to_owned()));
        }
        answer
    }

    #[track_caller]
    fn check(&self, content: &Value, value: &Value, request: &str) {
        assert!(self.fits(&content["schema"], value), "{request}: {value} does not fit {content}");
    }

    /// Stricter than JSON Schema: a key that is not described does not fit.
    fn fits(&self, schema: &Value, value: &Value) -> bool {
        if let Some(target) = schema["$ref"].as_str() {
            return self.document.pointer(&target[1..]).is_some_and(|it| self.fits(it, value));
        }
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let is = |kind: &str| schema["type"] == kind || list("type").any(|it| it == kind);
        match value {
            Value::Null => is("null"),
            Value::Bool(_) => is("boolean"),
            Value::Number(number) => is("number") || (is("integer") && !number.is_f64()),
            Value::String(_) if schema["enum"].is_array() => list("enum").any(|it| it == value),
            Value::String(_) => is("string"),
            Value::Array(items) => {
                is("array") && items.iter().all(|it| self.fits(&schema["items"], it))
            }
            Value::Object(_) if *schema == json!({ "type": "object" }) => true,
            Value::Object(fields) => {
                let of =
                    |key| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
                is("object")
                    && list("required").all(|key| fields.contains_key(key.as_str().unwrap()))
                    && fields.iter().all(|(key, value)| self.fits(of(key), value))
            }
        }
    }

    fn read_everything(&mut self) {
        for path in
            ["status", "nodes", "queues", "services", "leases", "openapi.json", "events?count=9"]
        {
            self.call(&format!("GET /api/v1/{path}"), Value::Null, 200);
        }
        for path in ["events/stream?after=0", "owner?name=relay", "check?name=relay&token=1"] {
            self.call(&format!("GET /api/v1/{path}"), Value::Null, 200);
        }
        for request in ["GET /metrics", "GET /healthz", "OPTIONS /healthz"] {
            self.call(request, Value::Null, 200);
        }
        self.call("GET /leader/{name}", Value::Null, 200);
        self.call("OPTIONS /leader/{name}", Value::Null, 200);
        self.call("GET /api/v1/owner", Value::Null, 400);
    }

    fn be_a_member(&mut self) {
        let joined = self.call("POST /api/v1/members", json!({ "ttl_ms": 120_000 }), 201);
        self.member = joined["id"].as_str().unwrap().to_owned();
        let mut call = |verb: &str, body, status| {
            self.call(&format!("POST /api/v1/members/{{id}}/{verb}"), body, status)
        };
        let token = call("try-acquire", json!({ "name": "mine" }), 200)["token"].take();
        call("try-acquire", json!({ "name": "relay" }), 409);
        call("acquire", json!({ "name": "relay", "wait_ms": 0 }), 202);
        call("stand", json!({ "group": "db", "path": "/eu", "value": "v" }), 200);
        call("publish", json!({ "name": "mine", "token": token, "value": "v" }), 200);
        call("keep-alive", json!({ "wait_ms": 0 }), 200);
        call("release", json!({ "name": "mine", "token": token }), 204);
        self.call("DELETE /api/v1/members/{id}", Value::Null, 204);
    }

    fn steer_jobs(&mut self) {
        for verb in ["pause", "resume", "cancel", "run"] {
            self.call(&format!("POST /api/v1/cron/{verb}"), json!({ "job": "report" }), 200);
        }
        self.call("POST /api/v1/cron/activate", json!({ "node": "a" }), 200);
        until("its last attempt has ended", || {
            let runs = self.call("GET /api/v1/cron/runs?job=report&count=5", Value::Null, 200);
            runs[0]["outcome"] == "failed"
        });
        self.call("GET /api/v1/cron", Value::Null, 200);
    }

    fn give_orders(&mut self) {
        for (path, body) in [
            ("queues/redrive", json!({ "destination": "/queue/orders" })),
            ("services/move", json!({ "name": "relay", "to": "b" })),
            ("services/restart", json!({ "name": "relay" })),
            ("services/stop", json!({ "name": "relay" })),
            ("services/start", json!({ "name": "relay" })),
            ("nodes/drain", json!({ "node": "b" })),
            ("nodes/resume", json!({ "node": "b" })),
            ("nodes/stop", json!({ "node": "b" })),
            ("handover", json!({ "name": "job" })),
            ("release", json!({ "name": "job" })),
            ("turns", json!({ "name": "job", "period_ms": 1000 })),
            ("doctor", json!({})),
            ("store/restored", Value::Null),
        ] {
            self.call(&format!("POST /api/v1/{path}"), body, 200);
        }
    }
}

#[test]
fn every_operation_answers_as_described() {
    let site = Site::sqlite();
    site.write(".config/tenure/crontab", "# tenure: name=report retries=1\n0 0 30 2 * false\n");
    configure(
        &site,
        "labels.zone = 'eu'\ncron.crontabs = ['crontab']\n\
         [service.relay]\ncommand = ['sleep', '1000']\nprefer = 'a'",
    );
    let (node, _other) = (Server::node(&site, "a"), Server::node(&site, "b"));
    until("the service runs", || node.get("/leader/relay").status == 200);
    let _candidates = [(); 2].map(|()| site.tenure("elect job --ttl").arg(LONG).start());
    until("one stands by", || site.owner("job")["standbys"] != json!([]));

    site.tenure("queue send orders.dead letter").finish().exits(0);

    let document = node.get("/api/v1/openapi.json").is(200);
    let client = node.client.clone();
    let mut tour = Tour { client, document, member: String::new(), succeeded: BTreeSet::new() };
    tour.read_everything();
    tour.be_a_member();
    tour.steer_jobs();
    tour.give_orders();

    let mut described = BTreeSet::new();
    for (path, item) in tour.document["paths"].as_object().unwrap() {
        for method in ["get", "post", "put", "patch", "delete", "options"] {
            if item.get(method).is_some() {
                described.insert((method.to_owned(), path.clone()));
            } else {
                let client = node.with("content-type", "application/json");
                let other = client.send(&method.to_uppercase(), &path.replace(['{', '}'], ""), "");
                other.refuses(405, "method_not_allowed");
            }
        }
    }
    assert_eq!(tour.succeeded, described);
}

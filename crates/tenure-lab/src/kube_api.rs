//! A Kubernetes API server of one's own, without nodes or controllers.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::members::Member;
use crate::process::{PATIENCE, command, run};
use crate::tools::tool;
use crate::wait::poll;
use crate::{Authority, Etcd, Server};

const ADMIN: &str = "admin";
const USERS: [&str; 4] = [ADMIN, "alice", "bob", "carol"];

const FLAGS: [&str; 12] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=127.1.0.0/24",
    "--authorization-mode=RBAC",
    "--token-auth-file=tokens.csv",
    "--client-ca-file=ca.crt",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--service-account-issuer=tenure-lab",
    "--service-account-key-file=server.crt",
    "--service-account-signing-key-file=server.key",
];

/// `kube-apiserver` with RBAC, on an etcd of its own.
///
/// The user `admin` may do anything. `alice`, `bob` and `carol` may do what they are granted.
pub struct KubeApi {
    server: Member,
    etcd: Etcd,
    authority: Authority,
}

impl KubeApi {
    /// Starts both servers and waits until the namespace `default` exists.
    pub fn start() -> Result<Self> {
        let mut api =
            Self { server: Member::new(1)?, etcd: Etcd::start()?, authority: Authority::new()? };
        let identity = api.authority.issue("kube-apiserver", &["127.0.0.1", "localhost"])?;
        fs::write(api.ca_file(), api.authority.root_certificate())?;
        fs::write(api.server.path("server.crt"), identity.certificate)?;
        fs::write(api.server.path("server.key"), identity.key)?;
        let mut tokens = String::new();
        for user in USERS {
            let group = if user == ADMIN { "system:masters" } else { "users" };
            tokens += &format!("{},{user},{user},{group}\n", api.token(user));
            fs::write(api.kubeconfig(user), api.kubeconfig_text(user, &api.address()))?;
        }
        fs::write(api.server.path("tokens.csv"), tokens)?;
        api.revive()?;
        Ok(api)
    }

    /// The server's `host:port`.
    pub fn address(&self) -> String {
        self.server.address()
    }

    /// The file with the certificate of [`KubeApi::authority`].
    pub fn ca_file(&self) -> PathBuf {
        self.server.path("ca.crt")
    }

    /// It issued the server's certificate, and the server accepts its client certificates.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// A user's bearer token.
    pub fn token(&self, user: &str) -> String {
        format!("secret-of-{user}")
    }

    /// A user's kubeconfig file.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.server.path(&format!("{user}.kubeconfig"))
    }

    /// A kubeconfig for a user who reaches the server at `address`, which may be a relay's.
    pub fn kubeconfig_text(&self, user: &str, address: &str) -> String {
        format!(
            "apiVersion: v1
kind: Config
current-context: lab
clusters:
- name: lab
  cluster:
    server: https://{address}
    certificate-authority: {}
contexts:
- name: lab
  context:
    cluster: lab
    user: {user}
users:
- name: {user}
  user:
    token: {}
",
            self.ca_file().display(),
            self.token(user)
        )
    }

    /// Tenure's URL for a user in a namespace.
    pub fn url_for(&self, user: &str, namespace: &str) -> String {
        format!("kubernetes://{namespace}?kubeconfig={}", self.kubeconfig(user).display())
    }

    /// Sends a request as `admin`, with a JSON or YAML body unless that is empty, and returns the answer's.
    /// A `PATCH` is a merge patch.
    pub fn request(&self, method: &str, path: &str, json: &str) -> Result<String> {
        request(&self.ca_file(), &self.token(ADMIN), method, &self.locate(path), json)
    }

    fn locate(&self, path: &str) -> String {
        format!("https://{}{path}", self.address())
    }

    /// Creates a namespace.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace = format!(r#"{{"metadata":{{"name":"{name}"}}}}"#);
        self.request("POST", "/api/v1/namespaces", &namespace).map(drop)
    }

    /// Lets a user apply these verbs to a namespace's Leases, and waits until that is in force.
    pub fn grant(&self, user: &str, namespace: &str, verbs: &[&str]) -> Result<()> {
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
        let name = format!("{user}-{}", verbs.join("-"));
        let metadata = format!(r#""metadata":{{"name":"{name}"}}"#);
        let rule = format!(
            r#"{{"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":{verbs:?}}}"#
        );
        self.request(
            "POST",
            &format!("{rbac}/roles"),
            &format!(r#"{{{metadata},"rules":[{rule}]}}"#),
        )?;
        let binding = format!(
            r#"{{{metadata},"roleRef":{{"kind":"Role","name":"{name}"}},"subjects":[{{"kind":"User","name":"{user}"}}]}}"#
        );
        self.request("POST", &format!("{rbac}/rolebindings"), &binding)?;

        let verb = verbs.first().context("no verb to grant")?;
        let review = format!(
            r#"{{"spec":{{"user":"{user}","resourceAttributes":{{"namespace":"{namespace}","group":"coordination.k8s.io","resource":"leases","verb":"{verb}"}}}}}}"#
        );
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews?pretty=false";
        let allowed = |answer: &String| answer.contains(r#""allowed":true"#);
        poll(PATIENCE, || self.request("POST", reviews, &review).ok().filter(allowed))
            .context("the role did not come into force")
            .map(drop)
    }

    /// Creates the object of a manifest in YAML.
    pub fn create(&self, namespace: &str, manifest: &str) -> Result<()> {
        let field = |name| manifest.lines().find_map(|line| line.strip_prefix(name));
        let (version, kind) =
            field("apiVersion: ").zip(field("kind: ")).context("it is no manifest")?;
        let root = if version.contains('/') { "apis" } else { "api" };
        let path = format!("/{root}/{version}/namespaces/{namespace}/{}s", kind.to_lowercase());
        self.request("POST", &path, manifest).map(drop)
    }

    /// Issues a token, as a pod would be given.
    pub fn service_account_token(&self, namespace: &str, account: &str) -> Result<String> {
        let path =
            format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token?pretty=false");
        let answer = self.request("POST", &path, "{}")?;
        let token = answer.split_once(r#""token":""#).and_then(|(_, rest)| rest.split_once('"'));
        Ok(token.context("no token was issued")?.0.to_owned())
    }

    /// Whether a request with this token succeeds.
    pub fn accepts(&self, token: &str) -> bool {
        request(&self.ca_file(), token, "GET", &self.locate("/version"), "").is_ok()
    }

    /// How many requests for Leases have ended so far, by their verb: `GET`, `LIST`, `PUT` and so on.
    pub fn lease_requests(&self) -> Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::new();
        for line in self.request("GET", "/metrics", "")?.lines() {
            if line.starts_with("apiserver_request_total{")
                && line.contains(r#",resource="leases""#)
                && let Some((_, rest)) = line.split_once(r#"verb=""#)
                && let Some(((verb, _), (_, count))) =
                    rest.split_once('"').zip(rest.rsplit_once(' '))
            {
                *counts.entry(verb.to_owned()).or_default() += count.parse::<f64>()? as u64;
            }
        }
        Ok(counts)
    }

    /// Stops the API server with SIGSTOP, or lets it go on.
    pub fn set_frozen(&mut self, frozen: bool) -> Result<()> {
        self.server.set_frozen(frozen)
    }

    /// The etcd behind it. Kill the API server before restoring that, since it caches.
    pub fn etcd_mut(&mut self) -> &mut Etcd {
        &mut self.etcd
    }
}

impl Server for KubeApi {
    fn url(&self) -> String {
        self.url_for(ADMIN, "default")
    }

    fn ports(&self) -> Vec<u16> {
        vec![self.server.port(0)]
    }

    /// Leaves etcd running.
    fn kill(&mut self) -> Result<()> {
        self.server.kill()
    }

    fn revive(&mut self) -> Result<()> {
        let mut arguments = vec![
            format!("--chdir={}", self.server.path("").display()),
            tool("kubernetes")?.join("bin/kube-apiserver").display().to_string(),
            format!("--secure-port={}", self.server.port(0)),
            format!("--etcd-servers=http://{}", self.etcd.hosts()),
        ];
        arguments.extend(FLAGS.map(String::from));
        self.server.spawn("env", &arguments)?;
        let (address, ca_file, token) = (self.address(), self.ca_file(), self.token(ADMIN));
        let pages = ["/readyz", "/api/v1/namespaces/default"].map(|page| self.locate(page));
        self.server.wait_until_ready(|| {
            // Each look costs a process and a handshake, which would slow the start.
            std::thread::sleep(Duration::from_millis(150));
            TcpStream::connect(&address).is_ok()
                && pages.iter().all(|page| request(&ca_file, &token, "GET", page, "").is_ok())
        })
    }

    fn log(&self) -> Result<String> {
        self.server.log()
    }
}

fn request(ca_file: &Path, token: &str, method: &str, url: &str, json: &str) -> Result<String> {
    let mut curl = command("curl");
    curl.args(["--silent", "--show-error", "--max-time", "60", "--write-out", "%{http_code}"]);
    curl.args(["--oauth2-bearer", token, "--request", method, url, "--cacert"]).arg(ca_file);
    if !json.is_empty() {
        let format = match method {
            "PATCH" => "merge-patch+json",
            _ if json.starts_with('{') => "json",
            _ => "yaml",
        };
        curl.args(["--data-raw", json, "--header", &format!("Content-Type: application/{format}")]);
    }
    let mut body = run(&mut curl)?;
    let status = body.split_off(body.len() - 3);
    anyhow::ensure!(status.starts_with('2'), "{method} {url}: {status} {body}");
    Ok(body)
}

//! What a `kafka://` URL says.

use std::collections::BTreeMap;
use std::time::Duration;

use krafka::auth::{AuthConfig, TlsConfig};

use super::errors::Fallible;
use super::layout::STATE_TOPIC;
use crate::parse_duration;
use crate::store::misconfigured;
use crate::store::url_parts::{File, decode, host_and_port};

const OPTIONS: [&str; 8] =
    ["tls", "cacert", "cert", "key", "sasl", "password-file", "journal", "stagger"];
const DEFAULT_PORT: u16 = 9092;
const DEFAULT_JOURNAL: &str = "__tenure_journal";

/// krabka's default.
const DEFAULT_STAGGER: Duration = Duration::from_secs(5);

pub struct Settings {
    pub hosts: Vec<String>,
    pub journal: String,
    /// How long a free role is left to each earlier standby that is not Tenure's.
    pub stagger: Duration,
    tls: Option<TlsConfig>,
    login: Option<Login>,
}

struct Login {
    mechanism: fn(String, String) -> AuthConfig,
    user: String,
    password: Password,
}

enum Password {
    Given(String),
    InFile(File),
}

type Options = BTreeMap<&'static str, String>;

impl Settings {
    /// `rest` is what follows the scheme. No message quotes it, since a mistyped URL can have its
    /// password anywhere.
    pub fn parse(rest: &str) -> Fallible<Self> {
        let rest = rest.strip_prefix("//").ok_or_else(malformed)?;
        let (authority, query) = rest.split_once('?').unwrap_or((rest, ""));
        if query.contains('@') {
            return Err(malformed());
        }
        let (user, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let hosts = hosts.strip_suffix('/').unwrap_or(hosts).split(',').map(host);
        let hosts = hosts.collect::<Option<_>>().ok_or_else(malformed)?;
        let mut options = options(query)?;
        let stagger = options.remove("stagger").map(|text| {
            let stagger = parse_duration(&text).ok().filter(|it| it.as_secs() <= 600);
            stagger
                .ok_or_else(|| misconfigured("the option 'stagger' is a duration of at most 10m"))
        });
        let journal = options.remove("journal").unwrap_or_else(|| DEFAULT_JOURNAL.to_owned());
        let is_legal = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        if journal.len() > 249 || !journal.chars().all(is_legal) || journal == STATE_TOPIC {
            return Err(misconfigured("the option 'journal' must name a topic of Tenure's own"));
        }
        let tls = tls(&options)?;
        let login = login(user, &options, tls.is_some())?;
        let stagger = stagger.transpose()?.unwrap_or(DEFAULT_STAGGER);
        Ok(Self { hosts, journal, stagger, tls, login })
    }

    /// For one connection, so that files are read anew.
    pub fn security(&self) -> Fallible<AuthConfig> {
        let auth = match &self.login {
            None => AuthConfig::plaintext(),
            Some(login) => (login.mechanism)(login.user.clone(), login.password.read()?),
        };
        Ok(match &self.tls {
            Some(tls) => auth.with_tls(tls.clone()),
            None => auth,
        })
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }
}

impl Password {
    fn read(&self) -> Fallible<String> {
        match self {
            Self::Given(password) => Ok(password.clone()),
            Self::InFile(file) => file.read_password(),
        }
    }
}

fn malformed() -> crate::StoreError {
    misconfigured(
        "a Kafka URL is kafka://[USER:PASSWORD@]HOST:PORT,…[?OPTION=VALUE&…], \
         with '@', '?' and '%' in a password or a value percent-encoded",
    )
}

fn host(text: &str) -> Option<String> {
    host_and_port(text, DEFAULT_PORT).map(|(host, port)| format!("{host}:{port}"))
}

fn options(query: &str) -> Fallible<Options> {
    let mut options = Options::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
        let Some(name) = OPTIONS.into_iter().find(|known| *known == name) else {
            let known = OPTIONS.join(", ");
            return Err(misconfigured(format!("Kafka has no option '{name}'; there are: {known}")));
        };
        if value.is_empty() || options.insert(name, decode(value)?).is_some() {
            return Err(misconfigured(format!("the option '{name}' needs exactly one value")));
        }
    }
    Ok(options)
}

fn tls(options: &Options) -> Fallible<Option<TlsConfig>> {
    let path = |option| -> Fallible<_> {
        let file = options.get(option).map(|path| File::new(option, path)).transpose()?;
        Ok(file.map(|file| file.path.display().to_string()))
    };
    let (roots, certificate, key) = (path("cacert")?, path("cert")?, path("key")?);
    let has_files = roots.is_some() || certificate.is_some() || key.is_some();
    match options.get("tls").map(String::as_str) {
        Some("false") | None if !has_files => return Ok(None),
        Some("true") | None => {}
        Some("false") => {
            return Err(misconfigured("tls=false contradicts the certificates in the URL"));
        }
        Some(_) => return Err(misconfigured("the option 'tls' is true or false")),
    }
    let tls = match roots {
        Some(path) => TlsConfig::new().with_ca_cert(path),
        None => TlsConfig::new().with_native_roots(),
    };
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some(tls.with_client_cert(certificate, key))),
        (None, None) => Ok(Some(tls)),
        _ => Err(misconfigured("the options 'cert' and 'key' go together")),
    }
}

fn login(user: &str, options: &Options, has_tls: bool) -> Fallible<Option<Login>> {
    let (user, given) = user.split_once(':').map_or((user, None), |(it, rest)| (it, Some(rest)));
    let (sasl, file) = (options.get("sasl"), options.get("password-file"));
    let password = match (given, file) {
        (None, None) if user.is_empty() && sasl.is_none() => return Ok(None),
        (Some(given), None) if !user.is_empty() => Password::Given(decode(given)?),
        (None, Some(path)) if !user.is_empty() => {
            Password::InFile(File::new("password-file", path)?)
        }
        _ => {
            return Err(misconfigured(
                "SASL needs a user, and either a password or 'password-file'",
            ));
        }
    };
    let mechanism = match sasl.map(|it| it.to_ascii_lowercase()).as_deref() {
        Some("scram-sha-512") | None => AuthConfig::sasl_scram_sha512,
        Some("scram-sha-256") => AuthConfig::sasl_scram_sha256,
        Some("plain") if has_tls || options.contains_key("tls") => AuthConfig::sasl_plain,
        Some("plain") => {
            return Err(misconfigured(
                "sasl=plain sends the password as it is; add tls=true, or tls=false",
            ));
        }
        Some(_) => {
            return Err(misconfigured(
                "the option 'sasl' is plain, scram-sha-256 or scram-sha-512",
            ));
        }
    };
    Ok(Some(Login { mechanism, user: decode(user)?, password }))
}

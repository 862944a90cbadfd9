//! Options checked and given their types.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use tokio_postgres::config::ChannelBinding;

use crate::ParseError;
use crate::host::Host;
use crate::options::{Environment, Options, in_home, label};
use crate::socket::TcpSettings;
use crate::tls::TlsSettings;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Options that are not implemented, each with the values that ask for nothing.
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("gssencmode", &["disable", "prefer"]),
    ("min_protocol_version", &["3.0"]),
    ("oauth_client_id", &[]),
    ("oauth_client_secret", &[]),
    ("oauth_issuer", &[]),
    ("oauth_scope", &[]),
    ("replication", &["0", "false", "no", "off"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("scram_client_key", &[]),
    ("scram_server_key", &[]),
    ("sslcertmode", &["allow", "disable"]),
    ("sslcrldir", &[]),
    ("sslkeylogfile", &[]),
];

/// Everything needed to connect, except the contents of files, which are read afresh each time.
pub(crate) struct Settings {
    pub hosts: Vec<Host>,
    pub shuffle_hosts: bool,
    pub user: String,
    pub database: String,
    pub password: Option<SecretString>,
    pub passfile: Option<PathBuf>,
    pub channel_binding: ChannelBinding,
    pub application_name: String,
    pub server_options: Option<String>,
    pub connect_timeout: Duration,
    pub tcp: TcpSettings,
    pub tls: TlsSettings,
}

impl Settings {
    pub fn new(options: &Options, env: Environment) -> Result<Self, ParseError> {
        refuse_unsupported(options)?;
        refuse_readers(options)?;
        let user = match options.text("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().map_err(|_| {
                ParseError::new("this process's user has no name; give user or set PGUSER")
            })?,
        };
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let application_name =
            options.text("application_name").or(options.text("fallback_application_name"));
        Ok(Self {
            hosts: Host::list(options)?,
            shuffle_hosts: options
                .choice("load_balance_hosts", &[("disable", false), ("random", true)])?
                == Some(true),
            database: options.text("dbname").unwrap_or(&user).to_owned(),
            user,
            password: options.text("password").map(SecretString::from),
            passfile: options
                .text("passfile")
                .map(PathBuf::from)
                .or_else(|| in_home(env, ".pgpass")),
            channel_binding: options
                .choice("channel_binding", &bindings)?
                .unwrap_or(ChannelBinding::Prefer),
            application_name: application_name.unwrap_or("tenure").to_owned(),
            server_options: options.text("options").map(str::to_owned),
            connect_timeout: match options.integer("connect_timeout")? {
                None => DEFAULT_CONNECT_TIMEOUT,
                Some(..=0) => Duration::MAX,
                Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            },
            tcp: TcpSettings::new(options)?,
            tls: TlsSettings::new(options, env)?,
        })
    }
}

fn refuse_unsupported(options: &Options) -> Result<(), ParseError> {
    for (name, harmless) in UNSUPPORTED {
        if options.text(name).is_some_and(|value| !harmless.contains(&value)) {
            let except = if harmless.is_empty() {
                String::new()
            } else {
                format!(" except as {}", harmless.join(" or "))
            };
            return Err(ParseError::new(format!("{} is not supported{except}", label(name))));
        }
    }
    Ok(())
}

fn refuse_readers(options: &Options) -> Result<(), ParseError> {
    let admits_writer = [
        ("any", true),
        ("read-write", true),
        ("primary", true),
        ("prefer-standby", true),
        ("read-only", false),
        ("standby", false),
    ];
    if options.choice("target_session_attrs", &admits_writer)? == Some(false) {
        let name = label("target_session_attrs");
        return Err(ParseError::new(format!(
            "{name} asks for a read-only server, but Tenure must write; use read-write"
        )));
    }
    Ok(())
}

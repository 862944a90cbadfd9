//! What a `zk://` URL says.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tenure_core::rules::Stored;

use super::errors::misconfigured;
use super::layout::is_node_name;

const PORT: u16 = 2181;

const USAGE: &str = "write zk://[USER:PASSWORD@]HOST:PORT,…[/PATH], and percent-encode any '/', \
    '?' or '@' in the password";

#[derive(Default)]
pub struct Target {
    /// Each as `host:port`.
    pub hosts: Vec<String>,
    /// Empty, or a node.
    pub path: String,
    pub user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

fn decode(text: &str) -> Stored<String> {
    let text = percent_decode_str(text).decode_utf8().map(Into::into);
    text.map_err(|_| misconfigured("the ZooKeeper URL is not UTF-8 once it is decoded"))
}

impl Target {
    /// What is wrong with a host or a path is not shown: it may be part of a password.
    pub fn parse(location: &str) -> Stored<Self> {
        let rest = location.strip_prefix("//").ok_or_else(|| misconfigured(USAGE))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unzip();
        let hosts = hosts.split(',').map(with_port).collect::<Option<_>>();
        let is_cut_short = login.is_empty() && (path.contains('@') || query.contains('@'));
        let mut target = Self {
            hosts: hosts.filter(|_| !is_cut_short).ok_or_else(|| misconfigured(USAGE))?,
            path: decode(path.trim_end_matches('/'))?,
            user: Some(decode(user.unwrap_or(login))?).filter(|user| !user.is_empty()),
            password: password.map(decode).transpose()?,
            password_file: None,
        };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or_else(|| misconfigured(USAGE))?;
            target.set(name, decode(value)?)?;
        }
        target.check().map(|()| target)
    }

    fn set(&mut self, option: &str, value: String) -> Stored<()> {
        if option != "password-file" {
            let message = format!("ZooKeeper has no option '{option}'; it has only password-file");
            return Err(misconfigured(message));
        }
        // Absolute, since it is read again after the folder may have changed.
        let file = std::path::absolute(value);
        self.password_file = Some(file.map_err(|it| misconfigured(format!("{option}: {it}")))?);
        Ok(())
    }

    fn check(&self) -> Stored<()> {
        let passwords = usize::from(self.password.is_some()) + self.password_file.iter().count();
        if passwords != usize::from(self.user.is_some()) {
            let rule = "a ZooKeeper user goes with one password, in the URL or in 'password-file'";
            Err(misconfigured(rule))
        } else if self.path.contains(',') {
            Err(misconfigured("the path has a comma; it comes once, after the last ZooKeeper host"))
        } else if !self.path.split('/').skip(1).all(is_node_name) {
            Err(misconfigured("the path in the URL is not one that ZooKeeper allows"))
        } else {
            Ok(())
        }
    }

    /// What digest authentication takes, if there is a user.
    pub fn login(&self) -> Stored<Option<String>> {
        let password = match &self.password_file {
            Some(file) => {
                let text = std::fs::read_to_string(file).map_err(|error| {
                    misconfigured(format!("cannot read {}: {error}", file.display()))
                })?;
                text.trim_start_matches('\u{feff}').lines().next().unwrap_or("").to_owned()
            }
            None => self.password.clone().unwrap_or_default(),
        };
        Ok(self.user.as_ref().map(|user| format!("{user}:{password}")))
    }
}

fn with_port(host: &str) -> Option<String> {
    let host = host.trim();
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => (name, port.parse().ok()?),
        _ => (host, PORT),
    };
    let is_name = !name.is_empty() && !name.contains([':', '[', ']', ' ']);
    let is_address = name.starts_with('[') && name.ends_with(']');
    (port > 0 && (is_name || is_address)).then(|| format!("{name}:{port}"))
}

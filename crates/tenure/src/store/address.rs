//! The URL of a service with several hosts: `//[USER[:PASSWORD]@]HOST[:PORT],…[/PATH][?OPTIONS]`.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use tenure_core::rules::Stored;

use crate::{StoreError, StoreErrorKind, StoreKind};

pub struct Address {
    /// Each as `host:port`.
    pub hosts: Vec<String>,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
    pub user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

pub fn misconfigured(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Config, message)
}

/// Absolute, since it is read again after the folder may have changed.
pub fn file(option: &str, path: &str) -> Stored<PathBuf> {
    std::path::absolute(path).map_err(|error| misconfigured(format!("{option}: {error}")))
}

pub fn read(path: &Path) -> Stored<String> {
    let text = std::fs::read_to_string(path);
    text.map_err(|error| misconfigured(format!("cannot read {}: {error}", path.display())))
}

impl Address {
    /// Reads what follows the scheme, and hands `set` each option but `password-file`. What is wrong
    /// with a host or a path is not shown: it may be part of a password.
    pub fn parse(
        (kind, port): (StoreKind, u16),
        location: &str,
        mut set: impl FnMut(&str, String) -> Stored<()>,
    ) -> Stored<Self> {
        let usage = || {
            misconfigured(format!(
                "write {}://[USER:PASSWORD@]HOST:PORT,…[/PATH], and percent-encode any '/', '?' or \
                 '@' in the password",
                kind.schemes[0]
            ))
        };
        let decode = |text| {
            let text = percent_decode_str(text).decode_utf8().map(String::from);
            text.map_err(|_| misconfigured("the store's URL is not UTF-8 once it is decoded"))
        };
        let rest = location.strip_prefix("//").ok_or_else(usage)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unzip();
        let hosts = hosts.split(',').map(|host| with_port(host, port)).collect::<Option<_>>();
        let is_cut_short = login.is_empty() && (path.contains('@') || query.contains('@'));
        let mut address = Self {
            hosts: hosts.filter(|_| !is_cut_short).ok_or_else(usage)?,
            path: decode(path.trim_end_matches('/'))?,
            user: Some(decode(user.unwrap_or(login))?).filter(|user| !user.is_empty()),
            password: password.map(decode).transpose()?,
            password_file: None,
        };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').ok_or_else(usage)? {
                (name @ "password-file", path) => {
                    address.password_file = Some(file(name, &decode(path)?)?);
                }
                (name, value) => set(name, decode(value)?)?,
            }
        }
        address.check().map(|()| address)
    }

    fn check(&self) -> Stored<()> {
        let passwords = usize::from(self.password.is_some()) + self.password_file.iter().count();
        if passwords != usize::from(self.user.is_some()) {
            Err(misconfigured("a user goes with one password, in the URL or in 'password-file'"))
        } else if self.path.contains(',') {
            Err(misconfigured("the URL's path has a comma; it comes once, after the last host"))
        } else {
            Ok(())
        }
    }

    /// The user and the password, whose file is read each time.
    pub fn login(&self) -> Stored<Option<(String, String)>> {
        let password = match &self.password_file {
            Some(file) => {
                read(file)?.trim_start_matches('\u{feff}').lines().next().unwrap_or("").to_owned()
            }
            None => self.password.clone().unwrap_or_default(),
        };
        Ok(self.user.clone().map(|user| (user, password)))
    }
}

fn with_port(host: &str, usual: u16) -> Option<String> {
    let host = host.trim();
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => (name, port.parse().ok()?),
        _ => (host, usual),
    };
    let is_name = !name.is_empty() && !name.contains([':', '[', ']', ' ']);
    let is_address = name.starts_with('[') && name.ends_with(']');
    (port > 0 && (is_name || is_address)).then(|| format!("{name}:{port}"))
}

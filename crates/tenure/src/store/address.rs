//! The URL of a service with several hosts: `//[USER[:PASSWORD]@]HOST[:PORT],…[/PATH][?OPTIONS]`.

use tenure_core::rules::Stored;

use super::misconfigured;
use super::url_parts::{File, decode, host_and_port};
use crate::StoreKind;

pub struct Address {
    /// Each as `host:port`.
    pub hosts: Vec<String>,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
    pub user: Option<String>,
    password: Option<String>,
    password_file: Option<File>,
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
        let rest = location.strip_prefix("//").ok_or_else(usage)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unzip();
        let hosts = hosts.split(',').map(|host| host_and_port(host, port));
        let hosts: Option<_> =
            hosts.map(|it| it.map(|(host, port)| format!("{host}:{port}"))).collect();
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
                    address.password_file = Some(File::new(name, &decode(path)?)?);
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
            Some(file) => file.read_password()?,
            None => self.password.clone().unwrap_or_default(),
        };
        Ok(self.user.clone().map(|user| (user, password)))
    }
}

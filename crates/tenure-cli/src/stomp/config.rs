//! The `[stomp]` table.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use tenure::Name;
use tenure::queue::server::{Admission, Listener, Pattern, Rights, User};
use tenure::queue::{Tls, host_of};
use toml::Spanned;

use super::Choice;
use crate::config::ConfigFile;
use crate::failure::Result;
use crate::listening::{Encryption, Guard, Loose, Setting, Table, secret};

/// Not `Debug`: it holds secrets.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StompConfig {
    address: Option<Loose>,
    advertise: Option<Loose>,
    certificate: Option<Loose>,
    key: Option<Loose>,
    ca: Option<Loose>,
    tls_by_proxy: Option<Loose>,
    max_connections: Option<Loose>,
    #[serde(default, rename = "user")]
    users: Table<BTreeMap<Name, Spanned<Table<UserConfig>>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserConfig {
    password: Option<Loose>,
    file: Option<Loose>,
    send: Option<Loose>,
    receive: Option<Loose>,
    admin: Option<Loose>,
}

impl StompConfig {
    pub(super) fn address(&self, file: &ConfigFile) -> Result<Option<Choice>> {
        let parse = |it: Setting<'_>| match it.text() {
            Ok(text) => text.parse().map_err(|flaw| it.refusal(flaw)),
            Err(_) if matches!(it.flag(), Ok(false)) => Ok(Choice::Off),
            Err(_) => it.address().map(Choice::At),
        };
        Setting::of(file, "stomp.address", &self.address).map(parse).transpose()
    }

    /// Refuses what would leave a listener at `address` open to other hosts.
    pub(super) fn admission(&self, file: &ConfigFile, address: SocketAddr) -> Result<Admission> {
        let users = self
            .users
            .iter()
            .map(|(name, user)| user.get_ref().read(file, name, user.span().start));
        let users: Vec<_> = users.collect::<Result<_>>()?;
        let guard = Guard {
            table: "stomp",
            credentials: "a [stomp.user.NAME] table",
            has_credentials: !users.is_empty(),
            certificate: &self.certificate,
            key: &self.key,
            tls_by_proxy: &self.tls_by_proxy,
        };
        let Encryption { config, by_proxy } = guard.check(file, address)?;
        let trust = self.trust(file)?;
        Ok(Admission { users, tls: config, tls_by_proxy: by_proxy, trust })
    }

    /// Whom to trust when dialling a node, unless that is the system's authorities.
    pub fn trust(&self, file: &ConfigFile) -> Result<Option<Tls>> {
        // The library's complaint names the file, and that name may be a misplaced secret.
        let trust = |it: Setting<'_>| {
            it.contents()?;
            Tls::with_ca_file(&it.path()?)
                .map_err(|_| it.refusal("the file has no certificate in PEM"))
        };
        Setting::of(file, "stomp.ca", &self.ca).map(trust).transpose()
    }

    /// Sets what the table says besides the address and the admission.
    pub(super) fn adjust(&self, file: &ConfigFile, mut listener: Listener) -> Result<Listener> {
        if let Some(it) = Setting::of(file, "stomp.advertise", &self.advertise) {
            let marked = it.text()?.strip_prefix("tls://");
            let address = marked.unwrap_or(it.text()?);
            if host_of(address).is_none() {
                return Err(it.refusal("write a host and a port, such as a.example.com:61613"));
            }
            let is_tls = marked.is_some() || self.certificate.is_some();
            listener = listener.advertise(address.to_owned(), is_tls);
        }
        if let Some(it) = Setting::of(file, "stomp.max_connections", &self.max_connections) {
            listener = listener.max_connections(it.count()?);
        }
        Ok(listener)
    }

    /// A key that a running node cannot change, and that differs in `other`.
    pub fn fixed_key_changed_in(&self, other: &Self) -> Option<&'static str> {
        let changes = [
            ("stomp.address", self.address != other.address),
            ("stomp.advertise", self.advertise != other.advertise),
            ("stomp.certificate", self.certificate.is_some() != other.certificate.is_some()),
            ("stomp.max_connections", self.max_connections != other.max_connections),
        ];
        changes.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }
}

impl UserConfig {
    fn read(&self, file: &ConfigFile, name: &Name, offset: usize) -> Result<User> {
        let table = format!("stomp.user.{name}");
        let refusal = |cause| file.refusal(offset, &table, cause);
        let setting = |key: &str, value| Setting::of(file, &format!("{table}.{key}"), value);
        let password = secret(setting("password", &self.password), setting("file", &self.file))?;
        let (password, _) = password.ok_or_else(|| refusal("give either `password` or `file`"))?;
        let patterns = |key, value| -> Result<Vec<Pattern>> {
            let Some(it) = setting(key, value) else { return Ok(Vec::new()) };
            let patterns: Result<_, _> = it.texts()?.into_iter().map(str::parse).collect();
            patterns.map_err(|flaw| it.refusal(flaw))
        };
        let rights = Rights {
            send: patterns("send", &self.send)?,
            receive: patterns("receive", &self.receive)?,
            admin: patterns("admin", &self.admin)?,
        };
        if rights == Rights::default() {
            return Err(refusal(r#"give it a right, such as send = ["/queue/orders.*"]"#));
        }
        Ok(User::new(name.clone(), &password, rights))
    }
}

//! What an `etcd://` URL says.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tenure_core::rules::Stored;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::{StoreError, StoreErrorKind};

const PORT: u16 = 2379;

#[derive(Default)]
pub struct Target {
    /// Each as `host:port`.
    pub hosts: Vec<String>,
    /// What every key starts with.
    pub prefix: String,
    pub user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    tls: bool,
    authority: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

fn refusal(message: impl Into<String>) -> StoreError {
    StoreError::new(StoreErrorKind::Config, message)
}

fn decode(text: &str) -> Stored<String> {
    let text = percent_decode_str(text).decode_utf8();
    text.map(Into::into).map_err(|_| refusal("the etcd URL is not UTF-8 once it is decoded"))
}

fn read(path: &PathBuf) -> Stored<String> {
    let text = std::fs::read_to_string(path);
    text.map_err(|error| refusal(format!("cannot read {}: {error}", path.display())))
}

impl Target {
    /// Reads what follows `etcd:`.
    pub fn parse(rest: &str) -> Stored<Self> {
        let usage = "write etcd://[USER:PASSWORD@]HOST:PORT,…[/PREFIX], and percent-encode any \
            '/', '?' or '@' in the password";
        let rest = rest.strip_prefix("//").ok_or_else(|| refusal(usage))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unzip();
        // What is wrong with a host is not shown: it may be part of a password.
        let hosts = hosts.split(',').map(with_port).collect::<Option<_>>();
        let is_misread = path.contains([',', '@']) || (login.is_empty() && query.contains('@'));
        let hosts = hosts.filter(|_| !is_misread).ok_or_else(|| refusal(usage))?;
        let mut target = Self { hosts, ..Self::default() };
        if !path.trim_end_matches('/').is_empty() {
            target.prefix = decode(path.trim_end_matches('/'))? + "/";
        }
        target.user = Some(decode(user.unwrap_or(login))?).filter(|user| !user.is_empty());
        target.password = password.map(decode).transpose()?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or_else(|| refusal(usage))?;
            target.set(name, decode(value)?)?;
        }
        target.check().map(|()| target)
    }

    fn set(&mut self, option: &str, value: String) -> Stored<()> {
        let file = match option {
            "cacert" => &mut self.authority,
            "cert" => &mut self.certificate,
            "key" => &mut self.key,
            "password-file" => &mut self.password_file,
            "tls" if value == "true" => {
                self.tls = true;
                return Ok(());
            }
            "tls" => return Err(refusal("the etcd option 'tls' can only be 'true'")),
            _ => {
                return Err(refusal(format!(
                    "etcd has no option '{option}'; it has tls, cacert, cert, key and password-file"
                )));
            }
        };
        // Absolute, since the files are read again after the folder may have changed.
        *file = Some(std::path::absolute(value).map_err(|it| refusal(format!("{option}: {it}")))?);
        Ok(())
    }

    fn check(&self) -> Stored<()> {
        let passwords = usize::from(self.password.is_some()) + self.password_file.iter().count();
        if self.certificate.is_some() != self.key.is_some() {
            Err(refusal("the etcd options 'cert' and 'key' go together"))
        } else if passwords != usize::from(self.user.is_some()) {
            Err(refusal("an etcd user goes with one password, in the URL or in 'password-file'"))
        } else {
            Ok(())
        }
    }

    pub fn password(&self) -> Stored<String> {
        match &self.password_file {
            Some(file) => {
                let text = read(file)?;
                Ok(text.trim_start_matches('\u{feff}').lines().next().unwrap_or("").to_owned())
            }
            None => Ok(self.password.clone().unwrap_or_default()),
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls || self.authority.is_some() || self.certificate.is_some()
    }

    pub fn tls(&self) -> Stored<ClientTlsConfig> {
        let mut tls = ClientTlsConfig::new();
        tls = match &self.authority {
            Some(file) => tls.ca_certificate(Certificate::from_pem(read(file)?)),
            None => {
                let mut store = rustls::RootCertStore::empty();
                store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                tls.trust_anchors(store.roots)
            }
        };
        if let (Some(certificate), Some(key)) = (&self.certificate, &self.key) {
            tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        Ok(tls)
    }
}

fn with_port(host: &str) -> Option<String> {
    let host = host.trim();
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => (name, port.parse().ok()?),
        _ => (host, PORT),
    };
    let address = format!("{name}:{port}");
    (!name.is_empty() && format!("http://{address}").parse::<tonic::transport::Uri>().is_ok())
        .then_some(address)
}

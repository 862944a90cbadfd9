//! What a `mysql://` URL says: where the servers are, and how to log in.

use std::fmt;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};

use crate::StoreError;
use crate::store::misconfigured;
use crate::store::url_parts::{File, decode, host_and_port};

const OPTIONS: &str = "password-file, socket, ssl-mode, ssl-ca, ssl-cert and ssl-key";

#[derive(Clone)]
pub enum Host {
    Tcp(String, u16),
    Socket(String),
}

impl fmt::Display for Host {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(name, port) if name.contains(':') => write!(to, "[{name}]:{port}"),
            Self::Tcp(name, port) => write!(to, "{name}:{port}"),
            Self::Socket(path) => to.write_str(path),
        }
    }
}

/// The values of the mysql client's `--ssl-mode`, from the weakest.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum SslMode {
    Disabled,
    #[default]
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Default)]
pub struct Target {
    pub hosts: Vec<Host>,
    pub ssl_mode: SslMode,
    user: String,
    database: String,
    password: Option<String>,
    password_file: Option<File>,
    ssl_ca: Option<File>,
    ssl_cert: Option<File>,
    ssl_key: Option<File>,
}

fn host(text: &str) -> Result<Host, StoreError> {
    let form = || misconfigured("each host in a MySQL URL is NAME, NAME:PORT or [ADDRESS]:PORT");
    let (host, port) = host_and_port(text, 3306).ok_or_else(form)?;
    Ok(Host::Tcp(host.trim_matches(['[', ']']).to_owned(), port))
}

fn ssl_mode(text: &str) -> Result<SslMode, StoreError> {
    Ok(match text.to_ascii_uppercase().replace('-', "_").as_str() {
        "DISABLED" => SslMode::Disabled,
        "PREFERRED" => SslMode::Preferred,
        "REQUIRED" => SslMode::Required,
        "VERIFY_CA" => SslMode::VerifyCa,
        "VERIFY_IDENTITY" => SslMode::VerifyIdentity,
        _ => {
            let modes = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY";
            return Err(misconfigured(format!("ssl-mode must be {modes}")));
        }
    })
}

impl Target {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let form =
            || misconfigured("a MySQL URL is mysql://USER[:PASSWORD]@HOST[:PORT][,HOST…]/DATABASE");
        let rest = url.split_once("://").ok_or_else(form)?.1;
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if rest.contains('@') {
            return Err(misconfigured(
                "percent-encode / (%2F) and ? (%3F) in a password, and @ (%40) after the host",
            ));
        }
        let (credentials, hosts) = authority.rsplit_once('@').ok_or_else(form)?;
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, password) = credentials.split_once(':').unzip();
        let mut target = Self {
            user: decode(user.unwrap_or(credentials))?,
            password: password.map(decode).transpose()?,
            database: decode(path.trim_matches('/'))?,
            ..Self::default()
        };
        if target.user.is_empty() || target.database.is_empty() {
            return Err(form());
        }
        target.take_options(query)?;
        match (&target.hosts[..], hosts) {
            ([], _) => target.hosts = hosts.split(',').map(host).collect::<Result<_, _>>()?,
            (_, "" | "localhost") => {}
            _ => return Err(misconfigured("with socket, the host must be localhost or left out")),
        }
        Ok(target)
    }

    fn take_options(&mut self, query: &str) -> Result<(), StoreError> {
        let (mut mode, mut seen) = (None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (option, value) = (name.replace('_', "-"), decode(value)?);
            match option.as_str() {
                _ if seen.contains(&option) => {
                    return Err(misconfigured(format!("{name} is given twice")));
                }
                "password-file" => self.password_file = Some(File::new(&option, &value)?),
                "socket" => self.hosts = vec![Host::Socket(value)],
                "ssl-mode" => mode = Some(ssl_mode(&value)?),
                "ssl-ca" => self.ssl_ca = Some(File::new(&option, &value)?),
                "ssl-cert" => self.ssl_cert = Some(File::new(&option, &value)?),
                "ssl-key" => self.ssl_key = Some(File::new(&option, &value)?),
                _ => {
                    return Err(misconfigured(format!(
                        "MySQL has no option '{name}'; it has {OPTIONS}"
                    )));
                }
            }
            seen.push(option);
        }
        self.ssl_mode = mode.unwrap_or(match (&self.ssl_ca, &self.ssl_cert) {
            (Some(_), _) => SslMode::VerifyCa,
            (None, Some(_)) => SslMode::Required,
            (None, None) => SslMode::Preferred,
        });
        let conflicts = [
            (
                self.password.is_some() && self.password_file.is_some(),
                "give a password or password-file, not both",
            ),
            (self.ssl_cert.is_some() != self.ssl_key.is_some(), "ssl-cert and ssl-key go together"),
            (
                self.ssl_ca.is_none() && self.ssl_mode == SslMode::VerifyCa,
                "ssl-mode=VERIFY_CA needs ssl-ca",
            ),
            (
                self.ssl_ca.is_some() && self.ssl_mode < SslMode::VerifyCa,
                "this ssl-mode would ignore ssl-ca; use VERIFY_CA or VERIFY_IDENTITY",
            ),
            (
                self.ssl_cert.is_some() && self.ssl_mode < SslMode::Required,
                "this ssl-mode could ignore ssl-cert; use REQUIRED or a stricter one",
            ),
            (
                !self.hosts.is_empty() && self.ssl_mode > SslMode::Preferred,
                "there is no TLS on a socket",
            ),
        ];
        conflicts
            .into_iter()
            .find(|it| it.0)
            .map_or(Ok(()), |(_, message)| Err(misconfigured(message)))
    }

    /// Reads the files again, so that they can be rotated.
    pub fn options(&self, host: &Host, tls: bool) -> Result<OptsBuilder, StoreError> {
        let options = OptsBuilder::default()
            .user(Some(&self.user))
            .pass(self.password()?)
            .db_name(Some(&self.database))
            .prefer_socket(false)
            .tcp_keepalive(Some(std::time::Duration::from_secs(60)))
            // Given these two, the driver does not spend a round trip to ask for them.
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(28_800))
            .ssl_opts(tls.then(|| self.tls()).transpose()?);
        Ok(match host {
            Host::Tcp(name, port) => options.ip_or_hostname(name).tcp_port(*port),
            Host::Socket(path) => options.socket(Some(path)),
        })
    }

    fn password(&self) -> Result<Option<String>, StoreError> {
        match &self.password_file {
            Some(file) => file.read_password().map(Some),
            None => Ok(self.password.clone().or_else(|| std::env::var("MYSQL_PWD").ok())),
        }
    }

    fn tls(&self) -> Result<SslOpts, StoreError> {
        // The driver takes the process's provider, and panics if there could be two.
        #[expect(deprecated, reason = "ring needs only a C compiler")]
        let provider = rustls::crypto::ring::default_provider();
        _ = provider.install_default();
        let mut tls = SslOpts::default();
        if let (Some(certificate), Some(key)) = (&self.ssl_cert, &self.ssl_key) {
            let (certificate, key) = (certificate.read()?, key.read()?);
            tls =
                tls.with_client_identity(Some(ClientIdentity::new(certificate.into(), key.into())));
        }
        if self.ssl_mode < SslMode::VerifyCa {
            return Ok(tls.with_danger_accept_invalid_certs(true));
        }
        let roots = match &self.ssl_ca {
            Some(file) => vec![file.read()?.into()],
            None => rustls_native_certs::load_native_certs()
                .certs
                .iter()
                .map(|it| it.to_vec().into())
                .collect(),
        };
        tls = tls.with_disable_built_in_roots(true).with_root_certs(roots);
        if self.ssl_mode == SslMode::VerifyCa {
            // The driver forgives a wrong name only if rustls's message has this word, which it now
            // has only by quoting the name. That error comes after the issuer has been checked.
            tls = tls.with_danger_skip_domain_validation(true);
            tls = tls.with_danger_tls_hostname_override(Some("NotValidForName"));
        }
        Ok(tls)
    }
}

//! TLS as libpq does it: the options, and the negotiation on a fresh socket.

mod certificate;
mod files;
mod verifier;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use crate::error::Failure;
use crate::options::{Environment, Options, in_home, label};
use crate::wire::Wire;
use crate::{ConnectErrorKind, ParseError};
use certificate::Certificate;
use files::File;
use verifier::Verifier;

/// The message's length, then the code that asks for TLS.
const SSL_REQUEST: [u8; 8] = (8 << 32 | 1234 << 16 | 5679_u64).to_be_bytes();

/// The values of `sslmode`, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(crate) struct TlsSettings {
    pub mode: SslMode,
    direct: bool,
    send_server_name: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
    system_roots: bool,
    roots: Option<File>,
    revocations: Option<File>,
    certificate: Option<File>,
    key: Option<File>,
}

/// The server's answer to a request for TLS.
pub(crate) enum Negotiated {
    Secured(Wire),
    Declined(Wire),
}

impl TlsSettings {
    pub fn new(options: &Options, env: Environment) -> Result<Self, ParseError> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let system_roots = options.text("sslrootcert") == Some("system");
        let mode = options.choice("sslmode", &modes)?;
        let mode = mode.unwrap_or(if system_roots { SslMode::VerifyFull } else { SslMode::Prefer });
        if system_roots && mode != SslMode::VerifyFull {
            return Err(ParseError::new(
                "sslrootcert=system needs sslmode=verify-full: anyone can get a public certificate",
            ));
        }
        let direct = options.choice("sslnegotiation", &[("postgres", false), ("direct", true)])?
            == Some(true);
        if direct && mode < SslMode::Require {
            return Err(ParseError::new("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        let file = |option, default| match options.text(option) {
            Some(path) => Some(File { option, path: PathBuf::from(path), named: true }),
            None => in_home(env, ".postgresql").map(|folder| File {
                option,
                path: folder.join(default),
                named: false,
            }),
        };
        Ok(Self {
            mode,
            direct,
            send_server_name: options.integer("sslsni")? != Some(0),
            versions: versions(options)?,
            system_roots,
            roots: file("sslrootcert", "root.crt"),
            revocations: file("sslcrl", "root.crl"),
            certificate: file("sslcert", "postgresql.crt")
                .filter(|_| options.text("sslcertmode") != Some("disable")),
            key: file("sslkey", "postgresql.key"),
        })
    }

    /// Asks for TLS. No file is read unless the server agrees.
    pub async fn negotiate(&self, mut wire: Wire, host: &str) -> Result<Negotiated, Failure> {
        if !self.direct {
            wire.write_all(&SSL_REQUEST).await?;
            // Exactly one byte, so that nothing sent in the clear can be mistaken for part of the secured stream.
            match wire.read_u8().await? {
                b'S' => {}
                b'N' => return Ok(Negotiated::Declined(wire)),
                _ => {
                    return Err(Failure::new(
                        ConnectErrorKind::Unreachable,
                        "the answer is not that of a working server",
                    ));
                }
            }
        }
        // The verifier checks `host` itself. This name is only announced, and an address announces nothing.
        let announced =
            ServerName::try_from(host.to_owned()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let stream = TlsConnector::from(Arc::new(self.client_config(host)?))
            .connect(announced, wire)
            .await?;
        let (_, session) = stream.get_ref();
        if self.direct && session.alpn_protocol().is_none() {
            return Err(Failure::new(
                ConnectErrorKind::Tls,
                "the server did not confirm that it speaks PostgreSQL",
            ));
        }
        let presented = session.peer_certificates().and_then(<[_]>::first);
        let hash = presented.and_then(|der| Certificate::parse(der).ok()?.binding_hash());
        Ok(Negotiated::Secured(Wire::bound(stream, hash)))
    }

    fn client_config(&self, host: &str) -> Result<ClientConfig, Failure> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it builds with only a C compiler"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let name = (self.mode == SslMode::VerifyFull).then_some(host);
        let verifier = Verifier::new(self.read_trust()?, name, &provider)?;
        let identity = self.read_identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|error| Failure::new(ConnectErrorKind::Config, error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.send_server_name;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }
}

fn versions(options: &Options) -> Result<Vec<&'static SupportedProtocolVersion>, ParseError> {
    let minor = |name, default| {
        let Some(value) = options.text(name) else { return Ok(default) };
        let found = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
            .iter()
            .position(|it| it.eq_ignore_ascii_case(value));
        found.ok_or_else(|| ParseError::new(format!("{} must be TLSv1.2 or TLSv1.3", label(name))))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter(|(minor, _)| allowed.contains(minor))
        .map(|it| it.1)
        .collect();
    if versions.is_empty() {
        return Err(ParseError::new(
            "ssl_min_protocol_version and ssl_max_protocol_version must admit TLSv1.2 or TLSv1.3",
        ));
    }
    Ok(versions)
}

//! What an `etcd://` URL says.

use tenure_core::rules::Stored;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::StoreKind;
use crate::store::address::Address;
use crate::store::misconfigured;
use crate::store::url_parts::File;

const PORT: u16 = 2379;

pub struct Target {
    pub address: Address,
    /// What every key starts with.
    pub prefix: String,
    tls: Option<Tls>,
}

#[derive(Default)]
struct Tls {
    authority: Option<File>,
    certificate: Option<File>,
    key: Option<File>,
}

impl Tls {
    fn set(&mut self, option: &str, value: &str) -> Stored<()> {
        let file = match option {
            "cacert" => &mut self.authority,
            "cert" => &mut self.certificate,
            "key" => &mut self.key,
            "tls" if value == "true" => return Ok(()),
            "tls" => return Err(misconfigured("the etcd option 'tls' can only be 'true'")),
            _ => {
                return Err(misconfigured(format!(
                    "etcd has no option '{option}'; it has tls, cacert, cert, key and password-file"
                )));
            }
        };
        *file = Some(File::new(option, value)?);
        Ok(())
    }

    fn config(&self) -> Stored<ClientTlsConfig> {
        let config = match &self.authority {
            Some(file) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(file.read()?))
            }
            None => {
                let mut store = rustls::RootCertStore::empty();
                store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                ClientTlsConfig::new().trust_anchors(store.roots)
            }
        };
        Ok(match (&self.certificate, &self.key) {
            (Some(own), Some(key)) => config.identity(Identity::from_pem(own.read()?, key.read()?)),
            _ => config,
        })
    }
}

impl Target {
    /// Reads what follows `etcd:`.
    pub fn parse(location: &str) -> Stored<Self> {
        let mut tls: Option<Tls> = None;
        let set = |option: &str, value: String| tls.get_or_insert_default().set(option, &value);
        let address = Address::parse((StoreKind::ETCD, PORT), location, set)?;
        if tls.as_ref().is_some_and(|tls| tls.certificate.is_some() != tls.key.is_some()) {
            return Err(misconfigured("the etcd options 'cert' and 'key' go together"));
        }
        let prefix = if address.path.is_empty() { "".into() } else { format!("{}/", address.path) };
        Ok(Self { address, prefix, tls })
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Its files are read each time.
    pub fn tls(&self) -> Stored<Option<ClientTlsConfig>> {
        self.tls.as_ref().map(Tls::config).transpose()
    }
}

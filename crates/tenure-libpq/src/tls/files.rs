//! Reads root certificates, revocation lists and the client's own certificate.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretSlice};

use super::verifier::Trust;
use super::{SslMode, TlsSettings};
use crate::ConnectErrorKind;
use crate::error::Failure;

/// The file behind one option.
pub(super) struct File {
    pub option: &'static str,
    pub path: PathBuf,
    /// Whether the user chose it, as opposed to its being libpq's default.
    pub named: bool,
}

impl File {
    fn unusable(&self, reason: impl Display) -> Failure {
        Failure::new(
            ConnectErrorKind::Config,
            format!("cannot use {} {}: {reason}", self.option, self.path.display()),
        )
        .advise("correct the file, or name another in the connection string")
    }

    /// Only a default file may be absent: a mistyped path must not turn a check off.
    fn read_pem<T: PemObject>(&self) -> Result<Option<Vec<T>>, Failure> {
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(_) if !self.named && !self.path.exists() => return Ok(None),
            Err(error) => return Err(self.unusable(error)),
        };
        match T::pem_slice_iter(&bytes).collect::<Result<Vec<_>, _>>() {
            Ok(items) if !items.is_empty() => Ok(Some(items)),
            _ => Err(self.unusable("it does not hold the expected PEM data")),
        }
    }

    fn read_key(&self) -> Result<PrivateKeyDer<'static>, Failure> {
        let failed = |error: io::Error| self.unusable(error);
        let metadata = fs::metadata(&self.path).map_err(failed)?;
        // Root may share a key with a group, which is how keys are handed to services.
        let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
        if !metadata.is_file() {
            return Err(self.unusable("it is not a plain file"));
        }
        if metadata.mode() & forbidden != 0 {
            return Err(self.unusable("others have access to it").advise("run chmod 600 on it"));
        }
        let contents = SecretSlice::from(fs::read(&self.path).map_err(failed)?);
        let bytes = contents.expose_secret();
        let has = |marker: &[u8]| bytes.windows(marker.len()).any(|window| window == marker);
        if has(b"BEGIN ENCRYPTED") || has(b"4,ENCRYPTED") {
            return Err(self
                .unusable("encrypted keys are not supported")
                .advise("decrypt it with openssl pkey"));
        }
        let key = PrivateKeyDer::from_pem_slice(bytes)
            .or_else(|_| PrivateKeyDer::try_from(bytes.to_vec()));
        key.map_err(|_| self.unusable("it holds no private key"))
    }
}

fn read_if_any<T: PemObject>(file: &Option<File>) -> Result<Option<Vec<T>>, Failure> {
    file.as_ref().map_or(Ok(None), File::read_pem)
}

impl TlsSettings {
    /// What to check the server's certificate against. Any mode checks it when there is a root file.
    pub(super) fn read_trust(&self) -> Result<Option<Trust>, Failure> {
        let roots = if self.system_roots {
            Some(rustls_native_certs::load_native_certs().certs)
        } else {
            read_if_any(&self.roots)?
        };
        let needed = self.mode >= SslMode::VerifyCa
            || self.revocations.as_ref().is_some_and(|file| file.named);
        match roots {
            Some(roots) => Ok(Some(Trust {
                roots,
                revocations: read_if_any(&self.revocations)?.unwrap_or_default(),
            })),
            None if needed => Err(Failure::new(
                ConnectErrorKind::Config,
                "no root certificate to verify the server with",
            )
            .advise("set sslrootcert to a file or to system, or create ~/.postgresql/root.crt")),
            None => Ok(None),
        }
    }

    pub(super) fn read_identity(
        &self,
        provider: &CryptoProvider,
    ) -> Result<Option<CertifiedKey>, Failure> {
        let Some(chain) = read_if_any::<CertificateDer>(&self.certificate)? else {
            return Ok(None);
        };
        let file = self
            .key
            .as_ref()
            .ok_or_else(|| Failure::new(ConnectErrorKind::Config, "sslcert needs sslkey"))?;
        let key = provider
            .key_provider
            .load_private_key(file.read_key()?)
            .map_err(|error| file.unusable(error))?;
        let identity = CertifiedKey::new(chain, key);
        // Other errors only mean that rustls cannot read the certificate, as with version 1; the server may.
        if identity.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
            return Err(file.unusable("it is not the key of the client certificate"));
        }
        Ok(Some(identity))
    }
}

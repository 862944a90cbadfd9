//! Decides whether to accept a server's certificate.
//!
//! rustls checks chains, revocation and signatures. libpq also accepts three things that the web no longer does, and
//! that many databases rely on: a name given only as the common name, a self-signed certificate that is its own root
//! file, and a certificate of X.509 version 1, which is what the recipe in PostgreSQL's manual long produced.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, name_matches};
use crate::ConnectErrorKind;
use crate::error::Failure;

/// Who may vouch for a server, and whom they have disowned.
pub(super) struct Trust {
    pub roots: Vec<CertificateDer<'static>>,
    pub revocations: Vec<CertificateRevocationListDer<'static>>,
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate, provided that the server holds its key.
    chains: Option<Chains>,
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Chains {
    roots: Vec<CertificateDer<'static>>,
    checks_revocation: bool,
    webpki: Arc<WebPkiServerVerifier>,
}

impl Verifier {
    pub fn new(
        trust: Option<Trust>,
        host: Option<&str>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            chains: trust.map(|trust| Chains::new(trust, provider)).transpose()?,
            host: host.map(str::to_owned),
            algorithms: provider.signature_verification_algorithms,
        })
    }
}

impl Chains {
    fn new(
        Trust { roots, revocations }: Trust,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Failure> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let checks_revocation = !revocations.is_empty();
        let webpki =
            WebPkiServerVerifier::builder_with_provider(Arc::new(store), Arc::clone(provider))
                .with_crls(revocations)
                .enforce_revocation_expiration()
                .build()
                .map_err(|error| {
                    Failure::new(
                        ConnectErrorKind::Config,
                        format!("cannot use sslrootcert or sslcrl: {error}"),
                    )
                })?;
        Ok(Self { roots, checks_revocation, webpki })
    }

    /// Accepts only the case that needs no path building: a root's own signature, with no revocations to consult.
    fn check_version_1(
        &self,
        certificate: &Certificate<'_>,
        algorithms: &WebPkiSupportedAlgorithms,
        now: UnixTime,
    ) -> Result<(), Error> {
        let vouches = |root: Certificate<'_>| {
            root.is_self_issued()
                && !root.constrains_names()
                && root.check_dates(now).is_ok()
                && certificate.is_issued_by(&root, algorithms.all)
        };
        if self.checks_revocation
            || !self.roots.iter().any(|der| Certificate::parse(der).is_ok_and(vouches))
        {
            let rule = "a version 1 certificate must be signed by a root in sslrootcert itself, and rules out sslcrl";
            return Err(Error::General(rule.to_owned()));
        }
        Ok(certificate.check_dates(now)?)
    }

    fn constrains_names(&self, intermediates: &[CertificateDer<'_>]) -> bool {
        let mut issuers = self.roots.iter().chain(intermediates);
        issuers.any(|der| Certificate::parse(der).is_ok_and(|issuer| issuer.constrains_names()))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        announced: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        let certificate = Certificate::parse(presented)?;
        if certificate.is_self_issued()
            && !chains.checks_revocation
            && chains.roots.contains(presented)
        {
            certificate.check_dates(now)?;
        } else if certificate.is_version_1() {
            chains.check_version_1(&certificate, &self.algorithms, now)?;
        } else {
            // rustls looks at the name last, so a complaint about the name means that the chain is sound.
            match chains.webpki.verify_server_cert(
                presented,
                intermediates,
                announced,
                ocsp_response,
                now,
            ) {
                Ok(_)
                | Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                    ..
                })) => {}
                Err(error) => return Err(error),
            }
        }
        let Some(host) = &self.host else { return Ok(ServerCertVerified::assertion()) };
        let matches = |names: &[String]| names.iter().any(|name| name_matches(name, host));
        let names = certificate.names_for(host, true)?;
        // rustls applies an issuer's name constraints to alternative names only, so a common name would evade them.
        if matches(&names)
            && (matches(&certificate.names_for(host, false)?)
                || !chains.constrains_names(intermediates))
        {
            return Ok(ServerCertVerified::assertion());
        }
        let expected =
            ServerName::try_from(host.clone()).map_err(|_| CertificateError::NotValidForName)?;
        Err(CertificateError::NotValidForNameContext { expected, presented: names }.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let for_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = for_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        let valid =
            Certificate::parse(presented)?.has_signed(message, signed.signature(), algorithms);
        if valid {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key_info = Certificate::parse(presented)?.public_key_info()?;
        verify_tls13_signature_with_raw_key(message, &key_info.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

//! The facts in a server's certificate that libpq uses and rustls does not expose.

use std::net::IpAddr;

use ring::digest;
use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_cert::Version;
use x509_cert::der::oid::db::{rfc4519, rfc5912};
use x509_cert::der::{Any, AnyRef, Decode, Encode, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::spki::{AlgorithmIdentifierOwned, AlgorithmIdentifierRef};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) struct Certificate<'a> {
    der: &'a [u8],
    parsed: x509_cert::Certificate,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        Ok(Self { der, parsed: Decode::from_der(der).map_err(|_| CertificateError::BadEncoding)? })
    }

    pub fn public_key_info(&self) -> Result<Vec<u8>, CertificateError> {
        self.parsed
            .tbs_certificate
            .subject_public_key_info
            .to_der()
            .map_err(|_| CertificateError::BadEncoding)
    }

    /// Whether this certificate's key made `signature` with one of the `algorithms`.
    pub fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = Algorithm>,
    ) -> bool {
        let key = &self.parsed.tbs_certificate.subject_public_key_info;
        algorithms.any(|algorithm| {
            identifies(&key.algorithm, &algorithm.public_key_alg_id())
                && algorithm
                    .verify_signature(key.subject_public_key.raw_bytes(), message, signature)
                    .is_ok()
        })
    }

    pub fn is_issued_by(&self, issuer: &Certificate<'_>, algorithms: &[Algorithm]) -> bool {
        let fields = &self.parsed.tbs_certificate;
        let named = algorithms
            .iter()
            .copied()
            .filter(|it| identifies(&fields.signature, &it.signature_alg_id()));
        fields.issuer == issuer.parsed.tbs_certificate.subject
            && fields.to_der().is_ok_and(|signed| {
                issuer.has_signed(&signed, self.parsed.signature.raw_bytes(), named)
            })
    }

    pub fn is_version_1(&self) -> bool {
        self.parsed.tbs_certificate.version == Version::V1
            && self.parsed.tbs_certificate.extensions.is_none()
    }

    pub fn is_self_issued(&self) -> bool {
        self.parsed.tbs_certificate.subject == self.parsed.tbs_certificate.issuer
    }

    pub fn constrains_names(&self) -> bool {
        !matches!(self.parsed.tbs_certificate.get::<NameConstraints>(), Ok(None))
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = &self.parsed.tbs_certificate.validity;
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => {
                Err(CertificateError::NotValidYet)
            }
            now if now > validity.not_after.to_unix_duration().as_secs() => {
                Err(CertificateError::Expired)
            }
            _ => Ok(()),
        }
    }

    /// The names to compare `host` with. The common name counts only if no alternative name is of the host's type.
    pub fn names_for(
        &self,
        host: &str,
        allow_common_name: bool,
    ) -> Result<Vec<String>, CertificateError> {
        let fields = &self.parsed.tbs_certificate;
        let alternatives =
            fields.get::<SubjectAltName>().map_err(|_| CertificateError::BadEncoding)?;
        let (mut names, mut addresses) = (Vec::new(), Vec::new());
        for alternative in alternatives.into_iter().flat_map(|(_, list)| list.0) {
            match alternative {
                GeneralName::DnsName(name) => names.push(name.to_string()),
                GeneralName::IpAddress(bytes) => {
                    addresses.extend(ip_address(bytes.as_bytes()).map(|it| it.to_string()))
                }
                _ => {}
            }
        }
        let same_type = if host.parse::<IpAddr>().is_ok() { &addresses } else { &names };
        if allow_common_name && same_type.is_empty() {
            let common = fields
                .subject
                .0
                .iter()
                .flat_map(|part| part.0.iter())
                .find(|it| it.oid == rfc4519::CN);
            names.extend(
                common.map(|name| String::from_utf8_lossy(name.value.value()).into_owned()),
            );
        }
        Ok([names, addresses].concat())
    }

    /// The `tls-server-end-point` binding of RFC 5929: a hash by the signature's algorithm, SHA-256 at the least.
    pub fn binding_hash(&self) -> Option<Vec<u8>> {
        let signature = &self.parsed.signature_algorithm;
        let named = match signature.oid {
            rfc5912::ID_RSASSA_PSS => {
                // The first parameter is the hash, inside a context tag.
                let mut parameters =
                    SliceReader::new(signature.parameters.as_ref()?.value()).ok()?;
                let first = AnyRef::decode(&mut parameters).ok()?;
                AlgorithmIdentifierRef::from_der(first.value()).ok()?.oid
            }
            other => other,
        };
        let algorithm = match named {
            rfc5912::MD_5_WITH_RSA_ENCRYPTION
            | rfc5912::SHA_1_WITH_RSA_ENCRYPTION
            | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
            | rfc5912::ECDSA_WITH_SHA_256
            | rfc5912::ID_SHA_256 => &digest::SHA256,
            rfc5912::SHA_384_WITH_RSA_ENCRYPTION
            | rfc5912::ECDSA_WITH_SHA_384
            | rfc5912::ID_SHA_384 => &digest::SHA384,
            rfc5912::SHA_512_WITH_RSA_ENCRYPTION
            | rfc5912::ECDSA_WITH_SHA_512
            | rfc5912::ID_SHA_512 => &digest::SHA512,
            _ => return None,
        };
        Some(digest::digest(algorithm, self.der).as_ref().to_vec())
    }
}

fn identifies(identifier: &AlgorithmIdentifierOwned, encoded: &[u8]) -> bool {
    Any::encode_from(identifier).is_ok_and(|sequence| sequence.value() == encoded)
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

/// Whether a name in a certificate stands for `host`. A leading `*` stands for exactly one label.
pub(super) fn name_matches(name: &str, host: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return name.parse() == Ok(address);
    }
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((first, rest))) => {
            !first.is_empty() && !rest.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::name_matches;

    #[test]
    fn a_wildcard_stands_for_one_label() {
        assert!(name_matches("*.example.com", "DB.Example.com"));
        for host in ["example.com", ".example.com", "a.b.example.com", "db.example.com.evil.test"] {
            assert!(!name_matches("*.example.com", host), "{host}");
        }
        assert!(!name_matches("d*.example.com", "db.example.com"));
    }

    #[test]
    fn addresses_match_by_value_and_never_by_wildcard() {
        assert!(name_matches("::1", "0:0:0:0:0:0:0:1"));
        assert!(!name_matches("*.0.0.1", "127.0.0.1"));
    }
}

//! A certificate authority for tests.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams, SerialNumber, date_time_ymd,
};

/// Issues and revokes certificates.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
}

/// A certificate and its private key.
#[derive(Clone)]
pub struct Identity {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The unencrypted key, as PEM.
    pub key: String,
    serial: u64,
}

impl Authority {
    /// A new authority that nobody trusts yet.
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, format!("Tenure lab {}", fastrand::u32(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)? })
    }

    /// The authority's own certificate, as PEM.
    pub fn root_certificate(&self) -> String {
        self.issuer.pem()
    }

    /// A certificate for a server or a client. Each alternative name is a host name or an IP address.
    pub fn issue(&self, common_name: &str, alternative_names: &[&str]) -> Result<Identity> {
        let mut params = CertificateParams::new(
            alternative_names.iter().map(ToString::to_string).collect::<Vec<_>>(),
        )?;
        let serial = fastrand::u64(1..);
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.serial_number = Some(serial.into());
        params.is_ca = IsCa::ExplicitNoCa;
        let key = KeyPair::generate()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
            serial,
        })
    }

    /// A list that revokes these certificates, as PEM.
    pub fn revocation_list(&self, revoked: &[&Identity]) -> Result<String> {
        let long_ago = date_time_ymd(2000, 1, 1);
        let entry = |identity: &&Identity| RevokedCertParams {
            serial_number: identity.serial.into(),
            revocation_time: long_ago,
            reason_code: None,
            invalidity_date: None,
        };
        let params = CertificateRevocationListParams {
            this_update: long_ago,
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: SerialNumber::from(1),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        Ok(params.signed_by(&self.issuer)?.pem()?)
    }
}

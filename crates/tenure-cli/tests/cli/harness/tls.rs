//! A client's end of TLS.

use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tenure_lab::Authority;

pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

/// It trusts only what `authority` has issued for `host`.
pub fn over_tls(stream: TcpStream, host: &str, authority: &Authority) -> TlsStream {
    let mut roots = RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(authority.root_certificate().as_bytes()).unwrap();
    roots.add(root).unwrap();
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs only a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
    let session =
        ClientConnection::new(Arc::new(config), host.to_owned().try_into().unwrap()).unwrap();
    StreamOwned::new(session, stream)
}

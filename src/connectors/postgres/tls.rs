//! Encrypts the connection, and verifies the server as far as its `sslmode` says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    None,
    Issuer,
    IssuerAndName,
}

pub struct Tls {
    pub verification: Verification,
    /// The file of the issuers to trust.
    pub roots: Option<PathBuf>,
    pub trusts_system: bool,
    /// The files of the client's certificate and of its key.
    pub client: Option<(PathBuf, PathBuf)>,
    pub only_tls_1_3: bool,
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let own_roots = self
            .roots
            .as_ref()
            .map(|file| certificates(file, "sslrootcert"))
            .transpose()?
            .unwrap_or_default();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(own_roots.iter().cloned());
        if self.trusts_system {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let verifier = Verifier {
            verification: self.verification,
            roots,
            own_roots,
            algorithms: provider.signature_verification_algorithms,
        };

        let versions =
            if self.only_tls_1_3 { &[&rustls::version::TLS13] } else { rustls::DEFAULT_VERSIONS };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(versions)
            .map_err(|cause| Error::new(format!("cannot set up TLS: {cause}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.client {
            Some((certificate, key_file)) => {
                let chain = certificates(certificate, "sslcert")?;
                let unusable = |cause: &dyn std::fmt::Display| {
                    Error::new(format!("cannot read the key in {}: {cause}", key_file.display()))
                        .hint("check `sslkey`, which has to be a PEM file with no passphrase; a path is relative to the config")
                };
                let key =
                    PrivateKeyDer::from_pem_file(key_file).map_err(|cause| unusable(&cause))?;
                let key = provider
                    .key_provider
                    .load_private_key(key)
                    .map_err(|cause| unusable(&cause))?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
                    CertifiedKey::new(chain, key),
                )))
            }
            None => builder.with_no_client_auth(),
        };
        // A server requires this of a client that sets `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates(file: &Path, parameter: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|cause| {
        Error::new(format!("cannot read the certificates in {}: {cause}", file.display()))
            .hint(format!("check `{parameter}`; a path is relative to the config"))
    })
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    roots: RootCertStore,
    /// The roots from the user's own file.
    own_roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verification == Verification::None {
            return Ok(ServerCertVerified::assertion());
        }
        // PostgreSQL's manual makes a server's certificate its own issuer, which a chain cannot express.
        if self.own_roots.contains(certificate) {
            let validity = decode(certificate)?.tbs_certificate.validity;
            if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.verification == Verification::IssuerAndName {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Takes the key out by itself, because rustls cannot read the version 1 certificates that `openssl x509 -req` makes.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = decode(certificate)?
            .tbs_certificate
            .subject_public_key_info
            .to_der()
            .map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(certificate: &CertificateDer<'_>) -> Result<x509_cert::Certificate, CertificateError> {
    x509_cert::Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}

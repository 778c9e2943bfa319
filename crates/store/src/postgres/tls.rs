//! Verifies the server certificate at the level that the database URL specifies.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, PeerMisbehaved, RootCertStore,
    SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

use super::legacy_certificate;
use super::settings::TrustPolicy;
use crate::StoreError;

pub(super) fn build_connector(trust_policy: &TrustPolicy) -> Result<MakeRustlsConnect, StoreError> {
    let provider = crypto::aws_lc_rs::default_provider();
    let (trusted, check_name) = match trust_policy {
        TrustPolicy::Any => (None, false),
        TrustPolicy::System => (Some(rustls_native_certs::load_native_certs().certs), true),
        TrustPolicy::File { roots, check_name } => (Some(read_certificates(roots)?), *check_name),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().flatten().cloned());
    let verifier = CertificateVerifier {
        trusted,
        roots,
        check_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("the default provider supports the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    // Required by `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let cause = match CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
    {
        Ok(certificates) if !certificates.is_empty() => return Ok(certificates),
        Ok(_) => "the file contains no certificate".to_owned(),
        Err(error) => error.to_string(),
    };
    let path = path.display();
    Err(StoreError::BadUrl(format!(
        "cannot read sslrootcert {path}: {cause}; specify the PEM file of the server's CA"
    )))
}

fn parse_certificate(der: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)
}

#[derive(Debug)]
struct CertificateVerifier {
    /// `None` accepts any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let leaf = parse_certificate(end_entity)?;
        let is_version_1 = leaf.tbs_certificate.version == Version::V1;
        let uses_common_name =
            self.check_name && legacy_certificate::matches_common_name(&leaf, server_name);
        // A self-signed certificate is often its own sslrootcert, and rustls rejects a CA as a leaf.
        if !trusted.contains(end_entity) {
            let algorithms = self.algorithms.all;
            if !is_version_1 {
                let parsed = ParsedCertificate::try_from(end_entity)?;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    algorithms,
                )?;
            }
            // rustls does not apply the name constraints of a CA to the common name.
            if is_version_1 || uses_common_name {
                let [intermediates, roots] = [intermediates, trusted].map(|certificates| {
                    Vec::from_iter(certificates.iter().flat_map(parse_certificate))
                });
                legacy_certificate::verify_path(&leaf, &intermediates, &roots, now, algorithms)?;
            }
        }
        if self.check_name && !uses_common_name {
            if is_version_1 {
                return Err(CertificateError::NotValidForName.into());
            }
            verify_server_name(&ParsedCertificate::try_from(end_entity)?, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // rustls has no TLS 1.2 equivalent of `verify_tls13_signature_with_raw_key`.
        let (_, algorithms) = (self.algorithms.mapping.iter())
            .find(|(scheme, _)| *scheme == signature.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        let signer = parse_certificate(certificate)?;
        legacy_certificate::is_signed_by(&signer, message, signature.signature(), algorithms)
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // Passes only the key, because rustls cannot parse a version 1 certificate.
        let key = parse_certificate(certificate)?.tbs_certificate.subject_public_key_info;
        let key = key.to_der().map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

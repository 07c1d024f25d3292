//! TLS, with each of the degrees of trust that `sslmode` can ask for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Cannot, Error, Result};

/// What is required of the server's certificate. Each includes those before it.
#[derive(Debug)]
pub enum Check {
    Nothing,
    /// That the server has its key.
    Key,
    /// That it comes from an authority in this file.
    Issuer(PathBuf),
    /// That it names the host. Without a file, the authorities are the system's.
    Name(Option<PathBuf>),
}

/// `identity` is the files of the client's own certificate and key.
pub fn connector(check: Check, identity: Option<[PathBuf; 2]>) -> Result<MakeRustlsConnect> {
    let trusted = match &check {
        Check::Nothing | Check::Key => Vec::new(),
        Check::Issuer(file) | Check::Name(Some(file)) => read(file)?,
        Check::Name(None) => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        algorithms: provider.signature_verification_algorithms,
        check,
        trusted,
        roots,
    };
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = (builder.with_safe_default_protocol_versions()).cannot("set up TLS")?;
    let builder = (builder.dangerous()).with_custom_certificate_verifier(Arc::new(verifier));
    Ok(MakeRustlsConnect::new(match identity {
        None => builder.with_no_client_auth(),
        Some([certificate, key]) => {
            let key: PrivateKeyDer = read(&key)?.remove(0);
            (builder.with_client_auth_cert(read(&certificate)?, key))
                .cannot("use `sslcert` with `sslkey`")?
        }
    }))
}

/// At least one.
fn read<T: PemObject>(file: &Path) -> Result<Vec<T>> {
    let items = T::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let problem = match items {
        Ok(items) if !items.is_empty() => return Ok(items),
        Ok(_) => "it has nothing of the kind".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::usage(format!(
        "cannot read the certificate or key {}: {problem}; name an unencrypted PEM file",
        file.display()
    )))
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

impl Verifier {
    /// Where any certificate will do, so will one of X.509 version 1, which rustls cannot read.
    fn signature(
        &self,
        certificate: &CertificateDer,
        verdict: Verdict<HandshakeSignatureValid>,
    ) -> Verdict<HandshakeSignatureValid> {
        match self.check {
            Check::Nothing if ParsedCertificate::try_from(certificate).is_err() => {
                Ok(HandshakeSignatureValid::assertion())
            }
            _ => verdict,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Check::Issuer(_) | Check::Name(_) = self.check {
            let (parsed, all) = (
                ParsedCertificate::try_from(certificate)?,
                self.algorithms.all,
            );
            let chain = verify_server_cert_signed_by_trust_anchor;
            match chain(&parsed, &self.roots, intermediates, now, all) {
                // A self-signed certificate is usually marked as an authority, which rustls
                // objects to once it has found the dates right.
                Err(rustls::Error::InvalidCertificate(rustls::CertificateError::Other(_)))
                    if self.trusted.contains(certificate) => {}
                other => other?,
            }
            if let Check::Name(_) = self.check {
                verify_server_name(&parsed, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let verify = crypto::verify_tls12_signature;
        self.signature(
            certificate,
            verify(message, certificate, signed, &self.algorithms),
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let verify = crypto::verify_tls13_signature;
        self.signature(
            certificate,
            verify(message, certificate, signed, &self.algorithms),
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

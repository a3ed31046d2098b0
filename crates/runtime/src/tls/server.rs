//! An HTTPS server whose certificate can change while it runs.

use std::{io, net::TcpListener, sync::Arc};

use axum::Router;
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

use super::Identity;

/// An HTTPS server whose certificate can change while it runs. Clones share the certificate.
#[derive(Clone)]
pub struct Server {
    config: RustlsConfig,
    asks_for_certificates: bool,
}

impl Server {
    /// A server that presents `identity`.
    pub async fn new(identity: Identity) -> io::Result<Self> {
        Self::start(identity, false).await
    }

    /// Like [`new`](Self::new), but it asks each client for a certificate, and serves it with or
    /// without one. Who signed it is for [`FrontProxy`](crate::aggregation::FrontProxy) to check.
    pub async fn asking_for_certificates(identity: Identity) -> io::Result<Self> {
        Self::start(identity, true).await
    }

    async fn start(identity: Identity, asks_for_certificates: bool) -> io::Result<Self> {
        let config = RustlsConfig::from_config(configure(identity, asks_for_certificates).await?);
        Ok(Self { config, asks_for_certificates })
    }

    /// Presents `identity` to new connections. If it is unusable, the old one stays.
    pub async fn present(&self, identity: Identity) -> io::Result<()> {
        self.config.reload_from_config(configure(identity, self.asks_for_certificates).await?);
        Ok(())
    }

    /// Serves `routes` until dropped.
    pub async fn serve(&self, listener: TcpListener, routes: Router) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let acceptor = RustlsAcceptor::new(self.config.clone()).acceptor(NoDelayAcceptor::new());
        axum_server::from_tcp(listener)?.acceptor(acceptor).serve(routes.into_make_service()).await
    }
}

async fn configure(
    identity: Identity,
    asks_for_certificates: bool,
) -> io::Result<Arc<ServerConfig>> {
    let plain = RustlsConfig::from_pem(identity.certificate.into(), identity.key.into());
    let plain = plain.await?.get_inner();
    if !asks_for_certificates {
        return Ok(plain);
    }
    let provider = plain.crypto_provider();
    let mut asking = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Arc::new(AnyIssuer(provider.signature_verification_algorithms)))
        .with_cert_resolver(plain.cert_resolver.clone());
    asking.alpn_protocols.clone_from(&plain.alpn_protocols);
    Ok(Arc::new(asking))
}

/// Checks only that a client holds its certificate's key. Trust is decided for each request, since
/// a connection can outlive both the certificate and its authority.
#[derive(Debug)]
struct AnyIssuer(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyIssuer {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

//! The TLS settings common to downloads and probes.

use std::sync::Arc;

use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};

/// Names its provider, so that this crate works whether or not the process has installed one.
pub(crate) fn client() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    // rustls deprecates ring for lacking post-quantum key exchange. Nothing secret travels here.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    ClientConfig::builder_with_provider(Arc::new(provider)).with_safe_default_protocol_versions()
}

//! A private certificate authority, and HTTPS servers that use its certificates.

mod server;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem, time::ASN1Time};

pub use self::server::Server;

/// Certificates start this early, so that a peer whose clock is behind accepts them.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// A certificate could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The key, the authority or a name is unusable.
    #[error("cannot issue a certificate")]
    Issue(#[from] rcgen::Error),
    /// The period of validity cannot be written in a certificate.
    #[error("a certificate cannot be valid until so late")]
    Validity,
}

/// A certificate and its private key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: String,
}

impl Identity {
    /// A new self-signed authority.
    pub fn authority(name: &str, now: Timestamp, lifetime: SignedDuration) -> Result<Self, Error> {
        let mut parameters = parameters(name, Vec::new(), now, lifetime)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Self { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A serving certificate for DNS names or IP addresses, signed by this authority.
    pub fn issue(
        &self,
        hosts: &[&str],
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Self, Error> {
        let hosts = hosts.iter().map(|&host| host.to_owned()).collect();
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let mut parameters = parameters("flotilla", hosts, now, lifetime)?;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: parameters.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Whether the certificate lists this very DNS name.
    pub fn has_name(&self, name: &str) -> bool {
        let is_listed = || {
            let (_, pem) = parse_x509_pem(self.certificate.as_bytes()).ok()?;
            let certificate = pem.parse_x509().ok()?;
            let names = &certificate.subject_alternative_name().ok()??.value.general_names;
            Some(names.contains(&GeneralName::DNSName(name)))
        };
        is_listed().unwrap_or(false)
    }

    /// Whether the certificate is unreadable or in the last third of its life.
    pub fn is_due_for_renewal(&self, now: Timestamp) -> bool {
        let validity = || {
            let (_, pem) = parse_x509_pem(self.certificate.as_bytes()).ok()?;
            let validity = pem.parse_x509().ok()?.validity().clone();
            Some((validity.not_before.timestamp(), validity.not_after.timestamp()))
        };
        validity().is_none_or(|(start, end)| now.as_second() > end - (end - start) / 3)
    }
}

fn parameters(
    name: &str,
    hosts: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams, Error> {
    let after = |offset: SignedDuration| {
        let time = ASN1Time::from_timestamp(now.as_second().saturating_add(offset.as_secs()));
        time.map(|time| time.to_datetime()).map_err(|_| Error::Validity)
    };
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = after(-CLOCK_SKEW)?;
    parameters.not_after = after(lifetime)?;
    Ok(parameters)
}

/// The provider that every other connection of the process uses.
#[allow(deprecated)]
pub(crate) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::ring::{default_provider, kx_group};
    // Every new connection computes a key in the first group, and P-384's takes many times as long.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(rustls::crypto::CryptoProvider { kx_groups, ..default_provider() })
}

/// Makes our cryptography that of the libraries which choose none. Call it before the first connection.
pub fn install_provider() {
    // One that is installed already works too.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_renewed_in_the_last_third_of_its_life() {
        let (now, day) = (Timestamp::now(), SignedDuration::from_hours(24));
        let authority = Identity::authority("test", now, 900 * day).unwrap();
        let serving = authority.issue(&["127.0.0.1"], now, 90 * day).unwrap();
        assert!(!serving.is_due_for_renewal(now + 59 * day));
        assert!(serving.is_due_for_renewal(now + 61 * day));
        assert!(Identity { certificate: "damaged".into(), ..serving }.is_due_for_renewal(now));
    }
}

//! Asking the hub for a client certificate, and for the next one.

use std::time::Duration;

use flotilla_api::agent::{self, AgentUser};
use flotilla_runtime::{Endpoint, ObjectKey, tls::Identity, with_causes};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::certificates::v1::CertificateSigningRequest};
use kube::Client;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PublicKeyData};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Error, NAME,
    credentials::{Credentials, Vault},
};

const POLL: Duration = Duration::from_millis(250);
const CHECK_PERIOD: Duration = Duration::from_mins(1);
/// Long, so that a hub that is down is not left many requests.
const RENEWAL_PATIENCE: Duration = Duration::from_mins(10);

/// Names a public key, given as a DER `SubjectPublicKeyInfo`.
pub fn fingerprint(public_key: &[u8]) -> String {
    let mut digits = hex::encode(digest(&SHA256, public_key));
    digits.truncate(32);
    digits
}

pub(crate) fn fingerprint_of(key: &KeyPair) -> String {
    fingerprint(&key.subject_public_key_info())
}

/// P-256, which Go verifies far faster than rcgen's default.
pub(crate) fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

pub(crate) fn user_of(identity: &Identity) -> Option<AgentUser> {
    let block = pem::parse(&identity.certificate).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).ok()?;
    AgentUser::parse(certificate.subject().iter_common_name().next()?.as_str().ok()?)
}

/// A CertificateSigningRequest, for as long as the signer allows.
pub(crate) fn request(user: &AgentUser, key: &KeyPair) -> Result<Value, Error> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationName, agent::GROUP);
    parameters.distinguished_name.push(DnType::CommonName, user.to_string());
    Ok(json!({"metadata": {"generateName": format!("{NAME}-")}, "spec": {
        "signerName": agent::SIGNER,
        "usages": ["digital signature", "client auth"],
        "request": ByteString(parameters.serialize_request(key)?.pem()?.into()),
    }}))
}

/// Waits for the certificate of the `stored` request, which was made with `key`.
pub(crate) async fn collect(
    hub: &Client,
    stored: &Value,
    key: &KeyPair,
    deadline: Instant,
) -> Result<Identity, Error> {
    let requests = Endpoint::of::<CertificateSigningRequest>(hub);
    let mut pending = "the request was not approved; is `flotilla hub` running?";
    while Instant::now() < deadline {
        sleep(POLL).await;
        let request: Option<CertificateSigningRequest> =
            match requests.get(&ObjectKey::of_json(stored)).await {
                Err(error) if error.is_transient() => continue,
                read => read.map_err(Error::cannot("read the certificate request"))?,
            };
        let request = request.ok_or_else(|| Error::Denied("the request was deleted".to_owned()))?;
        let status = request.status.unwrap_or_default();
        if let Some(ByteString(certificate)) = status.certificate {
            let certificate = String::from_utf8(certificate).map_err(|_| Error::BadCertificate)?;
            return Ok(Identity { certificate, key: key.serialize_pem() });
        }
        for condition in status.conditions.unwrap_or_default() {
            match condition.type_.as_str() {
                "Denied" | "Failed" => {
                    return Err(Error::Denied(condition.message.unwrap_or(condition.type_)));
                }
                "Approved" => {
                    pending = "the request was approved but not signed; does the hub's \
                               kube-controller-manager run csrsigning?";
                }
                _ => {}
            }
        }
    }
    Err(Error::TimedOut(pending))
}

/// Returns once the member's Secret holds newer credentials than these.
pub(crate) async fn keep_fresh(member: &Client, hub: &Client, credentials: &Credentials) {
    loop {
        if is_due(credentials, Timestamp::now()) {
            match renew(member, hub, credentials).await {
                Ok(()) => return,
                Err(error) => {
                    tracing::warn!("cannot renew the certificate: {}", with_causes(&error));
                }
            }
        }
        sleep(CHECK_PERIOD).await;
    }
}

/// The key that registered is replaced at once. It was made outside the cluster, and a renewal that
/// cannot work is better found on the first day.
fn is_due(credentials: &Credentials, now: Timestamp) -> bool {
    let is_first = |key: KeyPair| fingerprint_of(&key) == credentials.user.registration;
    credentials.identity.is_due_for_renewal(now)
        || KeyPair::from_pem(&credentials.identity.key).is_ok_and(is_first)
}

async fn renew(member: &Client, hub: &Client, old: &Credentials) -> Result<(), Error> {
    let key = new_key()?;
    let requests = Endpoint::of::<CertificateSigningRequest>(hub);
    let stored = (requests.create(&request(&old.user, &key)?).await)
        .map_err(Error::cannot("request a certificate"))?;
    let identity = collect(hub, &stored, &key, Instant::now() + RENEWAL_PATIENCE).await?;
    let new = Credentials::new(old.route.clone(), identity)
        .filter(|new| !is_due(new, Timestamp::now()))
        .ok_or(Error::BadCertificate)?;
    let mut vault = Vault::open(member).await?;
    if vault.credentials.as_ref() == Some(old) {
        vault.credentials = Some(new);
        vault.save(member).await?;
        tracing::info!("renewed the certificate");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::credentials::Route;

    #[test]
    fn the_first_key_is_replaced_at_once_and_later_ones_as_they_age() {
        let (first, later) = (new_key().unwrap(), new_key().unwrap());
        let user = AgentUser { cluster: "a".into(), registration: fingerprint_of(&first) };
        let is_due_in = |key: &KeyPair, month: u8| {
            let mut parameters = CertificateParams::default();
            parameters.distinguished_name.push(DnType::CommonName, user.to_string());
            parameters.not_before = rcgen::date_time_ymd(2030, 1, 1);
            parameters.not_after = rcgen::date_time_ymd(2031, 1, 1);
            let certificate = parameters.self_signed(key).unwrap().pem();
            let route = Route { server: http::Uri::default(), proxy: None, authorities: vec![] };
            let identity = Identity { certificate, key: key.serialize_pem() };
            let now = format!("2030-{month:02}-15T00:00:00Z").parse().unwrap();
            is_due(&Credentials::new(route, identity).unwrap(), now)
        };
        assert!(is_due_in(&first, 1));
        assert!(!is_due_in(&later, 8));
        assert!(is_due_in(&later, 9));
    }
}

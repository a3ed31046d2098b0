//! Trading a bootstrap token for an agent's credentials.

use std::time::Duration;

use flotilla_api::{
    agent::{self, AgentUser},
    keys,
};
use flotilla_runtime::{Endpoint, connect};
use http::Uri;
use k8s_openapi::api::{certificates::v1::CertificateSigningRequest, core::v1::Namespace};
use kube::Client;
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Error, NAMESPACE, Pin, Token, certificate,
    credentials::{Credentials, Route, Vault},
    discovery,
    error::is_refusal,
};

/// The agent replaces the first certificate when it starts, so this is how long it has to start.
const FIRST_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// A new token takes a moment to be honoured.
const TOKEN_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);

/// What a cluster needs to know to register.
pub struct Registration {
    /// The name that it asks for.
    pub name: String,
    /// The hub's API server, as the agent will reach it.
    pub server: Uri,
    /// A proxy on the way there.
    pub proxy: Option<Uri>,
    /// Its right to register.
    pub token: Token,
    /// The authorities that the server may prove itself with.
    pub pins: Vec<Pin>,
    /// How long to wait for the hub.
    pub timeout: Duration,
}

/// Makes `member` a pull member, and stores its agent's credentials in it. Repeating this finishes
/// an interrupted run, or updates the way to the hub.
pub async fn register(member: &Client, registration: &Registration) -> Result<(), Error> {
    let deadline = Instant::now() + registration.timeout;
    let mut vault = Vault::open(member).await?;
    let (server, proxy) = (registration.server.clone(), registration.proxy.clone());
    let mut route = Route { server, proxy, authorities: Vec::new() };
    route.authorities = discovery::pinned_authorities(&route, &registration.pins).await?;

    if let Some(old) = vault.credentials.clone() {
        let name = old.user.cluster.clone();
        let mut known = old.route.authorities.iter().filter_map(|authority| Pin::of(authority));
        if !known.any(|pin| registration.pins.contains(&pin)) {
            return Err(Error::OtherHub(name));
        }
        let rerouted = Credentials { route: route.clone(), ..old };
        let id = identify(member).await?;
        if rerouted.cluster().await?.is_some_and(|cluster| cluster.id() == id.as_deref()) {
            if name != registration.name {
                return Err(Error::AlreadyJoined(name));
            }
            vault.credentials = Some(rerouted);
            return vault.save(member).await;
        }
    }

    let key = pending_key(member, &mut vault).await?;
    let mut config = route.config();
    config.auth_info.token = Some(registration.token.reveal().into());
    let hub = connect::client(config)?;
    let stored = submit(&hub, &first_request(member, &registration.name, &key).await?).await?;
    let identity = match certificate::collect(&hub, &stored, &key, deadline).await {
        Err(Error::Request(_, cause)) if is_refusal(&cause) => return Err(Error::TokenRefused),
        collected => collected?,
    };
    let credentials = Credentials::new(route, identity).ok_or(Error::BadCertificate)?;

    while credentials.cluster().await?.is_none() {
        if Instant::now() > deadline {
            return Err(Error::TimedOut(
                "the hub does not accept the certificate that it issued; does its API server trust its signer?",
            ));
        }
        sleep(POLL).await;
    }
    (vault.credentials, vault.pending_key) = (Some(credentials), None);
    vault.save(member).await
}

pub(crate) async fn identify(member: &Client) -> Result<Option<String>, Error> {
    flotilla_member::cluster_id(member).await.map_err(Error::cannot("identify the cluster"))
}

async fn pending_key(member: &Client, vault: &mut Vault) -> Result<KeyPair, Error> {
    if let Some(key) = &vault.pending_key {
        return KeyPair::from_pem(key).map_err(|_| Error::Damaged);
    }
    let namespace =
        json!({"metadata": {"name": NAMESPACE, "labels": {keys::SYSTEM_LABEL: "true"}}});
    (Endpoint::of::<Namespace>(member).apply(&namespace).await)
        .map_err(Error::cannot("create the agent's namespace on the member"))?;
    let key = certificate::new_key()?;
    vault.pending_key = Some(key.serialize_pem());
    vault.save(member).await?;
    Ok(key)
}

async fn first_request(member: &Client, name: &str, key: &KeyPair) -> Result<Value, Error> {
    let registration = certificate::fingerprint_of(key);
    let mut request =
        certificate::request(&AgentUser { cluster: name.to_owned(), registration }, key)?;
    let id = identify(member).await?.unwrap_or_default();
    request["metadata"]["annotations"] = json!({agent::CLUSTER_ID_ANNOTATION: id});
    request["spec"]["expirationSeconds"] = FIRST_LIFETIME.as_secs().into();
    Ok(request)
}

async fn submit(hub: &Client, request: &Value) -> Result<Value, Error> {
    let deadline = Instant::now() + TOKEN_PATIENCE;
    loop {
        match Endpoint::of::<CertificateSigningRequest>(hub).create(request).await {
            Err(error) if is_refusal(&error) && Instant::now() < deadline => sleep(POLL).await,
            Err(error) if is_refusal(&error) => return Err(Error::TokenRefused),
            stored => return stored.map_err(Error::cannot("request a certificate")),
        }
    }
}

//! How the agent reaches the hub, and the member's Secret that holds it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::{agent::AgentUser, cluster::Cluster, keys};
use flotilla_runtime::{Endpoint, ObjectKey, Transport, connect, tls::Identity};
use http::Uri;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, Config};
use serde_json::json;

use crate::{Error, NAME, NAMESPACE, certificate, error::is_refusal};

const SERVER: &str = "server";
const PROXY: &str = "proxy";
const AUTHORITIES: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const PENDING_KEY: &str = "pending.key";

/// The way to the hub's API server.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) server: Uri,
    pub(crate) proxy: Option<Uri>,
    /// DER. No others are trusted, not even the system's.
    pub(crate) authorities: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub(crate) route: Route,
    pub(crate) identity: Identity,
    /// The certificate's subject.
    pub(crate) user: AgentUser,
}

/// The Secret's content.
#[derive(Default)]
pub(crate) struct Vault {
    version: Option<String>,
    pub(crate) credentials: Option<Credentials>,
    /// The key of a registration under way. It claims the name, so it is stored before it is used.
    pub(crate) pending_key: Option<String>,
}

impl Route {
    /// With no credentials.
    pub(crate) fn config(&self) -> Config {
        let mut config = Config::new(self.server.clone());
        config.proxy_url.clone_from(&self.proxy);
        config.root_cert = Some(self.authorities.clone());
        config
    }
}

impl Credentials {
    /// `None` if the certificate is not an agent's.
    pub(crate) fn new(route: Route, identity: Identity) -> Option<Self> {
        Some(Self { user: certificate::user_of(&identity)?, route, identity })
    }

    pub(crate) fn transport(&self) -> Result<Transport, Error> {
        let mut config = self.route.config();
        let auth = &mut config.auth_info;
        auth.client_certificate_data = Some(BASE64_STANDARD.encode(&self.identity.certificate));
        auth.client_key_data = Some(BASE64_STANDARD.encode(&self.identity.key).into());
        Ok(connect::transport(config)?)
    }

    /// Its Cluster, unless the hub does not accept it.
    pub(crate) async fn cluster(&self) -> Result<Option<Cluster>, Error> {
        let clusters = Endpoint::of::<Cluster>(&self.transport()?.client());
        match clusters.get(&ObjectKey::global(&self.user.cluster)).await {
            Err(error) if is_refusal(&error) => Ok(None),
            read => read.map_err(Error::cannot("read the Cluster on the hub")),
        }
    }
}

impl Vault {
    pub(crate) async fn open(member: &Client) -> Result<Self, Error> {
        let key = ObjectKey::namespaced(NAMESPACE, NAME);
        let secret: Option<Secret> = (Endpoint::of::<Secret>(member).get(&key).await)
            .map_err(Error::cannot("read the agent's credentials on the member"))?;
        secret
            .map_or_else(|| Ok(Self::default()), |secret| Self::read(secret).ok_or(Error::Damaged))
    }

    fn read(secret: Secret) -> Option<Self> {
        let data = secret.data.unwrap_or_default();
        let entry = |name: &str| String::from_utf8(data.get(name)?.0.clone()).ok();
        let mut credentials = None;
        if let Some(certificate) = entry(CERTIFICATE) {
            let authorities = pem::parse_many(entry(AUTHORITIES)?).ok()?;
            let route = Route {
                server: entry(SERVER)?.trim().parse().ok()?,
                proxy: entry(PROXY).map(|url| url.trim().parse()).transpose().ok()?,
                authorities: authorities.into_iter().map(pem::Pem::into_contents).collect(),
            };
            credentials =
                Some(Credentials::new(route, Identity { certificate, key: entry(KEY)? })?);
        }
        let version = secret.metadata.resource_version;
        Some(Self { version, credentials, pending_key: entry(PENDING_KEY) })
    }

    /// Fails if somebody else has written the Secret since it was read.
    pub(crate) async fn save(&mut self, member: &Client) -> Result<(), Error> {
        let secret = json!({"data": self.entries(), "metadata": {
            "namespace": NAMESPACE,
            "name": NAME,
            "labels": {keys::SYSTEM_LABEL: "true"},
            "resourceVersion": self.version,
        }});
        let secrets = Endpoint::of::<Secret>(member);
        let stored = match self.version {
            Some(_) => secrets.replace(&secret).await,
            None => secrets.create(&secret).await,
        };
        let stored =
            stored.map_err(Error::cannot("store the agent's credentials on the member"))?;
        self.version = stored["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        Ok(())
    }

    fn entries(&self) -> BTreeMap<&'static str, ByteString> {
        let mut entries = vec![(PENDING_KEY, self.pending_key.clone())];
        if let Some(Credentials { route, identity, .. }) = &self.credentials {
            let authorities: Vec<_> =
                route.authorities.iter().map(|der| pem::Pem::new("CERTIFICATE", &**der)).collect();
            entries.extend([
                (SERVER, Some(route.server.to_string())),
                (PROXY, route.proxy.as_ref().map(Uri::to_string)),
                (AUTHORITIES, Some(pem::encode_many(&authorities))),
                (CERTIFICATE, Some(identity.certificate.clone())),
                (KEY, Some(identity.key.clone())),
            ]);
        }
        entries
            .into_iter()
            .filter_map(|(name, text)| Some((name, ByteString(text?.into()))))
            .collect()
    }
}

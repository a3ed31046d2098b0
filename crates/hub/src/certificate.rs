//! The hub's serving certificate: its Secret, and its renewal while the hub runs.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use flotilla_api::{Metadata, names::HUB_NAMESPACE};
use flotilla_runtime::{
    Next, ObjectKey, Priority, Queue, QueueMetrics, RequestError, Selection, Store,
    tls::{self, Identity, Server},
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::Client;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

const SECRET: &str = "flotilla-serving-certificate";
const HOST_ANNOTATION: &str = "flotilla.dev/host";
const SERVING_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 365);
const AUTHORITY_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 365 * 30);
const CHECK_PERIOD: Duration = Duration::from_hours(1);

/// Of the cluster proxy's Service, and of the role that lets the hub check callers' rights and speak for them.
pub const PROXY_SERVICE: &str = "flotilla-proxy";

/// What the API server expects in the hub's certificate, whatever address it dials.
pub fn server_name() -> String {
    format!("{PROXY_SERVICE}.{HUB_NAMESPACE}.svc")
}

/// The Secret that holds the [`Bundle`].
pub fn secret_key() -> ObjectKey {
    ObjectKey::namespaced(HUB_NAMESPACE, SECRET)
}

/// What the Secret holds. The webhook configurations and the proxy's APIService trust the authority,
/// so the serving certificate can change without them.
#[derive(Clone, PartialEq, Eq)]
pub struct Bundle {
    host: String,
    /// Signs the serving certificate, and is what the API server trusts.
    pub authority: Identity,
    serving: Identity,
}

/// The secret parts of the webhooks' paths. An API server has no other way to prove itself that needs no
/// flag of its own.
pub struct PathKeys {
    /// A user whose write fails to reach a hub is shown this one.
    pub admission: String,
    /// Nobody is shown this one.
    pub views: String,
}

impl Bundle {
    /// A bundle for `host` that keeps whatever is still good of `stored`.
    pub fn issue(host: &str, stored: Option<Self>, now: Timestamp) -> Result<Self, tls::Error> {
        match stored.filter(|stored| !stored.authority.is_due_for_renewal(now)) {
            Some(stored) => stored.renewed(host, now),
            None => Self::signed(
                Identity::authority("flotilla-hub-ca", now, AUTHORITY_LIFETIME)?,
                host,
                now,
            ),
        }
    }

    fn renewed(self, host: &str, now: Timestamp) -> Result<Self, tls::Error> {
        if self.host == host
            && self.serving.has_name(&server_name())
            && !self.serving.is_due_for_renewal(now)
        {
            return Ok(self);
        }
        Self::signed(self.authority, host, now)
    }

    fn signed(authority: Identity, host: &str, now: Timestamp) -> Result<Self, tls::Error> {
        Ok(Self {
            host: host.to_owned(),
            serving: authority.issue(&[host, &server_name()], now, SERVING_LIFETIME)?,
            authority,
        })
    }

    /// Entries that are missing read as empty, and so as due for renewal.
    pub fn read(secret: &Secret) -> Self {
        let entry = |key: String| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(&key));
            bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        let identity = |stem: &str| Identity {
            certificate: entry(format!("{stem}.crt")),
            key: entry(format!("{stem}.key")),
        };
        let host = secret.metadata.annotation(HOST_ANNOTATION).unwrap_or_default().to_owned();
        Self { host, authority: identity("ca"), serving: identity("tls") }
    }

    /// They last as long as its authority.
    pub fn path_keys(&self) -> PathKeys {
        let key = |purpose: &str| {
            let digest = digest(&SHA256, format!("{purpose}\n{}", self.authority.key).as_bytes());
            hex::encode(&digest.as_ref()[..16])
        };
        PathKeys { admission: key("webhooks"), views: key("views") }
    }

    /// The Secret that stores it.
    pub fn to_secret(&self) -> Secret {
        let mut data = BTreeMap::new();
        for (stem, identity) in [("ca", &self.authority), ("tls", &self.serving)] {
            data.insert(format!("{stem}.crt"), ByteString(identity.certificate.clone().into()));
            data.insert(format!("{stem}.key"), ByteString(identity.key.clone().into()));
        }
        Secret {
            metadata: ObjectMeta {
                name: Some(SECRET.to_owned()),
                namespace: Some(HUB_NAMESPACE.to_owned()),
                annotations: Some([(HOST_ANNOTATION.to_owned(), self.host.clone())].into()),
                ..Default::default()
            },
            type_: Some("kubernetes.io/tls".to_owned()),
            data: Some(data),
            ..Default::default()
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot renew the serving certificate; run `flotilla init`")]
    Issue(#[from] tls::Error),
    #[error("cannot store the renewed certificate")]
    Store(#[from] RequestError),
    #[error("cannot use the stored certificate, so the previous one stays")]
    Present(#[from] io::Error),
}

/// Ties the HTTPS server to the Secret.
pub(crate) struct Certificate {
    secrets: Store<Secret>,
    server: Server,
    pub(crate) path_keys: Arc<Mutex<PathKeys>>,
}

impl Certificate {
    pub(crate) async fn load(client: &Client, listen: SocketAddr) -> Result<Self, crate::Error> {
        let secrets = Store::of::<Secret>(client);
        let secret = match secrets.refresh(&secret_key()).await {
            Ok(Some(secret)) => secret,
            Ok(None) => {
                return Err(crate::Error::NotInstalled(format!("no Secret {}", secret_key())));
            }
            // A caller who may not impersonate is refused too, but then it is not about this Secret.
            Err(RequestError::Refused(answer))
                if answer.is_forbidden() && answer.message.contains(SECRET) =>
            {
                return Err(crate::Error::NotInstalled(
                    "its ServiceAccount has no rights".to_owned(),
                ));
            }
            Err(error) => return Err(error.into()),
        };
        let bundle = Bundle::read(&secret);
        let path_keys = Arc::new(Mutex::new(bundle.path_keys()));
        let server = Server::asking_for_certificates(bundle.serving).await;
        Ok(Self {
            secrets,
            path_keys,
            server: server.map_err(|cause| crate::Error::Serve(listen, cause))?,
        })
    }

    pub(crate) fn server(&self) -> Server {
        self.server.clone()
    }

    /// Presents whatever the Secret holds, and renews it in time.
    pub(crate) async fn maintain(self, metrics: QueueMetrics) {
        let (this, queue) = (Arc::new(self), Queue::default());
        queue.add(secret_key(), Priority::Routine);
        let wake = queue.clone();
        this.secrets.subscribe(move |_| wake.add(secret_key(), Priority::Routine));
        let only_ours = Selection::only(secret_key());
        tokio::join!(
            this.secrets.follow(only_ours),
            queue.run(metrics, 1, |key, _| this.clone().reconcile(key))
        );
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, Error> {
        let Some(secret) = self.secrets.get(&key) else {
            return Ok(Next::Idle);
        };
        let stored = Bundle::read(&secret);
        *self.path_keys.lock() = stored.path_keys();
        let bundle = stored.clone().renewed(&stored.host, Timestamp::now())?;
        if bundle != stored {
            let mut renewed = bundle.to_secret();
            renewed.metadata.resource_version.clone_from(&secret.metadata.resource_version);
            self.secrets.apply(&renewed).await?;
            tracing::info!("renewed the serving certificate");
        }
        self.server.present(bundle.serving).await?;
        Ok(Next::After(CHECK_PERIOD))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_changes_only_as_far_as_it_must() {
        let now = Timestamp::now();
        let first = Bundle::issue("hub.example", None, now).unwrap();
        let again =
            |host, now| Bundle::issue(host, Some(Bundle::read(&first.to_secret())), now).unwrap();
        assert!(again("hub.example", now) == first);
        for changed in [again("10.0.0.1", now), again("hub.example", now + SERVING_LIFETIME)] {
            assert!(changed.authority == first.authority && changed.serving != first.serving);
        }
        assert!(again("hub.example", now + AUTHORITY_LIFETIME).authority != first.authority);
    }

    #[test]
    fn a_certificate_without_the_proxys_name_is_replaced_under_the_same_authority() {
        let now = Timestamp::now();
        let mut old = Bundle::issue("hub.example", None, now).unwrap();
        old.serving = old.authority.issue(&["hub.example"], now, SERVING_LIFETIME).unwrap();
        let new = old.clone().renewed("hub.example", now).unwrap();
        assert!(new.authority == old.authority && !old.serving.has_name(&server_name()));
        assert!(new.serving.has_name(&server_name()) && new.serving.has_name("hub.example"));
    }
}

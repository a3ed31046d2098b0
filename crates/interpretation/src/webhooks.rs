//! Calling interpreter webhooks.

use std::{collections::HashMap, sync::Arc, time::Instant};

use flotilla_interpreter::{Answer, Question, Webhook};
use flotilla_runtime::with_causes;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use parking_lot::Mutex;
use reqwest::{Client, header, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Host, Url};
use uuid::Uuid;

use crate::cache::Cache;

/// As much as an API server takes in a request.
const MAX_ANSWER_MIB: usize = 3;
/// A webhook that times out is left alone for this many of its timeouts, or its objects would keep
/// every worker waiting.
const RESTING_TIMEOUTS: u32 = 3;

#[derive(Default)]
pub(crate) struct Webhooks {
    /// By the webhook's name.
    connections: Mutex<HashMap<String, Arc<Connection>>>,
    cache: Mutex<Cache>,
}

struct Connection {
    digest: Uuid,
    url: Url,
    client: Client,
    resting_until: Mutex<Option<Instant>>,
}

impl Webhooks {
    pub(crate) async fn ask(&self, question: &Question) -> Answer {
        if let Some(answer) = self.cache.lock().get(question.digest(), Instant::now()) {
            return answer;
        }
        let uid = Uuid::new_v4().to_string();
        match self.exchange(question.webhook(), question.body(&uid)).await {
            Ok(body) => {
                let answer = Answer::read(&uid, &body);
                if answer.is_success() {
                    self.cache.lock().insert(
                        question.digest(),
                        answer.clone(),
                        body.len(),
                        Instant::now(),
                    );
                }
                answer
            }
            Err(cause) => Answer::failure(cause),
        }
    }

    async fn exchange(&self, webhook: &Webhook, body: String) -> Result<Vec<u8>, String> {
        let (connection, timeout) = (self.connection(webhook)?, webhook.timeout());
        let is_resting =
            connection.resting_until.lock().is_some_and(|until| Instant::now() < until);
        if !is_resting {
            if let Ok(outcome) = tokio::time::timeout(timeout, connection.post(body)).await {
                return outcome;
            }
            *connection.resting_until.lock() = Some(Instant::now() + timeout * RESTING_TIMEOUTS);
        }
        Err(format!("it did not answer within {} s", timeout.as_secs()))
    }

    fn connection(&self, webhook: &Webhook) -> Result<Arc<Connection>, String> {
        let mut connections = self.connections.lock();
        if let Some(known) =
            connections.get(webhook.name()).filter(|known| known.digest == webhook.digest())
        {
            return Ok(known.clone());
        }
        let connection = Arc::new(Connection::new(webhook)?);
        connections.insert(webhook.name().to_owned(), connection.clone());
        Ok(connection)
    }
}

impl Connection {
    fn new(webhook: &Webhook) -> Result<Self, String> {
        let config = webhook.client_config();
        let mut url = address(config)?;
        url.set_query(Some(&format!("timeout={}s", webhook.timeout().as_secs())));
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => url.host_str() == Some("localhost") || config.url.is_none(),
        };
        // A redirect would send the object, perhaps a Secret, to somewhere that nobody configured.
        let builder = Client::builder()
            .tls_backend_preconfigured(tls(config)?)
            .redirect(redirect::Policy::none());
        let builder = if is_local { builder.no_proxy() } else { builder };
        let client = builder.build().map_err(|error| with_causes(&error))?;
        Ok(Self { digest: webhook.digest(), url, client, resting_until: Mutex::default() })
    }

    async fn post(&self, body: String) -> Result<Vec<u8>, String> {
        let failed = |error: reqwest::Error| with_causes(&error);
        let request =
            self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/json");
        let mut response = request
            .header(header::ACCEPT, "application/json")
            .body(body)
            .send()
            .await
            .map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("it answered HTTP {}", response.status()));
        }
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if answer.len() + chunk.len() > MAX_ANSWER_MIB << 20 {
                return Err(format!("its answer is larger than {MAX_ANSWER_MIB} MiB"));
            }
            answer.extend_from_slice(&chunk);
        }
        Ok(answer)
    }
}

fn address(config: &WebhookClientConfig) -> Result<Url, String> {
    let url = match (&config.url, &config.service) {
        (Some(url), _) => Url::parse(url),
        (None, Some(service)) => {
            let port = service.port.unwrap_or(443);
            Url::parse(&format!("https://{}.{}.svc:{port}", service.name, service.namespace)).map(
                |mut url| {
                    url.set_path(service.path.as_deref().unwrap_or_default());
                    url
                },
            )
        }
        (None, None) => return Err("its clientConfig has neither a url nor a service".to_owned()),
    };
    let url = url.map_err(|error| format!("its address is invalid: {error}"))?;
    if url.scheme() == "https" {
        Ok(url)
    } else {
        Err("its url must begin with https://".to_owned())
    }
}

/// Trusts only `caBundle` if there is one, and otherwise what the system trusts.
fn tls(config: &WebhookClientConfig) -> Result<ClientConfig, String> {
    // The provider that every other connection of the hub uses.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = match config.ca_bundle.as_ref().filter(|bundle| !bundle.0.is_empty()) {
        Some(bundle) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle.0).flatten());
            if roots.is_empty() {
                return Err("its caBundle holds no PEM certificate".to_owned());
            }
            builder.with_root_certificates(roots)
        }
        None => builder.with_platform_verifier().map_err(|error| error.to_string())?,
    };
    Ok(builder.with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_service_is_reached_by_its_name_and_only_https_will_do() {
        let of = |config| address(&from_value(config).unwrap()).map(String::from);
        let service = json!({"service": {"namespace": "tools", "name": "hook", "port": 8443, "path": "/a?b"}});
        assert_eq!(of(service).unwrap(), "https://hook.tools.svc:8443/a%3Fb");
        assert!(of(json!({"url": "http://127.0.0.1/"})).unwrap_err().contains("https://"));
    }
}

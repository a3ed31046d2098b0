//! Raw JSON requests to one API server.

use std::{net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use http::{
    Method, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::{
    Client, Config,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::metrics::{self, Metrics, Writes};

pub const JSON: &str = "application/json";
/// Longer than an API server's own limit, so that its answer wins.
const REQUEST_DEADLINE: Duration = Duration::from_secs(90);
const THROTTLED_PAUSE: Duration = Duration::from_millis(250);

/// The objects of one resource, in one namespace or in none.
#[derive(Clone)]
pub struct Collection {
    pub path: String,
    pub resource: String,
}

/// An answer other than success.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Refusal {
    pub code: StatusCode,
    message: String,
}

pub struct Server {
    /// The kubeconfig's context.
    pub name: String,
    pub client: Client,
    config: Config,
    own_writes: Mutex<Writes>,
}

impl Server {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        // A YAML error goes on to quote the file, whose next line may be a token.
        Self::read(kubeconfig).await.map_err(|error| {
            let cause = error.to_string();
            let headline = cause.lines().next().unwrap_or_default();
            anyhow!("cannot use the kubeconfig {}: {headline}", kubeconfig.display())
        })
    }

    async fn read(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let name = file.current_context.clone().context("it has no current context")?;
        let mut config =
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|host| host.is_loopback()) {
            config.proxy_url = None;
        }
        // A retry that we did not see would be counted as the control plane's write.
        config.default_retry = false;
        Self::new(name, config)
    }

    /// A server that needs only a token.
    pub fn at(name: &str, address: &str, token: &str) -> Result<Self> {
        let mut config = Config::new(address.parse()?);
        config.auth_info.token = Some(token.into());
        Self::new(name.to_owned(), config)
    }

    fn new(name: String, config: Config) -> Result<Self> {
        Ok(Self { name, client: config.clone().try_into()?, config, own_writes: Mutex::default() })
    }

    /// A client of the same server whose writes are not among this one's [`own_writes`](Self::own_writes).
    pub fn stand_in(&self) -> Self {
        let (name, client, config) = (self.name.clone(), self.client.clone(), self.config.clone());
        Self { name, client, config, own_writes: Mutex::default() }
    }

    /// A client for requests that bring their own credentials.
    pub fn without_credentials(&self) -> Result<Client> {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo::default();
        Ok(config.try_into()?)
    }

    pub fn own_writes(&self) -> Writes {
        self.own_writes.lock().clone()
    }

    pub async fn text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8(self.send(Method::GET, path, "*/*", None, None).await?)?)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.get_as(path, JSON).await
    }

    /// In a form of JSON that the media type `accept` names.
    pub async fn get_as<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T> {
        serde_json::from_slice(&self.send(Method::GET, path, accept, None, None).await?)
            .with_context(|| format!("cannot decode {path} from {}", self.name))
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        metrics::parse(&self.text("/metrics").await?)
    }

    /// `None` if there is no such object.
    pub async fn find(&self, of: &Collection, name: &str) -> Result<Option<Value>> {
        match self.get(&format!("{}/{name}", of.path)).await {
            Err(error) if code(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn create(&self, of: &Collection, object: &Value) -> Result<()> {
        self.write(Method::POST, of, &[], object).await
    }

    /// Goes through admission, and stores nothing.
    pub async fn create_dry(&self, of: &Collection, object: &Value) -> Result<()> {
        let dry = Collection { path: format!("{}?dryRun=All", of.path), ..of.clone() };
        self.create(&dry, object).await
    }

    pub async fn patch(&self, of: &Collection, name: &str, patch: &Value) -> Result<()> {
        self.write(Method::PATCH, of, &[name], patch).await
    }

    pub async fn patch_status(&self, of: &Collection, name: &str, status: Value) -> Result<()> {
        let patch = Value::from_iter([("status", status)]);
        self.write(Method::PATCH, of, &[name, "status"], &patch).await
    }

    pub async fn delete(&self, of: &Collection, name: &str) -> Result<()> {
        // As kubectl asks. The API's own default for a Job is to orphan what it owns.
        let options = json!({"propagationPolicy": "Background"});
        self.write(Method::DELETE, of, &[name], &options).await
    }

    /// `below` is the object's name, if any, and then its subresource, if any.
    async fn write(
        &self,
        method: Method,
        of: &Collection,
        below: &[&str],
        body: &Value,
    ) -> Result<()> {
        let path = [&[of.path.as_str()], below].concat().join("/");
        let key = metrics::key(method.as_str(), &of.resource, below.get(1).unwrap_or(&""));
        self.send(method, &path, JSON, Some(body), Some(&key)).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<&Value>,
        counted_as: Option<&str>,
    ) -> Result<Vec<u8>> {
        let is_patch = method == Method::PATCH;
        let content = if is_patch { "application/merge-patch+json" } else { JSON };
        let exchange = async {
            loop {
                let bytes = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
                let request = Request::builder().method(&method).uri(path).header(ACCEPT, accept);
                let request = request.header(CONTENT_TYPE, content).body(bytes.into())?;
                let response = self.client.send(request).await?;
                let code = response.status();
                let answer = response.into_body().collect_bytes().await?;
                if let Some(key) = counted_as {
                    *self.own_writes.lock().entry(key.to_owned()).or_default() += 1;
                }
                if code.is_success() {
                    return Ok(answer.into());
                }
                if code != StatusCode::TOO_MANY_REQUESTS {
                    return Err(Refusal { code, message: message(&answer) }.into());
                }
                sleep(THROTTLED_PAUSE).await;
            }
        };
        let late = |_| Err(anyhow!("not served in {REQUEST_DEADLINE:?}"));
        (timeout(REQUEST_DEADLINE, exchange).await.unwrap_or_else(late))
            .with_context(|| format!("{method} {path} on {}", self.name))
    }
}

/// The status with which a request was refused, if it was.
pub fn code(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.code)
}

fn message(answer: &[u8]) -> String {
    let status: Value = serde_json::from_slice(answer).unwrap_or_default();
    status["message"].as_str().map_or_else(|| String::from_utf8_lossy(answer).into(), str::to_owned)
}

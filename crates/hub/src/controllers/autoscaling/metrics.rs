//! Reads a member's pods and its three metrics APIs.

use std::{collections::BTreeMap, time::Duration};

use flotilla_api::Metadata;
use flotilla_autoscaler::load::{Figures, Sample, Source, milli};
use flotilla_runtime::{RequestError, within};
use jiff::SignedDuration;
use k8s_openapi::{
    api::{
        autoscaling::v2::MetricIdentifier,
        core::v1::{ObjectReference, Pod},
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{ObjectMeta, Time},
    },
};
use kube::{Client, core::Selector};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};

use super::target::{Target, UnknownKind};
use crate::state::Hub;

/// A member that takes longer over one request is silent.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);

const RESOURCE_API: &str = "metrics.k8s.io/v1beta1";
const CUSTOM_APIS: [&str; 2] = ["custom.metrics.k8s.io/v1beta2", "custom.metrics.k8s.io/v1beta1"];
const EXTERNAL_API: &str = "external.metrics.k8s.io/v1beta1";

/// The pods of one copy.
pub(super) struct Reader<'a> {
    pub(super) client: &'a Client,
    pub(super) namespace: &'a str,
    /// In its text form.
    pub(super) selector: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("it does not serve {0}, or that has no such metric")]
    Absent(&'static str),
    #[error("{0} gives no usable value")]
    NoValue(&'static str),
    #[error("{api} failed")]
    Request { api: &'static str, source: RequestError },
    #[error(transparent)]
    Kind(#[from] UnknownKind),
    #[error(transparent)]
    Selector(#[from] kube::core::ParseExpressionError),
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PodMetrics {
    metadata: ObjectMeta,
    timestamp: Time,
    /// As Go writes a duration.
    window: String,
    containers: Option<Vec<ContainerMetrics>>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: BTreeMap<String, Quantity>,
}

/// What the values of the custom and external APIs have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetricValue {
    #[serde(default)]
    described_object: ObjectReference,
    value: Quantity,
}

impl Reader<'_> {
    pub(super) async fn pods(&self) -> Result<Vec<Pod>, RequestError> {
        // Version 0 is answered from the API server's cache, which spares etcd a scan each period.
        let (namespace, selector) = (self.namespace, escaped(self.selector));
        self.list(format!(
            "/api/v1/namespaces/{namespace}/pods?resourceVersion=0&labelSelector={selector}"
        ))
        .await
    }

    pub(super) async fn figures(&self, hub: &Hub, source: Source<'_>) -> Result<Figures, Error> {
        let pods = escaped(self.selector);
        match source {
            Source::Resource { name, container } => {
                let all = self.ask(RESOURCE_API, &format!("pods?labelSelector={pods}")).await?;
                let sample = |pod: PodMetrics| {
                    Some((pod.metadata.name().to_owned(), pod.sample(name, container)?))
                };
                Ok(Figures { pods: all.into_iter().filter_map(sample).collect(), total: 0 })
            }
            Source::Pods(metric) => {
                let (name, series) = (escaped(&metric.name), series(metric)?);
                let path =
                    format!("pods/*/{name}?labelSelector={pods}&metricLabelSelector={series}");
                let sample = |one: MetricValue| {
                    let sample = Sample { value: milli(&one.value)?, ..Sample::default() };
                    Some((one.described_object.name?, sample))
                };
                let all = self.custom(&path).await?;
                Ok(Figures { pods: all.into_iter().filter_map(sample).collect(), total: 0 })
            }
            Source::Object(metric, object) => {
                // A namespace can only be the autoscaler's own, whatever its name.
                let subject = if object.kind == "Namespace" {
                    "metrics".to_owned()
                } else {
                    let kind = Target::on_hub(hub, &ObjectMeta::default(), object)?.resource;
                    let resource = format!("{}.{}", kind.plural, kind.group);
                    format!("{}/{}", resource.trim_end_matches('.'), escaped(&object.name))
                };
                let (name, series) = (escaped(&metric.name), series(metric)?);
                let path = format!("{subject}/{name}?metricLabelSelector={series}");
                total(&self.custom(&path).await?).ok_or(Error::NoValue(CUSTOM_APIS[0]))
            }
            Source::External(metric) => {
                let path = format!("{}?labelSelector={}", escaped(&metric.name), series(metric)?);
                total(&self.ask(EXTERNAL_API, &path).await?).ok_or(Error::NoValue(EXTERNAL_API))
            }
        }
    }

    /// Many adapters serve only the older version.
    async fn custom(&self, path: &str) -> Result<Vec<MetricValue>, Error> {
        let [newer, older] = CUSTOM_APIS;
        match self.ask(newer, path).await {
            Err(Error::Absent(_)) => self.ask(older, path).await,
            answer => answer,
        }
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        api: &'static str,
        path: &str,
    ) -> Result<Vec<T>, Error> {
        let answer = self.list(format!("/apis/{api}/namespaces/{}/{path}", self.namespace)).await;
        answer.map_err(|source| {
            if source.is_not_found() { Error::Absent(api) } else { Error::Request { api, source } }
        })
    }

    async fn list<T: DeserializeOwned>(&self, path: String) -> Result<Vec<T>, RequestError> {
        let request = http::Request::get(path).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest)?;
        // Decoded here because kube logs the whole body when it cannot, and pods hold secrets.
        let body = within(DEADLINE, self.client.request_text(request)).await?;
        Ok(serde_json::from_str::<List<T>>(&body)?.items.unwrap_or_default())
    }
}

impl PodMetrics {
    /// `None` unless every container that counts has a figure.
    fn sample(&self, resource: &str, only: Option<&str>) -> Option<Sample> {
        let containers = self.containers.iter().flatten();
        let counted = containers.filter(|container| only.is_none_or(|name| container.name == name));
        let values: Option<Vec<i64>> = counted.map(|it| milli(it.usage.get(resource)?)).collect();
        Some(Sample {
            value: values?.into_iter().reduce(i64::saturating_add)?,
            time: self.timestamp.0,
            window: self.window.parse::<SignedDuration>().ok()?,
        })
    }
}

/// A user's text as one segment of a path, or one value of a query.
fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

/// The metric's selector, for a query.
fn series(metric: &MetricIdentifier) -> Result<String, Error> {
    let selector = Selector::try_from(metric.selector.clone().unwrap_or_default())?;
    Ok(escaped(&selector.to_string()).to_string())
}

fn total(values: &[MetricValue]) -> Option<Figures> {
    let values: Option<Vec<i64>> = values.iter().map(|one| milli(&one.value)).collect();
    Some(Figures { total: values?.into_iter().reduce(i64::saturating_add)?, ..Figures::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_pod_has_a_figure_only_if_every_container_that_counts_does() {
        let pod: PodMetrics = from_value(json!({
            "metadata": {"name": "a"}, "timestamp": "2026-01-01T00:00:00Z", "window": "1m0.5s",
            "containers": [
                {"name": "app", "usage": {"cpu": "1500001n", "memory": "1Ki"}},
                {"name": "proxy", "usage": {"cpu": "3m"}},
            ],
        }))
        .unwrap();
        let value = |resource, only| pod.sample(resource, only).map(|sample| sample.value);
        assert_eq!(value("cpu", None), Some(5));
        assert_eq!(value("memory", Some("app")), Some(1_024_000));
        assert_eq!([value("memory", None), value("cpu", Some("other"))], [None, None]);
        assert_eq!(pod.sample("cpu", None).unwrap().window, SignedDuration::from_millis(60_500));
    }
}

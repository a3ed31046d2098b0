//! What nodes and pods use: from two pages of `/metrics/resource`, or from an annotation.

use std::collections::BTreeMap;
use std::time::Duration;

use flotilla_runtime::ObjectKey;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use lifted::quantity::{Format, Quantity};

/// What the first container of a simulated pod uses, such as `cpu=250m,memory=64Mi`.
pub const USAGE_ANNOTATION: &str = "flotilla.dev/simulated-usage";

/// What something uses.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize)]
pub(super) struct Use {
    #[serde(serialize_with = "as_text")]
    pub(super) cpu: Quantity,
    #[serde(serialize_with = "as_text")]
    pub(super) memory: Quantity,
}

/// By the name of the container.
pub(super) type Containers = BTreeMap<String, Use>;

/// What one node and its pods have used between two readings.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Figures {
    pub(super) time: Timestamp,
    pub(super) window: Duration,
    pub(super) node: Option<Use>,
    pub(super) pods: BTreeMap<ObjectKey, Containers>,
}

/// One page of `/metrics/resource`.
#[derive(Debug, Default)]
pub(super) struct Reading {
    time: Timestamp,
    node: Counters,
    pods: BTreeMap<ObjectKey, BTreeMap<String, Counters>>,
}

#[derive(Debug, Default)]
struct Counters {
    cpu: Option<Duration>,
    memory: Option<i64>,
    /// As written. It tells one run of a container from the next.
    started: String,
}

impl Reading {
    /// Reads a page as the node agent writes it, skipping whatever else it holds.
    pub(super) fn parse(page: &str) -> Self {
        let mut reading = Self::default();
        for line in page.lines() {
            reading.take(line);
        }
        reading
    }

    fn take(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let (series, value) = (words.next()?, words.next()?);
        self.time = Timestamp::from_millisecond(words.next()?.parse().ok()?).ok()?;
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let label = |key: &str| {
            let mut pairs = labels.trim_end_matches('}').split(',');
            pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'))
        };
        let (scope, measure) = name.split_once('_')?;
        let counters = match scope {
            "node" => &mut self.node,
            "container" => {
                let pod = ObjectKey::namespaced(label("namespace")?, label("pod")?);
                self.pods.entry(pod).or_default().entry(label("container")?.to_owned()).or_default()
            }
            _ => return None,
        };
        match measure {
            "cpu_usage_seconds_total" => {
                counters.cpu = Duration::try_from_secs_f64(value.parse().ok()?).ok();
            }
            "memory_working_set_bytes" => counters.memory = value.parse().ok(),
            "start_time_seconds" => value.clone_into(&mut counters.started),
            _ => {}
        }
        Some(())
    }

    /// A pod is left out until each of its containers has run through both readings.
    pub(super) fn since(&self, earlier: &Self) -> Figures {
        let window = self.time.duration_since(earlier.time).try_into().unwrap_or_default();
        let pods = self.pods.iter().filter_map(|(pod, containers)| {
            let before = earlier.pods.get(pod)?;
            let uses = (containers.iter())
                .map(|(name, now)| Some((name.clone(), now.since(before.get(name)?, window)?)));
            Some((pod.clone(), uses.collect::<Option<_>>()?))
        });
        let node = self.node.since(&earlier.node, window);
        Figures { time: self.time, window, node, pods: pods.collect() }
    }
}

impl Counters {
    fn since(&self, earlier: &Self, window: Duration) -> Option<Use> {
        let spent =
            self.cpu?.checked_sub(earlier.cpu?).filter(|_| self.started == earlier.started)?;
        let millicores =
            (spent.as_nanos() * 1000 + window.as_nanos() / 2).checked_div(window.as_nanos())?;
        Some(Use {
            cpu: Quantity::from_milli(millicores.try_into().ok()?),
            memory: Quantity::from(self.memory?).with_format(Format::BinarySI),
        })
    }
}

impl std::ops::Add for Use {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

/// What a simulated pod's containers use. `None` unless it is running, or if its annotation is malformed.
pub(super) fn simulated(pod: &Pod) -> Option<Containers> {
    pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
    let mut stated = Use::default();
    for part in pod.annotations().get(USAGE_ANNOTATION).into_iter().flat_map(|it| it.split(',')) {
        let (resource, amount) = part.split_once('=')?;
        let amount = amount.trim().parse().ok().filter(|it: &Quantity| !it.is_negative())?;
        match resource.trim() {
            "cpu" => stated.cpu = amount,
            "memory" => stated.memory = amount,
            _ => return None,
        }
    }
    let containers = pod.spec.as_ref()?.containers.iter();
    Some(containers.map(|it| (it.name.clone(), std::mem::take(&mut stated))).collect())
}

fn as_text<S: serde::Serializer>(amount: &Quantity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(amount)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Each container is a pod, a name, its CPU seconds and its start.
    fn reading(second: i64, containers: &[(&str, &str, f64, i64)]) -> Reading {
        let time = second * 1000;
        let mut lines = vec![
            "# TYPE node_cpu_usage_seconds_total counter".to_owned(),
            format!("node_cpu_usage_seconds_total {} {time}", second * 2),
            format!("node_memory_working_set_bytes 1048576 {time}"),
        ];
        for (pod, name, cpu, start) in containers {
            let labels = format!("{{container=\"{name}\",namespace=\"shop\",pod=\"{pod}\"}}");
            lines.push(format!("container_cpu_usage_seconds_total{labels} {cpu} {time}"));
            lines.push(format!("container_memory_working_set_bytes{labels} 2048 {time}"));
            lines.push(format!("container_start_time_seconds{labels} {start} {time}"));
        }
        Reading::parse(&lines.join("\n"))
    }

    #[test]
    fn cpu_is_a_rate_and_needs_two_readings_of_one_run() {
        let before = [("a", "app", 1.0, 1), ("restarted", "app", 1.0, 1), ("grown", "app", 1.0, 1)];
        let after = [
            ("a", "app", 2.25, 1),
            ("restarted", "app", 3.0, 11),
            ("grown", "app", 2.0, 1),
            ("grown", "proxy", 1.0, 11),
            ("new", "app", 1.0, 11),
        ];
        let figures = reading(15, &after).since(&reading(10, &before));
        assert_eq!(figures.window, Duration::from_secs(5));
        assert_eq!(json!(figures.node), json!({"cpu": "2", "memory": "1Mi"}));
        let pods: Value =
            figures.pods.iter().map(|(pod, it)| (pod.to_string(), json!(it))).collect();
        assert_eq!(pods, json!({"shop/a": {"app": {"cpu": "250m", "memory": "2Ki"}}}));
        assert_eq!(reading(10, &before).since(&reading(10, &before)).node, None);
    }

    #[test]
    fn a_simulated_pod_uses_what_its_annotation_says() {
        let uses = |phase, annotation: Option<&str>| {
            let annotations = annotation.map(|text| json!({USAGE_ANNOTATION: text}));
            let pod = json!({"metadata": {"annotations": annotations}, "status": {"phase": phase},
                "spec": {"containers": [{"name": "web"}, {"name": "proxy"}]}});
            json!(simulated(&from_value(pod).unwrap()))
        };
        let idle = json!({"cpu": "0", "memory": "0"});
        assert_eq!(uses("Running", None), json!({"web": idle, "proxy": idle}));
        assert_eq!(
            uses("Running", Some("cpu=250m, memory = 64Mi")),
            json!({"web": {"cpu": "250m", "memory": "64Mi"}, "proxy": idle})
        );
        assert_eq!(uses("Pending", None), Value::Null);
        for malformed in ["cpu", "cpu=lots", "cpu=-1", "disk=1"] {
            assert_eq!(uses("Running", Some(malformed)), Value::Null, "{malformed}");
        }
    }
}

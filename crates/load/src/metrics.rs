//! What an API server's `/metrics` says of its writes, its CPU and its storage.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

/// Requests by verb and resource, as in `PATCH works/status`.
pub type Writes = BTreeMap<String, u64>;

const WRITE_VERBS: [&str; 6] = ["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"];

pub struct Metrics {
    /// Refused ones too. Leases, which follow the clock, and reviews, which store nothing, are left out.
    pub writes: Writes,
    pub cpu_seconds: f64,
    /// The size of etcd's file, with its history and whatever other clusters keep there.
    pub etcd_bytes: Option<u64>,
}

pub fn parse(text: &str) -> Result<Metrics> {
    let (mut writes, mut cpu_seconds, mut etcd_bytes) = (Writes::new(), None, None);
    for line in text.lines() {
        if let Some(value) = line.strip_prefix("process_cpu_seconds_total ") {
            cpu_seconds = value.parse().ok();
        } else if let Some(series) = line.strip_prefix("apiserver_storage_size_bytes{") {
            etcd_bytes = sample(series).map(|(_, bytes)| bytes);
        } else if let Some(series) = line.strip_prefix("apiserver_request_total{") {
            let (labels, count) = sample(series).with_context(|| format!("cannot read {line}"))?;
            let [verb, resource, subresource] =
                ["verb", "resource", "subresource"].map(|name| label(labels, name));
            let is_left_out = matches!(resource, "" | "leases") || resource.ends_with("reviews");
            if WRITE_VERBS.contains(&verb) && !is_left_out {
                *writes.entry(key(verb, resource, subresource)).or_default() += count;
            }
        }
    }
    let cpu_seconds = cpu_seconds.context("the metrics have no process_cpu_seconds_total")?;
    Ok(Metrics { writes, cpu_seconds, etcd_bytes })
}

pub fn key(verb: &str, resource: &str, subresource: &str) -> String {
    let slash = if subresource.is_empty() { "" } else { "/" };
    format!("{verb} {resource}{slash}{subresource}")
}

/// What `more` has beyond `fewer`.
pub fn excess(more: &Writes, fewer: &Writes) -> Writes {
    let beyond = |key: &String, count: u64| count.checked_sub(*fewer.get(key).unwrap_or(&0));
    (more.iter().filter_map(|(key, &count)| Some((key.clone(), beyond(key, count)?))))
        .filter(|&(_, count)| count > 0)
        .collect()
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "counters are whole")]
fn sample(series: &str) -> Option<(&str, u64)> {
    let (labels, value) = series.rsplit_once("} ")?;
    // From a million up, a counter has an exponent.
    Some((labels, value.parse::<f64>().ok()? as u64))
}

/// The labels that we read hold no comma or escape.
fn label<'a>(labels: &'a str, name: &str) -> &'a str {
    let value = |pair: &'a str| pair.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"');
    labels.split(',').find_map(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writes<const N: usize>(counts: [(&str, u64); N]) -> Writes {
        counts.map(|(key, count)| (key.to_owned(), count)).into()
    }

    #[test]
    fn writes_are_summed_over_codes_without_reads_leases_or_reviews() {
        let text = r#"# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="works",subresource="status",verb="PATCH"} 7
apiserver_request_total{code="409",resource="works",subresource="status",verb="PATCH"} 2
apiserver_request_total{code="201",subresource="",resource="works",verb="POST"} 1.000002e+06
apiserver_request_total{code="200",resource="works",subresource="",verb="LIST"} 3
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 4
apiserver_request_total{code="201",resource="tokenreviews",subresource="",verb="POST"} 5
apiserver_request_total{code="404",resource="",subresource="/other",verb="POST"} 6
apiserver_storage_size_bytes{storage_cluster_id="etcd-0"} 4.096e+06
process_cpu_seconds_total 12.5
"#;
        let metrics = parse(text).unwrap();
        assert_eq!(metrics.writes, writes([("PATCH works/status", 9), ("POST works", 1_000_002)]));
        assert_eq!(metrics.cpu_seconds.to_string(), "12.5");
        assert_eq!(metrics.etcd_bytes, Some(4_096_000));
    }

    #[test]
    fn text_that_is_not_an_api_servers_metrics_is_refused() {
        assert!(parse("<html>").is_err());
        assert!(parse("process_cpu_seconds_total 1\napiserver_request_total{} many").is_err());
    }

    #[test]
    fn an_excess_holds_only_what_grew() {
        let more = writes([("POST a", 5), ("POST b", 2), ("POST c", 1), ("POST d", 1)]);
        let fewer = writes([("POST a", 3), ("POST b", 2), ("POST c", 4)]);
        assert_eq!(excess(&more, &fewer), writes([("POST a", 2), ("POST d", 1)]));
    }
}

//! The alert rules and the Grafana dashboard.

use std::process::Command;

use flotilla_api::problem::{ProblemKind, Severity};
use serde_json::{Value, json};

use super::rendering::render;
use crate::harness::{Scenario, assert_contains, succeeds};

const TROUBLESHOOTING: &str = include_str!("../../../../docs/troubleshooting.md");
const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/alerts/cases.yaml");
const PAGE: &str = "https://example.com/help";

/// The alerts and the dashboard's queries, as a release has them.
fn rendered() -> (Vec<Value>, Vec<String>) {
    let flags =
        ["serviceMonitor", "alerts", "grafanaDashboard"].map(|it| format!("hub.metrics.{it}=true"));
    let objects = render(&format!(
        "x . -n ops --set {},hub.metrics.troubleshootingUrl={PAGE}",
        flags.join(",")
    ));
    let rules = &objects["PrometheusRule/x-flotilla-hub"]["spec"]["groups"][0]["rules"];
    let text = objects["ConfigMap/x-flotilla-grafana"]["data"]["flotilla.json"].as_str().unwrap();
    let dashboard: Value = text.parse().unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["targets"].as_array().unwrap());
    (rules.as_array().unwrap().clone(), targets.map(query).collect())
}

fn query(rule: &Value) -> String {
    rule["expr"].as_str().unwrap().replace("$__rate_interval", "5m")
}

#[test]
fn each_alert_watches_its_own_hubs_and_links_to_a_section_that_names_it() {
    let (rules, _) = rendered();
    for rule in &rules {
        assert_contains(&query(rule), r#"namespace="ops", job="x-flotilla-hub""#);
        let link = rule["annotations"]["runbook_url"].as_str().unwrap();
        let section = TROUBLESHOOTING.split("\n## ").find(|section| {
            let heading = section.lines().next().unwrap().to_lowercase().replace(' ', "-");
            link == format!("{PAGE}#{heading}")
        });
        assert_contains(section.expect(link), rule["alert"].as_str().unwrap());
    }
    let words: Vec<String> = rules.iter().map(query).collect();
    for kind in ProblemKind::all() {
        let is_watched =
            words.iter().flat_map(|it| it.split(['|', '"'])).any(|it| it == kind.name());
        assert!(is_watched || kind.severity() != Severity::Failing, "{kind:?} has no alert");
        assert_contains(TROUBLESHOOTING, &format!("`{}`", kind.name()));
    }
}

#[test]
fn every_query_is_about_a_metric_that_the_hub_has() {
    let s = Scenario::new("chart-metrics");
    let (page, (rules, panels)) = (s.fleet.fetch("/metrics").unwrap(), rendered());
    for query in rules.iter().map(query).chain(panels) {
        let words = query.split(|c: char| !c.is_alphanumeric() && c != '_');
        for name in words.filter(|it| it.starts_with("flotilla_")) {
            let family = name.trim_end_matches("_total").trim_end_matches("_bucket");
            // A family is left out while it has no series.
            let is_rare = ["flotilla_rollouts", "flotilla_undecodable_objects"].contains(&family);
            assert!(is_rare || page.contains(&format!("# TYPE {family} ")), "{name}");
        }
    }
}

#[test]
#[ignore = "needs prometheus"]
fn promtool_accepts_every_query_and_the_alerts_fire_when_they_should() {
    let ((mut rules, panels), file) = (rendered(), tempfile::NamedTempFile::new().unwrap());
    let record = |(index, it)| json!({"record": format!("panel:{index}"), "expr": it});
    rules.extend(panels.into_iter().enumerate().map(record));
    std::fs::write(&file, json!({"groups": [{"name": "all", "rules": rules}]}).to_string())
        .unwrap();
    succeeds(Command::new("promtool").args(["check", "rules"]).arg(file.path()));
    succeeds(Command::new("promtool").args(["test", "rules", CASES]));
}

//! What the chart renders and refuses, with no cluster.

use serde_json::{Value, json};

use super::CHART;
use crate::harness::{Helm, assert_contains, fails, objects::keys, succeeds};

const EXISTING: &str = "--set existingApiServer.adminKubeconfigSecret=admin,existingApiServer.hubKubeconfigSecret=lesser";
const AGENT: &str = "--namespace flotilla-system --set role=agent";

/// By `Kind/name`.
pub(super) fn render(words: &str) -> Value {
    let text = succeeds(&mut Helm::new(CHART).command(&format!("template {words}")));
    let manifests = flotilla_manifests::read(text.as_bytes()).unwrap().manifests;
    let named = |object: Value| {
        let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
        (format!("{}/{}", kind.as_str().unwrap(), name.as_str().unwrap()), object)
    };
    manifests.into_iter().map(|manifest| named(manifest.object)).collect()
}

fn pod(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

#[test]
fn each_role_passes_the_linter() {
    for flags in ["--set role=hub", EXISTING, AGENT] {
        succeeds(&mut Helm::new(CHART).command(&format!("lint --strict . {flags}")));
    }
}

#[test]
fn the_hub_is_redundant_and_holds_only_its_own_credentials() {
    let objects = render("flotilla .");
    let hub = &objects["Deployment/flotilla-hub"];
    assert_eq!(hub["spec"]["replicas"], 2);
    assert_eq!(
        objects["PodDisruptionBudget/flotilla-hub"]["spec"]["selector"],
        hub["spec"]["selector"]
    );
    assert_eq!(pod(hub)["containers"][0]["image"], concat!("flotilla:", env!("CARGO_PKG_VERSION")));
    assert_eq!(pod(hub)["automountServiceAccountToken"], false);
    let sources = pod(hub)["volumes"][0]["projected"]["sources"].as_array().unwrap();
    let secrets = sources.iter().filter_map(|source| source["secret"]["items"].as_array());
    let files: Vec<&Value> = secrets.flatten().map(|item| &item["key"]).collect();
    assert_eq!(files, ["hub.crt", "hub.key", "ca.crt"]);
    let mut roles = keys(&objects);
    roles.retain(|name| name.contains("Role"));
    roles.sort_unstable();
    assert_eq!(roles, ["Role/flotilla-keys", "RoleBinding/flotilla-keys"]);
    assert_eq!(objects["RoleBinding/flotilla-keys"]["subjects"][0]["name"], "flotilla-keys");
}

#[test]
fn prometheus_is_given_the_token_that_the_hubs_ask_for() {
    let objects = render("x . --set hub.metrics.serviceMonitor=true");
    let (monitor, service) =
        (&objects["ServiceMonitor/x-flotilla-hub"]["spec"], &objects["Service/x-flotilla-hub"]);
    let secret = &pod(&objects["Deployment/x-flotilla-hub"])["volumes"][1]["secret"]["secretName"];
    assert_eq!(&monitor["endpoints"][0]["authorization"]["credentials"]["name"], secret);
    assert_eq!(secret, "x-flotilla-metrics");
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    for (key, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&service["metadata"]["labels"][key], value);
    }
}

#[test]
fn every_rendering_is_the_same_and_holds_no_secret() {
    for flags in ["--set role=hub", "--set controlPlane.generateKeys=false", EXISTING, AGENT] {
        let words = format!("flotilla . {flags}");
        let objects = render(&words);
        assert_eq!(objects, render(&words));
        assert!(!keys(&objects).iter().any(|name| name.starts_with("Secret/")), "{flags}");
    }
}

#[test]
fn an_existing_api_server_replaces_the_control_plane() {
    let objects = render(&format!("x . {EXISTING}"));
    let mut names = keys(&objects);
    names.retain(|name| {
        !name.starts_with("Job/x-flotilla-init-") && !name.contains("/x-flotilla-keys")
    });
    names.sort_unstable();
    assert_eq!(
        names,
        ["Deployment", "PodDisruptionBudget", "Service"]
            .map(|kind| format!("{kind}/x-flotilla-hub"))
    );
    assert_eq!(pod(&objects[names[0]])["volumes"][0]["secret"]["secretName"], "lesser");
}

#[test]
fn values_stay_text_and_names_stay_short() {
    let flag = "--a=b:\t{c}#\n-\"d\"";
    let values =
        json!({"extraArgs": [flag], "podLabels": {"team": "007"}, "podAnnotations": {"on": "no"}});
    let objects = render(&format!("{} . --set-json hub={values}", "long.name".repeat(5)));
    let names = keys(&objects);
    assert!(names.iter().all(|name| name.split_once('/').unwrap().1.len() <= 63), "{names:?}");
    let hub = names.iter().find(|name| name.starts_with("Deployment/") && name.ends_with("-hub"));
    let hub = &objects[hub.unwrap()];
    assert_eq!(pod(hub)["containers"][0]["command"].as_array().unwrap().last().unwrap(), flag);
    let metadata = &hub["spec"]["template"]["metadata"];
    assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["on"]], ["007", "no"]);
}

#[test]
fn mistaken_values_are_named() {
    for (flags, complaint) in [
        ("--set hub.replica=3", "'replica' not allowed"),
        ("--set hub.url=http://hub", "/hub/url"),
        ("--set hub.metrics.troubleshootingUrl=wiki", "/hub/metrics/troubleshootingUrl"),
        ("--set controlPlane.etcd.replicas=2", "one of 1, 3, 5"),
        ("--set existingApiServer.hubKubeconfigSecret=a", "needs existingApiServer.admin"),
        ("--set existingApiServer.adminKubeconfigSecret=a", "a Secret of its own"),
        (
            "--set hub.metrics.serviceMonitor=true,controlPlane.generateKeys=false",
            "hub.metrics.tokenSecret",
        ),
        ("--set agent.register.server=hub:6443", "needs role=agent"),
        ("--set role=agent", "--namespace flotilla-system"),
        (
            &format!("{AGENT},agent.register.server=hub:6443"),
            "clusterName, caCertHashes, tokenSecret",
        ),
    ] {
        assert_contains(
            &fails(&mut Helm::new(CHART).command(&format!("template . {flags}"))),
            complaint,
        );
    }
}

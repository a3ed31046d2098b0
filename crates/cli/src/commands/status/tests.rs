use flotilla_api::{cluster::Cluster, keys, work::ResourceBinding};
use serde_json::{Value, from_value, json};

use super::{layout::render, report::Report, sources::Filter};

fn condition(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

fn cluster(name: &str, conditions: &[Value]) -> Cluster {
    let nodes = json!({"totalNum": 2, "readyNum": 1});
    let status =
        json!({"kubernetesVersion": "v1.34.3", "nodeSummary": nodes, "conditions": conditions});
    from_value(json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status}))
        .unwrap()
}

/// Of 7 replicas: 4 on `a`, 2 on `b` and 1 on `c`.
fn binding(name: &str, copies: &Value, conditions: &[Value]) -> ResourceBinding {
    from_value(json!({
        "metadata": {"namespace": "shop", "annotations": {keys::PROPAGATION_POLICY_NAME_ANNOTATION: "split"}},
        "spec": {
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "replicas": 7,
            "clusters": [{"name": "a", "replicas": 4}, {"name": "b", "replicas": 2}, {"name": "c", "replicas": 1}],
        },
        "status": {"aggregatedStatus": copies, "conditions": conditions},
    }))
    .unwrap()
}

fn only_problems() -> Filter {
    let mut filter = Filter::default();
    filter.problems = true;
    filter
}

#[test]
fn problems_shares_and_simulation_are_all_shown() {
    let simulated =
        [keys::READY_CONDITION, keys::SIMULATED_CONDITION].map(|it| condition(it, "True", "", ""));
    let copies = json!([
        {"clusterName": "a", "status": {"readyReplicas": 4}},
        {"clusterName": "b", "appliedMessage": "refused\u{1b}[2J"},
        {"clusterName": "c", "health": "Healthy"},
    ]);
    let web =
        binding("web", &copies, &[condition("FullyApplied", "False", "", "b: refused\u{1b}[2J")]);
    let expected = "\
Cannot be applied (1 workload)
  Deployment/web in shop, on b: refused [2J.

CLUSTER   READY   VERSION   MODE   NODES
a         True    v1.34.3   Push   1/2

NAMESPACE   WORKLOAD         POLICY   READY   PLACEMENT
shop        Deployment/web   split    5/7     a 4/4, b 0/2 (NotApplied), c 1/1

Pods are simulated on a: no container runs.";
    let report = Report::new(&[&cluster("a", &simulated)], &[&web], |_| true);
    assert_eq!(render(&report, &Filter::default()), expected);

    let data = json!(report);
    let cluster = json!({"name": "a", "ready": "True", "version": "v1.34.3", "mode": "Push",
        "readyNodes": 1, "nodes": 2, "simulated": true});
    assert_eq!(data["clusters"], json!([cluster]));
    let share = json!({"cluster": "b", "ready": 0, "wanted": 2, "stale": false});
    assert_eq!(data["workloads"][0]["placement"][1], share);
    assert_eq!(data["workloads"][0]["unit"], "replicas");
    assert_eq!(data["workloads"][0]["problems"][0]["kind"], "NotApplied");
    assert_eq!(data["problems"], json!(["Deployment/web in shop, on b: refused\u{1b}[2J."]));
}

#[test]
fn a_full_count_of_old_pods_does_not_hide_that_the_new_ones_fail() {
    let copy = |name, ready, health| json!({"clusterName": name, "applied": true, "health": health, "status": {"readyReplicas": ready}});
    let copies =
        json!([copy("a", 4, "Unhealthy"), copy("b", 2, "Unhealthy"), copy("c", 1, "Healthy")]);
    let cause = "ImagePull on a (1 pod), b (1 pod): the image x cannot be pulled";
    let web =
        binding("web", &copies, &[condition(keys::RUNNING_CONDITION, "False", "ImagePull", cause)]);
    let text = render(&Report::new(&[], &[&web], |_| true), &Filter::default());
    let opening = "Cannot pull an image (1 workload)\n  \
        Deployment/web in shop, on a, b (2 pods): The image x cannot be pulled.\n  Check the image";
    assert!(text.starts_with(opening), "{text}");
    assert!(text.ends_with("7/7     a 4/4 (ImagePull), b 2/2 (ImagePull), c 1/1"), "{text}");
    assert_eq!(
        render(&Report::new(&[], &[&web], |it| it == "c"), &only_problems()),
        "No problems."
    );
}

#[test]
fn an_outage_takes_a_few_lines() {
    let lost = |number| {
        let stale = "b: not Ready since noon";
        let conditions = [
            condition(
                keys::STATUS_CURRENT_CONDITION,
                "False",
                keys::CLUSTER_NOT_READY_REASON,
                stale,
            ),
            condition(
                keys::MOVED_CONDITION,
                "False",
                "Tolerated",
                &format!("b: it stays for {number} s"),
            ),
        ];
        binding(&format!("w{number}"), &json!([{"clusterName": "b"}]), &conditions)
    };
    let bindings: Vec<_> = (0..200).map(lost).collect();
    let down = cluster("b", &[condition("Ready", "False", "", "cannot reach it")]);
    let report = Report::new(&[&down], &Vec::from_iter(&bindings), |_| true);
    let expected = "\
b is not Ready: cannot reach it

On a cluster that is down (200 workloads)
  Deployment/w0 in shop, Deployment/w1 in shop, Deployment/w2 in shop and 197 more, on b: Not Ready since noon.

Has yet to leave a cluster (200 workloads)
  Deployment/w0 in shop, on b: It stays for 0 s.
  Deployment/w1 in shop, on b: It stays for 1 s.
  Deployment/w10 in shop, on b: It stays for 10 s.
  And 197 more, which `flotilla status --problems -o yaml` lists.

CLUSTER";
    let text = render(&report, &Filter::default());
    assert!(text.starts_with(expected), "{text}");
    assert_eq!(render(&report, &only_problems()).lines().count(), 17);
}

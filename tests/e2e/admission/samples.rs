//! A sound and a faulty object of every kind. Only a webhook, not the schema, finds each fault.

use serde_json::{Value, json};

use crate::harness::objects::with;

pub struct Sample {
    pub sound: Value,
    pub faulty: Value,
    /// Where the fault is.
    pub field: &'static str,
}

pub fn all() -> Vec<Sample> {
    let groups = [policies(), traffic_and_scale(), exchanges(), machinery(), staging()];
    groups.into_iter().flatten().collect()
}

pub fn sound(kind: &str) -> Value {
    let mut objects = all().into_iter().map(|sample| sample.sound);
    objects.find(|object| object["kind"] == kind).unwrap()
}

/// `fault` is a merge patch of the spec.
#[expect(clippy::needless_pass_by_value, reason = "callers write the patch in place")]
fn sample(group: &str, kind: &str, spec: &Value, fault: Value, field: &'static str) -> Sample {
    let version = if kind.ends_with("Binding") { 2 } else { 1 };
    let domain = if group == "flotilla" { "dev" } else { "karmada.io" };
    let sound = json!({"apiVersion": format!("{group}.{domain}/v1alpha{version}"), "kind": kind,
        "metadata": {"name": "sample"}, "spec": spec});
    Sample { faulty: with(&sound, json!({"spec": fault})), sound, field }
}

fn policies() -> Vec<Sample> {
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}]);
    let mut samples = Vec::new();
    for scope in ["", "Cluster"] {
        samples.push(sample(
            "policy",
            &format!("{scope}PropagationPolicy"),
            &json!({"resourceSelectors": selectors, "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}}}),
            json!({"placement": {"spreadConstraints": [{"minGroups": 3, "maxGroups": 1}]}}),
            "spec.placement.spreadConstraints[0]",
        ));
        let label =
            |value| json!({"labelsOverrider": [{"operator": "add", "value": {"tier": value}}]});
        samples.push(sample(
            "policy",
            &format!("{scope}OverridePolicy"),
            &json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": label("gold")}]}),
            json!({"overrideRules": [{"overriders": label("solid gold")}]}),
            "spec.overrideRules[0].overriders.labelsOverrider[0].value",
        ));
    }
    samples.extend([
        sample(
            "policy",
            "ClusterTaintPolicy",
            &json!({"taints": [{"key": "offline", "effect": "NoSchedule"}]}),
            json!({"taints": [{"key": "off line", "effect": "NoSchedule"}]}),
            "spec.taints[0].key",
        ),
        sample(
            "search",
            "ResourceRegistry",
            &json!({"targetCluster": {}, "resourceSelectors": [{"apiVersion": "v1", "kind": "Pod"}]}),
            json!({"resourceSelectors": [{"apiVersion": "v1", "kind": ""}]}),
            "spec.resourceSelectors[0].kind",
        ),
        sample(
            "remedy",
            "Remedy",
            &json!({"actions": ["TrafficControl"]}),
            json!({"decisionMatches": [{"clusterConditionMatch": {"conditionType": "Ready", "operator": "Equal", "conditionStatus": "false"}}]}),
            "spec.decisionMatches[0].clusterConditionMatch.conditionStatus",
        ),
        sample(
            "policy",
            "FederatedResourceQuota",
            &json!({"overall": {"cpu": "2"}, "staticAssignments": [{"clusterName": "member1", "hard": {"cpu": "1500m"}}]}),
            json!({"overall": {"cpu": "1"}}),
            "spec.overall[cpu]",
        ),
    ]);
    samples
}

fn exchanges() -> Vec<Sample> {
    let export = json!({"apiVersion": "multicluster.x-k8s.io/v1alpha1", "kind": "ServiceExport", "metadata": {"name": "sample"}});
    let spec = json!({"type": "ClusterSetIP", "ports": [{"port": 80}]});
    let import = with(&export, json!({"kind": "ServiceImport", "spec": spec}));
    let faulty = with(&import, json!({"spec": {"ports": [{"port": 70_000}]}}));
    let dotted = with(&export, json!({"metadata": {"name": "sam.ple"}}));
    vec![
        Sample { sound: export, faulty: dotted, field: "metadata.name" },
        Sample { sound: import, faulty, field: "spec.ports[0].port" },
    ]
}

fn traffic_and_scale() -> Vec<Sample> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let rules = |schedule| json!([{"name": "dawn", "schedule": schedule, "targetReplicas": 5, "suspend": true}]);
    vec![
        sample(
            "autoscaling",
            "FederatedHPA",
            &json!({"scaleTargetRef": target, "maxReplicas": 4}),
            json!({"minReplicas": 5}),
            "spec.maxReplicas",
        ),
        sample(
            "autoscaling",
            "CronFederatedHPA",
            &json!({"scaleTargetRef": target, "rules": rules("30 6 * * *")}),
            json!({"rules": rules("6 30 * * *")}),
            "spec.rules[0].schedule",
        ),
        sample(
            "networking",
            "MultiClusterIngress",
            &json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}),
            json!({"rules": [{"host": "127.0.0.1"}]}),
            "spec.rules[0].host",
        ),
        sample(
            "networking",
            "MultiClusterService",
            &json!({"types": ["CrossCluster"]}),
            json!({"ports": [{"port": 70_000}]}),
            "spec.ports[0].port",
        ),
    ]
}

fn machinery() -> Vec<Sample> {
    let script = |source| json!({"healthInterpretation": {"luaScript": source}});
    let manifest = |metadata| json!({"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]});
    let mut samples = vec![
        sample(
            "cluster",
            "Cluster",
            &json!({"syncMode": "Pull"}),
            json!({"apiEndpoint": "127.0.0.1:6443"}),
            "spec.apiEndpoint",
        ),
        sample(
            "config",
            "ResourceInterpreterCustomization",
            &json!({"target": {"apiVersion": "example.com/v1", "kind": "Sample"},
                "customizations": script("function InterpretHealth() return true end")}),
            json!({"customizations": script("function InterpretHealth(")}),
            "spec.customizations.healthInterpretation.luaScript",
        ),
        sample(
            "work",
            "Work",
            &json!({"workload": manifest(json!({"name": "settings"}))}),
            json!({"workload": manifest(json!({}))}),
            "spec.workload.manifests[0].metadata.name",
        ),
        sample(
            "apps",
            "WorkloadRebalancer",
            &json!({"workloads": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}]}),
            json!({"ttlSecondsAfterFinished": -1}),
            "spec.ttlSecondsAfterFinished",
        ),
        interpreter_webhook(),
    ];
    samples.extend(["ResourceBinding", "ClusterResourceBinding"].map(|kind| {
        sample(
            "work",
            kind,
            &json!({"resource": {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}}),
            json!({"clusters": [{"name": "member1"}, {"name": "member1"}]}),
            "spec.clusters[1].name",
        )
    }));
    samples
}

fn staging() -> Vec<Sample> {
    let template = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"});
    vec![
        sample(
            "flotilla",
            "RolloutPolicy",
            &json!({"resourceSelectors": [template], "stages": [{"name": "all"}]}),
            json!({"stages": [{"name": "all"}, {"name": "none"}]}),
            "spec.stages[0].clusterAffinity",
        ),
        sample(
            "flotilla",
            "StagedRollout",
            &json!({"template": template}),
            json!({"approval": {"revision": 1, "stages": ["No Name"]}}),
            "spec.approval.stages[0]",
        ),
    ]
}

/// The one kind that has no spec.
fn interpreter_webhook() -> Sample {
    let calling = |url| {
        let webhook = json!({"name": "jobs.example.com", "clientConfig": {"url": url}, "interpreterContextVersions": ["v1alpha1"]});
        json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterWebhookConfiguration",
            "metadata": {"name": "sample"}, "webhooks": [webhook]})
    };
    Sample {
        sound: calling("https://127.0.0.1:1/jobs"),
        faulty: calling("http://127.0.0.1:1/jobs"),
        field: "webhooks[0].clientConfig.url",
    }
}

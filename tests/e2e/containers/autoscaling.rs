//! From a busy container, through the node agents and the metrics API, to the hub and back.

use serde_json::json;

use crate::harness::{
    Cluster,
    containers::{Rig, container},
    eventually,
    objects::*,
};

const SPIN_WHILE_TOLD: &str = "trap exit TERM; while true; do [ -e /orders/spin ] || sleep 1; done";

#[test]
#[ignore = "needs root and containerd"]
fn a_busy_container_scales_a_deployment_across_two_clusters_and_back() {
    let rig = Rig::share();
    let orders = rig.scratch.path().join("orders");
    std::fs::create_dir(&orders).unwrap();
    std::fs::write(orders.join("spin"), "").unwrap();
    let hub = Cluster::open(&rig.dir, "hub").in_namespace("busy");
    let members = rig.members.each_ref().map(|member| member.in_namespace("busy"));
    hub.kubectl("create namespace busy");

    let fields = json!({
        "resources": {"requests": {"cpu": "50m"}, "limits": {"cpu": "100m"}},
        "volumeMounts": [{"name": "orders", "mountPath": "/orders"}],
    });
    // Other tests add nodes that come and go.
    let lasting = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["member1-node-1", "member2-node-1"]});
    let pod = json!({
        "containers": [container("app", SPIN_WHILE_TOLD, fields)],
        "volumes": [{"name": "orders", "hostPath": {"path": orders}}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [lasting]}]}}},
    });
    let spinner = with(&deployment("spinner", 1), json!({"spec": {"template": {"spec": pod}}}));
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 40}});
    let autoscaler = json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA",
        "metadata": {"name": "spinner"}, "spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "spinner"},
        "maxReplicas": 2, "metrics": [{"type": "Resource", "resource": cpu}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
    }});
    hub.apply(&[&spinner, &policy_for("spinner", evenly_on(&[])), &autoscaler]);

    let ready = |cluster: &Cluster| {
        cluster.get(DEPLOYMENTS, "spinner")["status"]["readyReplicas"].as_i64().unwrap_or_default()
    };
    eventually([1, 1], || members.each_ref().map(ready));
    let shows_pod =
        |it: &Cluster| it.try_kubectl("top pods", "").is_ok_and(|top| top.contains("spinner-"));
    eventually(true, || members.iter().any(shows_pod));
    eventually(true, || members[1].try_kubectl("top node member2-node-1", "").is_ok());

    std::fs::remove_file(orders.join("spin")).unwrap();
    eventually(1, || hub.get(DEPLOYMENTS, "spinner")["spec"]["replicas"].take());
    eventually(1, || members.iter().map(ready).sum::<i64>());
}

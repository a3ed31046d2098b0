//! Whole decisions a second, on one core. `docs/performance.md` has the figures.

// A benchmark's inputs are its own.
#![allow(clippy::unwrap_used, missing_docs)]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use flotilla_api::{cluster::Cluster, work::ResourceBinding};
use flotilla_scheduler::{Ledger, Request, Scheduler};
use serde_json::{Value, from_value, json};

/// The one that the `flotilla` binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Clusters spread unevenly over up to `regions` regions. Each serves 24 API versions, and has two pools of nodes, one of
/// them tainted, in four shapes each.
fn fleet(size: usize, regions: usize) -> (Vec<Cluster>, Ledger) {
    let api = |version: String| {
        let kinds = ["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"];
        json!({"groupVersion": version, "resources": kinds.map(|kind| json!({"name": "", "kind": kind}))})
    };
    let mut versions: Vec<_> = (1..24).map(|index| format!("group{index}.k8s.io/v1")).collect();
    versions.insert(4, "apps/v1".to_owned());
    let apis: Value = versions.into_iter().map(api).collect();
    let (mut clusters, mut ledger) = (Vec::new(), Ledger::default());
    for index in 0..size {
        let name = format!("member-{index:04}");
        let shape = |step: usize| {
            let cpu = 1000 + (index * 7919 + step * 3571) % 15_000;
            json!({"count": 5, "free": {"cpu": cpu, "memory": cpu << 22, "pods": 60 + step}})
        };
        let report = json!({"pools": [
            {"shapes": [shape(0), shape(1), shape(2), shape(3)]},
            {"shapes": [shape(4), shape(5), shape(6), shape(7)], "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
        ]});
        ledger.set_report(&name, Some(&from_value(report).unwrap()));
        let cluster = json!({
            "metadata": {"name": name, "labels": {"env": "prod"}},
            "spec": {"syncMode": "Push", "region": format!("region-{}", index * index % 7919 % regions)},
            "status": {"apiEnablements": apis},
        });
        clusters.push(from_value(cluster).unwrap());
        ledger.set_cluster(&name, clusters.last());
    }
    (clusters, ledger)
}

fn binding(replicas: i32, placement: &Value) -> ResourceBinding {
    let template = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "1"});
    let requirements = json!({"resourceRequest": {"cpu": "500m", "memory": "1Gi"}});
    let spec = json!({"resource": template, "replicas": replicas, "replicaRequirements": requirements, "placement": placement});
    from_value(json!({"spec": spec})).unwrap()
}

fn decisions(criterion: &mut Criterion) {
    let dynamic = json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    let rule = |selector: Value, weight: u32| json!({"targetCluster": selector, "weight": weight});
    let rules = [rule(json!({"clusterNames": ["member-0001"]}), 3), rule(json!({}), 1)];
    let weighted = json!({"replicaScheduling": {"weightPreference": {"staticWeightList": rules}}});
    let regions = |regions: usize, clusters: usize| {
        json!({"replicaScheduling": dynamic, "spreadConstraints": [
            {"spreadByField": "region", "minGroups": regions},
            {"spreadByField": "cluster", "minGroups": clusters},
        ]})
    };
    let selected = json!({"labelSelector": {"matchLabels": {"env": "prod"}}});

    let mut group = criterion.benchmark_group("decisions");
    group.throughput(Throughput::Elements(1));
    for size in [100, 1000] {
        let (few, many) = (fleet(size, 10), fleet(size, size / 2));
        let cases = [
            ("duplicated", &few, binding(3, &json!({}))),
            ("static", &few, binding(200, &weighted)),
            ("static-most-replicas", &few, binding(i32::MAX, &weighted)),
            ("dynamic", &few, binding(200, &json!({"replicaScheduling": dynamic}))),
            (
                "dynamic-by-label",
                &few,
                binding(200, &json!({"clusterAffinity": selected, "replicaScheduling": dynamic})),
            ),
            (
                "aggregated",
                &few,
                binding(
                    2000,
                    &json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}),
                ),
            ),
            ("three-regions", &few, binding(200, &regions(3, 6))),
            ("half-the-fleet-over-many-regions", &many, binding(200, &regions(3, size / 2))),
        ];
        for (name, (clusters, ledger), binding) in &cases {
            let (scheduler, clusters) = (Scheduler::default(), Vec::from_iter(clusters));
            let request = Request::new(binding, ledger);
            assert!(scheduler.schedule(&request, &clusters).outcome.is_ok(), "{name}");
            group.bench_function(BenchmarkId::new(*name, size), |bencher| {
                bencher.iter(|| scheduler.schedule(black_box(&request), black_box(&clusters)));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, decisions);
criterion_main!(benches);

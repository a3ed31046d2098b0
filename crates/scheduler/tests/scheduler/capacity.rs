use flotilla_api::{capacity::WorkloadId, keys, work::ResourceBinding};
use flotilla_scheduler::{Ledger, Profile, Scheduler, Verdict, plugins::LeastAllocated};
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use crate::{Fleet, cluster, deployment, dynamic, nodes, placed, sized};

fn needing(requirements: Value) -> ResourceBinding {
    let mut binding = deployment(1, &dynamic());
    binding.spec.replica_requirements = from_value(requirements).unwrap();
    binding
}

fn room(report: &Value, binding: &ResourceBinding) -> u64 {
    Fleet::reporting(&[("a", report.clone())]).ledger.room(binding, "a")
}

#[test]
fn a_pod_must_fit_on_one_node() {
    assert_eq!(room(&nodes(10, 1), &sized("web", 1, 2)), 0);
    assert_eq!(room(&nodes(1, 16), &sized("web", 1, 10)), 1);
    assert_eq!(room(&nodes(3, 16), &sized("web", 1, 5)), 9);
}

#[test]
fn a_pod_without_requests_needs_only_a_slot() {
    assert_eq!(room(&nodes(2, 0), &needing(json!(null))), 220);
    assert_eq!(room(&nodes(2, 0), &sized("web", 1, 0)), 220);
}

#[test]
fn selectors_affinity_taints_and_devices_narrow_the_nodes() {
    let shape =
        |pods: u32, gpus: u32| json!([{"count": 1, "free": {"pods": pods, "x.io/gpu": gpus}}]);
    let report = json!({"omittedLabels": ["rack"], "pools": [
        {"labels": {"disk": "ssd", "cores": "8", "metadata.name": "n1"}, "shapes": shape(1, 0)},
        {"labels": {"disk": "hdd"}, "shapes": shape(10, 0)},
        {"taints": [{"key": "gpu", "effect": "NoSchedule"}], "shapes": shape(100, 5)},
    ]});
    let claiming = |claim: Value| room(&report, &needing(json!({"nodeClaim": claim})));
    let any_of = |terms: Value| claiming(json!({"hardNodeAffinity": {"nodeSelectorTerms": terms}}));
    let one = |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
    let tolerant = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});

    assert_eq!(claiming(json!({})), 11);
    assert_eq!(claiming(tolerant.clone()), 111);
    assert_eq!(claiming(json!({"nodeSelector": {"disk": "hdd", "rack": "any"}})), 10);
    assert_eq!(any_of(json!([{"matchExpressions": one("cores", "Gt", "4")}])), 1);
    assert_eq!(any_of(json!([{}, {"matchFields": one("metadata.name", "NotIn", "n1")}])), 10);
    let gpus = json!({"nodeClaim": tolerant, "resourceRequest": {"x.io/gpu": "2"}});
    assert_eq!(room(&report, &needing(gpus)), 2);
}

#[test]
fn the_namespaces_quotas_limit_the_pods_in_their_scope() {
    let within = |quota: Value, binding: &ResourceBinding| {
        let mut report = nodes(1, 100);
        report["quotas"] = json!([quota]);
        room(&report, binding)
    };
    let mut web = sized("web", 1, 2);
    assert_eq!(within(json!({"namespace": "n", "requests": {"cpu": 7000}}), &web), 3);
    assert_eq!(within(json!({"namespace": "n", "requests": {"pods": -1}}), &web), 0);
    assert_eq!(within(json!({"namespace": "other", "requests": {"pods": 0}}), &web), 50);

    let scopes = json!([{"scopeName": "PriorityClass", "operator": "In", "values": ["gold"]}]);
    let gold = json!({"namespace": "n", "scopes": scopes, "limits": {"cpu": 8000}});
    assert_eq!(within(gold.clone(), &web), 50);
    web.spec.replica_requirements.as_mut().unwrap().priority_class_name = Some("gold".into());
    assert_eq!(within(gold.clone(), &web), 4);
    web.metadata.annotations =
        from_value(json!({keys::REPLICA_LIMITS_ANNOTATION: r#"{"cpu": "4"}"#})).unwrap();
    assert_eq!(within(gold, &web), 2);
}

#[test]
fn a_burst_cannot_spend_room_twice() {
    let mut summarized = Fleet::default();
    summarized.clusters = vec![cluster("b", "eu", 8), cluster("c", "eu", 4)];
    summarized.ledger = Ledger::of(&summarized.clusters);
    let reported = Fleet::reporting(&[("b", nodes(2, 4)), ("c", nodes(1, 4))]);
    for (mut fleet, cpus) in [(reported, 1), (summarized, 0)] {
        let mut all: Vec<_> =
            (0..13).map(|i| fleet.place(sized(&format!("w{i}"), 1, cpus))).collect();
        assert_eq!(all.pop().unwrap(), "NotEnoughReplicas");
        assert_eq!(all.iter().filter(|shares| *shares == "b=1").count(), 8, "{all:?}");
    }
}

#[test]
fn a_reservation_lasts_until_the_cluster_reports_the_pods() {
    let (web, probe) = (placed(sized("web", 5, 1), &[("a", 5)]), sized("probe", 1, 1));
    let mut fleet = Fleet::reporting(&[("a", nodes(1, 8))]);
    fleet.store(&web);
    assert_eq!(fleet.ledger.room(&probe, "a"), 3);
    for pods in [2, 5] {
        let mut report = nodes(1, 8 - pods);
        report["workloads"] = json!([{"id": WorkloadId::of(&web.spec.resource), "pods": pods}]);
        fleet.report("a", &report);
        assert_eq!(fleet.ledger.room(&probe, "a"), 3);
    }
    let removal = fleet.ledger.set_binding(&web.spec.resource, None);
    assert_eq!((removal.frees_room, fleet.ledger.room(&probe, "a")), (false, 3), "its pods remain");
}

#[test]
fn reserved_pods_spread_over_nodes_as_the_members_scheduler_would() {
    let mut fleet = Fleet::reporting(&[("a", nodes(3, 16))]);
    fleet.place(sized("small", 2, 1));
    assert_eq!(fleet.ledger.room(&sized("whole", 1, 16), "a"), 1);
}

#[test]
fn the_largest_replica_count_can_be_reserved() {
    let mut fleet = Fleet::reporting(&[("a", nodes(20_000_000, 110))]);
    assert_eq!(fleet.place(sized("web", i32::MAX, 1)), "a=2147483647");
    assert_eq!(fleet.ledger.room(&sized("probe", 1, 1), "a"), 2_200_000_000 - 2_147_483_647);
}

#[test]
fn components_go_whole_to_a_cluster_that_holds_them_all() {
    let component = |name, replicas, cpus| json!({"name": name, "replicas": replicas, "replicaRequirements": {"resourceRequest": {"cpu": cpus}}});
    let one = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]});
    let job = |name: &str| {
        let mut job = deployment(0, &one);
        job.spec.resource.name = name.to_owned();
        job.spec.replicas = None;
        job.spec.components =
            from_value(json!([component("lead", 1, "3"), component("worker", 2, "2")])).unwrap();
        job
    };
    // Each component fits on `a` by itself, and so does their sum, but not on its nodes.
    let mut fleet = Fleet::reporting(&[("a", nodes(3, 3)), ("b", nodes(2, 4))]);
    fleet.report("a", &json!({"pools": [{"shapes": [
        {"count": 2, "free": {"cpu": 3500, "pods": 9}}, {"count": 1, "free": {"cpu": 1000, "pods": 9}}]}]}));
    let targets = fleet.decide(&Scheduler::default(), &job("first")).outcome.unwrap();
    let both = json!([{"name": "lead", "replicas": 1}, {"name": "worker", "replicas": 2}]);
    assert_eq!(json!(targets), json!([{"name": "b", "components": both}]));
    fleet.place(job("first"));
    assert_eq!(fleet.place(job("second")), "SpreadNotMet");
}

#[test]
fn only_a_missing_request_has_a_nominal_size_when_scoring() {
    let load = json!({"allocatableCpu": 1000, "allocatableMemory": 1000 << 20, "requestedCpu": 0, "requestedMemory": 0});
    let fleet = Fleet::reporting(&[("a", json!({"load": load}))]);
    let score = |requests: Value| {
        let scheduler = Scheduler::new(Profile::empty().with_scorer(LeastAllocated, 1));
        match fleet.decide(&scheduler, &needing(json!({"resourceRequest": requests}))).clusters[0]
            .verdict
        {
            Verdict::Feasible { score, .. } => score,
            Verdict::Rejected { .. } => unreachable!(),
        }
    };
    assert_eq!(score(json!({})), 85, "a tenth of the CPU and a fifth of the memory");
    assert_eq!(score(json!({"cpu": "0"})), 90);
    assert_eq!(score(json!({"cpu": "0", "memory": "0"})), 100);
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(300))]

    /// So a restarted hub, and a preview, see what the running hub sees.
    #[test]
    fn the_ledger_does_not_depend_on_its_history(
        edits in prop::collection::vec((0..4_usize, 0..6_i32, 1..4_u32, 0..4_u32), 1..20),
    ) {
        let (mut running, mut latest) = (Fleet::default(), std::collections::BTreeMap::new());
        let mut report = json!({});
        for (index, replicas, cpus, reported) in edits {
            let binding = placed(sized(&format!("w{index}"), replicas, cpus), &[("a", replicas)]);
            running.store(&binding);
            if reported < 2 {
                report = nodes(3, 9 + reported);
                report["workloads"] = json!([{"id": WorkloadId::of(&binding.spec.resource), "pods": reported}]);
                running.report("a", &report);
            }
            running.ledger.room(&binding, "a");
            latest.insert(index, binding);
        }
        let mut restarted = Fleet::reporting(&[("a", report)]);
        latest.values().rev().for_each(|binding| restarted.store(binding));
        for cpus in 1..12 {
            let probe = sized("probe", 1, cpus);
            prop_assert_eq!(running.ledger.room(&probe, "a"), restarted.ledger.room(&probe, "a"));
        }
    }
}

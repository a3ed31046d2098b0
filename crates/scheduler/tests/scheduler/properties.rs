use flotilla_api::cluster::Cluster;
use flotilla_api::work::{ResourceBindingSpec, TargetCluster};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{cluster, deployment, names, schedule};

fn fleet() -> impl Strategy<Value = Vec<Cluster>> {
    let pods = prop_oneof![4 => 0..40_u32, 1 => any::<u32>()];
    prop::collection::vec((select(&["eu", "us", "ap", "sa"]), pods), 1..9).prop_map(|members| {
        (members.iter().enumerate())
            .map(|(i, (region, pods))| cluster(&format!("m{i}"), region, *pods))
            .collect()
    })
}

fn divided() -> impl Strategy<Value = Value> {
    let weight =
        |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    select(vec![
        json!({"replicaDivisionPreference": "Weighted"}),
        json!({"replicaDivisionPreference": "Aggregated"}),
        json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}}),
        json!({"weightPreference": {"staticWeightList": [weight("m0", 3), weight("m2", 7)]}}),
    ])
}

fn any_strategy() -> impl Strategy<Value = Value> {
    prop_oneof![1 => Just(Value::Null), 4 => divided()]
}

fn binding(strategy: impl Strategy<Value = Value>) -> impl Strategy<Value = ResourceBindingSpec> {
    let by = |field, min, max| json!({"spreadByField": field, "minGroups": min, "maxGroups": max});
    let spread = prop_oneof![
        Just(json!([])),
        (1..3, 0..3).prop_map(move |(min, more)| json!([by("cluster", min, min + more)])),
        (1..3, 1..5).prop_map(move |(regions, clusters)| {
            json!([by("region", regions, 3), by("cluster", clusters, 4)])
        }),
    ];
    let replicas = prop_oneof![4 => 1..60, 1 => 1..=i32::MAX];
    let previous = prop::collection::btree_map("m[0-9]", 0..20, 0..4);
    (strategy, spread, replicas, previous, "[a-f]{4}").prop_map(
        |(strategy, spread, replicas, previous, uid)| {
            let placement = json!({"replicaScheduling": strategy, "spreadConstraints": spread});
            let mut spec = deployment(replicas, &placement);
            spec.resource.uid = Some(uid);
            spec.clusters = (previous.into_iter())
                .map(|(name, replicas)| TargetCluster {
                    name,
                    replicas,
                    ..TargetCluster::default()
                })
                .collect();
            spec
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        max_global_rejects: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn shares_sum_to_the_total(spec in binding(divided()), clusters in fleet()) {
        let outcome = schedule(&spec, &clusters).outcome;
        prop_assume!(outcome.is_ok());
        prop_assert_eq!(Some(outcome?.iter().map(|target| target.replicas).sum()), spec.replicas);
    }

    #[test]
    fn cluster_order_is_irrelevant(
        mut spec in binding(any_strategy()),
        (clusters, shuffled) in fleet().prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
    ) {
        let decision = schedule(&spec, &clusters);
        spec.clusters.reverse();
        prop_assert_eq!(schedule(&spec, &shuffled), decision);
    }

    #[test]
    fn a_second_pass_changes_nothing(mut spec in binding(any_strategy()), clusters in fleet()) {
        prop_assume!(!may_drop_a_region(&spec));
        let outcome = schedule(&spec, &clusters).outcome;
        prop_assume!(outcome.is_ok());
        spec.clusters = outcome?;
        prop_assert_eq!(&schedule(&spec, &clusters).outcome?, &spec.clusters);
    }
}

/// Whether more clusters are required than regions, which is the case of the test below.
fn may_drop_a_region(spec: &ResourceBindingSpec) -> bool {
    let constraints = &spec.placement.as_ref().unwrap().spread_constraints;
    matches!(&constraints[..], [regions, clusters] if clusters.min_groups > regions.min_groups)
}

/// The placement rules themselves allow this: being placed adds to a region's weight, and the
/// heaviest region is used alone once it holds enough clusters.
#[test]
fn a_second_pass_may_drop_a_region_that_the_minimums_do_not_need() {
    let constraints = json!([
        {"spreadByField": "region", "minGroups": 1, "maxGroups": 2},
        {"spreadByField": "cluster", "minGroups": 3, "maxGroups": 4},
    ]);
    let mut spec = deployment(5, &json!({"spreadConstraints": constraints}));
    let clusters = [
        cluster("ap1", "ap", 0),
        cluster("ap2", "ap", 0),
        cluster("ap3", "ap", 0),
        cluster("us1", "us", 9),
        cluster("us2", "us", 9),
    ];
    let first = schedule(&spec, &clusters);
    spec.clusters = first.outcome.clone().unwrap();
    assert_eq!(names(first), ["ap1", "ap2", "us1", "us2"]);
    assert_eq!(names(schedule(&spec, &clusters)), ["ap1", "ap2", "ap3"]);
}

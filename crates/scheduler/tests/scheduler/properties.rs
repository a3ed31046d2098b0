use flotilla_api::cluster::Cluster;
use flotilla_api::policy::ReplicaBounds;
use flotilla_api::work::{ResourceBinding, TargetCluster};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{cluster, deployment, names, schedule, schedule_within};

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

/// The text of the annotation. Half of the time it bounds nothing.
fn bounds() -> impl Strategy<Value = String> {
    let entry =
        (0..3, prop::option::of(3..20)).prop_map(|(min, max)| json!({"min": min, "max": max}));
    let entries = prop::collection::btree_map(r"m[0-3]|\*", entry, 1..4);
    prop_oneof![Just("{}".to_owned()), entries.prop_map(|entries| json!(entries).to_string())]
}

fn static_weights() -> impl Strategy<Value = Value> {
    prop::collection::vec(prop_oneof![4 => 1..10_i64, 1 => 1..i64::MAX], 0..6).prop_map(|weights| {
        let rules = (weights.iter().enumerate())
            .map(|(i, weight)| json!({"targetCluster": {"clusterNames": [format!("m{i}")]}, "weight": weight}));
        json!({"weightPreference": {"staticWeightList": rules.collect::<Value>()}})
    })
}

fn bindings(strategy: impl Strategy<Value = Value>) -> impl Strategy<Value = ResourceBinding> {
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
            let mut binding = deployment(replicas, &placement);
            binding.spec.resource.uid = Some(uid);
            binding.spec.clusters = (previous.into_iter())
                .map(|(name, replicas)| TargetCluster {
                    name,
                    replicas,
                    ..TargetCluster::default()
                })
                .collect();
            binding
        },
    )
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(2000))]

    #[test]
    fn shares_sum_to_the_total_within_their_bounds(
        binding in bindings(divided()), clusters in fleet(), bounds in bounds(),
    ) {
        let outcome = schedule_within(&bounds, &binding, &clusters).outcome;
        prop_assume!(outcome.is_ok());
        let (targets, bounds) = (outcome?, bounds.parse::<ReplicaBounds>()?);
        prop_assert_eq!(Some(targets.iter().map(|one| one.replicas).sum()), binding.spec.replicas);
        for target in targets {
            let (min, max) = bounds.of(&target.name);
            prop_assert!((min..=max).contains(&target.replicas.unsigned_abs()));
        }
    }

    #[test]
    fn static_shares_never_fall_on_scale_up(
        weights in static_weights(), clusters in fleet(), bounds in bounds(),
        replicas in prop_oneof![4 => 1..60, 1 => 1..i32::MAX - 9], added in 1..9,
    ) {
        let placement = json!({"replicaScheduling": weights});
        let place = |replicas| schedule_within(&bounds, &deployment(replicas, &placement), &clusters);
        let (Ok(before), Ok(after)) = (place(replicas).outcome, place(replicas + added).outcome) else {
            return Err(TestCaseError::reject("out of bounds"));
        };
        for old in before {
            prop_assert!(after.iter().any(|new| new.name == old.name && new.replicas >= old.replicas));
        }
    }

    #[test]
    fn cluster_order_is_irrelevant(
        mut binding in bindings(any_strategy()),
        (clusters, shuffled) in fleet().prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle())),
    ) {
        let decision = schedule(&binding, &clusters);
        binding.spec.clusters.reverse();
        prop_assert_eq!(schedule(&binding, &shuffled), decision);
    }

    #[test]
    fn a_second_pass_changes_nothing(mut binding in bindings(any_strategy()), clusters in fleet(), bounds in bounds()) {
        prop_assume!(!may_drop_a_region(&binding));
        // A selected cluster that gets nothing may give way to one with a minimum. The planner's
        // own second pass covers that.
        prop_assume!(bounds == "{}" || binding.spec.placement.as_ref().unwrap().spread_constraints.is_empty());
        let outcome = schedule_within(&bounds, &binding, &clusters).outcome;
        prop_assume!(outcome.is_ok());
        binding.spec.clusters = outcome?;
        prop_assert_eq!(&schedule_within(&bounds, &binding, &clusters).outcome?, &binding.spec.clusters);
    }
}

/// Whether more clusters are required than regions, which is the case of the test below.
fn may_drop_a_region(binding: &ResourceBinding) -> bool {
    let constraints = &binding.spec.placement.as_ref().unwrap().spread_constraints;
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
    let mut binding = deployment(5, &json!({"spreadConstraints": constraints}));
    let clusters = [
        cluster("ap1", "ap", 0),
        cluster("ap2", "ap", 0),
        cluster("ap3", "ap", 0),
        cluster("us1", "us", 9),
        cluster("us2", "us", 9),
    ];
    let first = schedule(&binding, &clusters);
    binding.spec.clusters = first.outcome.clone().unwrap();
    assert_eq!(names(first), ["ap1", "ap2", "us1", "us2"]);
    assert_eq!(names(schedule(&binding, &clusters)), ["ap1", "ap2", "ap3"]);
}

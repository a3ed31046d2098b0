use flotilla_api::{capacity::WorkloadId, keys, work::ResourceBinding};
use flotilla_scheduler::{Eviction, Preemption, Request, Scheduler};
use proptest::prelude::*;
use serde_json::{Value, from_value, json};

use crate::{Fleet, placed, sized};

/// A name, a priority, the CPUs of its one pod, and that pod's node.
type Tenant<'a> = (&'a str, i32, u32, usize);

fn ranked(name: &str, priority: i32, cpus: u32) -> ResourceBinding {
    let mut binding = sized(name, 1, cpus);
    binding.spec.schedule_priority = from_value(json!({"priority": priority})).unwrap();
    binding
}

/// One cluster whose nodes are full of these tenants.
fn full_of(tenants: &[Tenant<'_>]) -> Fleet {
    let bindings: Vec<_> = (tenants.iter())
        .map(|&(name, priority, cpus, _)| placed(ranked(name, priority, cpus), &[("a", 1)]))
        .collect();
    let node = |node| {
        let here: Vec<_> = (0..tenants.len()).filter(|&at| tenants[at].3 == node).collect();
        json!({"count": 1, "free": {"pods": 99}, "tenants": here})
    };
    let workloads = bindings.iter().zip(tenants).map(|(one, tenant)| {
        json!({"id": WorkloadId::of(&one.spec.resource), "pods": 1, "requests": {"cpu": tenant.2 * 1000}})
    });
    let report = json!({"pools": [{"shapes": (0..3).map(node).collect::<Value>()}], "workloads": workloads.collect::<Value>()});
    let mut fleet = Fleet::reporting(&[("a", report)]);
    for binding in &bindings {
        fleet.store(binding);
    }
    fleet
}

fn preempt(fleet: &Fleet, binding: &ResourceBinding) -> Option<Preemption> {
    let request = Request::new(binding, &fleet.ledger);
    Scheduler::default().preempt(&request, &Vec::from_iter(&fleet.clusters), |name| name.is_none())
}

/// The sorted victims of a pod of priority 5 that needs `cpus`.
fn victims(fleet: &Fleet, cpus: u32) -> Vec<String> {
    let evictions = preempt(fleet, &ranked("urgent", 5, cpus)).map(|found| found.evictions);
    let name = |one: &Eviction| fleet.ledger.template(one.victim).unwrap().name.clone();
    let mut names: Vec<_> = evictions.iter().flatten().map(name).collect();
    names.sort();
    names
}

#[test]
fn the_lowest_go_first_and_then_the_fewest() {
    let fleet =
        full_of(&[("low1", 1, 2, 0), ("low2", 1, 2, 0), ("big", 2, 8, 1), ("mid", 2, 5, 2)]);
    assert_eq!(victims(&fleet, 4), ["low1", "low2"]);
    assert_eq!(victims(&fleet, 5), ["mid"], "the smallest that is enough");
    assert_eq!(victims(&fleet, 6), ["big"]);
}

#[test]
fn nobody_goes_when_it_would_not_help() {
    let scattered = full_of(&[("x", 1, 2, 0), ("y", 1, 2, 1), ("z", 1, 2, 2)]);
    assert_eq!(
        victims(&scattered, 3),
        [""; 0],
        "six CPUs would be free, but no node would have three"
    );
    assert_eq!(victims(&full_of(&[("equal", 5, 4, 0), ("higher", 6, 4, 1)]), 1), [""; 0]);
}

#[test]
fn a_victim_frees_what_its_pods_request_and_not_what_its_template_does() {
    let mut fleet = full_of(&[("growing", 1, 1, 0)]);
    fleet.store(&placed(ranked("growing", 1, 8), &[("a", 1)]));
    assert_eq!(victims(&fleet, 2), [""; 0]);
}

#[test]
fn one_useful_victim_is_found_among_thousands_that_are_not() {
    let names: Vec<_> = (0..2100).map(|index| format!("idle{index}")).collect();
    let idle = names.iter().map(|name| (name.as_str(), 0, 0, 0));
    assert_eq!(victims(&full_of(&idle.chain([("big", 1, 4, 1)]).collect::<Vec<_>>()), 4), ["big"]);
}

#[test]
fn a_job_that_is_divided_over_several_clusters_is_no_victim() {
    for (shares, is_victim) in [(&[("a", 1)][..], true), (&[("a", 1), ("b", 1)], false)] {
        let mut fleet = Fleet::reporting(&[("a", crate::nodes(1, 2))]);
        let mut job = placed(ranked("job", 1, 2), shares);
        (job.spec.resource.api_version, job.spec.resource.kind) = ("batch/v1".into(), "Job".into());
        fleet.store(&job);
        assert_eq!(victims(&fleet, 2) == ["job"], is_victim);
    }
}

#[test]
fn a_workload_whose_pods_would_stay_is_no_victim() {
    let exemptions: [fn(&mut ResourceBinding); 4] = [
        |binding| binding.spec.preserve_resources_on_deletion = Some(true),
        |binding| binding.spec.suspension.get_or_insert_default().scheduling = Some(true),
        |binding| binding.spec.scheduler_name = Some("theirs".into()),
        |binding| binding.metadata.labels = None,
    ];
    for exempt in exemptions {
        let mut fleet = full_of(&[("low", 1, 2, 0)]);
        assert_eq!(victims(&fleet, 2), ["low"]);
        let mut low = placed(ranked("low", 1, 2), &[("a", 1)]);
        exempt(&mut low);
        fleet.store(&low);
        assert_eq!(victims(&fleet, 2), [""; 0]);
    }
}

#[test]
fn a_promise_holds_the_room_and_only_a_stored_binding_evicts() {
    let mut fleet = full_of(&[("x", 1, 2, 0), ("y", 1, 2, 1)]);
    let mut first = placed(ranked("first", 5, 2), &[("a", 1)]);
    let evictions = preempt(&fleet, &ranked("first", 5, 2)).unwrap().evictions;
    first.metadata.annotations =
        from_value(json!({keys::PREEMPTING_ANNOTATION: Eviction::annotation(&evictions)})).unwrap();
    let victim = evictions[0].victim;

    fleet.ledger.promise(&first);
    assert_eq!(fleet.ledger.preemptor(victim, "a"), None);
    assert_ne!(preempt(&fleet, &ranked("second", 5, 2)).unwrap().evictions, evictions);
    let stored = fleet.ledger.set_binding(&first.spec.resource, Some(&first));
    assert_eq!(stored.concerns.iter().map(WorkloadId::of).collect::<Vec<_>>(), [victim]);
    assert_eq!(fleet.ledger.preemptor(victim, "a").unwrap().name, "first");
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(300))]

    #[test]
    fn the_victims_are_the_best_of_all_sets(
        sizes in prop::collection::vec((0..7_i32, 1..5_u32, 0..3_usize), 1..8),
        cpus in 1..9_u32,
    ) {
        let names = ["t0", "t1", "t2", "t3", "t4", "t5", "t6"];
        let tenants: Vec<Tenant<'_>> =
            (names.into_iter().zip(sizes)).map(|(name, (rank, cpus, node))| (name, rank, cpus, node)).collect();
        let cost = |set: Vec<&Tenant<'_>>| {
            let freed = |node| set.iter().filter(|one| one.3 == node).map(|one| one.2).sum::<u32>();
            let highest = set.iter().map(|one| one.1).max()?;
            (highest < 5 && (0..3).any(|node| freed(node) >= cpus)).then_some((highest, set.len()))
        };
        let subset = |mask: u32| tenants.iter().enumerate().filter(move |(at, _)| mask >> at & 1 == 1);
        let best = (0..1 << tenants.len()).filter_map(|mask| cost(subset(mask).map(|(_, one)| one).collect())).min();

        let chosen = victims(&full_of(&tenants), cpus);
        prop_assert_eq!(chosen.is_empty(), best.is_none());
        prop_assert_eq!(cost(tenants.iter().filter(|one| chosen.iter().any(|name| name == one.0)).collect()), best);
    }
}

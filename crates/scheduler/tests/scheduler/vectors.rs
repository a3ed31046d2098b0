use flotilla_api::cluster::Cluster;
use flotilla_api::work::ResourceBinding;
use flotilla_scheduler::{Ledger, Request, Scheduler};
use flotilla_vectors::Case;
use serde_json::{Value, json};

use crate::{cluster, deployment, names, schedule};

fn run(case: &Case) -> Value {
    let clusters: Option<Vec<Cluster>> = case.input("clusters");
    let binding = ResourceBinding {
        spec: case.input("spec"),
        status: case.input("status"),
        ..ResourceBinding::default()
    };
    let clusters: Vec<_> = clusters.iter().flatten().collect();
    let ledger = Ledger::of(clusters.iter().copied());
    let request = Request {
        keep_empty: case.input["enableEmptyWorkloadPropagation"] == true,
        ..Request::new(&binding, &ledger)
    };
    match Scheduler::default().schedule(&request, &clusters).outcome {
        Ok(targets) => {
            let targets = (targets.iter())
                .map(|target| json!({"name": target.name, "replicas": target.replicas}));
            json!({"clusters": targets.collect::<Value>()})
        }
        Err(failure) => json!({"unschedulable": failure.reason()}),
    }
}

#[test]
fn placements_match() {
    flotilla_vectors::check("placement.jsonl", run);
}

#[test]
fn advanced_placements_match() {
    flotilla_vectors::check("placement_advanced.jsonl", run);
}

fn three_regions() -> [Cluster; 3] {
    [cluster("a", "eu", 9), cluster("b", "us", 9), cluster("c", "ap", 9)]
}

#[test]
fn suspect_unset_max_groups_is_no_limit() {
    let by_cluster = json!({"spreadByField": "cluster", "minGroups": 1});
    let spec = deployment(2, &json!({"spreadConstraints": [by_cluster]}));
    assert_eq!(names(schedule(&spec, &three_regions())), ["a", "b", "c"]);

    let by_region = json!({"spreadByField": "region", "minGroups": 3});
    let spec = deployment(2, &json!({"spreadConstraints": [by_region, by_cluster]}));
    assert_eq!(names(schedule(&spec, &three_regions())), ["a", "b", "c"]);
}

#[test]
fn suspect_region_spread_never_exceeds_the_cluster_max_groups() {
    let constraints = json!([
        {"spreadByField": "region", "minGroups": 2, "maxGroups": 3},
        {"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1},
    ]);
    let spec = deployment(2, &json!({"spreadConstraints": constraints}));
    let failure = schedule(&spec, &three_regions()).outcome.unwrap_err();
    assert_eq!(
        failure.to_string(),
        "the spread constraints cannot be met: minGroups needs 2 clusters, but maxGroups allows 1; \
         change either"
    );
}

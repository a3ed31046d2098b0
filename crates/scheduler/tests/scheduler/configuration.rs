use flotilla_scheduler::{Answer, Extender, Ledger, Registry, Request, Schedulers, Verdict};
use serde_json::{Value, from_value, json};

use crate::{cluster, deployment, shares};

fn configure(profiles: &Value) -> Result<Schedulers, String> {
    let file = json!({"apiVersion": "flotilla.dev/v1alpha1", "kind": "SchedulerConfiguration", "profiles": profiles});
    Schedulers::configure(&file, &Registry::default()).map_err(|error| error.to_string())
}

#[test]
fn a_profile_runs_the_plugins_that_it_lists() {
    let schedulers = configure(&json!([
        {"schedulerName": "lax", "filters": ["NoOp"], "scores": [{"name": "ClusterLocality", "weight": 3}, {"name": "*"}]},
        {"schedulerName": "usual", "filters": ["NoOp", "*"], "scores": []},
    ]))
    .unwrap();
    let binding = deployment(1, &json!({"clusterAffinity": {"clusterNames": ["a"]}}));
    let binding = crate::placed(binding, &[("a", 1)]);
    let mut clusters = [cluster("a", "eu", 0), cluster("b", "eu", 0), cluster("leaving", "eu", 0)];
    clusters[2].metadata.deletion_timestamp = from_value(json!("2026-01-01T00:00:00Z")).unwrap();
    let run = |name| {
        let ledger = Ledger::of(&clusters);
        let scheduler = schedulers.get(name)?;
        let decision =
            scheduler.schedule(&Request::new(&binding, &ledger), &Vec::from_iter(&clusters));
        let Verdict::Feasible { score, .. } = decision.clusters[0].verdict else { unreachable!() };
        Some((shares(&decision), score))
    };
    assert_eq!(run(Some("lax")), Some(("a=1 b=1".into(), 300)));
    assert_eq!(run(Some("usual")), Some(("a=1".into(), 0)));
    assert_eq!(run(None), Some(("a=1".into(), 100)));
    assert_eq!(run(Some("theirs")), None);
}

#[test]
fn each_fault_is_named_with_its_field() {
    let extender = |field: &str, value: Value| {
        let mut extender = json!({"name": "x", "url": "http://127.0.0.1"});
        extender[field] = value;
        json!([{"extenders": [extender]}])
    };
    for (profiles, expected) in [
        (
            json!([{"filters": ["*", "Noop"]}]),
            r#"profiles[0].filters[1]: no filter plugin is named "Noop"; there are APIEnablement,"#,
        ),
        (json!([{"scores": [{"name": "NoOp"}]}]), "profiles[0].scores[0].name: no score plugin"),
        (json!([{"scores": ["LeastAllocated"]}]), "profiles[0].scores[0]: invalid type"),
        (json!([{"filter": []}]), "profiles[0].filter: unknown field"),
        (json!([{}, {"schedulerName": ""}]), "profiles[1]: an earlier profile is named"),
        (extender("url", json!("ftp://127.0.0.1")), "profiles[0].extenders[0].url: must be"),
        (extender("timeout", json!("1h")), "profiles[0].extenders[0].timeout: must be"),
        (extender("weight", json!(101)), "profiles[0].extenders[0].weight: must be at most 100"),
    ] {
        let fault = configure(&profiles).unwrap_err();
        assert!(fault.starts_with(expected), "{fault}");
    }
}

#[test]
fn extenders_filter_and_score_and_only_an_ignorable_one_may_fail() {
    let url = "http://127.0.0.1";
    let extenders = json!([{"name": "cost", "url": url, "weight": 2}, {"name": "hint", "url": url, "ignorable": true}]);
    let schedulers = configure(&json!([{"extenders": extenders}])).unwrap();
    let one = json!({"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]});
    let clusters = [&cluster("a", "eu", 9), &cluster("b", "eu", 5), &cluster("c", "eu", 1)];
    let (binding, ledger) = (deployment(1, &one), Ledger::of(clusters));
    let decide = |answers: &[Answer]| {
        let request = Request { answers, ..Request::new(&binding, &ledger) };
        schedulers.get(None).unwrap().schedule(&request, &clusters)
    };
    let opinion = |opinion: Value| Ok(from_value(opinion).unwrap());
    let cost = opinion(json!({"rejected": {"a": "too dear"}, "scores": {"c": 30}}));

    let decision = decide(&[cost.clone(), opinion(json!({"rejected": null, "scores": {"b": 59}}))]);
    assert_eq!(shares(&decision), "c=1");
    assert!(
        matches!(&decision.clusters[0].verdict, Verdict::Rejected { plugin, .. } if plugin == "cost")
    );
    assert_eq!(shares(&decide(&[cost.clone(), Err("down".into())])), "c=1");
    assert_eq!(shares(&decide(&[Err("down".into()), cost])), "ExtenderFailed");
}

#[test]
fn a_question_names_the_allowed_clusters_and_no_placement() {
    let binding = deployment(2, &json!({"clusterAffinity": {"exclude": ["b"]}}));
    let clusters = [&cluster("a", "eu", 9), &cluster("b", "eu", 9)];
    let question = Extender::question(&binding, &clusters);
    let only = json!([{"name": "a", "labels": {}, "provider": null, "region": "eu", "zones": []}]);
    assert_eq!((&question["clusters"], &question["workload"]["replicas"]), (&only, &json!(2)));
    assert_eq!(Extender::question(&crate::placed(binding, &[("a", 2)]), &clusters), question);
}

use flotilla_api::cluster::Cluster;
use flotilla_api::work::ResourceBindingStatus;
use flotilla_scheduler::{
    Context, Ledger, Profile, Rejection, Request, Scheduler, ScorePlugin, Verdict,
};
use serde_json::{from_value, json};

use crate::{cluster, deployment, names, schedule};

fn tainted(name: &str, key: &str) -> Cluster {
    let mut cluster = cluster(name, "eu", 9);
    cluster.spec.taints = from_value(json!([{"key": key, "effect": "NoSchedule"}])).unwrap();
    cluster
}

#[test]
fn every_cluster_gets_a_verdict() {
    let placement = json!({
        "clusterAffinity": {"exclude": ["b"]},
        "replicaScheduling": {"replicaDivisionPreference": "Aggregated"},
    });
    let clusters = [cluster("c", "eu", 9), cluster("b", "eu", 9), cluster("a", "eu", 2)];
    let decision = schedule(&deployment(4, &placement), &clusters);
    let verdicts: Vec<_> = decision.clusters.into_iter().map(|c| c.verdict).collect();

    let feasible = |room, share| Verdict::Feasible { score: 0, room, share };
    let excluded = Verdict::Rejected {
        plugin: "ClusterAffinity".into(),
        rejection: Rejection::new("listed in exclude", "widen the policy's cluster affinity"),
    };
    assert_eq!(verdicts, [feasible(2, None), excluded, feasible(9, Some(4))]);
}

#[test]
fn no_fit_names_clusters_causes_and_remedies() {
    let spec = deployment(1, &json!({"clusterAffinity": {"clusterNames": ["c"]}}));
    let clusters = [tainted("a", "gpu"), cluster("b", "eu", 9), tainted("c", "gpu")];
    assert_eq!(
        schedule(&spec, &clusters).outcome.unwrap_err().to_string(),
        "no cluster fits: a, b: not listed in clusterNames (widen the policy's cluster affinity); \
         c: tainted gpu:NoSchedule (clear the taint or add it to clusterTolerations)"
    );
}

#[test]
fn a_message_stays_short_in_a_large_fleet() {
    let clusters: Vec<_> = (0..1000)
        .map(|i| tainted(&format!("m{i}"), &format!("{}{}", i % 50, "é".repeat(500))))
        .collect();
    let failure = schedule(&deployment(1, &json!({})), &clusters).outcome;
    let message = failure.unwrap_err().to_string();
    assert!(message.len() < 1500 && message.ends_with("other causes: 45"), "{message}");
}

#[test]
fn a_message_does_not_follow_capacity() {
    let packed = json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}});
    for (a, b) in [(1, 5), (6, 2)] {
        let clusters = [cluster("a", "eu", a), cluster("b", "eu", b)];
        let failure = schedule(&deployment(50, &packed), &clusters).outcome;
        assert_eq!(
            failure.unwrap_err().to_string(),
            "not enough room for 50 replicas on a, b; add capacity, allow more clusters, or lower \
             the replicas or their requests"
        );
    }
}

#[test]
fn the_requested_term_overrides_the_observed_one() {
    let terms = json!([
        {"affinityName": "primary", "clusterNames": ["a"]},
        {"affinityName": "backup", "clusterNames": ["b"]},
    ]);
    let mut binding = deployment(1, &json!({"clusterAffinities": terms}));
    binding.status = Some(ResourceBindingStatus {
        scheduler_observing_affinity_name: Some("primary".to_owned()),
        ..ResourceBindingStatus::default()
    });
    let clusters = [&cluster("a", "eu", 9), &cluster("b", "eu", 9)];
    let ledger = Ledger::of(clusters);
    let request = Request { affinity_term: Some("backup"), ..Request::new(&binding, &ledger) };
    assert_eq!(names(Scheduler::default().schedule(&request, &clusters)), ["b"]);
}

#[test]
fn a_profile_s_scorer_outranks_room() {
    #[derive(Debug)]
    struct PreferEurope;

    impl ScorePlugin for PreferEurope {
        fn name(&self) -> &'static str {
            "PreferEurope"
        }

        fn score(&self, _: &Context<'_>, cluster: &Cluster) -> u8 {
            (cluster.spec.region.as_deref() == Some("eu")).into()
        }
    }

    let one = json!({"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 1}]});
    let spec = deployment(1, &one);
    let clusters = [&cluster("roomy", "us", 90), &cluster("small", "eu", 9)];
    let ledger = Ledger::of(clusters);
    let place =
        |profile| names(Scheduler::new(profile).schedule(&Request::new(&spec, &ledger), &clusters));
    assert_eq!(place(Profile::default()), ["roomy"]);
    assert_eq!(place(Profile::default().with_scorer(PreferEurope, 1)), ["small"]);
}

use flotilla_api::cluster::Cluster;
use serde_json::{Value, from_value, json};

use crate::{Fleet, cluster, deployment, names, nodes, schedule};

fn in_rack(name: &str, rack: &str, pods: u32) -> Cluster {
    let mut cluster = cluster(name, "eu", pods);
    cluster.metadata.labels = from_value(json!({"rack": rack})).unwrap();
    cluster
}

#[test]
fn spreading_by_label_takes_the_best_cluster_of_each_value() {
    let clusters = [
        in_rack("a1", "a", 50),
        in_rack("a2", "a", 90),
        in_rack("b1", "b", 9),
        cluster("unlabelled", "eu", 99),
    ];
    let spread = |racks: u32, limit: Value| {
        let constraints = json!([
            {"spreadByLabel": "rack", "minGroups": racks},
            {"spreadByField": "cluster", "maxGroups": limit},
        ]);
        schedule(&deployment(1, &json!({"spreadConstraints": constraints})), &clusters)
    };
    assert_eq!(names(spread(2, json!(2))), ["a2", "b1"]);
    assert_eq!(names(spread(2, json!(null))), ["a1", "a2", "b1"]);
    let failure = spread(3, json!(null)).outcome.unwrap_err().to_string();
    assert!(failure.contains("3 values of rack are needed and only a, b can be used"), "{failure}");
}

#[test]
fn workloads_of_a_group_stay_together_or_apart_within_their_namespace() {
    let member = |name: &str, namespace: &str, groups: Value, allowed: &[&str]| {
        let mut binding = deployment(1, &json!({"clusterAffinity": {"clusterNames": allowed}}));
        binding.spec.resource.name = name.to_owned();
        binding.metadata.namespace = Some(namespace.to_owned());
        binding.spec.workload_affinity_groups = from_value(groups).unwrap();
        binding
    };
    let (together, apart) =
        (json!({"affinityGroup": "app=x"}), json!({"antiAffinityGroup": "app=x"}));
    let mut fleet = Fleet::reporting(&[("a", nodes(1, 1)), ("b", nodes(1, 1))]);
    assert_eq!(fleet.place(member("first", "n", together.clone(), &["b"])), "b=1");
    assert_eq!(fleet.place(member("second", "n", together.clone(), &[])), "b=1");
    assert_eq!(fleet.place(member("stranger", "other", together, &[])), "a=1 b=1");

    let left = member("left", "n", apart.clone(), &["a"]);
    assert_eq!(fleet.place(left.clone()), "a=1");
    assert_eq!(fleet.place(member("right", "n", apart.clone(), &[])), "b=1");
    assert_eq!(fleet.place(member("third", "n", apart.clone(), &[])), "NoClusterFit");

    fleet.store(&member("third", "n", apart, &[]));
    let removal = fleet.ledger.set_binding(&left.spec.resource, None);
    assert!(removal.concerns.iter().any(|template| template.name == "third"));
}

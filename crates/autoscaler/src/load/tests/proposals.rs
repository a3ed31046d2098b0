//! The count that a load calls for.

use super::*;

fn decide(clusters: &[Cluster]) -> i32 {
    Bench::new(clusters.iter().map(|(share, _)| share).sum()).pass(clusters)
}

fn with_total((share, mut answer): Cluster, total: i64) -> Cluster {
    answer.as_mut().unwrap().metrics =
        vec![Ok(Figures { total: total * 1000, ..Figures::default() })];
    (share, answer)
}

fn counter(kind: &str, target: &Value) -> Value {
    let object = json!({"kind": "Service", "name": "web"});
    let source = json!({"metric": {"name": "jobs"}, "describedObject": object, "target": target});
    json!({"type": kind, kind.to_lowercase(): source})
}

#[test]
fn the_count_follows_the_load_on_all_clusters() {
    assert_eq!(decide(&[using(&[150, 130]), using(&[20, 100])]), 8);
    assert_eq!(decide(&[using(&[10, 20]), using(&[20, 10])]), 2);
    assert_eq!(decide(&[using(&[90, 90]), using(&[10, 10])]), 4);
}

#[test]
fn a_load_within_the_tolerance_changes_nothing() {
    let at = |percent| decide(&[using(&[percent; 20])]);
    assert_eq!([at(44), at(45), at(55), at(56)], [18, 20, 20, 23]);
    let mut exact = Bench::new(20);
    let up = exact.autoscaler.spec.behavior.as_mut().unwrap().scale_up.as_mut().unwrap();
    up.tolerance = from_value(json!("0.01")).unwrap();
    assert_eq!(exact.pass(&[using(&[46; 20])]), 20);
    assert_eq!(exact.pass(&[using(&[51; 20])]), 21);
}

#[test]
fn a_duplicated_workload_gets_the_count_of_one_cluster() {
    let mut bench = Bench { is_duplicated: true, ..Bench::new(2) };
    assert_eq!(bench.pass(&[using(&[100, 100]), using(&[50, 50]), using(&[75, 75])]), 3);
}

#[test]
fn an_increase_that_is_not_placed_does_not_feed_on_itself() {
    let mut bench = Bench::new(2);
    assert_eq!([(); 3].map(|()| bench.pass(&[using(&[100, 100])])), [4, 4, 4]);
}

#[test]
fn pods_without_a_figure_argue_against_either_change() {
    assert_eq!(decide(&[running(&[ready(200), ready(200), ready(None), ready(None)])]), 8);
    assert_eq!(decide(&[running(&[ready(70), ready(70), ready(None), ready(None)])]), 4);
    assert_eq!(decide(&[running(&[ready(0), ready(0), ready(0), ready(None)])]), 2);
    assert_eq!(decide(&[running(&[ready(20), ready(20), ready(None), ready(None)])]), 4);
}

#[test]
fn the_cpu_of_a_pod_that_is_starting_is_no_load() {
    let beside = |pod: Value| decide(&[running(&[ready(50), (pod, Some(950))])]);
    let mut pending = pod(900, "True", 890);
    pending["status"]["phase"] = "Pending".into();
    for starting in [pending, pod(60, "False", 60), pod(60, "True", 5), pod(900, "False", 890)] {
        assert_eq!(beside(starting), 2);
    }
    // One that was ready before may be failing under its load.
    assert_eq!([beside(pod(60, "True", 20)), beside(pod(900, "False", 10))], [20, 20]);
}

#[test]
fn pods_that_have_ended_do_not_count() {
    let (mut failed, mut deleted) = (ready(900), ready(900));
    failed.0["status"]["phase"] = "Failed".into();
    deleted.0["metadata"] = json!({"deletionTimestamp": Time(START)});
    assert_eq!(decide(&[(2, running(&[ready(50), ready(50), failed, deleted]).1)]), 2);
}

#[test]
fn requests_are_those_of_the_lasting_containers_or_of_the_pod() {
    let with = |field: &str, value: Value| {
        let mut one = ready(400);
        one.0["spec"][field] = value;
        [running(&[one])]
    };
    let requests = json!({"requests": {"cpu": "300m"}});
    let init = |policy| json!([{"name": "side", "restartPolicy": policy, "resources": requests}]);
    assert_eq!(decide(&with("initContainers", init(None))), 8);
    assert_eq!(decide(&with("initContainers", init(Some("Always")))), 2);
    assert_eq!(decide(&with("resources", requests.clone())), 3);

    let mut one_container = cpu()["resource"].take();
    one_container["container"] = "app".into();
    let metric = json!({"type": "ContainerResource", "containerResource": one_container});
    assert_eq!(
        Bench::new(1).measuring(&[metric]).pass(&with("initContainers", init(Some("Always")))),
        8
    );

    let mut bench = Bench::new(1);
    assert_eq!(bench.pass(&with("containers", json!([{"name": "app"}]))), 1);
    assert!(bench.conditions("message")[1].as_str().unwrap().contains("requests cpu"));
}

#[test]
fn a_silent_cluster_never_causes_a_scale_down() {
    let mut bench = Bench::new(6);
    assert_eq!(bench.pass(&[using(&[0, 0, 0]), silent(3)]), 6);
    assert_eq!(bench.conditions("reason")[2], "SilentCluster");
    assert!(bench.conditions("message")[1].as_str().unwrap().contains("m1: it is not ready"));
    assert_eq!(bench.pass(&[using(&[0; 5]), running(&[ready(None)])]), 6);
    assert_eq!(bench.pass(&[using(&[0; 6]), silent(0)]), 6);
    assert_eq!(bench.pass(&[silent(3), silent(3)]), 6);
    assert_eq!(bench.conditions("reason")[1], "FailedGetResourceMetric");
    assert_eq!(bench.pass(&[using(&[0, 0, 0]), using(&[0, 0, 0])]), 1);
}

#[test]
fn the_clusters_that_answer_stand_for_a_silent_one_when_scaling_up() {
    assert_eq!(decide(&[using(&[100, 100]), silent(4)]), 12);
}

#[test]
fn the_load_of_a_copy_that_is_leaving_still_counts() {
    assert_eq!(decide(&[using(&[25, 25]), (0, using(&[25, 25]).1)]), 2);
}

#[test]
fn an_objects_metric_is_summed_and_an_external_one_is_not() {
    let clusters = [with_total(using(&[0, 0]), 30), with_total(using(&[0, 0]), 50)];
    let decide =
        |kind, target: Value| Bench::new(4).measuring(&[counter(kind, &target)]).pass(&clusters);
    let each = json!({"type": "AverageValue", "averageValue": "10"});
    let in_all = json!({"type": "Value", "value": "20"});
    assert_eq!([decide("Object", each.clone()), decide("Object", in_all.clone())], [8, 16]);
    assert_eq!([decide("External", each.clone()), decide("External", in_all)], [5, 10]);

    let mut bench = Bench::new(4).measuring(&[counter("External", &each)]);
    assert_eq!(bench.pass(&[clusters[1].clone(), silent(2)]), 5);
    assert_eq!(
        bench.status()["currentMetrics"][0]["external"]["current"]["averageValue"],
        "12500m"
    );
}

#[test]
fn a_total_says_nothing_while_no_pod_is_ready() {
    let metric = counter("External", &json!({"type": "Value", "value": "20"}));
    let empty = (4, with_total(using(&[]), 1).1);
    assert_eq!(Bench::new(4).measuring(&[metric]).pass(&[empty]), 4);
}

#[test]
fn the_highest_metric_wins_and_one_that_fails_allows_only_an_increase() {
    let per_pod = counter("Pods", &json!({"type": "AverageValue", "averageValue": "20m"}));
    let both = |usages: &[i64], second: Result<(), &str>| {
        let (share, mut answer) = using(usages);
        let metrics = &mut answer.as_mut().unwrap().metrics;
        metrics.push(second.map_err(str::to_owned).and(metrics[0].clone()));
        let mut bench = Bench::new(share).measuring(&[cpu(), per_pod.clone()]);
        (bench.pass(&[(share, answer)]), bench.conditions("reason")[1].take())
    };
    assert_eq!(both(&[40, 40], Ok(())), (4, json!("ValidMetricFound")));
    assert_eq!(both(&[75, 75], Err("absent")), (3, json!("ValidMetricFound")));
    assert_eq!(both(&[0, 0], Err("absent")), (2, json!("FailedGetPodsMetric")));
}

#[test]
fn extreme_figures_stay_within_the_bounds() {
    assert_eq!(decide(&[using(&[i64::MAX; 3])]), 100);
    assert_eq!(decide(&[using(&[i64::MIN; 3])]), 1);
}

#[test]
fn a_malformed_metric_is_named() {
    let mut listed = counter("Pods", &json!({"type": "AverageValue", "averageValue": "1"}));
    listed["pods"]["metric"]["selector"] = json!({"matchLabels": {"a": "b,c=d"}});
    let zero = counter("External", &json!({"type": "Value", "value": "0"}));
    for (metric, word) in
        [(listed, "matchLabels"), (zero, "target"), (json!({"type": "Pods"}), "source")]
    {
        let mut bench = Bench::new(2).measuring(&[metric]);
        assert_eq!(bench.pass(&[using(&[0, 0])]), 2);
        assert!(bench.conditions("message")[1].as_str().unwrap().contains(word), "{word}");
    }
}

use serde_json::{Value, from_value, json};

use super::*;

fn pod(created: u32, requests: &Value, status: &Value) -> Pod {
    let timestamp = format!("2026-01-01T00:00:{created:02}Z");
    from_value(json!({
        "metadata": {"uid": created.to_string(), "creationTimestamp": timestamp},
        "spec": {"containers": [{"name": "app", "resources": {"requests": requests}}]},
        "status": status,
    }))
    .unwrap()
}

fn new(created: u32, cpu: &str) -> Pod {
    pod(created, &json!({"cpu": cpu}), &json!({}))
}

/// On a node with 2 CPUs, 1Gi of memory and 3 slots.
fn review(ledger: &mut Ledger, pods: &[Pod]) -> Vec<String> {
    review_under(false, ledger, pods)
}

fn review_under(has_memory_pressure: bool, ledger: &mut Ledger, pods: &[Pod]) -> Vec<String> {
    let allocatable = [("cpu", "2"), ("memory", "1Gi"), ("pods", "3")]
        .map(|(name, amount)| (name.to_owned(), amount.parse().unwrap()));
    let node =
        from_value(json!({"metadata": {"name": "n1", "labels": {"zone": "a", "rack": "7"}}}))
            .unwrap();
    let host = crate::simulated::host("n1", ResourceList::new()).unwrap();
    let room = Room {
        node: &node,
        allocatable: allocatable.into(),
        has_memory_pressure,
        runtime: &*host.runtime,
    };
    ledger.review(pods.iter(), &room);
    let word = |pod| match ledger.verdict(pod) {
        Some(Ok(())) => "admitted".to_owned(),
        Some(Err(refusal)) => refusal.reason,
        None => "none".to_owned(),
    };
    pods.iter().map(word).collect()
}

#[test]
fn the_oldest_pods_get_the_room_and_a_refused_one_takes_none() {
    let pods = [new(3, "500m"), new(2, "1"), new(1, "1500m")];
    assert_eq!(review(&mut Ledger::default(), &pods), ["admitted", "OutOfcpu", "admitted"]);
}

#[test]
fn a_refusal_names_the_resource() {
    let asking = |requests| [pod(1, &requests, &json!({}))];
    let reason = |pods: &[Pod]| review(&mut Ledger::default(), pods).pop().unwrap();
    assert_eq!(reason(&asking(json!({"memory": "1025Mi"}))), "OutOfmemory");
    assert_eq!(reason(&asking(json!({"example.com/gpu": "1"}))), "OutOfexample.com/gpu");
    assert_eq!(reason(&[1, 2, 3, 4].map(|created| new(created, "0"))), "OutOfpods");
}

#[test]
fn an_admitted_pod_keeps_its_place_from_an_older_one_bound_later() {
    let mut ledger = Ledger::default();
    review(&mut ledger, &[new(2, "2")]);
    assert_eq!(review(&mut ledger, &[new(1, "2"), new(2, "2")]), ["OutOfcpu", "admitted"]);
    assert_eq!(review(&mut ledger, &[new(3, "2")]), ["admitted"]);
}

#[test]
fn after_a_restart_started_pods_stay_and_finished_ones_hold_nothing() {
    let with = |created, cpu, phase| {
        let status = json!({"phase": phase, "startTime": "2026-01-01T00:01:00Z"});
        pod(created, &json!({"cpu": cpu}), &status)
    };
    let pods = [new(1, "1"), with(2, "3", "Running")];
    assert_eq!(review(&mut Ledger::default(), &pods), ["OutOfcpu", "admitted"]);
    let pods = [with(1, "2", "Succeeded"), new(2, "2")];
    assert_eq!(review(&mut Ledger::default(), &pods), ["none", "admitted"]);
}

fn with_spec(created: u32, spec: &Value) -> Pod {
    Pod { spec: from_value(spec.clone()).unwrap(), ..new(created, "0") }
}

#[test]
fn a_host_port_is_held_by_protocol_and_address() {
    let second_gets = |first: Value, second: Value| {
        let pods = [(1, first), (2, second)].map(|(created, port)| {
            with_spec(created, &json!({"containers": [{"name": "app", "ports": [port]}]}))
        });
        review(&mut Ledger::default(), &pods).pop().unwrap()
    };
    let on = |ip: &str| json!({"hostPort": 80, "hostIP": ip});
    assert_eq!(second_gets(on("127.0.0.1"), json!({"hostPort": 80})), "NodePorts");
    assert_eq!(second_gets(on("0.0.0.0"), on("127.0.0.2")), "NodePorts");
    assert_eq!(second_gets(on("127.0.0.1"), on("127.0.0.2")), "admitted");
    assert_eq!(second_gets(on(""), json!({"hostPort": 80, "protocol": "UDP"})), "admitted");
    assert_eq!(second_gets(json!({"containerPort": 80}), json!({"containerPort": 80})), "admitted");
}

#[test]
fn the_selector_and_one_whole_affinity_term_must_match() {
    let verdict = |spec: Value| review(&mut Ledger::default(), &[with_spec(1, &spec)]).remove(0);
    let terms = |terms: Value| {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        verdict(json!({"affinity": {"nodeAffinity": required}}))
    };
    let rack_above = |rack: &str| json!([{"key": "rack", "operator": "Gt", "values": [rack]}]);
    let named = |name: &str| json!([{"key": "metadata.name", "operator": "In", "values": [name]}]);
    assert_eq!(verdict(json!({"nodeSelector": {"zone": "a"}})), "admitted");
    assert_eq!(verdict(json!({"nodeSelector": {"zone": "b"}})), "NodeAffinity");
    assert_eq!(
        terms(json!([{"matchExpressions": rack_above("9")}, {"matchFields": named("n1")}])),
        "admitted"
    );
    assert_eq!(
        terms(json!([{"matchExpressions": rack_above("5"), "matchFields": named("n2")}])),
        "NodeAffinity"
    );
    assert_eq!(terms(json!([{}])), "NodeAffinity");
}

#[test]
fn memory_pressure_keeps_out_only_best_effort_pods_that_do_not_tolerate_it() {
    let of_class = |created, class: &str| pod(created, &json!({}), &json!({"qosClass": class}));
    let tolerant = Pod {
        spec: from_value(json!({"tolerations": [{"operator": "Exists"}]})).unwrap(),
        ..of_class(3, "BestEffort")
    };
    let pods = [of_class(1, "BestEffort"), of_class(2, "Burstable"), tolerant];
    assert_eq!(
        review_under(true, &mut Ledger::default(), &pods),
        ["Evicted", "admitted", "admitted"]
    );
}

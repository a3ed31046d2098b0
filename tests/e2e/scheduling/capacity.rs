use super::*;
use crate::harness::{Fault, Requests, assert_contains};

#[test]
fn a_pod_must_fit_on_one_node_and_waits_until_it_does() {
    let s = Scenario::new("fragmented-nodes");
    let device = Device::install(&s, [[1, 1], [1, 1], [1, 1]]);
    let cpus = |name, cpus| {
        with_container(&deployment(name, 1), json!({"resources": {"requests": {"cpu": cpus}}}))
    };
    let pair = device.user("pair", 1, 2);
    s.hub.apply(&[
        &policy("all", &[&pair], divided_on(&[])),
        &pair,
        &cpus("ten", "10"),
        &cpus("huge", "17"),
    ]);
    eventually([1], || running(&s, "ten"));
    expect_waiting(&s, "huge");
    assert_contains(&expect_waiting(&s, "pair"), "not enough room for 1 replica");

    device.set(1, [1, 2]);
    eventually(json!([null, 1, null]), || s.copies(DEPLOYMENTS, "pair", "/status/readyReplicas"));
    s.hub.kubectl("delete deployment ten huge");
}

#[test]
fn node_selectors_and_quotas_steer_replicas() {
    let s = Scenario::new("nodes-and-quotas");
    for member in &s.members[..2] {
        member.kubectl("label nodes --all example.com/disk=ssd");
    }
    s.members[0].kubectl("create quota compute --hard=limits.memory=250Mi");
    let report = |member| s.hub.get_global(CAPACITIES, member)["report"].to_string();
    eventually(true, || {
        report("member1").contains(s.namespace) && report("member2").contains("ssd")
    });

    let resources = json!({"requests": {"memory": "10Mi"}, "limits": {"memory": "100Mi"}});
    let web = with(
        &with_container(&deployment("web", 5), json!({"resources": resources})),
        json!({"spec": {"template": {"spec": {"nodeSelector": {"example.com/disk": "ssd"}}}}}),
    );
    let overflow = json!([{"affinityName": "spare", "clusterNames": ["member2", "member3"]}]);
    let terms = json!([{"affinityName": "main", "clusterNames": ["member1"], "overflowAffinities": overflow}]);
    let placement =
        with(&divided_on(&[]), json!({"clusterAffinity": null, "clusterAffinities": terms}));
    s.hub.apply(&[&policy_for("web", placement), &web]);
    eventually(json!([2, 3, null]), || s.copies(DEPLOYMENTS, "web", "/status/readyReplicas"));
    s.members[0].kubectl("delete quota compute");
    eventually(false, || report("member1").contains(s.namespace));
    s.settle();
    s.expect_replicas("web", json!([2, 3, null]));
}

/// Karmada 1323.
#[test]
fn an_aggregated_workload_grows_within_its_two_clusters() {
    let s = Scenario::new("two-at-most");
    let device = Device::install(&s, [[5, 5]; 3]);
    let spread = json!({"spreadConstraints": [{"spreadByField": "cluster", "maxGroups": 2}]});
    s.hub.apply(&[&policy_for("web", with(&aggregated(), spread)), &device.user("web", 12, 1)]);
    eventually([6, 6], || running(&s, "web"));
    s.hub.kubectl("scale deployment/web --replicas=18");
    eventually([9, 9], || running(&s, "web"));
    assert_eq!(s.deletions(), [""; 0]);
}

/// Karmada 6518.
#[test]
fn a_burst_spends_no_room_twice_even_across_a_restart() {
    let s = Scenario::alone("burst-of-twelve");
    let device = Device::install(&s, [[6, 6], [4, 4], [2, 2]]);
    let users: Vec<_> = (0..13).map(|index| device.user(&format!("w{index}"), 1, 1)).collect();
    let on = |clusters| policy("all", &[&users[0]], divided_on(clusters));
    let counts = || {
        s.members
            .each_ref()
            .map(|member| member.get(DEPLOYMENTS, "")["items"].as_array().unwrap().len())
    };
    s.hub.apply(&[&on(&["member1"])].into_iter().chain(&users[..12]).collect::<Vec<_>>());
    eventually(0, || device.free(0));

    let silence = s
        .fleet
        .hub_proxy
        .inject(Fault::DropRequest, Requests::mentioning("clustercapacities").writes());
    s.hub.apply(&[&on(&["member2", "member3"])]);
    eventually([0, 8, 4], counts);
    s.fleet.start_hub(&[]);
    s.hub.apply(&[&users[12]]);
    expect_waiting(&s, "w12");
    assert_eq!([device.free(1), device.free(2)], [8, 4], "neither has reported since");

    drop(silence);
    eventually([0, 0], || [device.free(1), device.free(2)]);
    s.hub.kubectl("delete deployment w0");
    eventually([1], || running(&s, "w12"));
    s.hub.kubectl("delete deployments --all");
}

#[test]
fn replicas_that_a_member_cannot_schedule_move_on() {
    let s = Scenario::alone("stuck-replicas");
    s.fleet.start_hub(&["--unschedulable-threshold=2s"]);
    // One to a node, which no estimate knows of.
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    let web = with(
        &deployment("web", 5),
        json!({"spec": {"template": {"spec": {"affinity": affinity}}}}),
    );
    s.hub.apply(&[&policy_for("web", aggregated()), &web]);
    eventually([1, 2, 2], || running(&s, "web"));
    s.hub.kubectl("rollout status deployment/web --timeout=90s");
    assert_contains(
        &expect_event(&s, "web", "DescheduleBindingSucceed"),
        "Moved unschedulable replicas",
    );
    assert_eq!(s.deletions(), [""; 0]);
}

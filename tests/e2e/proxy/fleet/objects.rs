//! Lists, owners and writes, as an administrator.

use serde_json::{Value, json};

use super::{Shop, bare_pod, clusters_of, command, names};
use crate::harness::{Helm, Scenario, assert_contains, eventually, fails, objects::*, succeeds};

#[test]
fn kubectl_sees_one_cluster() {
    let s = Scenario::apart("fleet-objects");
    let shop = Shop::open(&s);
    let (fleet, pod) = (&shop.fleet, shop.pod_on("member2"));

    // Templates are the hub's, and what runs leads back to them.
    fleet.kubectl("scale deployment web --replicas=4");
    fleet.kubectl("rollout status deployment/web --timeout=90s");
    assert_eq!(clusters_of(&names(fleet, "pods")), ["member1", "member1", "member2", "member2"]);
    let owner = |object: &Value| object["metadata"]["ownerReferences"][0].clone();
    let controller = owner(&shop.read(None, &format!("/api/v1/NS/pods/{pod}")).unwrap());
    let set = shop
        .read(
            None,
            &format!("/apis/apps/v1/NS/replicasets/{}", controller["name"].as_str().unwrap()),
        )
        .unwrap();
    assert_eq!(set["metadata"]["uid"], controller["uid"]);
    assert_eq!(owner(&set)["uid"], s.hub.get(DEPLOYMENTS, "web")["metadata"]["uid"]);
    assert_eq!(clusters_of(&names(fleet, "replicasets")), ["member1", "member2"]);
    eventually(true, || {
        fleet.kubectl("describe deployment web").contains("member2: Scaled up replica set")
    });
    assert_contains(&fleet.kubectl(&format!("describe pod {pod}")), "Successfully assigned");
    let node = fleet.kubectl(&format!("get pod {pod} -o jsonpath={{.spec.nodeName}}"));
    assert!(lifted::names::label_value(&node).is_ok() && node.ends_with(".member2"), "{node}");
    fleet.kubectl(&format!("cordon {node}"));
    fleet.kubectl(&format!("uncordon {node}"));
    assert_contains(&fleet.kubectl(&format!("describe node {node}")), &pod);
    eventually(true, || fleet.try_kubectl("top pods", "").is_ok_and(|it| it.contains(&pod)));
    for verb in ["history", "undo"] {
        let refusal = fleet.try_kubectl(&format!("rollout {verb} deployment/web"), "");
        assert_contains(&refusal.unwrap_err(), "flotilla rollout undo");
    }

    pages_hold_every_object_once(&shop);
    writes_reach_the_member_without_the_fleets_marks(&shop, &pod);
    a_template_of_a_kind_that_runs_stays_the_hubs(&shop);
    helm_3_waits_for_every_cluster(&shop);
}

fn pages_hold_every_object_once(shop: &Shop<'_>) {
    let sorted = |words: &str| {
        let mut all = names(&shop.fleet, words);
        all.sort();
        all
    };
    let all = sorted("pods --chunk-size=0");
    for size in 1..=4 {
        assert_eq!(sorted(&format!("pods --chunk-size={size}")), all);
        let page = shop.read(None, &format!("/api/v1/NS/pods?limit={size}")).unwrap();
        assert_eq!(page["items"].as_array().unwrap().len(), size);
    }
    let table = shop.fleet.kubectl("get pods --chunk-size=3");
    let rows: Vec<Vec<&str>> =
        table.lines().map(|it| it.split_whitespace().take(3).collect()).collect();
    assert_eq!(rows[0], ["NAME", "CLUSTER", "READY"]);
    assert!(rows.len() == 5 && rows[1..].iter().all(|it| it[0].ends_with(it[1])), "{table}");
    assert_contains(&shop.read(None, "/api/v1/NS/pods?continue=AAAA").unwrap_err(), "not valid");
    assert_contains(
        &shop.read(None, "/api/v1/NS/pods?fieldSelector=a=b").unwrap_err(),
        "not supported",
    );
}

fn writes_reach_the_member_without_the_fleets_marks(shop: &Shop<'_>, pod: &str) {
    let (fleet, member) = (&shop.fleet, &shop.s.members[1]);
    let set = names(fleet, "replicasets -l flotilla.dev/cluster=member2").remove(0);
    for (resource, kind, name) in
        [("v1/pods", "pod", pod), ("apps/v1/replicasets", "replicaset", &set)]
    {
        let plain = name.trim_end_matches("@member2");
        let before = member.get(resource, plain)["metadata"].take();
        let shown: Value = fleet.kubectl(&format!("get {kind} {name} -o json")).parse().unwrap();
        let edited = with(&shown, json!({"metadata": {"labels": {"seen": "yes"}}}));
        fleet.try_kubectl("replace -f -", &edited.to_string()).unwrap();
        let after = member.get(resource, plain)["metadata"].take();
        assert_eq!(after["labels"], with(&before["labels"], json!({"seen": "yes"})));
        assert_eq!(
            [&after["ownerReferences"], &after["annotations"]],
            [&before["ownerReferences"], &before["annotations"]]
        );
    }
    fleet.kubectl("label replicasets -l app=web checked=yes");
    let all =
        format!("{}/api/v1/namespaces/{}/pods", flotilla_proxy::fleet_path(), shop.s.namespace);
    assert_contains(
        &fleet.try_kubectl(&format!("delete --raw {all}"), "").unwrap_err(),
        "only by name",
    );
    assert_contains(
        &fleet.kubectl(&format!("get --raw {all}?watch=1&fieldSelector=a=b")),
        "not supported",
    );
    let hint = fleet.try_kubectl(&format!("get pod {}", pod.trim_end_matches("@member2")), "");
    assert_contains(&hint.unwrap_err(), &format!("has its cluster in its name: {pod}"));
    fleet.kubectl(&format!("delete pod {pod} --timeout=60s"));
    assert!(!names(fleet, "pods").contains(&pod.to_owned()));
}

fn a_template_of_a_kind_that_runs_stays_the_hubs(shop: &Shop<'_>) {
    let template = json!({"spec": with(&bare_pod("")["spec"], json!({"restartPolicy": "Never"}))});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"template": template}});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job["spec"]}}});
    let fleet = &shop.fleet;
    fleet.apply(&[
        &policy("runs", &[&job, &cron, &bare_pod("")], on(&["member1", "member3"])),
        &job,
        &cron,
        &bare_pod("solo"),
    ]);
    let (member, own) = (&shop.s.members[2], shop.s.hub.get("batch/v1/jobs", "once"));
    eventually(true, || {
        member.try_kubectl("create job --from=cronjob/nightly tonight", "").is_ok()
    });
    assert_eq!(names(fleet, "jobs"), ["once", "tonight@member3"]);
    let selector =
        format!("batch.kubernetes.io/controller-uid={}", own["metadata"]["uid"].as_str().unwrap());
    eventually("member1,member3", || {
        clusters_of(&names(fleet, &format!("pods -l {selector}"))).join(",")
    });
    eventually(2, || names(fleet, "pods --field-selector=metadata.name=solo@*").len());
    // Simulated pods have no logs, but the request reaches one of them.
    let answer = |name: &str| {
        shop.read(None, &format!("/api/v1/NS/pods/{name}/log?container=absent")).unwrap_err()
    };
    assert_contains(&answer("solo"), "container absent is not valid");
    let words = format!("logs cronjob/nightly -c absent -n {}", shop.s.namespace);
    eventually(true, || {
        fails(&mut command(&shop.s.hub, &words)).contains("is not valid for pod tonight-")
    });

    fleet.kubectl("delete jobs/once cronjobs/nightly pods/solo");
}

/// No member's ReplicaSet has all the replicas, nor with an override the template's pods.
fn helm_3_waits_for_every_cluster(shop: &Shop<'_>) {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &Value| {
        std::fs::write(chart.path().join(name), content.to_string()).unwrap();
    };
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", &json!({"apiVersion": "v2", "name": "api", "version": "1.0.0"}));
    let labelled = json!({"plaintext": [{"path": "/spec/template/metadata/labels/zone", "operator": "add", "value": "a"}]});
    let overrides = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "api"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"}], "overrideRules": [{"overriders": labelled}]}});
    shop.fleet.apply(&[&overrides, &policy_for("api", evenly_on(&["member1", "member2"]))]);
    let helm = Helm::new(chart.path().to_str().unwrap()).on(&shop.fleet);
    write("templates/api.yaml", &deployment("api", 4));
    succeeds(&mut helm.command("install api . --wait=legacy --timeout=90s"));
    let ready = shop.s.hub.get(DEPLOYMENTS, "api")["status"]["readyReplicas"].take();
    assert!(ready.as_i64() >= Some(3), "{ready}");

    // The old pods are still ready.
    write(
        "templates/api.yaml",
        &with(
            &deployment("api", 4),
            json!({"spec": {"template": {"spec": {"nodeSelector": {"no": "where"}}}}}),
        ),
    );
    let waited = fails(&mut helm.command("upgrade api . --wait=legacy --timeout=5s"));
    assert_contains(&waited, "deadline exceeded");
}

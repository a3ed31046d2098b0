//! Copies that an override has moved to another namespace are seen in their template's.

use serde_json::{Value, json};

use super::{Shop, as_ann, bare_pod, command, employ_ann, names, watches::Informer};
use crate::harness::{Scenario, assert_contains, eventually, fails, objects::*, succeeds};

#[test]
fn a_tenant_follows_a_copy_into_another_namespace() {
    let s = Scenario::apart("fleet-moves");
    let shop = Shop::open(&s);
    employ_ann(&s.hub);
    let (ann, member) = (as_ann(&shop.fleet), &s.members[1]);
    let informer = Informer::start(&shop, Some("ann"));
    eventually(2, || informer.names().len());

    s.hub.kubectl("create namespace fleet-away");
    s.hub.kubectl("annotate namespace fleet-away flotilla.dev/accept-copies-from=fleet-moves");
    let away = json!({"plaintext": [{"path": "/metadata/namespace", "operator": "replace", "value": "fleet-away"}]});
    s.hub.apply(&[&json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "away"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}],
            "overrideRules": [{"targetCluster": {"clusterNames": ["member2"]}, "overriders": away}]}})]);
    let places = |names: Vec<String>| {
        let mut places: Vec<_> = names.iter().map(|it| it.split_once('@').unwrap().1).collect();
        places.sort_unstable();
        places.join(" ")
    };
    eventually("member1 member2.fleet-away", || places(informer.names()));

    let payroll = with(&bare_pod("payroll"), json!({"metadata": {"namespace": "fleet-away"}}));
    member.try_kubectl("create -n fleet-away -f -", &payroll.to_string()).unwrap();
    for words in ["pods", "pods --chunk-size=1", "replicasets"] {
        eventually("member1 member2.fleet-away", || places(names(&ann, words)));
    }
    let pod = shop.pod_on("member2");
    let own = pod.split_once('@').unwrap().0;
    let described = ann.kubectl(&format!("describe pod {pod}"));
    assert_contains(&described, "Successfully assigned fleet-away/");
    let shown: Value = ann.kubectl(&format!("get pod {pod} -o json")).parse().unwrap();
    assert_eq!(shown["metadata"]["namespace"], "fleet-moves");
    let ours = |words: &str| command(&as_ann(&s.hub), &format!("{words} -n fleet-moves"));
    assert_contains(&succeeds(&mut ours("get pods")), own);
    assert_contains(&succeeds(&mut ours(&format!("get pod {pod}"))), own);
    // Simulated pods have no logs, but the request reaches this one.
    for flags in ["-c absent", "-c absent --cluster member2"] {
        assert_contains(&fails(&mut ours(&format!("logs {own} {flags}"))), "absent is not valid");
    }

    // A name opens nothing else, not even for an administrator.
    for user in [Some("ann"), None] {
        for name in ["payroll@member2.fleet-away", "payroll@member2.kube-system"] {
            let answer = shop.read(user, &format!("/api/v1/NS/pods/{name}"));
            assert_contains(&answer.unwrap_err(), "not found");
        }
    }
    assert_contains(
        &ann.try_kubectl(&format!("delete pod {pod}"), "").unwrap_err(),
        "cannot delete",
    );
    member.kubectl("create rolebinding ann -n fleet-away --clusterrole=edit --user=ann");
    eventually(true, || {
        let shown: Value = ann.kubectl(&format!("get pod {pod} -o json")).parse().unwrap();
        let edited = with(&shown, json!({"metadata": {"labels": {"seen": "yes"}}}));
        ann.try_kubectl("replace -f -", &edited.to_string()).is_ok()
    });
    assert_contains(&member.kubectl("get pods -n fleet-away -l seen=yes"), own);

    s.hub.kubectl("delete overridepolicy away");
    eventually("member1 member2", || places(informer.names()));
    member.kubectl("delete pod payroll -n fleet-away --wait=false");
    s.hub.kubectl("delete namespace fleet-away --wait=false");
}

//! What a tenant with rights in one namespace of the hub can see and do.

use serde_json::json;

use super::{Shop, as_ann, bare_pod, clusters_of, employ_ann, names};
use crate::harness::{Scenario, assert_contains, eventually, objects::*};

#[test]
fn a_tenant_sees_what_was_placed_from_their_namespace_and_nothing_else() {
    let s = Scenario::apart("fleet-rights");
    let shop = Shop::open(&s);
    let (ann, pod) = (as_ann(&shop.fleet), shop.pod_on("member1"));
    let refusal = |words: &str| ann.try_kubectl(words, "").unwrap_err();
    assert_contains(&refusal("get pods"), r#"User "ann" cannot list resource "pods""#);
    assert_contains(&refusal(&format!("get pod {pod}")), r#"cannot get resource "pods""#);

    // The member's own, with the same labels, and a copy that an override has moved here from elsewhere.
    let own = with(&deployment("web", 1), json!({"metadata": {"name": "payroll"}}));
    let moved = with(
        &deployment("payroll-moved", 1),
        json!({"metadata": {
        "labels": {"work.karmada.io/permanent-id": "x"},
        "annotations": {"resourcetemplate.karmada.io/uid": "x", "resourcebinding.karmada.io/namespace": "other"}}}),
    );
    s.members[0].apply(&[&own, &moved, &bare_pod("payroll-bare")]);
    eventually(5, || names(&shop.fleet, "pods.metrics.k8s.io").len());
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    s.hub.apply(&[&service, &policy("service", &[&service], on(&["member1"]))]);
    eventually(true, || shop.fleet.kubectl("get endpointslices -o yaml").contains("payroll"));
    employ_ann(&s.hub);
    for kind in ["pods", "replicasets", "pods.metrics.k8s.io", "pods --chunk-size=1"] {
        assert_eq!(clusters_of(&names(&ann, kind)), ["member1", "member2"], "{kind}");
    }
    for words in [
        "get events",
        "get events.events.k8s.io -o yaml",
        "get pods -o wide",
        "describe pods",
        "describe endpointslices",
    ] {
        let shown = ann.kubectl(words);
        assert!(shown.contains(&pod) && !shown.contains("payroll"), "{shown}");
    }
    for object in ["pod/payroll-bare@member1", "pod/absent@member1"] {
        for verb in ["get", "logs", "delete"] {
            assert_contains(&refusal(&format!("{verb} {object}")), "not found");
        }
    }
    let raw = |path: &str| shop.read(Some("ann"), path).unwrap_err();
    assert_contains(&raw("/api/v1/NS/pods/payroll-bare@member1/log"), "not found");
    assert_contains(&raw("/members/member1/api/v1/NS/pods/payroll-bare/log"), "not found");
    for (old, tail) in
        [("/proxy", "/proxy"), ("/watch", "/log"), ("", "//proxy"), ("", "/log/proxy")]
    {
        assert_contains(
            &raw(&format!("/api/v1{old}/NS/pods/{pod}{tail}")),
            "not the path of an object",
        );
    }
    // `edit` allows this on the hub, but it is no read of the pod.
    assert_contains(&raw(&format!("/api/v1/NS/pods/{pod}/proxy/")), "cannot get resource");
    assert_contains(&raw("/members/member1/api/v1/NS/secrets"), "may not get clusters/proxy");
    assert_contains(
        &raw("/apis/cluster.karmada.io/v1alpha1/clusters/member1/proxy/api/v1/NS/pods"),
        "may not get",
    );
    assert_contains(
        &raw("/apis/search.karmada.io/v1alpha1/search/cache/api/v1/NS/pods"),
        "cannot get",
    );
    for words in
        ["get pods -A", "get pods -n kube-system", "get nodes", "get secrets -n flotilla-system"]
    {
        assert_contains(&refusal(words), r#"User "ann" cannot list"#);
    }

    // Anything but reading takes her own rights on the member too.
    assert_contains(
        &refusal(&format!("delete pod {pod}")),
        r#"User "ann" cannot delete resource "pods""#,
    );
    s.members[0].kubectl("create rolebinding ann --clusterrole=edit --user=ann");
    eventually(true, || ann.try_kubectl(&format!("label pod {pod} seen=yes"), "").is_ok());
    assert_contains(&refusal("delete pod payroll-bare@member1"), "not found");

    // With the right to enter a member she sees all that it lets her, and elsewhere no less than before.
    let rule = json!({"apiGroups": ["proxy.flotilla.dev"], "resources": ["clusters/proxy"], "verbs": ["get"]});
    s.hub.apply(&[&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "fleet-entry"}, "rules": [rule]})]);
    s.hub.kubectl("create clusterrolebinding fleet-entry --clusterrole=fleet-entry --user=ann");
    eventually(5, || names(&ann, "pods").len());
    s.hub.kubectl("delete clusterrolebinding,clusterrole fleet-entry");

    // The copy outlasts its place within the fence.
    let pod = shop.pod_on("member2");
    s.members[1].kubectl(&format!(
        "patch pod {} -p {}",
        pod.trim_end_matches("@member2"),
        json!({"metadata": {"finalizers": ["test.example/stay"]}})
    ));
    s.members[1].kubectl(&format!(
        "patch deployment web -p {}",
        json!({"metadata": {"finalizers": ["test.example/stay"]}})
    ));
    s.hub.kubectl("label cluster member1 fleet-fence=in");
    s.hub.kubectl("annotate namespace fleet-rights flotilla.dev/allowed-clusters=fleet-fence");
    eventually(false, || clusters_of(&names(&ann, "pods")).contains(&"member2"));
    assert!(names(&shop.fleet, "pods").contains(&pod));
    assert_contains(&refusal(&format!("logs {pod}")), "outside the namespace's fence");
    for object in ["deployment/web".to_owned(), format!("pod/{}", pod.trim_end_matches("@member2"))]
    {
        s.members[1].kubectl(&format!(
            "patch {object} --type=merge -p {}",
            json!({"metadata": {"finalizers": null}})
        ));
    }
    s.hub.kubectl("annotate namespace fleet-rights flotilla.dev/allowed-clusters-");
    s.hub.kubectl("label cluster member1 fleet-fence-");
}

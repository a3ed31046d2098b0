//! A real application: a chart's whole life, driven by Helm.

use serde_json::{Value, json};

use crate::harness::{
    Fault, Helm, Requests, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
};

const COUPONS: &str = "shop.example.com/v1/coupons";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const WAIT: &str = "--wait --wait-for-jobs --timeout=90s";

/// Without waiting, since Helm has.
#[track_caller]
fn assert_rolled_out(s: &Scenario, version: u8, web_share: u8) {
    for (resource, name, share) in
        [(DEPLOYMENTS, "web", web_share), (DEPLOYMENTS, "cache", 2), (STATEFUL_SETS, "db", 2)]
    {
        let image = format!("{name}:{version}");
        assert_eq!(s.copies(resource, name, IMAGE), json!([image, image, image]));
        for count in ["replicas", "updatedReplicas", "readyReplicas"] {
            let counts = s.copies(resource, name, &format!("/status/{count}"));
            assert_eq!(counts, json!([share, share, share]), "{count} of {name}");
        }
    }
}

/// What the release has on each member, and the pods that those have made.
fn remains(s: &Scenario) -> String {
    let kinds = "deployments.apps,statefulsets.apps,jobs,pods,services,ingresses,secrets,roles,\
        rolebindings,serviceaccounts,coupons";
    let list = format!("get {kinds} --field-selector=metadata.name!=default -o name");
    s.members.iter().map(|member| member.kubectl(&list)).collect()
}

#[test]
fn a_chart_is_installed_upgraded_rolled_back_and_uninstalled() {
    let s = Scenario::new("storefront");
    let helm = Helm::new("tests/charts/shop").on(&s.hub);
    let policies = include_str!("../../docs/examples/helm-policies.yaml");
    s.hub.try_kubectl("apply -f -", policies).unwrap();
    let expect_everywhere = |resource: &str, name: &str, pointer: &str, value: Value| {
        eventually(json!([value, value, value]), || s.copies(resource, name, pointer));
    };

    succeeds(&mut helm.command(&format!("install shop . {WAIT}")));
    assert_rolled_out(&s, 1, 2);
    assert_eq!(s.copies(JOBS, "migrate-1", "/status/succeeded"), json!([1, 1, 1]));
    assert_eq!(s.hub.get(DEPLOYMENTS, "cache")["status"]["readyReplicas"], 2, "not all six");
    expect_everywhere(COUPONS, "summer", "/spec/percent", json!(10));
    expect_everywhere(INGRESSES, "web", "/spec/defaultBackend/service/name", json!("web"));
    expect_everywhere(SERVICES, "db", "/spec/clusterIP", json!("None"));
    let may_list = "auth can-i list coupons --as=system:serviceaccount:storefront:shop";
    eventually(true, || s.members[2].try_kubectl(may_list, "").is_ok());
    s.expect_condition("web-service", "FullyApplied", "FullyAppliedSuccess");
    let lasting = || {
        [(SERVICES, "web"), (DEPLOYMENTS, "web"), (STATEFUL_SETS, "db"), (COUPONS, "spring")]
            .map(|(resource, name)| s.copies(resource, name, "/metadata/uid"))
    };
    let uids = lasting();

    let second = "web.image=web:2,cache.image=cache:2,db.image=db:2,web.replicas=3,\
        password=second,coupons={spring}";
    succeeds(&mut helm.command(&format!("upgrade shop . --set {second} {WAIT}")));
    assert_rolled_out(&s, 2, 1);
    expect_everywhere(SECRETS, "credentials", "/data/password", json!("c2Vjb25k"));
    expect_everywhere(COUPONS, "summer", "/kind", Value::Null);
    let hooks =
        s.fleet.member_proxies.each_ref().map(|proxy| proxy.writes("storefront/jobs/backup"));
    assert!(hooks.iter().all(|writes| !writes.is_empty()), "{hooks:?}");

    // One workload cannot start anywhere, and two cannot reach one member.
    let outages = ["deployments/web", "statefulsets/db"].map(|path| {
        let requests = Requests::mentioning(&format!("storefront/{path}")).writes();
        s.fleet.member_proxies[2].inject(Fault::Fail(503), requests)
    });
    let broken = "upgrade shop . --reuse-values --no-hooks --wait --timeout=8s \
        --set cache.image=fake,web.image=web:3,db.image=db:3";
    let refusal = fails(&mut helm.command(broken));
    for unready in
        ["Deployment/storefront/cache", "Deployment/storefront/web", "StatefulSet/storefront/db"]
    {
        assert_contains(&refusal, unready);
    }
    eventually(json!(["db:3", "db:3", "db:2"]), || s.copies(STATEFUL_SETS, "db", IMAGE));
    drop(outages);

    succeeds(&mut helm.command(&format!("rollback shop 1 {WAIT}")));
    assert_rolled_out(&s, 1, 2);
    expect_everywhere(SECRETS, "credentials", "/data/password", json!("Zmlyc3Q="));
    expect_everywhere(COUPONS, "summer", "/spec/percent", json!(10));
    assert_eq!(lasting(), uids);
    s.assert_no_drift();
    assert_contains(&s.hub.kubectl("get secrets"), "sh.helm.release.v1.shop.v4");
    assert_eq!(s.fleet.writes("sh.helm.release"), [""; 0]);

    succeeds(&mut helm.command("uninstall shop --wait --timeout=90s"));
    eventually(0, || s.works().len());
    eventually("", || remains(&s));
    eventually("", || s.hub.kubectl("get resourcebindings,secrets -o name"));

    // Helm never deletes a CRD.
    let definition = "coupons.shop.example.com";
    s.hub.kubectl(&format!("delete crd/{definition} cpp/shop"));
    for member in &s.members {
        eventually(Value::Null, || member.get_global(DEFINITIONS, definition));
    }
}

//! A cluster that leaves keeps what nothing replaces.

use serde_json::json;

use super::*;
use crate::{
    failover::{in_order, tainting},
    harness::{Fault, Requests, assert_contains, fails},
};

#[test]
fn unjoining_waits_for_replacements_and_leaves_what_has_no_other_home() {
    let s = tainting("homeless");
    let member = &s.members[1];
    member.apply(&[&volume_for(s.namespace, "data")]);
    let needy = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let settings = config_map("settings", "1");
    s.hub.apply(&[
        &with(&policy_for("db", on(&["member2"])), json!({"spec": {"propagateDeps": true}})),
        &policy_for("web", in_order(&["member2", "member1"])),
        &policy("settings", &[&settings], on(&[])),
        &settings,
        &claim("data"),
        &with_container(&mounting("db", "data"), needy),
        &deployment("web", 1),
    ]);
    s.expect_health("web-deployment", &["Healthy"]);
    expect_bound(member, "data");
    s.expect_condition("settings-configmap", "FullyApplied", "FullyAppliedSuccess");
    let kept = [(DEPLOYMENTS, "db"), (CLAIMS, "data"), (CONFIG_MAPS, "settings")];
    let uids = || kept.map(|(resource, name)| incarnation(member, resource, name));
    let before = uids();

    let writes = Requests::mentioning("namespaces/homeless/deployments").writes();
    let slow = s.fleet.member_proxies[0].inject(Fault::Hold, writes);
    assert_contains(&fails(&mut flotilla(&s, "unjoin member2 --timeout 4s")), "healthy elsewhere");
    assert!(incarnation(member, DEPLOYMENTS, "web").is_string());
    drop(slow);
    let told = succeeds(&mut flotilla(&s, "unjoin member2"));
    for object in ["Deployment/db", "PersistentVolumeClaim/data", "ConfigMap/settings"] {
        assert_contains(&told, object);
    }
    s.expect_replicas("web", json!([1, null, null]));
    assert_eq!(uids(), before);

    succeeds(&mut s.fleet.join("member2", 1));
    for binding in ["db-deployment", "data-persistentvolumeclaim"] {
        s.expect_condition(binding, "FullyApplied", "FullyAppliedSuccess");
    }
    expect_leftovers(&s, s.namespace, &[]);
    assert_eq!(uids(), before);
}

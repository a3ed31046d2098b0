//! Nothing is deleted that would take other things along.

use serde_json::json;

use super::*;
use crate::harness::{assert_contains, fails};

fn definition(group: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("stores.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"plural": "stores", "kind": "Store"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

#[test]
fn a_namespace_goes_only_where_it_holds_nothing_of_the_members_own() {
    let s = Scenario::new("holding-space");
    let [own, preserved, plain] = &s.members;
    own.kubectl("create secret generic own --from-literal=key=value");
    let mirror = json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "mirror.example"}]});
    let overrides = json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "OverridePolicy",
        "metadata": {"name": "mirror"}, "spec": {"overrideRules": [{"overriders": mirror}]}});
    let keeping = with(
        &policy_for("kept", on(&["member2"])),
        json!({"spec": {"preserveResourcesOnDeletion": true}}),
    );
    let ordinary = policy_for("web", on(&[]));
    s.hub.apply(&[&overrides, &keeping, &ordinary, &deployment("kept", 0), &deployment("web", 1)]);
    s.expect_health("web-deployment", &["Healthy"; 3]);
    let image = || {
        preserved.get(DEPLOYMENTS, "kept")["spec"]["template"]["spec"]["containers"][0]["image"]
            .take()
    };
    eventually("mirror.example/app:1", image);

    s.hub.kubectl("delete namespace holding-space --wait=false");
    eventually(Value::Null, || plain.get_global("v1/namespaces", s.namespace));
    expect_leftovers(
        &s,
        s.namespace,
        &[
            "member1 Namespace/holding-space HoldsOthers",
            "member2 Namespace/holding-space HoldsOthers",
            "member2 Deployment/kept Preserved",
        ],
    );
    assert!(incarnation(own, SECRETS, "own").is_string());
    assert_eq!(image(), "mirror.example/app:1");

    let delete = |cluster| {
        flotilla(
            &s,
            &format!("leftovers -n holding-space --cluster {cluster} --delete --all --yes"),
        )
    };
    assert_contains(&fails(&mut delete("member1")), "would take Secret holding-space/own along");
    succeeds(&mut delete("member2"));
    eventually(Value::Null, || preserved.get_global("v1/namespaces", s.namespace));
}

#[test]
fn a_definition_stays_with_the_members_own_objects_and_a_resource_with_its_claim() {
    let s = Scenario::new("holding-kinds");
    let (group, [first, second, third]) = ("holding-kinds.example.com", &s.members);
    let (definition, name) = (definition(group), format!("stores.{group}"));
    let store = |name: &str| json!({"apiVersion": format!("{group}/v1"), "kind": "Store", "metadata": {"name": name}});
    let stores = format!("{group}/v1/stores");
    let sending = |clusters: &[&str]| {
        with(
            &cluster_policy(s.namespace, &definition),
            json!({"spec": {"placement": on(clusters)}}),
        )
    };
    s.hub.apply(&[&definition, &sending(&[])]);
    eventually(true, || first.try_server_side_apply(&stores, &store("own")).is_ok());
    eventually(true, || s.hub.try_server_side_apply(&stores, &store("db")).is_ok());
    s.hub.apply(&[&policy("all", &[&store("")], on(&["member2"]))]);
    eventually(true, || incarnation(second, &stores, "db").is_string());

    // As its operator would make them: the resource owns an object that owns the claim.
    second.apply(&[&owned_by(&config_map("between", "1"), &second.get(&stores, "db"))]);
    second.apply(&[
        &volume_for(s.namespace, "data"),
        &owned_by(&claim("data"), &second.get(CONFIG_MAPS, "between")),
    ]);
    let uid = expect_bound(second, "data");
    s.hub.apply(&[&policy("all", &[&store("")], on(&["member1"]))]);
    expect_leftovers(&s, s.namespace, &["member2 Store/db HoldsOthers"]);

    s.hub.kubectl(&format!("delete crd {name}"));
    eventually(Value::Null, || third.get_global(DEFINITIONS, &name));
    for member in [first, second] {
        eventually("true", || {
            member.get_global(DEFINITIONS, &name)["metadata"]["labels"]["flotilla.dev/leftover"]
                .take()
        });
    }
    assert!(incarnation(first, &stores, "own").is_string());
    assert_eq!(incarnation(second, CLAIMS, "data"), uid);

    // Once the hub has the CRD again, it is a copy again.
    eventually(Value::Null, || s.hub.get_global(DEFINITIONS, &name));
    s.hub.apply(&[&definition]);
    eventually("true", || {
        first.get_global(DEFINITIONS, &name)["metadata"]["labels"]["karmada.io/managed"].take()
    });
    s.hub.kubectl(&format!("delete crd/{name} cpp/{}", s.namespace));
}

#[test]
fn a_copy_of_any_kind_spares_and_lists_the_claims_below_it() {
    let s = Scenario::new("claims-below");
    let member = &s.members[0];
    let (owner, maker) = (config_map("owner", "1"), config_map("maker", "1"));
    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&["member1"])), &owner, &maker]);
    let copy = |name| {
        eventually(true, || member.get(CONFIG_MAPS, name).is_object());
        member.get(CONFIG_MAPS, name)
    };
    member.apply(&[&owned_by(&config_map("between", "1"), &copy("owner"))]);
    let retains =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
    member.apply(&[
        &volume_for(s.namespace, "data"),
        &volume_for(s.namespace, "data-db-0"),
        &owned_by(&claim("data"), &copy("between")),
        &owned_by(&with(&stateful_set(1), retains), &copy("maker")),
    ]);
    let uids = || ["data", "data-db-0"].map(|name| expect_bound(member, name));
    let before = uids();

    s.hub.apply(&[&policy("all", &[&config_map("", "")], on(&["member2"]))]);
    let left = [
        "member1 ConfigMap/owner HoldsOthers",
        "member1 PersistentVolumeClaim/data-db-0 HoldsData",
    ];
    expect_leftovers(&s, s.namespace, &left);
    eventually(Value::Null, || member.get(STATEFUL_SETS, "db"));
    assert_eq!(uids(), before);
}

#[test]
fn a_dependency_that_was_the_members_own_is_given_back() {
    let s = Scenario::new("given-back");
    let [first, second, _] = &s.members;
    let needy = json!({"envFrom": [{"configMapRef": {"name": "shared"}}]});
    let (shared, web) = (config_map("shared", "1"), with_container(&deployment("web", 0), needy));
    first.apply(&[&shared]);
    let uid = incarnation(first, CONFIG_MAPS, "shared");
    let adopting = json!({"spec": {"conflictResolution": "Overwrite"}});
    s.hub.apply(&[&with(&with_dependencies(on(&["member1", "member2"])), adopting), &shared, &web]);
    s.expect_condition("web-deployment", "FullyApplied", "FullyAppliedSuccess");
    s.hub.apply(&[&config_map("shared", "2")]);
    eventually(json!(["2", "2", null]), || s.copies(CONFIG_MAPS, "shared", "/data/key"));

    s.hub.kubectl("delete deployment web");
    eventually(Value::Null, || second.get(CONFIG_MAPS, "shared"));
    expect_leftovers(&s, s.namespace, &["member1 ConfigMap/shared Adopted"]);
    assert_eq!(incarnation(first, CONFIG_MAPS, "shared"), uid);
}

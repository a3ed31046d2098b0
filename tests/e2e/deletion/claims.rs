//! A bound claim goes only when its own template is deleted.

use serde_json::json;

use super::*;
use crate::{
    failover::{in_order, tainting},
    harness::{assert_contains, fails, run},
};

#[test]
fn a_claim_outlives_a_move_and_its_user_and_is_found_again() {
    let s = Scenario::new("claim-moves");
    let [first, second, _] = &s.members;
    for member in [first, second] {
        member.apply(&[&volume_for(s.namespace, "data")]);
    }
    s.hub.apply(&[&with_dependencies(on(&["member1"])), &claim("data"), &mounting("db", "data")]);
    let uid = expect_bound(first, "data");
    s.expect_health("data-persistentvolumeclaim", &["Healthy"]);

    let elsewhere = with_dependencies(on(&["member2"]));
    let planned =
        run(&mut flotilla(&s, "plan -n claim-moves -f -"), &elsewhere.to_string()).unwrap_err();
    assert_contains(&planned, "It will start on empty volumes on member2");
    assert_contains(&planned, "left with its data");
    s.hub.apply(&[&elsewhere]);
    expect_leftovers(&s, s.namespace, &["member1 PersistentVolumeClaim/data HoldsData"]);
    let other_uid = expect_bound(second, "data");

    s.hub.apply(&[&with_dependencies(on(&["member1"]))]);
    expect_leftovers(&s, s.namespace, &["member2 PersistentVolumeClaim/data HoldsData"]);
    s.expect_condition("data-persistentvolumeclaim", "FullyApplied", "FullyAppliedSuccess");
    assert_eq!(
        first.get(CLAIMS, "data")["metadata"]["labels"]["flotilla.dev/leftover"],
        Value::Null
    );

    s.hub.kubectl("delete deployment db");
    let both =
        ["member1", "member2"].map(|name| format!("{name} PersistentVolumeClaim/data HoldsData"));
    expect_leftovers(&s, s.namespace, &[&both[0], &both[1]]);
    assert_eq!([first, second].map(|it| incarnation(it, CLAIMS, "data")), [uid.clone(), other_uid]);

    // Only a person's word, or the template's going, deletes one.
    let delete = || flotilla(&s, "leftovers -n claim-moves --cluster member2 pvc/data --delete");
    assert_contains(&fails(&mut delete()), "nothing was changed");
    assert_contains(&run(&mut delete(), "y\n").unwrap(), "on member2: deleted");
    eventually(Value::Null, || second.get(CLAIMS, "data"));
    s.hub.apply(&[&mounting("db", "data")]);
    expect_leftovers(&s, s.namespace, &[]);
    assert_eq!(incarnation(first, CLAIMS, "data"), uid);
    s.hub.kubectl("delete pvc data");
    eventually(Value::Null, || incarnation(first, CLAIMS, "data"));
}

#[test]
fn a_stateful_set_whose_share_falls_to_zero_leaves_its_claims() {
    let s = Scenario::new("share-to-zero");
    let (set, members) = (stateful_set(2), &s.members[..2]);
    s.hub.apply(&[&policy("all", &[&set], evenly_on(&["member1", "member2"])), &set]);
    for member in members {
        eventually("StatefulSet", || {
            member.get(CLAIMS, "data-db-0")["metadata"]["ownerReferences"][0]["kind"].clone()
        });
    }
    let uids = || members.iter().map(|it| incarnation(it, CLAIMS, "data-db-0")).collect::<Vec<_>>();
    let before = uids();

    s.hub.kubectl("scale statefulset db --replicas=1");
    let has_set =
        || members.iter().map(|it| it.get(STATEFUL_SETS, "db").is_object()).collect::<Vec<_>>();
    eventually(1, || has_set().into_iter().filter(|has| *has).count());
    let left = if has_set()[0] { "member2" } else { "member1" };
    expect_leftovers(
        &s,
        s.namespace,
        &[&format!("{left} PersistentVolumeClaim/data-db-0 HoldsData")],
    );
    s.settle();
    assert_eq!(uids(), before);

    s.hub.kubectl("scale statefulset db --replicas=2");
    expect_leftovers(&s, s.namespace, &[]);
    assert_eq!(uids(), before);
    for member in members {
        eventually("StatefulSet", || {
            member.get(CLAIMS, "data-db-0")["metadata"]["ownerReferences"][0]["kind"].clone()
        });
    }
    s.hub.kubectl("delete statefulset db");
    eventually(vec![Value::Null; 2], uids);
}

#[test]
fn a_drain_leaves_a_workload_with_its_data_unless_its_policy_says_otherwise() {
    let s = tainting("drain-with-data");
    let placed = with_dependencies(in_order(&["member1", "member2"]));
    for member in &s.members[..2] {
        member.apply(&[&volume_for(s.namespace, "data")]);
    }
    s.hub.apply(&[&placed, &claim("data"), &mounting("db", "data"), &deployment("web", 1)]);
    let uid = expect_bound(&s.members[0], "data");
    s.expect_health("data-persistentvolumeclaim", &["Healthy"]);

    let drain = |flags: &str| succeeds(&mut flotilla(&s, format!("drain member1 {flags}").trim()));
    let forecast = drain("--dry-run");
    assert_contains(&forecast, "drain-with-data/web would move to member2.");
    assert_contains(&forecast, "drain-with-data/db would stay: its volumes are here.");
    assert!(
        !s.hub.get_global(CLUSTERS, "member1")["spec"].to_string().contains("flotilla.dev/drain")
    );

    assert_contains(&drain("--all"), "drain-with-data/db stays: its volumes are here.");
    let why = s.expect_condition("db-deployment", "flotilla.dev/Moved", "HoldsData");
    assert_contains(&why, "flotilla.dev/move-without-data");
    s.expect_replicas("web", json!([null, 1, null]));
    s.expect_replicas("db", json!([1, null, null]));

    s.hub.kubectl("annotate pp all flotilla.dev/move-without-data=true");
    s.expect_replicas("db", json!([null, 1, null]));
    expect_leftovers(&s, s.namespace, &["member1 PersistentVolumeClaim/data HoldsData"]);
    assert_eq!(incarnation(&s.members[0], CLAIMS, "data"), uid);
    succeeds(&mut flotilla(&s, "uncordon member1"));
}

#[test]
fn the_claims_of_a_share_that_shrinks_are_listed_and_kept_while_a_pod_uses_them() {
    let s = Scenario::new("shrunk-share");
    let (set, member) = (stateful_set(2), &s.members[0]);
    let hasty = json!({"metadata": {"annotations": {"flotilla.dev/add-before-remove": "false"}}});
    let place =
        |clusters: &[&str]| with(&policy("all", &[&set], evenly_on(clusters)), hasty.clone());
    member.apply(&[&volume_for(s.namespace, "data-db-0"), &volume_for(s.namespace, "data-db-1")]);
    s.hub.apply(&[&place(&["member1"]), &set]);
    let uid = expect_bound(member, "data-db-1");

    s.hub.apply(&[&place(&["member1", "member2"])]);
    expect_leftovers(&s, s.namespace, &["member1 PersistentVolumeClaim/data-db-1 HoldsData"]);
    member.apply(&[&mounting("reader", "data-db-1")]);
    eventually(true, || member.kubectl("get pods").contains("reader"));
    let refusal = fails(&mut flotilla(&s, "leftovers -n shrunk-share --delete --all --yes"));
    assert_contains(&refusal, "is in use by Pod shrunk-share/");

    s.hub.kubectl("scale statefulset db --replicas=4");
    expect_leftovers(&s, s.namespace, &[]);
    assert_eq!(incarnation(member, CLAIMS, "data-db-1"), uid);
}

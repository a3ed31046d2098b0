use std::time::Duration;

use super::*;

fn entry(manager: &str, operation: &str, spec: &Value) -> Value {
    json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
}

fn ours(spec: &Value) -> Value {
    entry("flotilla", "Apply", spec)
}

fn theirs(spec: &Value) -> Value {
    entry("vi", "Update", spec)
}

fn manifest(spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec})
}

fn copy(spec: &Value, entries: &[Value]) -> Value {
    let mut copy = manifest(spec);
    copy["metadata"]["managedFields"] = entries.into();
    copy
}

fn told(wanted: &Value, copy: &Value) -> Vec<String> {
    let manifest = manifest(wanted);
    let edits = compare::edits(&manifest, copy, copy);
    edits.iter().map(|edit| edit.describe(&ObjectId::of(copy)).to_string()).collect()
}

#[test]
fn defaults_and_mutations_are_no_edits() {
    let wanted = json!({"image": "app", "debug": false, "args": ["a"], "pods": [{"name": "app"}]});
    let held = json!({"f:image": {}, "f:debug": {}, "f:args": {}, "f:pods": {r#"k:{"name":"app"}"#: {".": {}, "f:name": {}}}});
    let found = json!({"image": "mirror/app", "limit": 10, "args": ["a", "b"], "pods": [{"name": "proxy"}, {"name": "app"}]});
    assert_eq!(told(&wanted, &copy(&found, &[ours(&held)])), [""; 0]);
}

#[test]
fn changes_removals_and_additions_name_their_field_and_manager() {
    let wanted = json!({"pods": [{"name": "app", "image": "a", "tty": true}, {"name": "gone"}], "ports": [{"port": 80}]});
    let found = json!({"pods": [{"name": "new", "image": "n"}, {"name": "app", "image": "b"}],
        "ports": [{"port": 80}, {"port": 81}], "a.b/c": 1});
    let (app, item) = (r#"k:{"name":"app"}"#, json!({".": {}, "f:name": {}}));
    let entries = [
        ours(&json!({"f:pods": {app: item}, "f:ports": {r#"k:{"port":80}"#: item}})),
        theirs(&json!({"f:pods": {app: {"f:image": {}}, r#"k:{"name":"new"}"#: item},
            "f:ports": {r#"k:{"port":81}"#: item}, "f:a.b/c": {}})),
    ];
    assert_eq!(
        told(&wanted, &copy(&found, &entries)),
        [
            ".spec.pods[name=app].image was changed by vi",
            ".spec.pods[name=app].tty was removed",
            ".spec.pods[name=gone] was removed",
            ".spec.pods[name=new] was added by vi",
            ".spec.ports[port=81] was added by vi",
            r#".spec["a.b/c"] was added by vi"#,
        ]
    );
}

#[test]
fn an_indivisible_value_is_one_edit() {
    let wanted = json!({"args": ["a", "b"], "selector": {"disk": "ssd"}});
    let found = json!({"args": ["c"], "selector": {"disk": "ssd", "zone": "a"}});
    assert_eq!(
        told(&wanted, &copy(&found, &[theirs(&json!({"f:args": {}, "f:selector": {}}))])),
        [".spec.args was changed by vi", ".spec.selector was added by vi"]
    );
}

#[test]
fn the_cluster_may_add_but_its_changes_count() {
    let mut scaled = theirs(&json!({"f:replicas": {}, "f:extra": {}}));
    scaled["subresource"] = "scale".into();
    let entries = [scaled, entry("kube-controller-manager", "Update", &json!({"f:volume": {}}))];
    let copy = copy(&json!({"replicas": 5, "extra": 1, "volume": "v"}), &entries);
    assert_eq!(told(&json!({"replicas": 1}), &copy), [".spec.replicas was changed by vi"]);
}

#[test]
fn what_is_not_portable_and_metadata_are_no_additions() {
    let mut copy = copy(&json!({"clusterIP": "10.0.0.1"}), &[theirs(&json!({"f:clusterIP": {}}))]);
    copy["metadata"]["labels"] = json!({"own": "x"});
    copy["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"] =
        json!({"f:labels": {"f:own": {}}});
    let manifest = manifest(&json!({}));
    assert_eq!(compare::edits(&manifest, &copy, &copy).len(), 1);
    assert!(compare::edits(&manifest, &copy, &json!({"metadata": copy["metadata"]})).is_empty());
}

#[test]
fn pruning_takes_the_additions_and_the_claims_to_them() {
    let item = json!({".": {}, "f:name": {}});
    let held = json!({"f:probe": {"f:port": {}}, "f:pods": {r#"k:{"name":"x"}"#: item,
        r#"k:{"name":"y"}"#: item, r#"k:{"name":"app"}"#: {"f:tty": {}, "f:name": {}}}});
    let found = json!({"probe": {"port": 80, "period": 10}, "limit": 10,
        "pods": [{"name": "x"}, {"name": "app", "tty": true}, {"name": "y"}, {"name": "injected"}]});
    let copy = copy(&found, &[entry("mesh", "Apply", &held)]);
    let manifest = manifest(&json!({"pods": [{"name": "app"}]}));
    let edits = compare::edits(&manifest, &copy, &copy);
    let pruned = prune::without(&copy, &Vec::from_iter(&edits));
    assert_eq!(
        pruned["spec"],
        json!({"limit": 10, "pods": [{"name": "app"}, {"name": "injected"}]})
    );
    assert_eq!(
        pruned["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"],
        json!({"f:pods": {r#"k:{"name":"app"}"#: {"f:name": {}}}})
    );
}

#[test]
fn pruning_gives_up_on_what_keeps_returning_but_not_on_what_returns_rarely() {
    let (mut pruning, mut now) = (Pruning::default(), Instant::now());
    for _ in 0..2 * prune::REMOVALS {
        now += Duration::from_hours(2);
        assert!(pruning.may_remove(".a", now));
        pruning.note_removal(".a".into(), now);
    }
    (1..prune::REMOVALS).for_each(|_| pruning.note_removal(".a".into(), now));
    assert!(!pruning.may_remove(".a", now) && pruning.may_remove(".b", now));
    assert!(!pruning.may_remove(".a", now + Duration::from_hours(2)));
}

#[test]
fn an_edit_is_spared_until_the_hub_changes_that_field() {
    let old = manifest(&json!({"image": "1", "replicas": 1, "tty": true}));
    let held = theirs(&json!({"f:image": {}, "f:replicas": {}}));
    let copy = copy(&json!({"image": "fix", "replicas": 5}), &[held]);
    let reported: Vec<Difference> = (compare::edits(&old, &copy, &copy).iter())
        .map(|edit| Difference { basis: edit.basis("w"), ..edit.describe(&ObjectId::of(&old)) })
        .collect();
    let new = manifest(&json!({"image": "1", "replicas": 2, "tty": true, "new": 1}));
    let sent = describe::sparing(&new, &compare::edits(&new, &copy, &copy), &reported, "w");
    assert_eq!(sent["spec"], json!({"image": "fix", "replicas": 2, "new": 1}));
}

#[test]
fn long_values_are_shown_where_they_part_and_secret_ones_never() {
    let text = |end: &str| json!({"file": format!("{}{end}{}", "é".repeat(500), "z".repeat(500))});
    let (mut wanted, copy) =
        (manifest(&text("old")), copy(&text("new"), &[theirs(&json!({"f:file": {}}))]));
    let shown = compare::edits(&wanted, &copy, &copy)[0].describe(&ObjectId::of(&wanted));
    let (hub, cluster) = (shown.hub.unwrap(), shown.cluster.unwrap());
    assert!(hub.contains("éoldz") && cluster.contains("énewz") && hub.chars().count() < 110);

    wanted["kind"] = "Secret".into();
    for edit in compare::edits(&wanted, &copy, &copy) {
        let hidden = edit.describe(&ObjectId::of(&wanted));
        assert_eq!((hidden.hub, hidden.cluster), (None, None));
    }
}

use flotilla_interpreter::Rules;
use jiff::SignedDuration;

use super::*;

fn user(name: &str, config: &str) -> Template {
    let pod = json!({"volumes": [{"name": "v", "configMap": {"name": config}}]});
    template(&json!({"metadata": {"name": name, "uid": name}, "spec": {"template": {"spec": pod}}}))
}

fn config(value: &str) -> Template {
    template(&json!({"apiVersion": "v1", "kind": "ConfigMap", "spec": null, "data": {"key": value},
        "metadata": {"name": "settings", "uid": "settings"}}))
}

fn following(clusters: &[&str], spec: &Value) -> Policy {
    let spec = merged(json!({"propagateDeps": true, "placement": on(clusters)}), spec);
    policy("p", &json!({"spec": spec}))
}

fn to(clusters: &[&str]) -> Policy {
    following(clusters, &json!({}))
}

/// `web` and its ConfigMap, on these of the clusters `a` and `b`.
fn running_on(clusters: &[&str]) -> Hub {
    let mut hub = Hub::with(&[("a", 80), ("b", 80)]);
    hub.templates = vec![config("1")];
    hub.settle(&user("web", "settings"), Some(&to(clusters)));
    assert_eq!(hub.holders("Deployment"), "");
    hub.settle(&config("1"), None);
    hub.settle(&user("web", "settings"), Some(&to(clusters)));
    assert_eq!(hub.holders("Deployment"), clusters.join(" "));
    hub
}

fn work_of<'a>(hub: &'a mut Hub, kind: &str, cluster: &str) -> &'a mut Work {
    let mut works = hub.works.iter_mut().filter(|work| cluster_of(work) == cluster);
    Arc::make_mut(works.find(|work| work.manifests()[0].to_value()["kind"] == kind).unwrap())
}

/// An interpreter by which every Deployment needs what is `listed`.
fn scripted(listed: &str) -> Interpreter {
    scripts(&[listed])
}

fn scripts(lists: &[&str]) -> Interpreter {
    let mut rules = Rules::default();
    for (index, listed) in lists.iter().enumerate() {
        let script = format!("function GetDependencies() return {{{listed}}} end");
        let customization = json!({"metadata": {"name": format!("c{index}")}, "spec": {
            "target": {"apiVersion": "apps/v1", "kind": "Deployment"},
            "customizations": {"dependencyInterpretation": {"luaScript": script}}}});
        rules.add_customization(&serde_json::from_value(customization).unwrap());
    }
    Interpreter::new(rules)
}

fn needing(namespace: &str, name: &str) -> String {
    format!("{{apiVersion = 'v1', kind = 'ConfigMap', namespace = '{namespace}', name = '{name}'}}")
}

/// The clusters on which a new user of the ConfigMap would wait.
fn waits(hub: &Hub) -> Vec<String> {
    let works = hub.plan(&user("new", "settings"), Some(&to(&[]))).works.into_iter();
    works.filter(|work| work.obstacle.is_some()).map(|work| work.cluster).collect()
}

#[test]
fn bindings_are_stored_as_karmada_stores_them_and_hold_no_room() {
    let hub = running_on(&["a"]);
    let [attached, web] = [&hub.bindings[0], &hub.bindings[1]];
    assert_eq!(
        web.metadata.annotation(keys::DEPENDENCIES_ANNOTATION).unwrap(),
        r#"[{"apiVersion":"v1","kind":"ConfigMap","namespace":"default","name":"settings"}]"#
    );
    assert!(web.metadata.has_finalizer(keys::DEPENDENCIES_FINALIZER));
    let label = attached.metadata.label("resourcebinding.karmada.io/depended-by-69c6c647cc");
    assert_eq!(label, Some(binding_id(web)));
    assert_eq!(
        merged(json!(attached.spec), &json!({"resource": null})),
        json!({"conflictResolution": "Abort", "preserveResourcesOnDeletion": false, "requiredBy": [
            {"namespace": "default", "name": "web-deployment", "clusters": [{"name": "a", "replicas": 6}]}]})
    );
    assert!(attached.condition(keys::SCHEDULED_CONDITION).is_none());
}

#[test]
fn a_workload_waits_for_the_latest_dependency_on_each_cluster_apart() {
    let mut hub = running_on(&["a", "b"]);
    assert!(waits(&hub).is_empty());
    hub.templates = vec![config("2")];
    assert_eq!(waits(&hub), ["a", "b"]);
    hub.settle(&config("2"), None);
    work_of(&mut hub, "ConfigMap", "b").status = None;
    hub.now += SignedDuration::from_hours(1);
    assert_eq!(waits(&hub), ["b"]);
}

#[test]
fn no_wait_is_for_what_is_missing_and_none_lasts_for_what_fails() {
    let mut hub = running_on(&["a"]);
    let refusal = conditions::new(keys::APPLIED_CONDITION, false, "No", "", hub.now);
    work_of(&mut hub, "ConfigMap", "a").status.as_mut().unwrap().conditions = vec![refusal];
    assert_eq!(waits(&hub), ["a", "b"]);
    hub.now += SignedDuration::from_secs(5);
    assert_eq!(waits(&hub), ["b"]);
    hub.now += SignedDuration::from_secs(25);
    assert!(waits(&hub).is_empty());
    (hub.now, hub.templates) = (Timestamp::UNIX_EPOCH, Vec::new());
    assert!(waits(&hub).is_empty());
}

#[test]
fn a_dependency_leaves_after_its_last_users_work() {
    let mut hub = running_on(&["a", "b"]);
    hub.bindings.retain(|binding| binding.metadata.name() != "web-deployment");
    hub.works
        .retain(|work| cluster_of(work) == "b" || work.metadata.name().starts_with("settings"));
    hub.settle(&config("1"), None);
    assert_eq!(hub.holders("ConfigMap"), "b");
    hub.works.retain(|work| work.metadata.name().starts_with("settings"));
    assert!(hub.try_plan(&config("1"), None).is_none());
}

#[test]
fn a_dropped_dependency_stays_while_a_cluster_runs_the_old_manifest() {
    let mut hub = running_on(&["a", "b"]);
    hub.settle(&user("web", "other"), Some(&to(&["a", "b"])));
    work_of(&mut hub, "Deployment", "b").status = None;
    hub.settle(&config("1"), None);
    assert_eq!(hub.holders("ConfigMap"), "b");
}

#[test]
fn any_user_can_ask_to_overwrite_or_preserve_unless_the_dependency_has_a_policy() {
    let mut hub = running_on(&["a"]);
    let rules = json!({"conflictResolution": "Overwrite", "preserveResourcesOnDeletion": true});
    hub.settle(&user("api", "settings"), Some(&following(&["a"], &rules)));
    let inherited = |binding: Binding| {
        json!([binding.spec.conflict_resolution, binding.spec.preserve_resources_on_deletion])
    };
    assert_eq!(inherited(hub.settle(&config("1"), None)), json!(["Overwrite", true]));
    let own = policy("own", &json!({"spec": {"placement": on(&["b"])}}));
    assert_eq!(inherited(hub.settle(&config("1"), Some(&own))), json!(["Abort", null]));
    assert_eq!(hub.holders("ConfigMap"), "a b");

    // Once that policy has gone, edits reach only the users' clusters.
    hub.settle(&config("2"), None);
    let copies = hub.manifests("ConfigMap");
    assert_eq!([&copies["a"]["data"]["key"], &copies["b"]["data"]["key"]], ["2", "1"]);
}

#[test]
fn a_script_selects_by_labels_and_reaches_no_further_than_its_policy() {
    let listed = "
        {apiVersion = 'v1', kind = 'ConfigMap', namespace = 'default', labelSelector = {matchLabels = {app = 'nginx'}}},
        {apiVersion = 'v1', kind = 'ConfigMap', namespace = 'bank', name = 'settings'},
        {apiVersion = 'v1', kind = 'ConfigMap', namespace = 'karmada-cluster', name = 'settings'},
        {apiVersion = 'v1', kind = 'ConfigMap', name = 'settings'}";
    let mut hub = Hub { interpreter: scripted(listed), ..Hub::with(&[("a", 8)]) };
    let followers = |hub: &Hub| {
        [("default", "nginx"), ("default", "other"), ("bank", ""), ("karmada-cluster", "")].map(
            |(namespace, app)| {
                let patch = json!({"metadata": {"namespace": namespace, "labels": {"app": app}}});
                let template =
                    Template::new(merged(config("1").object, &patch), Vec::new()).unwrap();
                hub.try_plan(&template, None).is_some()
            },
        )
    };

    let mut policy = to(&[]);
    let binding = hub.settle(&user("web", "unused"), Some(&policy));
    assert_eq!(followers(&hub), [true, false, false, false]);
    let refusals = message(&binding, keys::DEPENDENCIES_ALLOWED_CONDITION);
    assert!(refusals.contains("ConfigMap bank/settings is not in the policy's namespace"));
    policy.metadata.namespace = None;
    hub.settle(&user("web", "unused"), Some(&policy));
    assert_eq!(followers(&hub), [true, false, true, false]);
}

#[test]
fn a_dependency_stays_preserved_after_the_user_that_asked_for_that_has_gone() {
    let mut hub = running_on(&["a"]);
    let mut is_preserved_after = |preserves: Option<bool>| {
        if preserves.is_some() {
            let rules = json!({"preserveResourcesOnDeletion": preserves});
            hub.settle(&user("api", "settings"), Some(&following(&["a"], &rules)));
        } else {
            hub.bindings.retain(|binding| !binding.metadata.name().starts_with("api"));
            hub.works.retain(|work| !work.metadata.name().starts_with("api"));
        }
        hub.settle(&config("1"), None).spec.preserve_resources_on_deletion.unwrap()
    };
    let history = [Some(true), Some(false), Some(true), None, None];
    assert_eq!(history.map(&mut is_preserved_after), [true, false, true, true, true]);
}

#[test]
fn a_running_workload_keeps_its_dependencies_when_its_policy_stops_sending_them() {
    let mut hub = running_on(&["a"]);
    let plain = following(&["a"], &json!({"propagateDeps": false}));
    hub.settle(&user("web", "settings"), Some(&plain));
    hub.settle(&config("1"), None);
    assert_eq!(hub.holders("ConfigMap"), "a");
    let binding = hub.settle(&user("web", "other"), Some(&plain));
    assert!(!binding.metadata.has_finalizer(keys::DEPENDENCIES_FINALIZER));
    assert!(hub.try_plan(&config("1"), None).is_none());
}

#[test]
fn a_deleted_script_takes_no_dependency_with_it() {
    let mut hub = Hub::with(&[("a", 8)]);
    hub.interpreter = scripted(
        "{apiVersion = 'v1', kind = 'ConfigMap', namespace = 'default', name = 'settings'}",
    );
    hub.settle(&user("web", "unused"), Some(&to(&[])));
    hub.interpreter = Interpreter::default();
    hub.settle(&user("web", "unused"), Some(&to(&[])));
    assert!(hub.try_plan(&config("1"), None).is_some());
    hub.interpreter = scripted("");
    hub.settle(&user("web", "unused"), Some(&to(&[])));
    assert!(hub.try_plan(&config("1"), None).is_none());
}

#[test]
fn awaited_overrides_hold_a_dependency_that_is_already_there() {
    let mut hub = running_on(&["a"]);
    hub.policies = vec![Arc::new(following(&["a"], &json!({"dependentOverrides": ["regional"]})))];
    let binding = hub.settle(&config("2"), None);
    assert!(message(&binding, "FullyApplied").ends_with("dependentOverrides exist: regional"));
    assert_eq!(hub.manifests("ConfigMap")["a"]["data"]["key"], "1");
}

#[test]
fn a_move_that_waits_for_a_dependency_keeps_the_old_copy() {
    let mut hub = running_on(&["a"]);
    hub.settle(&user("web", "settings"), Some(&to(&["b"])));
    assert_eq!(hub.holders("Deployment"), "a");
    hub.settle(&config("1"), None);
    hub.settle(&user("web", "settings"), Some(&to(&["b"])));
    assert_eq!(hub.holders("Deployment"), "b");
}

#[test]
fn a_deleted_policy_leaves_no_dependency_suspended() {
    let mut hub = running_on(&["a"]);
    let own = following(&["a"], &json!({"suspension": {"dispatching": true}}));
    hub.settle(&config("1"), Some(&own));
    assert_eq!(work_of(&mut hub, "ConfigMap", "a").spec.suspend_dispatching, Some(true));
    hub.settle(&config("1"), None);
    assert_eq!(work_of(&mut hub, "ConfigMap", "a").spec.suspend_dispatching, Some(false));
}

#[test]
fn one_deleted_script_of_two_keeps_its_own_dependencies_and_freezes_no_others() {
    let mut hub = Hub::with(&[("a", 8)]);
    let [old, new, kept] = ["old", "new", "settings"].map(|name| needing("default", name));
    let mut listed_under = |lists: &[&str]| {
        hub.interpreter = scripts(lists);
        let binding = hub.settle(&user("web", "unused"), Some(&to(&[])));
        let listed = crate::dependencies::dependencies_of(&binding.metadata);
        listed.into_iter().filter_map(|one| one.name).collect::<Vec<_>>()
    };
    assert_eq!(listed_under(&[&old, &kept]), ["old", "settings"]);
    assert_eq!(listed_under(&[&old]), ["old", "settings"]);
    assert_eq!(listed_under(&[&new]), ["new", "settings"]);
    assert_eq!(listed_under(&[&new, ""]), ["new"]);
}

#[test]
fn a_dependency_whose_policy_is_gone_is_preserved_for_its_users() {
    let mut hub = running_on(&["a"]);
    let preserving = following(&["a"], &json!({"preserveResourcesOnDeletion": true}));
    hub.settle(&config("1"), Some(&policy("own", &json!({"spec": {"placement": on(&["b"])}}))));
    hub.settle(&user("web", "settings"), Some(&preserving));
    assert_eq!(hub.settle(&config("1"), None).spec.preserve_resources_on_deletion, Some(true));
}

#[test]
fn what_a_new_policy_cannot_reach_stays_where_it_is_and_goes_no_further() {
    let mut hub = Hub::with(&[("a", 80), ("b", 80)]);
    hub.interpreter = scripted(&needing("bank", "settings"));
    let far = merged(config("1").object, &json!({"metadata": {"namespace": "bank"}}));
    let far = Template::new(far, Vec::new()).unwrap();
    let mut wide = to(&["a"]);
    wide.metadata.namespace = None;
    for policy in [wide, to(&["a", "b"])] {
        hub.settle(&user("web", "unused"), Some(&policy));
        hub.settle(&far, None);
        assert_eq!(hub.holders("ConfigMap"), "a");
    }
    assert_eq!(hub.holders("Deployment"), "a b");
}

#[test]
fn a_dropped_dependency_stays_until_the_rollout_is_over() {
    let mut hub = running_on(&["a", "b"]);
    hub.settle(&user("web", "other"), Some(&to(&["a", "b"])));
    let copy = json!({"identifier": {"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"}, "health": "Unhealthy"});
    let status = work_of(&mut hub, "Deployment", "b").status.as_mut().unwrap();
    status.manifest_statuses = vec![serde_json::from_value(copy).unwrap()];
    hub.settle(&config("1"), None);
    assert_eq!(hub.holders("ConfigMap"), "b");
}

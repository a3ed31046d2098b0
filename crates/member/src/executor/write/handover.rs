//! Which of an adopted object's fields become ours, as an edit of its `managedFields`.
//!
//! An apply removes a field only if nobody else holds it, and a forced apply takes only the fields
//! whose values it changes. So without this, whatever the object had at adoption would stay for ever.

use flotilla_api::keys;
use flotilla_runtime::FIELD_MANAGER;
use serde_json::{Value, json};

use crate::executor::fields::{self, Fields};

/// Managers that write an object from a whole manifest, and so are the ones that we succeed.
const DEPLOYERS: [&str; 13] = [
    "argocd-controller",
    "helm",
    "helm-controller",
    "karmada-agent",
    "karmada-controller-manager",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-expose",
    "kubectl-replace",
    "kubectl-run",
    "kustomize-controller",
    FIELD_MANAGER,
];

/// The `managedFields` that `live` must have before `manifest` is first applied to it. Handing over
/// again changes nothing more.
///
/// We get what the manifest sets, and all else outside the metadata that a deployer holds. Kubernetes'
/// own controllers, and whoever wrote through a subresource, keep everything. Karmada keeps nothing
/// that it wrote for this very Work.
pub(super) fn handed_over(live: &Value, manifest: &Value) -> Vec<Value> {
    // With no entry at all, an apply would credit the whole object to `before-first-apply`.
    let label = format!("f:{}", keys::WORK_ID_LABEL);
    let mut ours = json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": manifest["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {label: {}}}},
    });
    let work = |object: &Value| object["metadata"]["labels"].get(keys::WORK_ID_LABEL).cloned();
    let is_inherited = work(live).is_some_and(|id| Some(id) == work(manifest));
    let mut entries = Vec::new();
    for mut entry in fields::entries(live).iter().cloned() {
        let is_predecessor = is_inherited && fields::is_karmadas(&entry);
        let manager =
            if is_predecessor { FIELD_MANAGER } else { fields::manager(&entry) }.to_owned();
        let is_exempt = fields::is_the_clusters(&entry);
        if !is_exempt && let Some(Value::Object(fields)) = entry.get_mut("fieldsV1") {
            let taken = take(fields, &manager, manifest);
            json_patch::merge(&mut ours["fieldsV1"], &taken);
            if fields.is_empty() {
                continue;
            }
        }
        entries.push(entry);
    }
    // Where the API server would sort it.
    entries.insert(0, ours);
    entries
}

fn take(fields: &mut Fields, manager: &str, manifest: &Value) -> Value {
    let mut taken = Value::Object(take_shared(fields, manifest));
    if DEPLOYERS.contains(&manager) {
        // Finalizers, owners and the member's own labels are not a template's to remove.
        let is_left =
            |name: &str| manager != FIELD_MANAGER && matches!(name, "f:metadata" | "f:status");
        let (left, rest): (Fields, Fields) =
            std::mem::take(fields).into_iter().partition(|(name, _)| is_left(name));
        *fields = left;
        json_patch::merge(&mut taken, &rest.into());
    }
    taken
}

/// Takes out of `fields` those that `value` sets. A node goes with the first of them, or its other
/// holder would keep an empty husk of it alive, such as a probe without a handler.
fn take_shared(fields: &mut Fields, value: &Value) -> Fields {
    let mut taken = Fields::new();
    fields.retain(|key, below| {
        let (Some(part), Value::Object(below)) = (select(value, key), below) else {
            return true;
        };
        let mut moved = take_shared(below, part);
        if below.is_empty() && moved.is_empty() {
            taken.insert(key.clone(), moved.into());
            return false;
        }
        moved.extend(below.remove_entry("."));
        if !moved.is_empty() {
            taken.insert(key.clone(), moved.into());
        }
        !below.is_empty()
    });
    taken
}

/// The part of `value` that one key of a field set stands for.
fn select<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match key.strip_prefix("f:") {
        Some(name) => value.get(name).filter(|field| !field.is_null()),
        None => value.as_array()?.iter().find(|item| fields::is_key_of(key, item)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": "Update", "fieldsV1": fields})
    }

    /// Ours, and then the other entries.
    fn hand_over(entries: &[Value], manifest: &Value) -> (Value, Vec<Value>) {
        let live = |entries: &[Value]| json!({"metadata": {"managedFields": entries}});
        let mut after = handed_over(&live(entries), manifest);
        assert_eq!(handed_over(&live(&after), manifest), after);
        (after.remove(0)["fieldsV1"].take(), after)
    }

    #[test]
    fn a_deployer_keeps_only_metadata_that_the_manifest_lacks() {
        let metadata =
            json!({"f:finalizers": {"v:\"a\"": {}}, "f:labels": {"f:app": {}, "f:own": {}}});
        let helm =
            entry("helm", &json!({"f:metadata": metadata, "f:data": {".": {}, "f:old": {}}}));
        let (ours, others) = hand_over(&[helm], &json!({"metadata": {"labels": {"app": "a"}}}));
        assert_eq!(ours["f:data"], json!({".": {}, "f:old": {}}));
        assert_eq!(ours["f:metadata"]["f:labels"]["f:app"], json!({}));
        let left = json!({"f:finalizers": {"v:\"a\"": {}}, "f:labels": {"f:own": {}}});
        assert_eq!(others, [entry("helm", &json!({"f:metadata": left}))]);
    }

    #[test]
    fn anybody_else_keeps_what_the_manifest_lacks() {
        let port = |number: u16| format!(r#"k:{{"port":{number},"protocol":"TCP"}}"#);
        let item = json!({".": {}, "f:port": {}});
        let ports = json!({"f:ports": {".": {}, port(80): item, port(81): item}});
        let (ours, others) = hand_over(&[entry("mesh", &ports)], &json!({"ports": [{"port": 80}]}));
        assert_eq!(ours["f:ports"], json!({".": {}, port(80): item}));
        assert_eq!(others, [entry("mesh", &json!({"f:ports": {port(81): item}}))]);
    }

    #[test]
    fn karmada_keeps_nothing_that_it_wrote_for_the_same_work() {
        let labelled = |id| json!({"metadata": {"labels": {keys::WORK_ID_LABEL: id}}});
        let labels = json!({format!("f:{}", keys::WORK_ID_LABEL): {}, "f:old": {}});
        let held = json!({"f:metadata": {"f:labels": labels}, "f:data": {"f:old": {}}});
        let operator = entry("controller-manager", &json!({"f:data": {"f:own": {}}}));
        for program in ["karmada-controller-manager", "karmada-agent", "controller-manager"] {
            let mut live = labelled("a");
            live["metadata"]["managedFields"] = json!([entry(program, &held), operator]);
            let after = handed_over(&live, &labelled("a"));
            assert_eq!((&after[0]["fieldsV1"], &after[1..]), (&held, &[operator.clone()][..]));
            assert_eq!(handed_over(&live, &labelled("b")).len(), 3, "another Work's labels stay");
        }
    }

    #[test]
    fn kubernetes_and_subresources_keep_everything() {
        let replicas = json!({"f:spec": {"f:replicas": {}}});
        let mut scaled = entry("kubectl", &replicas);
        scaled["subresource"] = "scale".into();
        let entries = [entry("kube-controller-manager", &replicas), scaled];
        let (ours, others) = hand_over(&entries, &json!({"spec": {"replicas": 1}}));
        assert_eq!((&ours["f:spec"], others), (&Value::Null, entries.to_vec()));
    }
}

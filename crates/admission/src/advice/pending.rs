//! What can be stored, but is not acted on yet. A feature that lands deletes its row.

use lifted::field::Path;
use serde_json::Value;

use super::Advice;

/// Kinds, and the field of theirs that has no effect.
const PENDING: &[(&[&str], &str)] = &[
    (&["CronFederatedHPA"], "spec"),
    (&["FederatedHPA"], "spec"),
    (&["FederatedResourceQuota"], "spec"),
    (&["MultiClusterIngress"], "spec"),
    (&["MultiClusterService"], "spec"),
];

/// Warns of each pending field that `object` asks for.
pub(crate) fn pending(kind: &str, object: &Value, advice: &mut Advice<'_>) {
    for (_, field) in PENDING.iter().filter(|(kinds, _)| kinds.contains(&kind)) {
        let is_asked_for = match field.split('.').fold(object, |parent, name| &parent[name]) {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        };
        if is_asked_for {
            let detail = "is stored, but this version of Flotilla does not act on it";
            advice.warn(Path::new(*field), detail);
        }
    }
}

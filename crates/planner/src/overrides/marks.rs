//! Overriders of labels and annotations.

use flotilla_api::policy::{LabelAnnotationOverrider, OverriderOperator};
use serde_json::{Map, Value};

use super::{Problem, error::Fault};

/// Changes the `labels` or `annotations`. Only `add` touches a key that the object lacks.
pub(super) fn apply(
    manifest: &mut Value,
    field: &str,
    overrider: &LabelAnnotationOverrider,
) -> Result<(), Fault> {
    let Some(Value::Object(metadata)) = manifest.get_mut("metadata") else {
        return Err(Fault::new("/metadata", Problem::WrongType("an object")));
    };
    let is_add = overrider.operator == OverriderOperator::Add;
    if is_add && !overrider.value.is_empty() && metadata.get(field).is_none_or(Value::is_null) {
        metadata.insert(field.to_owned(), Map::new().into());
    }
    let Some(Value::Object(marks)) = metadata.get_mut(field) else {
        return Ok(());
    };
    for (key, value) in &overrider.value {
        if overrider.operator == OverriderOperator::Remove {
            marks.remove(key);
        } else if is_add || marks.contains_key(key) {
            // Admission could not judge what a placeholder would become.
            if field == "labels" && lifted::names::label_value(value).is_err() {
                let path = format!("/metadata/labels/{}", key.replace('/', "~1"));
                return Err(Fault::new(&path, Problem::InvalidLabel));
            }
            marks.insert(key.clone(), value.as_str().into());
        }
    }
    Ok(())
}

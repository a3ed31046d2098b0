//! Overriders that find a workload's containers by themselves.

use std::collections::HashSet;

use flotilla_api::policy::{CommandArgsOverrider, ImageOverrider, OverriderOperator};
use serde_json::Value;

use super::{Problem, error::Fault, image, pointer};

pub(super) fn override_images(
    manifest: &mut Value,
    overrider: &ImageOverrider,
) -> Result<(), Fault> {
    let paths: Vec<String> = match &overrider.predicate {
        Some(predicate) => vec![predicate.path.clone()],
        None => containers(manifest).map(|(path, _)| format!("{path}/image")).collect(),
    };
    for path in paths {
        let reference = pointer::find_text(manifest, &path).map_err(Fault::at(&path))?;
        *reference = image::apply(reference, overrider).map_err(Fault::at(&path))?;
    }
    Ok(())
}

/// Changes the `command` or `args` of the container that the overrider names, if there is one.
pub(super) fn override_words(
    manifest: &mut Value,
    field: &str,
    overrider: &CommandArgsOverrider,
) -> Result<(), Fault> {
    let named = containers(manifest).filter(|(_, it)| it["name"] == *overrider.container_name);
    for (path, container) in named {
        let mut words = match container[field].take() {
            Value::Null => Vec::new(),
            Value::Array(words) => words,
            _ => return Err(Fault::new(&format!("{path}/{field}"), Problem::WrongType("a list"))),
        };
        let given = overrider.value.iter().map(String::as_str);
        match overrider.operator {
            OverriderOperator::Add => words.extend(given.map(Value::from)),
            OverriderOperator::Remove => {
                let unwanted: HashSet<&str> = given.collect();
                words.retain(|word| word.as_str().is_none_or(|word| !unwanted.contains(word)));
            }
            // The CRD does not allow it.
            OverriderOperator::Replace => {}
        }
        container[field] = words.into();
    }
    Ok(())
}

/// Each container, with its path. As in Karmada, init containers and a CronJob's are not among them,
/// and a kind of one of these names counts in any group.
fn containers(manifest: &mut Value) -> impl Iterator<Item = (String, &mut Value)> {
    let path = match manifest["kind"].as_str() {
        Some("Pod") => Some("/spec/containers"),
        Some("Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job") => {
            Some("/spec/template/spec/containers")
        }
        _ => None,
    };
    let list = path.and_then(|path| Some((path, manifest.pointer_mut(path)?.as_array_mut()?)));
    list.into_iter().flat_map(|(path, items)| {
        items.iter_mut().enumerate().map(move |(index, item)| (format!("{path}/{index}"), item))
    })
}

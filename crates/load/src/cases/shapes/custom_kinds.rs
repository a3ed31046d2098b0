//! CRDs as templates, and a kind that only Lua scripts explain.

use std::iter::repeat_with;

use anyhow::Result;
use serde_json::{Value, json};

use super::lifecycle;
use crate::{
    cases::Log,
    objects::{self, BATCH, DEFINITION_API, every},
    rig::Rig,
    scene::Scene,
};

/// A big schema has this many sections of this many fields, which makes about 400 KB.
const SECTIONS: u32 = 36;
const VOCABULARY: usize = 500;
const DESCRIPTION_WORDS: usize = 40;

const REPLICAS: &str = "function GetReplicas(widget)
  return widget.spec.size, {resourceRequest = {cpu = widget.spec.cpu}}
end";
const REVISION: &str = "function ReviseReplica(widget, size)
  widget.spec.size = size
  return widget
end";
const RETENTION: &str = "function Retain(wanted, running)
  wanted.spec.address = running.spec.address
  return wanted
end";
const HEALTH: &str = "function InterpretHealth(widget)
  return widget.spec.size > 0
end";
const AGGREGATION: &str = "function AggregateStatus(widget, copies)
  widget.status = {copies = #(copies or {})}
  return widget
end";

pub async fn big_definitions(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut scene = Scene::open(rig).await?;
    let batch = scene.stage.namespace.clone();
    let mut selector = every(DEFINITION_API, "CustomResourceDefinition");
    selector["labelSelector"] = json!({"matchLabels": {BATCH: batch}});
    let mut policy = objects::policy(&batch, &[selector], &rig.members);
    policy["kind"] = json!("ClusterPropagationPolicy");
    scene.add(&policy).await?;
    let unit = |name: &str| vec![widgets(&format!("{name}.{batch}.example.com"), &big_schema())];
    lifecycle::run(scene, n, None, unit, log).await
}

pub async fn lua(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let mut scene = Scene::open(rig).await?;
    let group = format!("{}.example.com", scene.stage.namespace);
    let api = format!("{group}/v1");
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    scene.define(&[widgets(&group, &anything)]).await?;
    for member in &rig.members {
        rig.poll(&format!("the Cluster {} to list Widgets", member.name), async || {
            let cluster = rig.cluster_of(member).await?;
            let mut groups = cluster["status"]["apiEnablements"].as_array().into_iter().flatten();
            Ok(groups.any(|one| one["groupVersion"] == api))
        })
        .await?;
    }
    let customization = json!({
        "apiVersion": "config.karmada.io/v1alpha1",
        "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": group},
        "spec": {
            "target": every(&api, "Widget"),
            "customizations": {
                "replicaResource": {"luaScript": REPLICAS},
                "replicaRevision": {"luaScript": REVISION},
                "retention": {"luaScript": RETENTION},
                "healthInterpretation": {"luaScript": HEALTH},
                "statusAggregation": {"luaScript": AGGREGATION},
            },
        },
    });
    scene.add(&customization).await?;
    let mut policy = objects::policy("all", &[every(&api, "Widget")], &rig.members);
    policy["spec"]["placement"]["replicaScheduling"] =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"});
    scene.add(&policy).await?;
    let unit = |name: &str| {
        let spec = json!({"size": 2 * rig.members.len(), "cpu": "10m"});
        vec![json!({"apiVersion": api, "kind": "Widget", "metadata": {"name": name}, "spec": spec})]
    };
    lifecycle::run(scene, n, None, unit, log).await
}

fn widgets(group: &str, schema: &Value) -> Value {
    json!({
        "apiVersion": DEFINITION_API,
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": "Widget", "plural": "widgets"},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "subresources": {"status": {}},
            }],
        },
    })
}

/// Mostly descriptions, as real ones are, which repeat a few hundred words.
fn big_schema() -> Value {
    let word = || repeat_with(fastrand::lowercase).take(fastrand::usize(2..10)).collect();
    let vocabulary: Vec<String> = repeat_with(word).take(VOCABULARY).collect();
    let field = || {
        let words = repeat_with(|| fastrand::choice(&vocabulary).cloned().unwrap_or_default());
        let words: Vec<_> = words.take(DESCRIPTION_WORDS).collect();
        json!({"type": "string", "description": words.join(" ")})
    };
    let object = |prefix, property: &dyn Fn() -> Value| {
        let names = objects::names(prefix, SECTIONS).into_iter();
        json!({"type": "object", "properties": names.map(|name| (name, property())).collect::<Value>()})
    };
    let spec = object("section", &|| object("field", &field));
    json!({"type": "object", "properties": {"spec": spec}})
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_big_schema_has_about_400_kb() {
        assert!((350_000..450_000).contains(&super::big_schema().to_string().len()));
    }
}

//! From a member's object to what the fleet shows of it, and back.

use flotilla_api::keys::CLUSTER_LABEL;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cursor::own_version,
    kinds::is_merged,
    lineage::{Ancestry, Lineage, Reference},
    names::{qualified_for, unqualified_for},
    printer::Item,
    query::JOB_LABELS,
};
use crate::{Member, error::MemberFault};

/// Karmada's search API names an object's cluster so.
pub(super) const SOURCE_ANNOTATION: &str = "resource.karmada.io/cached-from-cluster";
/// By this a client would roll a template back to one cluster's pods, overrides and all.
const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";
/// What an Event is about, in either of its two APIs.
pub(super) const SUBJECTS: [&str; 2] = ["involvedObject", "regarding"];
const OWNERS: [&str; 2] = ["metadata", "ownerReferences"];

pub(super) struct Rewriter<'a> {
    pub(super) member: &'a Member,
    pub(super) lineage: &'a mut Lineage,
    pub(super) cluster: &'a str,
    pub(super) kind: &'a str,
}

impl Rewriter<'_> {
    pub(super) async fn show(
        &mut self,
        item: &mut Item,
        own: &Ancestry,
    ) -> Result<(), MemberFault> {
        let (cluster, object) = (self.cluster, &mut item.object);
        object.set(&["metadata", "name"], &qualified_for(self.kind, &own.name, cluster));
        object.set(&["metadata", "labels", CLUSTER_LABEL], &cluster);

        let mut owners: Vec<Value> = object.get(&OWNERS).unwrap_or_default();
        for owner in &mut owners {
            let real = owner["uid"].clone();
            self.redirect(owner, own).await?;
            for key in JOB_LABELS.into_iter().filter(|_| owner["kind"] == "Job") {
                if object.get(&["metadata", "labels", key]).as_ref() == Some(&real) {
                    object.set(&["metadata", "labels", key], &owner["uid"]);
                }
            }
        }
        if let Some(origin) = own.origin.as_ref().filter(|_| self.kind == "Pod") {
            owners.push(
                json!({"apiVersion": "v1", "kind": "Pod", "name": own.name, "uid": origin.uid}),
            );
        }
        if !owners.is_empty() {
            object.set(&OWNERS, &owners);
        }

        match self.kind {
            "Pod" => {
                if let Some(node) = object.get::<String>(&["spec", "nodeName"]) {
                    object.set(&["spec", "nodeName"], &qualified_for("Node", &node, cluster));
                }
                qualify("Node", item.cell("Node"), cluster);
            }
            "ReplicaSet" => drop(object.remove(&["metadata", "annotations", REVISION_ANNOTATION])),
            "EndpointSlice" => {
                let mut endpoints: Vec<Value> = object.get(&["endpoints"]).unwrap_or_default();
                for endpoint in &mut endpoints {
                    qualify("Pod", endpoint.pointer_mut("/targetRef/name"), cluster);
                    qualify("Node", endpoint.get_mut("nodeName"), cluster);
                }
                object.set(&["endpoints"], &endpoints);
            }
            "Event" => {
                for field in SUBJECTS {
                    if let Some(mut subject) = item.object.get::<Value>(&[field]) {
                        if self.redirect(&mut subject, own).await? {
                            qualify(
                                subject["kind"].as_str().unwrap_or_default(),
                                item.cell("Object"),
                                cluster,
                            );
                        } else {
                            name_cluster_in_message(item, cluster);
                        }
                        item.object.set(&[field], &subject);
                    }
                }
            }
            _ => {}
        }
        qualify(self.kind, item.cell("Name"), cluster);
        Ok(())
    }

    /// Points a reference at what the fleet shows for its object. Gives whether its name is now qualified.
    async fn redirect(
        &mut self,
        reference: &mut Value,
        own: &Ancestry,
    ) -> Result<bool, MemberFault> {
        let Some(parsed) = parse_reference(reference) else {
            return Ok(false);
        };
        // A pod stands for itself even if it is a copy, and a node is never one.
        let may_be_template =
            !matches!((&*parsed.api_version, &*parsed.kind), ("v1", "Pod" | "Node"));
        let found = if may_be_template {
            self.lineage.find(self.member, own.namespace.as_deref(), &parsed).await?
        } else {
            None
        };
        if let Some(origin) = found.as_ref().and_then(|it| it.origin.as_ref()) {
            reference["uid"] = origin.uid.as_str().into();
            return Ok(false);
        }
        let is_merged = is_merged(&parsed.api_version, &parsed.kind);
        qualify(&parsed.kind, reference.get_mut("name").filter(|_| is_merged), self.cluster);
        Ok(is_merged)
    }
}

pub(super) fn parse_reference(reference: &Value) -> Option<Reference> {
    let mut parsed = Reference::deserialize(reference).ok().filter(|_| reference.is_object())?;
    // Some Events leave it out for the core group.
    if parsed.api_version.is_empty() {
        "v1".clone_into(&mut parsed.api_version);
    }
    Some(parsed)
}

/// Otherwise nothing that kubectl prints would tell one copy's Event from another's.
fn name_cluster_in_message(event: &mut Item, cluster: &str) {
    for field in ["message", "note"] {
        if let Some(text) = event.object.get::<String>(&[field]) {
            event.object.set(&[field], &format!("{cluster}: {text}"));
        }
    }
}

fn qualify(kind: &str, name: Option<&mut Value>, cluster: &str) {
    if let Some(Value::String(name)) = name.filter(|it| *it != "<none>" && *it != "") {
        *name = qualified_for(kind, name, cluster);
    }
}

/// Takes the fleet's marks off what a client sends to a member.
pub(super) fn take_back(sent: &mut Value, name: &str, cluster: &str) {
    let Some(Value::Object(metadata)) = sent.get_mut("metadata") else {
        return;
    };
    if let Some(Value::String(version)) = metadata.get_mut("resourceVersion") {
        *version = own_version(version).to_owned();
    }
    metadata.entry("name").and_modify(|it| *it = name.into());
    for (field, key) in [("labels", CLUSTER_LABEL), ("annotations", SOURCE_ANNOTATION)] {
        metadata.get_mut(field).and_then(Value::as_object_mut).map(|it| it.remove(key));
    }
    unqualify("Node", sent.pointer_mut("/spec/nodeName"), cluster);
    for endpoint in sent.get_mut("endpoints").and_then(Value::as_array_mut).into_iter().flatten() {
        unqualify("Pod", endpoint.pointer_mut("/targetRef/name"), cluster);
        unqualify("Node", endpoint.get_mut("nodeName"), cluster);
    }
}

/// Gives a whole object the fields of the `live` one that the fleet does not show as they are. With a
/// template's UID for an owner, the member's garbage collector would delete it.
pub(super) fn restore(sent: &mut Value, live: &Value) {
    let Some(metadata) = sent.get_mut("metadata").filter(|it| it.is_object()) else {
        return;
    };
    metadata["ownerReferences"] = live["metadata"]["ownerReferences"].clone();
    let marks = JOB_LABELS.map(|key| ("labels", key));
    for (field, key) in marks.into_iter().chain([("annotations", REVISION_ANNOTATION)]) {
        if let Some((real, Value::Object(marks))) =
            live["metadata"][field].get(key).zip(metadata.get_mut(field))
        {
            marks.insert(key.to_owned(), real.clone());
        }
    }
    for field in SUBJECTS.into_iter().chain(["message", "note"]) {
        if let Some(real) = live.get(field) {
            sent[field] = real.clone();
        }
    }
}

fn unqualify(kind: &str, name: Option<&mut Value>, cluster: &str) {
    let Some(value) = name else {
        return;
    };
    let parts = value.as_str().and_then(|name| unqualified_for(kind, name));
    if let Some((plain, _)) = parts.filter(|(_, at)| *at == cluster) {
        *value = plain.into();
    }
}

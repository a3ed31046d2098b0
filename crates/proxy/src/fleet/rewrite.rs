//! From a member's object to what the fleet shows of it, and back.

use flotilla_api::keys::CLUSTER_LABEL;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    cursor::own_version,
    kinds::is_merged,
    lineage::{Ancestry, Lineage, OWNERS, Reference},
    names::Place,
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

pub(super) struct Rewriter<'a> {
    pub(super) member: &'a Member,
    pub(super) lineage: &'a mut Lineage,
    pub(super) place: &'a Place,
    /// The namespace that the request is about.
    pub(super) home: Option<&'a str>,
    pub(super) kind: &'a str,
}

impl Rewriter<'_> {
    pub(super) async fn show(
        &mut self,
        item: &mut Item,
        own: &Ancestry,
    ) -> Result<(), MemberFault> {
        let (place, object) = (self.place, &mut item.object);
        object.set(&["metadata", "name"], &place.qualify(self.kind, &own.name));
        object.set(&["metadata", "labels", CLUSTER_LABEL], &place.cluster);
        if place.moved_to.is_some() {
            object.set(&["metadata", "namespace"], &self.home);
        }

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
                    object.set(&["spec", "nodeName"], &place.qualify("Node", &node));
                }
                qualify("Node", item.cell("Node"), place);
            }
            "ReplicaSet" => drop(object.remove(&["metadata", "annotations", REVISION_ANNOTATION])),
            "EndpointSlice" => {
                let mut endpoints: Vec<Value> = object.get(&["endpoints"]).unwrap_or_default();
                for endpoint in &mut endpoints {
                    qualify("Pod", endpoint.pointer_mut("/targetRef/name"), place);
                    qualify("Node", endpoint.get_mut("nodeName"), place);
                    self.bring_home(endpoint.pointer_mut("/targetRef/namespace"));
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
                                place,
                            );
                        } else {
                            name_cluster_in_message(item, &place.cluster);
                        }
                        self.bring_home(subject.get_mut("namespace"));
                        item.object.set(&[field], &subject);
                    }
                }
            }
            _ => {}
        }
        qualify(self.kind, item.cell("Name"), place);
        Ok(())
    }

    fn bring_home(&self, namespace: Option<&mut Value>) {
        if let Some(namespace) =
            namespace.filter(|it| it.as_str() == self.place.moved_to.as_deref())
        {
            *namespace = self.home.into();
        }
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
        qualify(&parsed.kind, reference.get_mut("name").filter(|_| is_merged), self.place);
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

fn qualify(kind: &str, name: Option<&mut Value>, place: &Place) {
    if let Some(Value::String(name)) = name.filter(|it| *it != "<none>" && *it != "") {
        *name = place.qualify(kind, name);
    }
}

/// Takes the fleet's marks off what a client sends to a member.
pub(super) fn take_back(sent: &mut Value, name: &str, place: &Place) {
    let Some(Value::Object(metadata)) = sent.get_mut("metadata") else {
        return;
    };
    if let Some(Value::String(version)) = metadata.get_mut("resourceVersion") {
        *version = own_version(version).to_owned();
    }
    metadata.entry("name").and_modify(|it| *it = name.into());
    let move_back = |namespace: Option<&mut Value>| {
        if let Some((namespace, real)) = namespace.zip(place.moved_to.as_deref()) {
            *namespace = real.into();
        }
    };
    move_back(metadata.get_mut("namespace"));
    for (field, key) in [("labels", CLUSTER_LABEL), ("annotations", SOURCE_ANNOTATION)] {
        metadata.get_mut(field).and_then(Value::as_object_mut).map(|it| it.remove(key));
    }
    unqualify("Node", sent.pointer_mut("/spec/nodeName"), place);
    for endpoint in sent.get_mut("endpoints").and_then(Value::as_array_mut).into_iter().flatten() {
        unqualify("Pod", endpoint.pointer_mut("/targetRef/name"), place);
        unqualify("Node", endpoint.get_mut("nodeName"), place);
        move_back(endpoint.pointer_mut("/targetRef/namespace"));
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

fn unqualify(kind: &str, name: Option<&mut Value>, place: &Place) {
    let Some(value) = name else {
        return;
    };
    if let Some(plain) = value.as_str().and_then(|name| place.own_name(kind, name)) {
        *value = plain.into();
    }
}

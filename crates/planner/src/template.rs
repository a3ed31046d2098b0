//! Templates and their identity.

use std::{collections::BTreeMap, fmt};

use flotilla_api::{Metadata, keys, names, work::ObjectReference};
use flotilla_interpreter::{api_group, node_ports_note};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::ApiResource;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Policy, binding::set_annotation, marked, rollout::Remnant};

/// How Helm's records of releases are named.
pub(crate) const RELEASE_RECORD_PREFIX: &str = "sh.helm.release.v1.";

/// A kind, whatever its version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    /// The API group. The core group's is empty.
    pub group: String,
    /// The kind.
    pub kind: String,
}

impl GroupKind {
    /// The kind of an object with these `apiVersion` and `kind` fields.
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { group: api_group(api_version).to_owned(), kind: kind.to_owned() }
    }

    /// The kind that a discovered resource is a version of.
    pub fn of(resource: &ApiResource) -> Self {
        Self::new(&resource.api_version, &resource.kind)
    }

    /// Whether objects of this kind can be templates. The federation's own kinds and Events cannot.
    pub fn can_propagate(&self) -> bool {
        let is_ours = ["karmada.io", "flotilla.dev"].iter().any(|domain| {
            let prefix = self.group.strip_suffix(domain);
            matches!(
                prefix,
                Some("" | "apps." | "cluster." | "config." | "policy." | "search." | "work.")
            )
        });
        let is_event = self.kind == "Event" && matches!(&*self.group, "" | "events.k8s.io");
        !is_ours && !is_event
    }

    /// Whether the hub acts on objects of this kind with no policy, although one could send them on.
    pub fn is_acted_on(&self) -> bool {
        ["autoscaling.karmada.io", "networking.karmada.io", "remedy.karmada.io"]
            .contains(&&*self.group)
    }

    /// Whether it is this kind, in any version of its group.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.group == api_group(api_version)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.group {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// Names a template.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TemplateKey {
    /// Its kind.
    pub kind: GroupKind,
    /// Its namespace, unless it is cluster-scoped.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl TemplateKey {
    /// The template that a binding refers to.
    pub fn of(reference: &ObjectReference) -> Self {
        Self {
            kind: GroupKind::new(&reference.api_version, &reference.kind),
            namespace: reference.namespace.clone().filter(|namespace| !namespace.is_empty()),
            name: reference.name.clone(),
        }
    }

    /// The template that a manifest was rendered from.
    pub fn of_manifest(manifest: &Value) -> Self {
        let text = |pointer: &str| manifest.pointer(pointer).and_then(Value::as_str);
        let [api_version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap_or_default());
        Self {
            kind: GroupKind::new(api_version, kind),
            namespace: text("/metadata/namespace").map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// The names that a new Work for this template may get, best first.
    pub fn work_names(&self) -> [String; 3] {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        self.candidate_names(&names::work_name(&self.kind.kind, &self.name, namespace))
    }

    /// Names for an object derived from this template, best first. `base` is Karmada's. It ignores
    /// the API group, and folds case and colons, so two templates can want it.
    pub fn candidate_names(&self, base: &str) -> [String; 3] {
        [
            base.to_owned(),
            names::with_group_suffix(base, &self.kind.group),
            names::with_group_suffix(base, &self.to_string()),
        ]
    }
}

impl fmt::Display for TemplateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// An ordinary object on the hub, which a policy may send to members.
#[derive(Clone, Debug)]
pub struct Template {
    pub(crate) key: TemplateKey,
    pub(crate) metadata: ObjectMeta,
    pub(crate) object: Value,
    /// Every `apiVersion` that a selector may call it by.
    pub(crate) api_versions: Vec<String>,
    /// Set if it has been deleted, and a revision in use stands in for it.
    pub(crate) remnant: Option<Remnant>,
}

impl Template {
    /// Wraps an object, given every `apiVersion` under which the hub serves its kind.
    pub fn new(object: Value, api_versions: Vec<String>) -> Result<Self, serde_json::Error> {
        let metadata = ObjectMeta::deserialize(&object["metadata"])?;
        Ok(Self {
            key: TemplateKey::of_manifest(&object),
            metadata,
            object,
            api_versions,
            remnant: None,
        })
    }

    /// Its kind and name.
    pub fn key(&self) -> &TemplateKey {
        &self.key
    }

    /// Whether it is a [remnant](crate::rollout::remnant), which the hub does not have.
    pub fn is_remnant(&self) -> bool {
        self.remnant.is_some()
    }

    /// Whether a policy may place it. A remnant that is only a dependency just follows.
    pub fn has_own_place(&self) -> bool {
        self.remnant.is_none_or(|it| it.is_entry)
    }

    /// Its metadata.
    pub fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    /// All of it.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Its status, or null.
    pub fn status(&self) -> &Value {
        &self.object["status"]
    }

    /// The version of its kind that it was read in.
    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    /// Its metadata with all the marks that the hub keeps on it, under `policy`. It `is_sent` if it has
    /// copies, with a policy or without.
    pub fn marked(&self, policy: Option<&Policy>, is_sent: bool) -> ObjectMeta {
        let mut metadata = marked(&self.metadata, policy);
        let note = node_ports_note(&self.object).filter(|_| is_sent || policy.is_some());
        set_annotation(&mut metadata, keys::HUB_NODE_PORTS_ANNOTATION, note);
        metadata
    }

    /// Whether it is Helm's record of a release, which holds the values meant for every cluster.
    pub(crate) fn is_release_record(&self) -> bool {
        let kind = &self.key.kind;
        (kind.is("v1", "Secret") && self.object["type"] == "helm.sh/release.v1")
            || (kind.is("v1", "ConfigMap") && self.key.name.starts_with(RELEASE_RECORD_PREFIX))
    }

    /// Changes when a user edits the template, and not with its status.
    pub(crate) fn revision(&self) -> String {
        // Viewers may read bindings, and a digest would let them test guesses at a Secret.
        if self.key.kind.is("v1", "Secret") {
            return self.derived_id(self.metadata.version());
        }
        let fields = self.object.as_object().into_iter().flatten();
        let content: BTreeMap<&String, &Value> = fields
            .filter(|(field, _)| !["apiVersion", "metadata", "status"].contains(&field.as_str()))
            .collect();
        let own = marked(&self.metadata, None);
        self.derived_id(&json!([own.labels, own.annotations, content]).to_string())
    }

    /// Makes this template the owner of what is derived from it.
    pub(crate) fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version().to_owned(),
            kind: self.key.kind.kind.clone(),
            name: self.key.name.clone(),
            uid: self.metadata.uid().to_owned(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// A permanent ID for something derived from this template. It is a function of the UID, so a
    /// repeated write or a preview gives the same one.
    pub(crate) fn derived_id(&self, purpose: &str) -> String {
        let name = format!("{}/{purpose}", self.metadata.uid());
        Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()).to_string()
    }
}

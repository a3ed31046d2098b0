//! What each Kubernetes kind means to a federation: its replicas, health and status, and which of
//! its fields belong to one cluster.
//!
//! Objects are JSON throughout, because a typed struct would drop the fields that it does not know.
//! A kind without rules of its own is copied whole, has no replicas and is always healthy.

mod assigned;
mod dependencies;
mod deployment;
mod workload;

use std::collections::BTreeMap;

pub use flotilla_api::config::DependentObjectReference as Dependency;
use flotilla_api::work::{Component, ReplicaRequirements, ResourceHealth, TargetCluster};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::Value;

/// An object does not have the shape of its kind.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A field has the wrong type.
    #[error("cannot read {path}: {cause}")]
    Field {
        /// The field, as a JSON pointer.
        path: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// A field that a member assigns has the wrong type.
    #[error(transparent)]
    Retain(#[from] lifted::retain::Error),
    /// A container's request is not a quantity.
    #[error("cannot add up the pod's requests: {0}")]
    Requests(lifted::quantity::ListError),
}

/// The part of a template that scheduling needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// How many replicas it asks for.
    pub replicas: i32,
    /// What each needs, if anything.
    pub requirements: Option<ReplicaRequirements>,
    /// Its kinds of pod, if its rules list them. It then has no replicas of its own to divide.
    pub components: Vec<Component>,
    /// One pod's summed limits, where they are known.
    pub limits: BTreeMap<String, Quantity>,
}

/// One cluster's part in a placement.
#[derive(Clone, Copy, Debug)]
pub struct Share<'a> {
    /// The cluster.
    pub cluster: &'a str,
    /// Every cluster and its replicas.
    pub placement: &'a [TargetCluster],
    /// Whether the replicas are divided among them rather than duplicated.
    pub divided: bool,
}

/// What a member's copy tells the hub.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The part of its status worth sending.
    pub status: Option<Value>,
    /// Whether it is doing its job.
    pub health: ResourceHealth,
}

/// A template's copies across the fleet.
#[derive(Clone, Debug)]
pub struct Copies<'a> {
    /// One for each cluster in the placement.
    pub each: Vec<CopyStatus<'a>>,
    /// The reason and message, if the placement is not the one that the template asks for.
    pub unscheduled: Option<(&'a str, &'a str)>,
}

/// What is known of the copy on one cluster.
#[derive(Clone, Debug)]
pub struct CopyStatus<'a> {
    /// The cluster.
    pub cluster: &'a str,
    /// Its share of the replicas.
    pub replicas: i32,
    /// Whether the latest manifest has been written there.
    pub applied: bool,
    /// Its last [`Report::status`].
    pub status: Option<Value>,
    /// Its last [`Report::health`].
    pub health: ResourceHealth,
    /// Why the latest manifest could not be written there.
    pub failure: Option<&'a str>,
}

/// The rules for every kind.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interpreter {}

impl Interpreter {
    /// The template's replicas, if its kind has any.
    pub fn workload(&self, template: &Value) -> Result<Option<Workload>, Error> {
        has_replicas(template).then(|| workload::read(template)).transpose()
    }

    /// Gives a manifest its cluster's share, if its kind has replicas.
    pub fn set_replicas(&self, manifest: &mut Value, share: Share<'_>) -> Result<(), Error> {
        if has_replicas(manifest)
            && let Some(target) = share.placement.iter().find(|target| target.name == share.cluster)
            && let Some(Value::Object(spec)) = manifest.get_mut("spec")
        {
            spec.insert("replicas".to_owned(), target.replicas.into());
        }
        Ok(())
    }

    /// Removes the fields that the hub assigned and that each member assigns for itself.
    pub fn prune(&self, template: &mut Value) -> Result<(), Error> {
        assigned::prune(template);
        Ok(())
    }

    /// Copies into a manifest what the member has assigned to its copy, and a write must not undo.
    pub fn retain(&self, manifest: &mut Value, copy: &Value) -> Result<(), Error> {
        Ok(assigned::retain(manifest, copy)?)
    }

    /// The objects that the template needs beside it.
    pub fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        dependencies::of(template)
    }

    /// Reads a member's copy.
    pub fn report(&self, copy: &Value) -> Result<Report, Error> {
        let (status, healthy) = match group_kind(copy) {
            ("apps", "Deployment") => {
                let status = deployment::CopyReport::of(copy);
                (serde_json::to_value(status).ok(), workload::is_rolled_out(copy))
            }
            _ => (
                copy.get("status").filter(|status| status.is_object()).cloned(),
                !has_replicas(copy) || workload::is_rolled_out(copy),
            ),
        };
        let health = if healthy { ResourceHealth::Healthy } else { ResourceHealth::Unhealthy };
        Ok(Report { status, health })
    }

    /// The status that the template should have, if its kind's status is aggregated. Timestamps
    /// move only when what they date changes, so an unchanged fleet gives an equal status.
    pub fn aggregate(
        &self,
        template: &Value,
        copies: &Copies<'_>,
        now: Timestamp,
    ) -> Result<Option<Value>, Error> {
        Ok(match group_kind(template) {
            ("apps", "Deployment") => {
                serde_json::to_value(deployment::aggregate(template, copies, now)).ok()
            }
            _ => None,
        })
    }
}

/// The group in an `apiVersion`. The core group's is empty.
pub fn api_group(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

fn group_kind(object: &Value) -> (&str, &str) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    (api_group(text("apiVersion")), text("kind"))
}

fn has_replicas(object: &Value) -> bool {
    matches!(group_kind(object), ("apps", "Deployment" | "ReplicaSet" | "StatefulSet"))
}

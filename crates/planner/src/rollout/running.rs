//! What clusters run of a template that no rollout has had.
//!
//! That becomes a revision with no stages to pass. An edit may have come together with the RolloutPolicy,
//! so a state counts only if it gives exactly the Works that the clusters have.

use std::sync::Arc;

use flotilla_api::{Metadata, RawJson, cluster::Cluster, keys, rollout::Entry, work::Work};
use flotilla_interpreter::Interpreter;
use jiff::Timestamp;
use json_patch::Patch;
use serde_json::Value;

use super::capture;
use crate::{
    Binding, Error, Stored, Template, binding_id, cluster_of, dependencies::destinations,
    find_member, marks::unmarked, moves, render::Manifest,
};

/// The fleet, as its Works describe it.
pub(super) struct Running<'a> {
    pub(super) interpreter: &'a Interpreter,
    pub(super) clusters: &'a [&'a Cluster],
    pub(super) stored: &'a dyn Stored,
}

impl Running<'_> {
    /// `None` if no cluster has the template, or if no one state explains them all. Its bindings are the
    /// one that they were sent it under, and the present one.
    pub(super) fn entry(
        &self,
        [sent_under, binding]: [&Binding; 2],
        template: &Template,
        now: Timestamp,
    ) -> Result<Option<Entry>, Error> {
        let works = self.works(sent_under, template);
        if works.is_empty() {
            return Ok(None);
        }
        let Some(sent) = self.as_sent(sent_under, template, &works)? else {
            return Ok(None);
        };
        let dependency = |present: Template| {
            let Some(bound) = self.stored.binding_for(&present.key) else {
                return Ok(Some(present));
            };
            let mut beside = self.works(&bound, &present);
            beside.retain(|it| works.iter().any(|user| cluster_of(user) == cluster_of(it)));
            self.as_sent(&bound, &present, &beside)
        };
        let binding = if sent.object == template.object { binding } else { sent_under };
        let about = (&sent, self.stored);
        let entry = capture::entry_with(self.interpreter, binding, about, None, now, dependency)?;
        let configured_at = works.iter().find_map(|it| configured_at(it)).map(str::to_owned);
        Ok(entry.map(|it| Entry { configured_at, ..it }))
    }

    /// A copy on its way out is sent no edits, so it counts only if there is no other.
    fn works(&self, binding: &Binding, template: &Template) -> Vec<Arc<Work>> {
        let is_own = |it: &RawJson| {
            it.to_value()["metadata"]["annotations"][keys::TEMPLATE_UID_ANNOTATION]
                == template.metadata.uid()
        };
        let (staying, leaving): (Vec<_>, Vec<_>) = (self.stored.works_of(binding_id(binding)))
            .into_iter()
            .filter(|work| !work.metadata.is_deleting() && work.manifests().iter().any(is_own))
            .partition(|work| destinations(binding).contains(&cluster_of(work)));
        if staying.is_empty() { leaving } else { staying }
    }

    /// The state of an object from which all of `works` were made.
    fn as_sent(
        &self,
        binding: &Binding,
        present: &Template,
        works: &[Arc<Work>],
    ) -> Result<Option<Template>, Error> {
        let mut edits = self.differences(binding, present, works)?;
        // The pods of what runs once cannot be edited.
        if edits.is_empty() || present.runs_once() {
            return Ok(Some(present.clone()));
        }
        edits.dedup_by(|a, b| a.0 == b.0);
        for (undo, generation) in edits {
            let mut object = present.object.clone();
            let undone = json_patch::patch(&mut object, &undo).ok();
            let earlier =
                undone.and_then(|()| Template::new(object, present.api_versions.clone()).ok());
            if let Some(mut earlier) = earlier
                && self.differences(binding, &earlier, works)?.is_empty()
            {
                earlier.metadata.generation = generation;
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    /// For each Work that `template` would change, the patch back to it and the generation that it is of.
    fn differences(
        &self,
        binding: &Binding,
        template: &Template,
        works: &[Arc<Work>],
    ) -> Result<Vec<(Patch, Option<i64>)>, Error> {
        let overrides = self.stored.possible_overrides(template);
        let manifest = Manifest::new(self.interpreter, template, None, self.stored, &overrides)?;
        let first = |work: &Work| work.manifests().first().map_or(Value::Null, RawJson::to_value);
        let has_replicas = capture::replicas(self.interpreter, template)?.is_some();
        let content = |work: &Work| -> Result<Value, Error> {
            let mut object = unmarked(first(work));
            if has_replicas {
                self.interpreter.revise_replicas(&mut object, 0)?;
            }
            Ok(object)
        };
        let (shares, mut differences) = (moves::shares(binding), Vec::new());
        for work in works {
            let Some(cluster) = find_member(self.clusters, cluster_of(work)) else {
                continue;
            };
            let own = (Some(work), configured_at(work));
            let Some(made) = manifest.bound_work(binding, &shares, cluster, own)?.desired else {
                continue;
            };
            let undo = json_patch::diff(&content(&made)?, &content(work)?);
            if !undo.is_empty() {
                differences.push((undo, capture::told_generation(&first(work))));
            }
        }
        Ok(differences)
    }
}

fn configured_at(work: &Work) -> Option<&str> {
    work.metadata.annotation(keys::CONFIGURED_AT_ANNOTATION)
}

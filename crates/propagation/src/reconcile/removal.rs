//! Deleting Works, and the bindings whose template is gone or is no longer needed.

use std::sync::Arc;

use flotilla_api::{
    Metadata, names,
    work::{RemovalCause, Work},
};
use flotilla_planner::{
    Binding, Stored, Template, TemplateKey, binding_id, cluster_of,
    dependencies::{destinations, is_needed_on},
    is_owned,
};
use flotilla_runtime::{Next, ObjectKey, unless_gone};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Pass, finalization::TemplateState};
use crate::{Error, caches::template_uid, indexes::WORKS_BY_BINDING, jobs::PATIENCE, later};

impl Pass<'_> {
    /// Deals with those of a name's bindings that are over. Returns whether any is still on its way
    /// out; its going brings another pass. Their kind `is_listed` once it has a whole cache.
    pub(super) async fn clear_out(
        &mut self,
        bindings: &[Arc<Binding>],
        is_listed: bool,
        template: Option<&Template>,
    ) -> Result<bool, Error> {
        let mut leaving = false;
        for binding in bindings {
            // A release hands a binding on to the next template of its name, whose content it then stages.
            let is_over = is_owned(binding)
                && template.is_none_or(|it| {
                    it.metadata().uid != binding.spec.resource.uid && !self.is_held_by_rollout(it)
                });
            if binding.metadata.is_deleting() {
                self.finalize(binding, None).await?;
            } else if is_over && (is_listed || self.is_lost(binding)) {
                // The garbage collector would do the same, but at its own rate.
                let state = self.template_state(binding).await?;
                if state == TemplateState::Deleted {
                    self.delete_if_owned(binding).await?;
                }
                let current = self.caches.bindings.get(&ObjectKey::of(&binding.metadata));
                if let Some(current) = current.filter(|current| current.metadata.is_deleting()) {
                    self.finalize(&current, Some(state)).await?;
                }
            } else {
                continue;
            }
            leaving = true;
        }
        Ok(leaving)
    }

    /// Whether a revision in use has the template's name, other than in a rollout that ends with the template.
    pub(super) fn is_held_by_rollout(&self, template: &Template) -> bool {
        let holders = self.caches.revisions_holding(self.key);
        !template.metadata().is_deleting()
            && holders.iter().any(|(rollout, revision)| {
                TemplateKey::of(&rollout.spec.template) != *self.key
                    && revision.find(&self.key.to_string()).is_some_and(|it| !it.runs_once)
            })
    }

    /// Deletes the binding of a template that nothing places or needs any more. An orphan stays.
    pub(super) async fn dismiss(
        &mut self,
        template: &Template,
        binding: &Binding,
    ) -> Result<(), Error> {
        if binding.spec.resource.uid != template.metadata().uid && !is_owned(binding) {
            return Ok(());
        }
        let works = self.all_works(binding).await?;
        if !self.withdraw(template, binding, &works).await? {
            return Ok(());
        }
        let deleted = self.caches.bindings.cache(&binding.metadata).delete(&binding.metadata).await;
        deleted.map_err(Error::cannot("delete the binding"))
    }

    /// A create whose answer was lost may have stored a Work that the watch has yet to show. So on each
    /// destination that seems to have none, the names that one may have are read.
    pub(super) async fn all_works(&self, binding: &Binding) -> Result<Vec<Arc<Work>>, Error> {
        let cache = self.caches.works.whole()?;
        let works = cache.find(&WORKS_BY_BINDING, binding_id(binding));
        for cluster in destinations(binding) {
            if works.iter().all(|work| cluster_of(work) != cluster) {
                let namespace = names::execution_namespace(cluster);
                let keys =
                    self.key.work_names().map(|name| ObjectKey::namespaced(&namespace, &name));
                let found = try_join_all(keys.iter().map(|key| cache.refresh(key))).await;
                found.map_err(Error::cannot("look for a Work"))?;
            }
        }
        Ok(cache.find(&WORKS_BY_BINDING, binding_id(binding)))
    }

    /// Deletes the Works of a binding whose template has been deleted.
    pub(super) async fn delete_works(
        &self,
        binding: &Binding,
        works: &[Arc<Work>],
    ) -> Result<(), Error> {
        let cause = RemovalCause::TemplateDeleted;
        let deletions =
            works.iter().map(|it| self.caches.withdraw_work(it, cause, preserves(binding)));
        try_join_all(deletions).await.map(drop).map_err(Error::cannot("delete a Work"))
    }

    /// Deletes Works that a binding no longer has a use for. Gives false if one of them stays for
    /// a user, which brings another pass.
    pub(super) async fn withdraw(
        &mut self,
        template: &Template,
        binding: &Binding,
        works: &[Arc<Work>],
    ) -> Result<bool, Error> {
        if let Some(end) = self.wait_for_users(binding, works) {
            self.again(self.shared.next_at(Some(end)));
            return Ok(false);
        }
        let caches = self.caches;
        // A cluster that is leaving is emptied by a job of its own, as replacements and the brake allow.
        let is_ours = |work: &&Arc<Work>| {
            let cluster = caches.clusters.get(&ObjectKey::global(cluster_of(work)));
            cluster.is_none_or(|it| !it.metadata.is_deleting())
        };
        let (staying, going): (Vec<_>, Vec<_>) = works
            .iter()
            .filter(is_ours)
            .partition(|it| !it.is_going() && self.outstays_workloads(binding, cluster_of(it)));
        if !staying.is_empty() {
            self.again(Next::After(PATIENCE));
        }
        let deletions = going.into_iter().map(|work| async move {
            caches.state_cause(work, RemovalCause::PlacementChanged, preserves(binding)).await?;
            if is_needed_on(template, cluster_of(work), caches) {
                return Ok(false);
            }
            caches.works.delete(&work.metadata).await.map(|()| true)
        });
        let deleted = try_join_all(deletions).await.map_err(Error::cannot("delete a Work"))?;
        Ok(staying.is_empty() && !deleted.contains(&false))
    }

    /// Bindings that are deleted by hand return in any order. So a dependency stays for a while if some
    /// binding is missing, or if its own is new and has inherited the Work.
    fn wait_for_users(&self, binding: &Binding, works: &[Arc<Work>]) -> Option<Timestamp> {
        let dependencies = works.iter().filter(|work| work.is_dependency());
        let oldest = dependencies.map(|work| work.metadata.creation_timestamp.as_ref()).min()?;
        let reborn =
            binding.metadata.creation_timestamp.as_ref().filter(|born| oldest < Some(born));
        let since = reborn.map(|time| time.0).max(self.shared.last_orphaned())?;
        Some(later(since, PATIENCE)).filter(|end| self.shared.now() < *end)
    }

    /// Whether a binding's template went with its CRD.
    pub(super) fn is_lost(&self, binding: &Binding) -> bool {
        self.caches.templates.losses.lock().contains(template_uid(binding))
    }

    /// The garbage collector never learns of a kind that came and went between two of its discoveries.
    async fn delete_rollout(&self, binding: &Binding) -> Result<(), Error> {
        let rollout = self.caches.rollouts.get(&ObjectKey::of(&binding.metadata));
        let Some(rollout) = rollout.filter(|it| has_owner(&it.metadata, template_uid(binding)))
        else {
            return Ok(());
        };
        let deleted = self.caches.rollouts.delete_unchanged(&rollout.metadata).await;
        unless_gone(deleted).map_err(Error::cannot("delete the rollout"))
    }

    async fn delete_if_owned(&self, binding: &Binding) -> Result<(), Error> {
        self.delete_rollout(binding).await?;
        let cache = self.caches.bindings.cache(&binding.metadata);
        match cache.delete_unchanged(&binding.metadata).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            deleted => return deleted.map_err(Error::cannot("delete the binding")),
        }
        let current = cache.refresh(&ObjectKey::of(&binding.metadata)).await;
        match current.map_err(Error::cannot("read the binding"))? {
            Some(current)
                if template_uid(&current) == template_uid(binding) && is_owned(&current) =>
            {
                cache.delete(&current.metadata).await.map_err(Error::cannot("delete the binding"))
            }
            _ => Ok(()),
        }
    }
}

fn preserves(binding: &Binding) -> bool {
    binding.spec.preserve_resources_on_deletion == Some(true)
}

fn has_owner(metadata: &ObjectMeta, uid: &str) -> bool {
    metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid)
}

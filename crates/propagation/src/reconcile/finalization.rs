//! Letting a deleted binding go. Its Works go with it only if its template has been deleted.

use flotilla_api::{Metadata, keys};
use flotilla_planner::{Binding, Stored, Template, binding_finalizer, is_owned};
use flotilla_runtime::unless_gone;
use flotilla_runtime::{Cache, Next};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::PartialObjectMeta;
use serde_json::json;

use super::Pass;
use crate::{Error, caches::template_uid, object_key};

/// Holds a template that is deleted in the foreground until its dependents are gone.
const FOREGROUND_FINALIZER: &str = "foregroundDeletion";

/// What has become of a binding's template.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TemplateState {
    Deleted,
    /// It is being deleted, and its deleter waits for the copies to be gone.
    DeletedInForeground,
    /// It exists in a namespace that is being deleted. No new binding could be made there.
    Doomed,
    /// It exists, or may.
    Standing,
}

impl Pass<'_> {
    /// Asks the API server, since caches only raise the suspicion that a template is gone.
    pub(super) async fn template_state(&self, binding: &Binding) -> Result<TemplateState, Error> {
        let (kind, templates) = (&self.key.kind, &self.caches.templates);
        if self.is_lost(binding) {
            return Ok(TemplateState::Deleted);
        }
        let successor = self.caches.template(self.key);
        if self.caches.remnant(self.key).is_some()
            || successor.is_some_and(|it| {
                it.metadata().uid() != template_uid(binding) && self.is_held_by_rollout(&it)
            })
        {
            return Ok(TemplateState::Standing);
        }
        let resource = if let Some(watched) = templates.kind(kind) {
            watched.cache.resource().clone()
        } else {
            let catalog = templates.catalog().ok_or(Error::Undiscovered)?;
            let Some(served) = catalog.preferred(&kind.group, &kind.kind) else {
                let mut definitions = self.caches.definitions.scan(None);
                let may_return = catalog.is_unavailable(&kind.group)
                    || definitions.any(|definition| definition.kind().as_ref() == Some(kind));
                return Ok(if may_return {
                    TemplateState::Standing
                } else {
                    TemplateState::Deleted
                });
            };
            served.resource.clone()
        };

        let reader: Cache<PartialObjectMeta> = Cache::new(templates.server(resource), Vec::new());
        let live = reader.fetch(&object_key(self.key)).await;
        let live = live.map_err(Error::cannot("confirm that the template is gone"))?;
        let live =
            live.map(|live| live.metadata).filter(|live| live.uid() == template_uid(binding));
        Ok(match live {
            Some(live) if live.is_deleting() && live.has_finalizer(FOREGROUND_FINALIZER) => {
                TemplateState::DeletedInForeground
            }
            Some(live) if !live.is_deleting() && self.is_in_deleted_namespace(&live) => {
                TemplateState::Doomed
            }
            Some(live) if !live.is_deleting() => TemplateState::Standing,
            _ => TemplateState::Deleted,
        })
    }

    pub(super) fn is_in_deleted_namespace(&self, object: &ObjectMeta) -> bool {
        let namespace = object.namespace.as_deref().and_then(|name| self.caches.namespace(name));
        namespace.is_some_and(|namespace| namespace.is_deleting())
    }

    /// The binding goes once its Works are marked for deletion, not once they are gone: an unreachable
    /// member must not hold up the others, nor a new template of the same name. A template that stands
    /// keeps its Works for its next binding. `state` saves a read, if the caller has just made it.
    pub(super) async fn finalize(
        &mut self,
        binding: &Binding,
        state: Option<TemplateState>,
    ) -> Result<(), Error> {
        let metadata = &binding.metadata;
        // Its dependencies wait for its Works instead.
        let ours = [binding_finalizer(binding), keys::DEPENDENCIES_FINALIZER];
        let was_emptied = self.memory.emptied_binding.take() == metadata.uid;
        if !ours.iter().any(|finalizer| metadata.has_finalizer(finalizer))
            || !(was_emptied || self.empty(binding, state).await?)
        {
            return Ok(());
        }

        // Now, while it still has the binding's UID.
        let remnant = self.caches.remnant(self.key);
        let mut others = metadata.finalizers.clone().unwrap_or_default();
        others.retain(|finalizer| !ours.contains(&finalizer.as_str()));
        let patch = json!({"metadata": {"finalizers": others}});
        let released = self.caches.bindings.cache(metadata).merge(metadata, patch).await;
        unless_gone(released).map_err(Error::cannot("release the binding"))?;
        self.put_back(binding, remnant).await
    }

    /// Makes a binding again as it was, so that its holds and moves go on: one that was deleted by hand, or
    /// along with a template that has left a `remnant`. If that fails, the next pass starts from its Works.
    async fn put_back(
        &mut self,
        binding: &Binding,
        remnant: Option<Template>,
    ) -> Result<(), Error> {
        let is_remnant = remnant.is_some();
        let template = remnant.or_else(|| self.caches.template(self.key));
        let is_succeeded = template.as_ref().is_some_and(|it| {
            it.metadata().uid() != template_uid(binding) && self.is_held_by_rollout(it)
        });
        let is_remnant = is_remnant || is_succeeded;
        let stands = is_succeeded
            || template.is_some_and(|it| {
                it.metadata().uid() == template_uid(binding) && !it.metadata().is_deleting()
            });
        // A binding that is born suspended loses its clusters.
        if !stands
            || !is_owned(binding)
            || (binding.spec.clusters.is_empty() && !is_remnant)
            || binding.spec.is_scheduling_suspended()
            || self.template_state(binding).await? != TemplateState::Standing
        {
            return Ok(());
        }
        let ObjectMeta { name, namespace, labels, annotations, owner_references, .. } =
            binding.metadata.clone();
        let finalizers = Some(vec![binding_finalizer(binding).to_owned()]);
        let mut metadata = ObjectMeta {
            name,
            namespace,
            labels,
            annotations,
            finalizers,
            owner_references,
            ..ObjectMeta::default()
        };
        if is_remnant {
            metadata.owner_references = None;
            metadata
                .annotations
                .get_or_insert_default()
                .insert(keys::REMNANT_ANNOTATION.to_owned(), "true".to_owned());
        }
        let cache = self.caches.bindings.cache(&metadata);
        let created = cache.create(&Binding { metadata, status: None, ..binding.clone() }).await;
        let created = created.map_err(Error::cannot("put the binding back"))?;
        self.again(Next::Report);
        if let Some(status) = &binding.status {
            let written = cache.replace_status(&created.metadata, status).await;
            written.map_err(Error::cannot("write the binding's status"))?;
        }
        Ok(())
    }

    /// Deletes the Works if they have a cause. Gives whether the binding may go now.
    async fn empty(
        &mut self,
        binding: &Binding,
        state: Option<TemplateState>,
    ) -> Result<bool, Error> {
        // Whoever orphaned it asked for the copies to stay.
        if !is_owned(binding) {
            return Ok(true);
        }
        let state = match state {
            Some(state) => state,
            None => self.template_state(binding).await?,
        };
        if matches!(state, TemplateState::Standing | TemplateState::Doomed) {
            return Ok(state == TemplateState::Standing);
        }
        let works = self.all_works(binding).await?;
        self.delete_works(binding, &works).await?;
        if state == TemplateState::DeletedInForeground {
            return Ok(works.is_empty());
        }
        if self.turn.defers_report() {
            self.memory.emptied_binding.clone_from(&binding.metadata.uid);
            self.again(Next::Report);
        }
        Ok(!self.turn.defers_report())
    }
}

//! Letting a deleted binding go. Its Works go with it only if its template has been deleted.

use std::sync::Arc;

use flotilla_api::{
    Metadata, keys,
    work::{RemovalCause, Work},
};
use flotilla_planner::{Binding, Stored, TemplateKey, binding_finalizer, binding_id};
use flotilla_runtime::{Edit, Endpoint, ObjectKey, Priority};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::PartialObjectMeta;
use serde_json::json;

use super::{
    Error, object_key,
    removal::{delete_works, is_lost, is_owned},
    template_uid,
    works::refresh_missing_works,
};
use crate::state::Hub;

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

/// Asks the API server, since caches only raise the suspicion that a template is gone.
pub(super) async fn template_state(hub: &Hub, binding: &Binding) -> Result<TemplateState, Error> {
    if is_lost(hub, binding) {
        return Ok(TemplateState::Deleted);
    }
    let key = TemplateKey::of(&binding.spec.resource);
    let endpoint = if let Some(watched) = hub.templates.kind(&key.kind) {
        watched.store.endpoint().clone()
    } else {
        let catalog = hub.templates.catalog().ok_or(Error::Undiscovered)?;
        let Some(served) = catalog.preferred(&key.kind.group, &key.kind.kind) else {
            let mut definitions = hub.templates.definitions.scan(None);
            let may_return = catalog.is_unavailable(&key.kind.group)
                || definitions.any(|definition| definition.kind().as_ref() == Some(&key.kind));
            return Ok(if may_return { TemplateState::Standing } else { TemplateState::Deleted });
        };
        Endpoint::new(hub.client.clone(), served.resource.clone())
    };

    let live: Option<PartialObjectMeta> = endpoint
        .get(&object_key(&key))
        .await
        .map_err(Error::cannot("confirm that the template is gone"))?;
    let live = live.map(|live| live.metadata).filter(|live| live.uid() == template_uid(binding));
    Ok(match live {
        Some(live) if live.is_deleting() && live.has_finalizer(FOREGROUND_FINALIZER) => {
            TemplateState::DeletedInForeground
        }
        Some(live) if !live.is_deleting() && is_in_deleted_namespace(hub, &live) => {
            TemplateState::Doomed
        }
        Some(live) if !live.is_deleting() => TemplateState::Standing,
        _ => TemplateState::Deleted,
    })
}

pub(super) fn is_in_deleted_namespace(hub: &Hub, object: &ObjectMeta) -> bool {
    let namespace = object.namespace.as_deref().and_then(|name| hub.namespace(name));
    namespace.is_some_and(|namespace| namespace.is_deleting())
}

/// The binding goes once its Works are marked for deletion, not once they are gone: an unreachable
/// member must not hold up the others, nor a new template of the same name. A template that stands
/// keeps its Works for its next binding. `state` saves a read, if the caller has just made it.
pub(super) async fn finalize(
    hub: &Hub,
    binding: &Binding,
    state: Option<TemplateState>,
) -> Result<(), Error> {
    let metadata = &binding.metadata;
    // Its dependencies wait for its Works instead.
    let ours = [binding_finalizer(binding), keys::DEPENDENCIES_FINALIZER];
    if !ours.iter().any(|finalizer| metadata.has_finalizer(finalizer)) {
        return Ok(());
    }
    let was_emptied = hub.emptied.lock().remove(metadata.uid());
    if !was_emptied && !empty(hub, binding, state).await? {
        return Ok(());
    }

    let mut others = metadata.finalizers.clone().unwrap_or_default();
    others.retain(|finalizer| !ours.contains(&finalizer.as_str()));
    let edit = Edit::Merge(metadata.version(), json!({"metadata": {"finalizers": others}}));
    match hub.bindings.store(metadata).edit(&ObjectKey::of(metadata), edit).await {
        Err(error) if !error.is_not_found() => Err(Error::Request("release the binding", error)),
        _ => Ok(()),
    }
}

/// Deletes the Works if they have a cause. Gives whether the binding may go now.
async fn empty(hub: &Hub, binding: &Binding, state: Option<TemplateState>) -> Result<bool, Error> {
    // Whoever orphaned it asked for the copies to stay.
    if !is_owned(binding) {
        return Ok(true);
    }
    let state = match state {
        Some(state) => state,
        None => template_state(hub, binding).await?,
    };
    if matches!(state, TemplateState::Standing | TemplateState::Doomed) {
        return Ok(state == TemplateState::Standing);
    }
    let works = all_works(hub, binding).await?;
    delete_works(hub, binding, &works, RemovalCause::TemplateDeleted).await?;
    if state == TemplateState::DeletedInForeground {
        return Ok(works.is_empty());
    }
    // Letting it go can wait until other bindings' Works have been deleted too.
    let can_wait = Priority::current() == Priority::Bulk;
    if can_wait {
        hub.emptied.lock().insert(binding.metadata.uid().to_owned());
        hub.propagation.add(TemplateKey::of(&binding.spec.resource), Priority::Routine);
    }
    Ok(!can_wait)
}

/// A create whose answer was lost may have stored a Work that the watch has yet to show.
pub(super) async fn all_works(hub: &Hub, binding: &Binding) -> Result<Vec<Arc<Work>>, Error> {
    refresh_missing_works(hub, binding).await?;
    Ok(hub.works_of(binding_id(binding)))
}

//! Deleting bindings whose template is gone, and the Works of deleted bindings.

use std::sync::Arc;

use flotilla_api::{Metadata, keys, work::Work};
use flotilla_planner::{
    Binding, Stored, Template, TemplateKey, binding_finalizer, binding_id, cluster_of,
};
use flotilla_runtime::{Edit, ObjectKey, Priority};
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{Error, object_key, template_uid, works::refresh_missing_works};
use crate::{state::Hub, templates::WatchedKind};

/// Deals with those of a name's bindings that are over. Returns whether any is still on its way
/// out; its going brings another pass. `kind` is `None` while it has no whole cache.
pub(super) async fn clear_out(
    hub: &Hub,
    bindings: &[Arc<Binding>],
    kind: Option<&WatchedKind>,
    template: Option<&Template>,
) -> Result<bool, Error> {
    let mut leaving = false;
    for binding in bindings {
        let outlives_template =
            template.is_none_or(|template| template.metadata().uid != binding.spec.resource.uid);
        if binding.metadata.is_deleting() {
            finalize(hub, binding).await?;
        } else if outlives_template && is_owned(binding) && is_lost(hub, binding) {
            delete_if_owned(hub, binding).await?;
        } else if let Some(kind) = kind.filter(|_| outlives_template && is_owned(binding)) {
            delete_if_abandoned(hub, kind, binding).await?;
            let current = hub.bindings.get(&ObjectKey::of(&binding.metadata));
            if let Some(current) = current.filter(|current| current.metadata.is_deleting()) {
                finalize(hub, &current).await?;
            }
        } else {
            continue;
        }
        leaving = true;
    }
    Ok(leaving)
}

/// Deletes the binding of a template that nothing places or needs any more. An orphan stays.
pub(super) async fn dismiss(
    hub: &Hub,
    template: &Template,
    binding: &Binding,
) -> Result<(), Error> {
    if binding.spec.resource.uid != template.metadata().uid {
        return Ok(());
    }
    let deleted = hub.bindings.store(&binding.metadata).delete(&binding.metadata).await;
    deleted.map_err(Error::cannot("delete the binding"))
}

/// Deletes some of a binding's Works. One edit may both ask to preserve copies and drop a cluster.
pub(super) async fn delete_works(
    hub: &Hub,
    binding: &Binding,
    works: &[Arc<Work>],
) -> Result<(), Error> {
    let preserves = binding.spec.preserve_resources_on_deletion == Some(true);
    let deletions = works.iter().map(async |work| {
        if preserves && work.spec.preserve_resources_on_deletion != Some(true) {
            let field = ("/spec/preserveResourcesOnDeletion", true.into());
            let edit = Edit::Set(work.metadata.uid(), vec![field]);
            hub.works.edit(&ObjectKey::of(&work.metadata), edit).await?;
        }
        // The clusters controller empties a cluster that is leaving, once the brake allows.
        let cluster = hub.clusters.get(&ObjectKey::global(cluster_of(work)));
        if cluster.is_some_and(|cluster| cluster.metadata.is_deleting()) {
            return Ok(());
        }
        hub.works.delete(&work.metadata).await
    });
    try_join_all(deletions).await.map(drop).map_err(Error::cannot("delete a Work"))
}

/// `kubectl delete --cascade=orphan` removes the owner reference, and then the copies stay.
fn is_owned(binding: &Binding) -> bool {
    has_owner(&binding.metadata, template_uid(binding))
}

fn has_owner(metadata: &ObjectMeta, uid: &str) -> bool {
    metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid)
}

fn is_lost(hub: &Hub, binding: &Binding) -> bool {
    hub.templates.losses.lock().contains(template_uid(binding))
}

/// The garbage collector never learns of a kind that came and went between two of its discoveries.
async fn delete_rollout(hub: &Hub, binding: &Binding) -> Result<(), Error> {
    let rollout = hub.rollouts.get(&ObjectKey::of(&binding.metadata));
    let Some(rollout) = rollout.filter(|it| has_owner(&it.metadata, template_uid(binding))) else {
        return Ok(());
    };
    match hub.rollouts.delete_unchanged(&rollout.metadata).await {
        Err(error) if !error.is_not_found() => Err(Error::Request("delete the rollout", error)),
        _ => Ok(()),
    }
}

/// The garbage collector would do the same, but at its own rate. Caches only raise the suspicion:
/// the API server confirms both that the template is gone and that it took the binding with it.
async fn delete_if_abandoned(
    hub: &Hub,
    kind: &WatchedKind,
    binding: &Binding,
) -> Result<(), Error> {
    let reference = &binding.spec.resource;
    let live: Option<Value> =
        (kind.store.endpoint().get(&object_key(&TemplateKey::of(reference))).await)
            .map_err(Error::cannot("confirm that the template is gone"))?;
    if live.is_some_and(|live| live["metadata"]["uid"].as_str() == reference.uid.as_deref()) {
        return Ok(());
    }
    delete_if_owned(hub, binding).await
}

async fn delete_if_owned(hub: &Hub, binding: &Binding) -> Result<(), Error> {
    delete_rollout(hub, binding).await?;
    let reference = &binding.spec.resource;
    let store = hub.bindings.store(&binding.metadata);
    match store.delete_unchanged(&binding.metadata).await {
        Err(error) if error.is_conflict() || error.is_not_found() => {}
        deleted => return deleted.map_err(Error::cannot("delete the binding")),
    }
    let current = store
        .refresh(&ObjectKey::of(&binding.metadata))
        .await
        .map_err(Error::cannot("read the binding"))?;
    match current {
        Some(current) if current.spec.resource.uid == reference.uid && is_owned(&current) => {
            store.delete(&current.metadata).await.map_err(Error::cannot("delete the binding"))
        }
        _ => Ok(()),
    }
}

/// The binding goes once its Works are marked for deletion, not once they are gone: an unreachable
/// member must not hold up the others, nor a new template of the same name.
async fn finalize(hub: &Hub, binding: &Binding) -> Result<(), Error> {
    let metadata = &binding.metadata;
    // Its dependencies wait for its Works instead.
    let ours = [binding_finalizer(binding), keys::DEPENDENCIES_FINALIZER];
    if !ours.iter().any(|finalizer| metadata.has_finalizer(finalizer)) {
        return Ok(());
    }
    let was_emptied = hub.emptied.lock().remove(metadata.uid());
    if !was_emptied {
        delete_works(hub, binding, &all_works(hub, binding).await?).await?;
        // Letting it go can wait until other bindings' Works have been deleted too.
        if Priority::current() == Priority::Bulk {
            hub.emptied.lock().insert(metadata.uid().to_owned());
            hub.propagation.add(TemplateKey::of(&binding.spec.resource), Priority::Routine);
            return Ok(());
        }
    }
    let mut others = metadata.finalizers.clone().unwrap_or_default();
    others.retain(|finalizer| !ours.contains(&finalizer.as_str()));
    let edit = Edit::Merge(metadata.version(), json!({"metadata": {"finalizers": others}}));
    match hub.bindings.store(metadata).edit(&ObjectKey::of(metadata), edit).await {
        Err(error) if !error.is_not_found() => Err(Error::Request("release the binding", error)),
        _ => Ok(()),
    }
}

/// A create whose answer was lost may have stored a Work that the watch has yet to show.
async fn all_works(hub: &Hub, binding: &Binding) -> Result<Vec<Arc<Work>>, Error> {
    refresh_missing_works(hub, binding).await?;
    Ok(hub.works_of(binding_id(binding)))
}

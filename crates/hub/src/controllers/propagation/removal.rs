//! Deleting Works, and the bindings whose template is gone or is no longer needed.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    work::{RemovalCause, Work},
};
use flotilla_planner::{Binding, Template, cluster_of};
use flotilla_runtime::ObjectKey;
use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    Error,
    finalization::{TemplateState, all_works, finalize, template_state},
    template_uid,
};
use crate::state::Hub;

/// Deals with those of a name's bindings that are over. Returns whether any is still on its way
/// out; its going brings another pass. Their kind `is_listed` once it has a whole cache.
pub(super) async fn clear_out(
    hub: &Hub,
    bindings: &[Arc<Binding>],
    is_listed: bool,
    template: Option<&Template>,
) -> Result<bool, Error> {
    let mut leaving = false;
    for binding in bindings {
        let outlives_template =
            template.is_none_or(|template| template.metadata().uid != binding.spec.resource.uid);
        if binding.metadata.is_deleting() {
            finalize(hub, binding, None).await?;
        } else if outlives_template && is_owned(binding) && is_lost(hub, binding) {
            delete_if_owned(hub, binding).await?;
        } else if outlives_template && is_owned(binding) && is_listed {
            // The garbage collector would do the same, but at its own rate.
            let state = template_state(hub, binding).await?;
            if state == TemplateState::Deleted {
                delete_if_owned(hub, binding).await?;
            }
            let current = hub.bindings.get(&ObjectKey::of(&binding.metadata));
            if let Some(current) = current.filter(|current| current.metadata.is_deleting()) {
                finalize(hub, &current, Some(state)).await?;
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
    let works = all_works(hub, binding).await?;
    delete_works(hub, binding, &works, RemovalCause::PlacementChanged).await?;
    let deleted = hub.bindings.store(&binding.metadata).delete(&binding.metadata).await;
    deleted.map_err(Error::cannot("delete the binding"))
}

/// Deletes some of a binding's Works.
pub(super) async fn delete_works(
    hub: &Hub,
    binding: &Binding,
    works: &[Arc<Work>],
    cause: RemovalCause,
) -> Result<(), Error> {
    let preserves = binding.spec.preserve_resources_on_deletion == Some(true);
    // The clusters controller empties a cluster that is leaving, as replacements and the brake allow.
    let is_ours = |work: &&Arc<Work>| {
        let cluster = hub.clusters.get(&ObjectKey::global(cluster_of(work)));
        cause == RemovalCause::TemplateDeleted
            || cluster.is_none_or(|it| !it.metadata.is_deleting())
    };
    let deletions =
        works.iter().filter(is_ours).map(|work| hub.withdraw_work(work, cause, preserves));
    try_join_all(deletions).await.map(drop).map_err(Error::cannot("delete a Work"))
}

/// `kubectl delete --cascade=orphan` removes the owner reference, and then the copies stay.
pub(super) fn is_owned(binding: &Binding) -> bool {
    has_owner(&binding.metadata, template_uid(binding))
}

fn has_owner(metadata: &ObjectMeta, uid: &str) -> bool {
    metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid)
}

pub(super) fn is_lost(hub: &Hub, binding: &Binding) -> bool {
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

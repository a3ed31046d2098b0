//! What clients ask of ReplicaSets in order to follow or undo a Deployment's rollout.

use std::sync::Arc;

use k8s_openapi::{List, api::apps::v1::Deployment};
use lifted::selectors::Selector;
use serde_json::{Value, json};

use super::{
    inquiry::{Inquiry, View},
    json::Json,
    names::{ANY_CLUSTER, path, qualified},
    printer::{Form, Item},
    query::parameter,
};
use crate::{call::Call, error::Error, visit::HUB};

const KUBECTL_COMMAND: &str = "kubectl-command";

/// kubectl would take one cluster's old pods, with that cluster's overrides, and make them the template.
pub(super) fn refuse_history(inquiry: &Inquiry, call: &Call) -> Result<(), Error> {
    let command = call.headers.get(KUBECTL_COMMAND).and_then(|it| it.to_str().ok());
    if matches!(inquiry.view, View::Fleet)
        && matches!(&*inquiry.kind, "ReplicaSet" | "ControllerRevision")
        && command.is_some_and(|it| it.ends_with("rollout undo") || it.ends_with("rollout history"))
    {
        return Err(Error::Invalid(
            "each cluster has revisions of its own. Under a RolloutPolicy, use `flotilla rollout status` for the \
             history and `flotilla rollout undo`. Otherwise apply the earlier manifest, or use `helm rollback`"
                .to_owned(),
        ));
    }
    Ok(())
}

/// Helm 3 waits until one ReplicaSet has a Deployment's own template and all of its replicas, which no
/// member's has. So a plain list by label, which no informer and no kubectl makes, also gets one that
/// sums each Deployment up.
pub(super) async fn summaries(inquiry: &Inquiry, call: &Call) -> Result<Vec<Item>, Error> {
    let Inquiry { view, kind, form, selection, target, visit, .. } = inquiry;
    let is_plain = !call.headers.contains_key(KUBECTL_COMMAND)
        && ["resourceVersion", "fieldSelector"].iter().all(|it| parameter(call, it).is_none());
    let is_meant =
        matches!(view, View::Fleet) && kind == "ReplicaSet" && *form == Form::Objects && is_plain;
    let selector = selection
        .labels
        .parse::<Selector>()
        .ok()
        .filter(|_| is_meant && !selection.labels.is_empty());
    let Some((selector, namespace)) = selector.zip(target.namespace.as_deref()) else {
        return Ok(Vec::new());
    };
    let uri = path("apps/v1", Some(namespace), "deployments", None);
    let deployments = match visit.proxy.hub.read::<List<Deployment>>(&uri, &visit.on_hub).await {
        Err(fault) if fault.code() == Some(403) => return Ok(Vec::new()),
        answer => answer.map_err(Error::on(HUB))?.items,
    };
    let item = |it| Item {
        object: Json::of(&it),
        cells: Vec::new(),
        columns: Arc::default(),
        place: None,
    };
    Ok(deployments.into_iter().filter_map(|it| summary(it, &selector)).map(item).collect())
}

/// With no time of creation it counts as the oldest, which is the one that clients choose.
fn summary(
    Deployment { metadata, spec, status }: Deployment,
    selector: &Selector,
) -> Option<Value> {
    let (spec, status, name) = (spec?, status.unwrap_or_default(), metadata.name?);
    let labels =
        spec.template.metadata.as_ref()?.labels.as_ref().filter(|it| selector.matches(it))?;
    let [all, updated, ready] = [status.replicas, status.updated_replicas, status.ready_replicas]
        .map(Option::unwrap_or_default);
    // Any of the old pods may be among the ready ones.
    let ready = ready.saturating_sub(all.saturating_sub(updated)).max(0);
    let ready = if status.observed_generation >= metadata.generation { ready } else { 0 };
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": metadata.uid, "controller": true});
    Some(json!({
        "metadata": {"name": qualified(&name, ANY_CLUSTER), "namespace": metadata.namespace, "labels": labels, "ownerReferences": [owner]},
        "spec": {"replicas": spec.replicas, "selector": spec.selector, "template": spec.template},
        "status": {"replicas": updated, "readyReplicas": ready},
    }))
}

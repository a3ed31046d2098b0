//! Takes one template from its claim to its Works, and its status back.
//!
//! One pass does all of it, handing each write's answer to the next step. No two passes touch one
//! template at once, so our own writes never conflict.

mod events;
mod finalization;
mod head_start;
mod placement;
mod removal;
mod rollout;
mod status;
mod triggers;
mod turns;
mod works;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use flotilla_api::Metadata;
use flotilla_planner::{
    Binding, GroupKind, Placed, Policy, Snapshot, Template, TemplateKey, claim, expects_claim,
    is_dormant, marked, unplaced,
};
use flotilla_runtime::{Edit, Next, ObjectKey, RequestError, Severity, with_causes};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::Notify;

pub(super) use self::events::reference;
use crate::{
    state::{Hub, indexes},
    templates::WatchedKind,
};

/// More than the writes that the throttle admits, so that a flood leaves status no gaps to take.
const WORKERS: usize = 32;

/// A failure is shown to the user once this many have gone before it, which races rarely survive.
const UNREPORTED_FAILURES: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read the template's metadata")]
    Decode(#[from] serde_json::Error),
    #[error(transparent)]
    Plan(#[from] flotilla_planner::Error),
    #[error(transparent)]
    Undecodable(#[from] crate::undecodable::Undecodable),
    #[error("cannot aggregate the template's status")]
    Aggregate(#[source] flotilla_interpreter::Error),
    #[error("the hub's kinds have yet to be discovered")]
    Undiscovered,
    #[error("cannot {0}")]
    Request(&'static str, #[source] RequestError),
}

impl Error {
    fn cannot(action: &'static str) -> impl FnOnce(RequestError) -> Self {
        move |cause| Self::Request(action, cause)
    }
}

struct Controller {
    hub: Arc<Hub>,
    pacing: Mutex<HashMap<TemplateKey, status::Pacing>>,
    /// Notified when a status begins to wait for the hub to be less busy.
    lull_awaited: Notify,
    /// Since when each template has been in a wait for dependencies that has a limit.
    waits: Mutex<HashMap<TemplateKey, Timestamp>>,
    turns: Mutex<turns::Turns>,
    /// The templates whose last pass left room that fitted to higher priorities.
    stood_back: Mutex<HashSet<TemplateKey>>,
    head_start: head_start::HeadStart,
    /// When this leader will have had time to look at every cluster and copy for itself.
    informed_at: Timestamp,
}

pub(super) fn start(hub: &Arc<Hub>) -> impl Future<Output = ()> + use<> {
    let subscription = triggers::subscribe(hub);
    let ranked = Arc::downgrade(hub);
    hub.propagation
        .rank_by(move |key| ranked.upgrade().map_or(0, |hub| placement::priority_of(&hub, key)));
    // What the last leader recorded of clusters and copies may have stopped being true long ago.
    let looking_afresh =
        hub.probing.success_threshold.saturating_add(hub.planner.eviction.recovery);
    let informed_at = Timestamp::now().saturating_add(looking_afresh).unwrap_or(Timestamp::MAX);
    let controller = Arc::new(Controller {
        hub: hub.clone(),
        pacing: Mutex::default(),
        lull_awaited: Notify::new(),
        waits: Mutex::default(),
        stood_back: Mutex::default(),
        head_start: head_start::HeadStart::default(),
        turns: Mutex::new(turns::Turns::new(hub.eviction_interval, informed_at)),
        informed_at,
    });
    async move {
        let (hub, queue) = (&controller.hub, controller.hub.propagation.clone());
        let reconcile = |key, failures| controller.clone().reconcile(key, failures);
        tokio::join!(
            super::run_before_works(hub.clone(), "propagation", WORKERS, queue, reconcile),
            controller.head_start.end(hub),
            controller.follow_busy_spells()
        );
        drop(subscription);
    }
}

pub(super) fn template_key(kind: &GroupKind, object: ObjectKey) -> TemplateKey {
    TemplateKey { kind: kind.clone(), namespace: object.namespace, name: object.name }
}

pub(super) fn template_uid(binding: &Binding) -> &str {
    binding.spec.resource.uid.as_deref().unwrap_or_default()
}

fn object_key(key: &TemplateKey) -> ObjectKey {
    ObjectKey::new(key.namespace.as_deref(), &key.name)
}

impl Controller {
    async fn reconcile(self: Arc<Self>, key: TemplateKey, failures: u32) -> Result<Next, Error> {
        if !self.head_start.admits(&self.hub, &key) {
            return Ok(Next::Idle);
        }
        let kind = self.hub.templates.kind(&key.kind).filter(|kind| kind.store.is_synced());
        let template = kind.as_ref().map(|kind| kind.get(&object_key(&key))).transpose()?.flatten();
        let bindings = self.hub.bindings.find(&indexes::BINDINGS_BY_TEMPLATE, &key.to_string());
        let name_is_busy =
            removal::clear_out(&self.hub, &bindings, kind.is_some(), template.as_ref()).await?;
        let (Some(kind), Some(template), false) = (kind, template, name_is_busy) else {
            self.pacing.lock().remove(&key);
            self.waits.lock().remove(&key);
            self.turns.lock().release(&key);
            self.stood_back.lock().remove(&key);
            self.hub.extenders.forget(&key);
            self.hub.brake.lock().withdraw(&key);
            return Ok(Next::Idle);
        };

        // The template's own binding, or else an orphan that it may inherit.
        let binding = bindings
            .into_iter()
            .max_by_key(|binding| binding.spec.resource.uid == template.metadata().uid);
        let reference = events::reference(&template);
        let outcome = self.propagate(&kind, template, binding.as_deref(), failures).await;
        if let (Err(error), UNREPORTED_FAILURES) = (&outcome, failures) {
            let reason = match error {
                Error::Aggregate(_) => "AggregateStatusFailed",
                _ => "ApplyPolicyFailed",
            };
            self.record(reference, Severity::Warning, reason, with_causes(error));
        }
        if let (Err(Error::Plan(error)), Some(binding)) = (&outcome, &binding) {
            self.report_stall(binding, error).await?;
        }
        outcome
    }

    async fn propagate(
        &self,
        kind: &WatchedKind,
        template: Template,
        stored: Option<&Binding>,
        failures: u32,
    ) -> Result<Next, Error> {
        let hub = &*self.hub;
        if stored.is_none() && template.metadata().is_deleting() {
            return Ok(Next::Idle);
        }
        // Policies and overrides go with the namespace, and that must not change a copy on its way out.
        if finalization::is_in_deleted_namespace(hub, template.metadata()) {
            return Ok(Next::Idle);
        }
        hub.check_decodable(template.key(), stored)?;
        let labels = || template.metadata().labels.clone().unwrap_or_default();
        let policies = hub.policies_for_labels(template.key(), labels);
        let policy =
            claim(&template, stored, &policies.iter().map(Arc::as_ref).collect::<Vec<_>>());
        let is_dormant = policy.is_some_and(|policy| is_dormant(&template, stored, policy));
        // The claim would look like a user's edit, so it waits until the binding can tell them apart.
        let template = if is_dormant && !stored.is_some_and(expects_claim) {
            template
        } else {
            record_claim(kind, template, policy).await?
        };

        let clusters = hub.clusters.list(None);
        let clusters: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
        let snapshot = Snapshot {
            template: &template,
            binding: stored,
            is_dormant,
            clusters: &clusters,
            stored: hub,
        };
        let (placed, promise, again) = if let Some(policy) = policy.filter(|_| snapshot.has_rules())
        {
            let Some((placed, promise, again)) =
                placement::place(hub, &self.turns, snapshot, policy).await?
            else {
                return Ok(Next::Idle);
            };
            if let Some(later) = self.stand_back(snapshot, &placed) {
                return Ok(later);
            }
            (placed, Some(promise), again)
        } else if let Some(placed) = unplaced(snapshot, policy)? {
            hub.brake.lock().withdraw(template.key());
            (placed, None, Next::Idle)
        } else {
            if let Some(binding) = stored {
                removal::dismiss(hub, &template, binding).await?;
            }
            return Ok(Next::Idle);
        };
        if !self.head_start.clears(hub, &placed.binding).await? {
            return Ok(Next::Idle);
        }
        let Some(timer) = self.advance_rollout(&placed, snapshot, policy).await? else {
            return Ok(Next::Idle);
        };
        let (plan, recheck) = self.render(placed, snapshot, policy).await?;

        let Some(binding) = self.store_binding(&template, &plan.placed, stored).await? else {
            return Ok(Next::Idle);
        };
        drop(promise);
        let (deliveries, delivered) = self.store_works(&plan).await;
        if delivered.is_err() && failures < UNREPORTED_FAILURES {
            return delivered.map(|()| Next::Idle);
        }
        let next = self.report(kind, snapshot, &binding, &plan.placed, &deliveries).await;
        delivered.and(next).map(|next| next.min(again).min(recheck).min(timer))
    }

    /// `None` if somebody's webhook has suspended the binding on its way in. The write brings the
    /// next pass, which plans for that.
    async fn store_binding(
        &self,
        template: &Template,
        placed: &Placed,
        stored: Option<&Binding>,
    ) -> Result<Option<Arc<Binding>>, Error> {
        let planned = &placed.binding;
        let store = self.hub.bindings.store(&planned.metadata);
        let written = match stored {
            Some(stored) if stored == planned => return Ok(Some(Arc::new(stored.clone()))),
            Some(_) => store.replace(planned).await,
            None => store.create(planned).await,
        };
        // The write may have landed. The ledger must know that before the promise is dropped.
        if written.as_ref().is_err_and(|error| error.status().is_none_or(|it| it.code >= 500)) {
            let _ = store.refresh(&ObjectKey::of(&planned.metadata)).await;
        }
        let binding = written.map_err(Error::cannot("write the binding"))?;
        if stored.is_none() && binding.spec.is_scheduling_suspended() {
            return Ok(None);
        }
        self.announce_notices(template, &placed.notices);
        if stored.map_or(&[][..], |stored| &stored.spec.clusters) != binding.spec.clusters {
            self.announce_placement(template, &binding);
        }
        Ok(Some(binding))
    }
}

/// Writes the claim onto the template, and returns the template as it then is.
async fn record_claim(
    kind: &WatchedKind,
    template: Template,
    policy: Option<&Policy>,
) -> Result<Template, Error> {
    let (old, new) = (template.metadata(), marked(template.metadata(), policy));
    let labels = merge_patch(&json!(old.labels), &json!(new.labels));
    let annotations = merge_patch(&json!(old.annotations), &json!(new.annotations));
    if labels.is_empty() && annotations.is_empty() {
        return Ok(template);
    }
    let edit = Edit::Merge(
        old.version(),
        json!({"metadata": {"labels": labels, "annotations": annotations}}),
    );
    let claimed = kind.store.edit(&ObjectKey::of(old), edit).await;
    Ok(kind.template(&*claimed.map_err(Error::cannot("record the policy on the template"))?)?)
}

/// The merge patch between two flat maps, either of which may be null.
fn merge_patch(old: &Value, new: &Value) -> Map<String, Value> {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    keys.filter(|key| old[key] != new[key]).map(|key| (key.clone(), new[key].clone())).collect()
}

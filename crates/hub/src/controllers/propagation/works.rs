//! The steps of a pass that plan and write its Works.

use flotilla_api::{names, work::RemovalCause};
use flotilla_planner::{
    Binding, Delivery, Obstacle, Placed, Plan, Policy, Snapshot, Stored, TemplateKey, binding_id,
    cluster_of,
    dependencies::{Clock, destinations},
    render,
};
use flotilla_runtime::{Next, ObjectKey, RequestError, with_causes};
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;

use super::{Controller, Error, removal};
use crate::state::Hub;

impl Controller {
    /// Gives the plan, and when its wait for dependencies runs out.
    pub(super) async fn render(
        &self,
        placed: Placed,
        snapshot: Snapshot<'_>,
        policy: Option<&Policy>,
    ) -> Result<(Plan, Next), Error> {
        let (key, now) = (snapshot.template.key(), Timestamp::now());
        let waiting_since = self.waits.lock().remove(key).unwrap_or(now);
        let clock = Clock { now, waiting_since };
        let plan = (self.hub.interpretation)
            .run(|rules| render(rules, placed.clone(), snapshot, policy, clock))
            .await?;
        let Some(limit) = plan.recheck_at else {
            return Ok((plan, Next::Idle));
        };
        // Until then a dependency may only seem to lack its Work, or have had its pass put off.
        if self.hub.works.is_synced() {
            self.waits.lock().insert(key.clone(), waiting_since);
        }
        Ok((plan, Next::After(now.duration_until(limit).unsigned_abs())))
    }

    /// Writes every cluster's Work at once, and deletes obsolete ones only if all of that succeeded.
    pub(super) async fn store_works(&self, plan: &Plan) -> (Vec<Delivery>, Result<(), Error>) {
        let answers = join_all(plan.works.iter().map(|work| self.hub.store_work(work))).await;
        let is_stored = answers.iter().all(Result::is_ok);
        let mut outcome = Ok(());
        let mut deliveries = Vec::new();
        for (planned, answer) in plan.works.iter().zip(answers) {
            let (work, obstacle) = match answer {
                Ok(work) => (work, planned.obstacle.clone()),
                // Trying again would not help.
                Err(error) if is_too_large(&error) => {
                    let cause =
                        format!("the object is too large for the hub to store its Work: {error}");
                    (planned.current.clone(), Some(Obstacle::Fault(cause)))
                }
                Err(error) => {
                    let error = Error::Request("write the Work on the hub", error);
                    let obstacle = Obstacle::Fault(with_causes(&error));
                    outcome = Err(error);
                    (planned.current.clone(), Some(obstacle))
                }
            };
            deliveries.push(Delivery { cluster: planned.cluster.clone(), work, obstacle });
        }
        if is_stored {
            let (binding, cause) = (&plan.placed.binding, RemovalCause::PlacementChanged);
            outcome = removal::delete_works(&self.hub, binding, &plan.obsolete, cause).await;
        }
        (deliveries, outcome)
    }
}

/// For each destination on which a binding has no cached Work, reads whatever holds the names that one
/// may have into the cache.
pub(super) async fn refresh_missing_works(hub: &Hub, binding: &Binding) -> Result<(), Error> {
    let works = hub.works_of(binding_id(binding));
    for cluster in destinations(binding) {
        if works.iter().all(|work| cluster_of(work) != cluster) {
            let namespace = names::execution_namespace(cluster);
            let keys = (TemplateKey::of(&binding.spec.resource).work_names())
                .map(|name| ObjectKey::namespaced(&namespace, &name));
            let found = try_join_all(keys.iter().map(|key| hub.works.refresh(key))).await;
            found.map_err(Error::cannot("look for a Work"))?;
        }
    }
    Ok(())
}

/// A hub's limits may be lower than the planner's. etcd's refusal comes as a plain server error.
fn is_too_large(error: &RequestError) -> bool {
    error.status().is_some_and(|status| {
        status.code == 413 || status.message.contains("etcdserver: request is too large")
    })
}

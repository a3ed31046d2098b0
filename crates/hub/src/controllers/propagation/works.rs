//! The steps of a pass that plan and write its Works.

use flotilla_planner::{
    Delivery, Obstacle, Placed, Plan, Policy, Snapshot, dependencies::Clock, render,
};
use flotilla_runtime::{Next, RequestError, with_causes};
use futures::future::join_all;
use jiff::Timestamp;

use super::{Controller, Error, removal};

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
        self.waits.lock().insert(key.clone(), waiting_since);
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
            outcome = removal::delete_works(&self.hub, &plan.placed.binding, &plan.obsolete).await;
        }
        (deliveries, outcome)
    }
}

/// A hub's limits may be lower than the planner's. etcd's refusal comes as a plain server error.
fn is_too_large(error: &RequestError) -> bool {
    error.status().is_some_and(|status| {
        status.code == 413 || status.message.contains("etcdserver: request is too large")
    })
}

//! The scheduling step of a pass: what it waits for, and what it shares with other passes.

use std::time::Duration;

use flotilla_api::{conditions, keys};
use flotilla_planner::{
    Binding, Circumstances, Notice, Placed, Policy, Scheduling, Snapshot, TemplateKey,
    brake::{Ruling, held_clusters},
    moves::Delay,
    queue_priority,
};
use flotilla_runtime::{Next, Priority};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Controller, Error, object_key, turns::Turns};
use crate::{
    controllers::brake::PENDING,
    extenders::ASK_AGAIN,
    state::{Hub, Promise, indexes::WAITING_BINDINGS},
};

/// Normally the next offer of room comes sooner.
const LONGEST_COURTESY: Duration = Duration::from_secs(5);

impl Controller {
    /// Room can be freed halfway through an offer, after the higher priorities have had their pass.
    /// So a parked binding that now fits lets one more offer go by, if a higher one is parked too.
    pub(super) fn stand_back(&self, snapshot: Snapshot<'_>, placed: &Placed) -> Option<Next> {
        let key = snapshot.template.key();
        if self.stood_back.lock().remove(key) {
            return None;
        }
        let scheduled = snapshot.binding?.condition(keys::SCHEDULED_CONDITION)?;
        let was_parked =
            !conditions::holds(scheduled) && scheduled.reason != keys::REMOVALS_HELD_REASON;
        if !was_parked || !matches!(placed.scheduling, Scheduling::Placed { .. }) {
            return None;
        }
        is_outranked(&self.hub, &placed.binding).then(|| {
            self.stood_back.lock().insert(key.clone());
            Next::After(LONGEST_COURTESY)
        })
    }
}

/// Whether a binding of higher priority is waiting for room.
pub(super) fn is_outranked(hub: &Hub, binding: &Binding) -> bool {
    let priorities = hub.bindings.values(&WAITING_BINDINGS);
    priorities.iter().any(|other| other.parse().is_ok_and(|it: i32| it > binding.spec.priority()))
}

/// Gives the placed binding, the promise that holds its room, and when to place it again. There is
/// none until the brake has ruled on its removals, which brings the next pass.
pub(super) async fn place<'a>(
    hub: &'a Hub,
    turns: &Mutex<Turns>,
    snapshot: Snapshot<'_>,
    policy: &Policy,
) -> Result<Option<(Placed, Promise<'a>, Next)>, Error> {
    let draft = hub.interpretation.run(|rules| hub.planner.draft(rules, snapshot, policy)).await?;
    let extenders = hub.planner.extenders(&draft);
    let answers = hub.extenders.ask(extenders, &draft.binding, snapshot.clusters).await;
    let now = Timestamp::now();
    let mut ruling = Ruling::Allowed;
    let (placed, promise) = hub.promise(|ledger| {
        let (key, mut turns) = (snapshot.template.key(), turns.lock());
        let circumstances =
            Circumstances { ledger, answers: &answers, now, turn: turns.of(key, now) };
        let was_held = !held_clusters(&draft.binding.metadata).is_empty();
        let mut placed = hub.planner.place(draft.clone(), snapshot, circumstances);
        ruling = hub.brake.lock().ask(key, &placed.removals, was_held, now);
        if ruling != Ruling::Allowed {
            placed = hub.planner.hold(draft, &placed.removals, snapshot, circumstances);
        }
        let is_waiting = placed.departures.iter().any(|one| one.delay == Delay::Throttled);
        if is_waiting || placed.notices.iter().any(Notice::takes_turn) {
            turns.book(key, now);
        }
        if !is_waiting {
            turns.release(key);
        }
        placed
    });
    if ruling == Ruling::Pending {
        hub.pending_removals.add(PENDING, Priority::Edit);
        return Ok(None);
    }

    let is_placed = matches!(placed.scheduling, Scheduling::Placed { .. });
    let must_ask =
        !answers.is_empty() && hub.extenders.conclude(snapshot.template.key(), is_placed);
    let recheck = placed.recheck_at.map(|at| now.duration_until(at).unsigned_abs());
    let again = must_ask.then_some(ASK_AGAIN).into_iter().chain(recheck).min();
    Ok(Some((placed, promise, again.map_or(Next::Idle, Next::After))))
}

/// A template's place in the queue.
pub(super) fn priority_of(hub: &Hub, key: &TemplateKey) -> i32 {
    let template = || hub.templates.kind(&key.kind)?.get(&object_key(key)).ok()?;
    queue_priority(key, || hub.policies_for(key), template, hub)
}

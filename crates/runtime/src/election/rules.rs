//! Who may write the Lease, and what. Nothing here reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use tokio::time::Instant;

use super::Candidate;

impl Candidate {
    /// How long a successful renewal permits writes. The rest of the duration is for writes on
    /// their way, and for clocks that run at different rates.
    pub(super) fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.term() / 5
    }

    /// `current` as this candidate takes or renews it. It keeps its resource version, so of two
    /// candidates that saw the same Lease only one succeeds.
    pub(super) fn claim(&self, current: Option<&Lease>, now: Timestamp) -> Lease {
        let mut lease = current.cloned().unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(self.lease.name.clone()),
                namespace: self.lease.namespace.clone(),
                ..Default::default()
            },
            spec: None,
        });
        let is_renewal = self.holds(&lease);
        let spec: &mut LeaseSpec = lease.spec.get_or_insert_default();
        if !is_renewal {
            spec.holder_identity = Some(self.identity.to_string());
            spec.acquire_time = Some(MicroTime(now));
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        let seconds = self.duration.as_millis().div_ceil(1000);
        spec.lease_duration_seconds = Some(seconds.try_into().unwrap_or(i32::MAX));
        spec.renew_time = Some(MicroTime(now));
        lease
    }

    pub(super) fn holds(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity.to_string())
    }

    /// Whether the term in which `written` was our last write goes on, given the Lease as it is.
    /// A Lease from before that write means that the server was restored, and that whatever this
    /// term has cached is from a history that no longer exists.
    pub(super) fn still_leads(&self, written: &Lease, current: Option<&Lease>) -> bool {
        let version = |lease: &Lease| lease.metadata.resource_version.as_ref()?.parse::<u64>().ok();
        current.is_some_and(|current| self.holds(current) && version(current) >= version(written))
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// What a candidate that does not lead has seen of the Lease.
#[derive(Default)]
pub(super) struct Vigil {
    version: Option<String>,
    /// Until then another process may be writing.
    taken_until: Option<(Instant, Duration)>,
}

impl Vigil {
    /// Takes in the Lease as it was read just before `now`, and says whether to claim it.
    pub(super) fn may_claim(
        &mut self,
        us: &Candidate,
        lease: Option<&Lease>,
        now: Instant,
    ) -> bool {
        let version = lease.and_then(|lease| lease.metadata.resource_version.clone());
        if self.version != version {
            self.version = version;
            let duration = match lease {
                // Its holder may have renewed it since our last look, and not know that it is gone.
                None => self.taken_until.map(|(_, duration)| duration),
                Some(lease) => holder(lease)
                    .filter(|holder| !us.identity.succeeds(holder))
                    .map(|_| stated_duration(lease).unwrap_or(us.duration)),
            };
            self.taken_until = duration.map(|duration| (now + duration, duration));
        }
        self.taken_until.is_none_or(|(until, _)| now >= until)
    }
}

fn stated_duration(lease: &Lease) -> Option<Duration> {
    Some(Duration::from_secs(lease.spec.as_ref()?.lease_duration_seconds?.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ObjectKey, election::Identity};

    fn candidate(millis: u64) -> Candidate {
        Candidate {
            lease: ObjectKey::namespaced("system", "lock"),
            identity: Identity::unique(),
            duration: Duration::from_millis(millis),
        }
    }

    /// The timestamps are decades off, which must not matter.
    fn stored(by: &Candidate, over: Option<&Lease>, version: u32) -> Lease {
        let mut lease = by.claim(over, Timestamp::UNIX_EPOCH);
        lease.metadata.resource_version = Some(version.to_string());
        lease
    }

    fn verdicts(us: &Candidate, looks: &[(u64, Option<&Lease>)]) -> Vec<bool> {
        let (mut vigil, start) = (Vigil::default(), Instant::now());
        let look =
            |&(second, lease)| vigil.may_claim(us, lease, start + Duration::from_secs(second));
        looks.iter().map(look).collect()
    }

    #[test]
    fn a_lease_is_taken_once_it_has_stood_still_for_its_holders_duration() {
        let (us, them) = (candidate(1000), candidate(14_500));
        let (first, renewed) = (stored(&them, None, 1), stored(&them, None, 2));
        let looks = [(0, &first), (14, &first), (15, &renewed), (29, &renewed), (30, &renewed)];
        let looks = looks.map(|(second, lease)| (second, Some(lease)));
        assert_eq!(verdicts(&us, &looks), [false, false, false, false, true]);
    }

    #[test]
    fn a_lease_that_is_new_released_or_ours_is_taken_at_once() {
        let (us, them) = (candidate(15_000), candidate(15_000));
        let (held, mut released) = (stored(&them, None, 1), stored(&them, None, 2));
        released.spec.as_mut().unwrap().holder_identity = None;
        assert_eq!(verdicts(&us, &[(0, None)]), [true]);
        assert_eq!(verdicts(&us, &[(0, Some(&held)), (1, Some(&released))]), [false, true]);
        assert_eq!(verdicts(&them, &[(0, Some(&held))]), [true]);
    }

    #[test]
    fn deleting_a_lease_does_not_cut_its_holders_term_short() {
        let held = stored(&candidate(15_000), None, 1);
        let looks = [(0, Some(&held)), (5, None), (19, None), (20, None)];
        assert_eq!(verdicts(&candidate(15_000), &looks), [false, false, false, true]);
    }

    #[test]
    fn a_term_survives_a_lost_answer_but_not_a_rival_or_a_restore() {
        let (us, them) = (candidate(15_000), candidate(15_000));
        let written = stored(&us, None, 10);
        assert!(us.still_leads(&written, Some(&stored(&us, None, 11))));
        for current in [Some(stored(&them, None, 11)), Some(stored(&us, None, 9)), None] {
            assert!(!us.still_leads(&written, current.as_ref()));
        }
    }

    #[test]
    fn only_a_change_of_holder_is_a_transition() {
        let (us, them) = (candidate(15_000), candidate(15_000));
        let renewed = stored(&us, Some(&stored(&us, None, 1)), 2);
        let taken = stored(&them, Some(&renewed), 3);
        assert_eq!(
            [renewed, taken].map(|it| it.spec.unwrap().lease_transitions),
            [Some(0), Some(1)]
        );
    }
}

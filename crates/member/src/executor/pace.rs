//! How often a copy whose status keeps changing is reported. Each report costs the hub three writes.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use flotilla_api::work::{Work, WorkStatus};
use serde::Deserialize;

/// Reports are as far apart as their spell has lasted, within these bounds.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3)];
/// A spell with more states than this forgets the earliest.
const REMEMBERED_STATES: usize = 8;

/// Lets a Work's reports out ever more slowly while they differ only in counts and times, or go back and forth.
/// A state that is new, such as a first sign of health or of a failure, never waits.
#[derive(Default)]
pub(super) struct Pace(Option<Spell>);

/// Reports that have followed each other closely.
struct Spell {
    began: Instant,
    last: Instant,
    states: Vec<u64>,
}

/// What most kinds' statuses say in words.
#[derive(Default, Deserialize, Hash)]
#[serde(default)]
struct Outline {
    phase: Option<String>,
    conditions: Vec<Claim>,
}

#[derive(Default, Deserialize, Hash)]
#[serde(default)]
struct Claim {
    r#type: String,
    status: String,
}

impl Pace {
    /// How long `status` must wait. If it need not, it counts as reported.
    pub(super) fn wait(
        &mut self,
        work: &Work,
        status: &WorkStatus,
        now: Instant,
    ) -> Option<Duration> {
        if work.status.as_ref() == Some(status) {
            return None;
        }
        self.0.take_if(|spell| now > spell.last + 2 * spell.pause());
        let spell = self.0.get_or_insert(Spell { began: now, last: now, states: Vec::new() });
        let (state, due) = (state_of(status), spell.last + spell.pause());
        if !spell.states.contains(&state) {
            spell.states.insert(0, state);
            spell.states.truncate(REMEMBERED_STATES);
        } else if now < due {
            return Some(due - now);
        }
        spell.last = now;
        None
    }

    /// The last report did not arrive, so its repetition must not wait.
    pub(super) fn forget(&mut self) {
        self.0 = None;
    }
}

impl Spell {
    fn pause(&self) -> Duration {
        let [shortest, longest] = PAUSES;
        (self.last - self.began).clamp(shortest, longest)
    }
}

/// A digest of all that a status says, but for counts and times.
fn state_of(status: &WorkStatus) -> u64 {
    let mut digest = DefaultHasher::new();
    for it in &status.conditions {
        (&it.type_, &it.status, &it.reason, &it.message, it.observed_generation).hash(&mut digest);
    }
    for entry in &status.manifest_statuses {
        let own = entry.status.as_ref().map(|it| serde_json::from_str::<Outline>(it.as_str()).ok());
        (&entry.identifier.name, entry.health.map(|it| it as u8), own).hash(&mut digest);
    }
    digest.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn status(health: &str, own: &Value) -> WorkStatus {
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "Job", "resource": "", "name": "a"});
        let entry = json!({"identifier": identifier, "health": health, "status": own});
        from_value(json!({"manifestStatuses": [entry]})).unwrap()
    }

    /// The tenths of a second at which reports go out, if the copy is looked at in each.
    fn reports(tenths: u32, at: impl Fn(u32) -> WorkStatus) -> Vec<u32> {
        let (mut pace, mut work, start) = (Pace::default(), Work::default(), Instant::now());
        let is_reported = |&tenth: &u32| {
            let (status, now) = (at(tenth), start + tenth * Duration::from_millis(100));
            let goes = pace.wait(&work, &status, now).is_none();
            goes && work.status.replace(status.clone()) != Some(status)
        };
        (0..tenths).filter(is_reported).collect()
    }

    #[test]
    fn a_count_that_keeps_changing_is_reported_ever_more_rarely_and_its_last_value_too() {
        let counting = |tenth: u32| status("Healthy", &json!({"active": tenth.min(101)}));
        assert_eq!(reports(200, counting), [0, 5, 10, 20, 40, 70, 100, 130]);
    }

    #[test]
    fn health_that_goes_back_and_forth_is_paced_once_both_states_are_known() {
        let health = |tenth: u32| ["Healthy", "Unhealthy"][tenth as usize % 2];
        let reported = reports(100, |tenth| status(health(tenth), &json!({})));
        assert!(reported.starts_with(&[0, 1, 6]) && reported.len() < 10, "{reported:?}");
    }

    #[test]
    fn a_new_state_never_waits() {
        let complete = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        for last in [status("Unhealthy", &json!({})), status("Healthy", &complete)] {
            let at = |tenth| match tenth {
                ..43 => status("Healthy", &json!({"active": tenth})),
                _ => last.clone(),
            };
            assert_eq!(reports(100, at), [0, 5, 10, 20, 40, 43]);
        }
    }

    #[test]
    fn changes_that_are_a_second_or_two_apart_do_not_wait() {
        let counting = |tenth: u32| status("Healthy", &json!({"active": tenth / 15}));
        assert_eq!(reports(70, counting), [0, 15, 30, 45, 60]);
    }
}

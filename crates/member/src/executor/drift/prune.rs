//! Removing what others have added, and knowing when to stop.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    compare::Edit,
    location::{self, Step},
};
use crate::executor::fields::{self, Fields};

/// A field that returns after this many removals is another controller's.
pub(super) const REMOVALS: u32 = 3;
/// Removals further apart than this are not counted together.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(1);

/// What pruning has met with on one object, by path.
#[derive(Default)]
pub(in crate::executor) struct Pruning {
    removals: HashMap<String, (u32, Instant)>,
    /// Why each is left in place, for as long as it is there.
    pub(super) kept: HashMap<String, String>,
}

impl Pruning {
    /// Whether the field is to be removed once more.
    pub(super) fn may_remove(&mut self, path: &str, now: Instant) -> bool {
        self.removals.retain(|_, (_, last)| now.duration_since(*last) < FORGOTTEN_AFTER);
        if self.removals.get(path).is_some_and(|(count, _)| *count >= REMOVALS) {
            let why = format!("it came back after {REMOVALS} removals");
            self.kept.entry(path.to_owned()).or_insert(why);
        }
        !self.kept.contains_key(path)
    }

    pub(super) fn note_removal(&mut self, path: String, now: Instant) {
        let (count, last) = self.removals.entry(path).or_insert((0, now));
        (*count, *last) = (*count + 1, now);
    }
}

/// The copy without these additions, and without anybody's claim to them. So one that a default or
/// a webhook puts back is nobody's, and is not removed again.
pub(super) fn without(copy: &Value, additions: &[&Edit<'_>]) -> Value {
    let mut entries = fields::entries(copy).to_vec();
    for entry in entries.iter_mut().filter(|entry| fields::is_outsider(entry)) {
        if let Some(Value::Object(held)) = entry.get_mut("fieldsV1") {
            for edit in additions {
                disown(held, copy, &edit.place.in_copy);
            }
        }
    }
    let mut pruned = copy.clone();
    if let Some(stored) = pruned.pointer_mut("/metadata/managedFields") {
        *stored = entries.into();
    }
    let places = additions.iter().map(|edit| edit.place.in_copy.as_slice());
    location::remove_all(&mut pruned, places.collect());
    pruned
}

fn disown(held: &mut Fields, value: &Value, steps: &[Step]) {
    let Some((step, rest)) = steps.split_first() else {
        return held.clear();
    };
    let part = step.of(value);
    held.retain(|key, below| {
        let is_on_the_way = match step {
            Step::Field(name) => key.strip_prefix("f:") == Some(name),
            Step::Item(_) => fields::is_key_of(key, part),
        };
        let Some(below) = below.as_object_mut().filter(|_| is_on_the_way) else {
            return true;
        };
        disown(below, part, rest);
        !below.is_empty()
    });
}

//! Reading and setting the standard `conditions` list.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

/// Far below the schema's limit, so that a server's long error cannot make a status unwritable.
const MESSAGE_BYTES: usize = 2048;

/// A condition that begins `now`. A long message is cut short.
pub fn new(type_: &str, holds: bool, reason: &str, message: &str, now: Timestamp) -> Condition {
    Condition {
        type_: type_.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: message[..message.floor_char_boundary(MESSAGE_BYTES)].to_owned(),
        last_transition_time: Time(now),
        observed_generation: None,
    }
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether a condition's status is `True`.
pub fn holds(condition: &Condition) -> bool {
    condition.status == "True"
}

/// Adds or replaces a condition. Its transition time moves only if its status does, so setting the
/// same condition again leaves the list equal.
pub fn set(conditions: &mut Vec<Condition>, mut new: Condition) {
    match conditions.iter_mut().find(|old| old.type_ == new.type_) {
        Some(old) => {
            if old.status == new.status {
                new.last_transition_time = old.last_transition_time.clone();
            }
            *old = new;
        }
        None => conditions.push(new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_status_is_a_transition() {
        let (early, late) = (Timestamp::UNIX_EPOCH, Timestamp::MAX);
        let mut conditions = vec![new("Ready", false, "Starting", "", early)];
        set(&mut conditions, new("Ready", false, "Broken", "", late));
        assert_eq!(conditions, [new("Ready", false, "Broken", "", early)]);
        set(&mut conditions, new("Ready", true, "Fine", "", late));
        assert_eq!(conditions, [new("Ready", true, "Fine", "", late)]);
    }
}

//! Tells the faults that an update introduces from those that it inherits.

use std::collections::HashMap;
use std::hash::Hash;

use lifted::field::{Error, ErrorList};

/// The `faults` that the stored object, whose own are `inherited`, does not already have.
///
/// A fault that only moved within a list is still the old one. One more of the same is new.
pub(crate) fn introduced(mut faults: ErrorList, mut inherited: ErrorList) -> ErrorList {
    cancel(&mut faults, &mut inherited, Error::clone);
    cancel(&mut faults, &mut inherited, |fault| {
        let path = (fault.path.as_str()).replace(|c: char| c.is_ascii_digit(), "");
        (path, fault.kind, fault.value.clone(), fault.detail.clone())
    });
    faults
}

/// Removes from both lists each pair of faults with the same `identity`.
fn cancel<I: Hash + Eq>(
    left: &mut ErrorList,
    right: &mut ErrorList,
    identity: impl Fn(&Error) -> I,
) {
    let mut unpaired = HashMap::<I, ErrorList>::new();
    for fault in right.drain(..) {
        unpaired.entry(identity(&fault)).or_default().push(fault);
    }
    left.retain(|fault| {
        let twin = unpaired.get_mut(&identity(fault)).and_then(Vec::pop);
        twin.is_none()
    });
    right.extend(unpaired.into_values().flatten());
}

#[cfg(test)]
mod tests {
    use lifted::field::Path;

    use super::*;

    fn fault(index: usize, value: &str) -> Error {
        Error::invalid(Path::new("names").index(index), value, "is bad")
    }

    #[test]
    fn a_fault_that_moved_is_inherited() {
        assert_eq!(introduced(vec![fault(10, "a")], vec![fault(9, "a")]), []);
    }

    #[test]
    fn another_bad_value_in_the_same_place_is_new() {
        let faults = vec![fault(0, "b")];
        assert_eq!(introduced(faults.clone(), vec![fault(0, "a")]), faults);
    }

    #[test]
    fn of_two_alike_the_added_one_is_reported() {
        let faults = vec![fault(0, "a"), fault(1, "a")];
        assert_eq!(introduced(faults, vec![fault(1, "a")]), [fault(0, "a")]);
    }
}

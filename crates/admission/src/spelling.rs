//! Finds the name that a mistyped one was meant to be.

/// No name that we compare is longer, and the comparison is quadratic.
const MAX_NAME_BYTES: usize = 253;

/// `; did you mean "x"?` for the candidate nearest to `typed`, or nothing if none is near.
pub(crate) fn hint<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let nearest = candidates.filter_map(|name| Some((distance(typed, name)?, name)));
    (nearest.min()).map_or_else(String::new, |(_, name)| format!("; did you mean {name:?}?"))
}

/// Says that a kind is not among the `served` pairs of API version and kind, unless it is.
pub(crate) fn unknown_kind<'a>(
    api_version: &str,
    kind: &str,
    served: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> Option<String> {
    if served.clone().any(|served| served == (api_version, kind)) {
        return None;
    }
    let nearest = served.filter_map(|(version, name)| {
        let distance_of_version = distance(api_version, version).unwrap_or(usize::MAX);
        Some((distance(kind, name)?, distance_of_version, version, name))
    });
    let hint = (nearest.min()).map_or_else(String::new, |(.., version, name)| {
        format!("; did you mean {name:?} in {version:?}?")
    });
    Some(format!("there is no kind {kind:?} in {api_version:?}{hint}"))
}

/// Whether `typed` is within two edits of `name`.
pub(crate) fn is_slip(typed: &str, name: &str) -> bool {
    distance(typed, name).is_some_and(|edits| edits <= 2)
}

/// The edits between two names, case aside, if they are few enough for a slip of the hand.
fn distance(typed: &str, name: &str) -> Option<usize> {
    if typed.len() > MAX_NAME_BYTES {
        return None;
    }
    let edits = strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
    (edits <= name.len().div_ceil(3)).then_some(edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let names = || ["member1", "member2"].into_iter();
        assert_eq!(hint("membr2", names()), r#"; did you mean "member2"?"#);
        assert_eq!(hint("tokyo", names()), "");
    }

    #[test]
    fn the_right_kind_in_the_wrong_version_is_found() {
        let served = [("apps/v1", "Deployment"), ("v1", "Pod")].into_iter();
        assert_eq!(unknown_kind("v1", "Pod", served.clone()), None);
        assert_eq!(
            unknown_kind("v1", "Deployment", served).unwrap(),
            r#"there is no kind "Deployment" in "v1"; did you mean "Deployment" in "apps/v1"?"#
        );
    }
}

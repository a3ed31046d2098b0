//! Who a hub's caller is on a member.
//!
//! People and their groups keep their names. Each cluster gives out the names that start with
//! `system:` by itself, so those get a prefix. Otherwise whoever can make a ServiceAccount on the
//! hub could be its namesake on a member, even the one that the hub itself uses there.

use flotilla_runtime::aggregation::Caller;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::Error;

pub(crate) const USER: HeaderName = HeaderName::from_static("impersonate-user");
const GROUP: HeaderName = HeaderName::from_static("impersonate-group");

const PREFIX: &str = "flotilla:";
/// A user that no caller can become.
pub(crate) const PROBE: &str = "flotilla:probe";
/// They can read every member's token on the hub, so this gives them nothing new.
const ADMINISTRATORS: &str = "system:masters";
/// The member adds it to whomever it impersonates.
const AUTHENTICATED: &str = "system:authenticated";

/// The headers that make a member take a request for the caller's.
pub(crate) fn impersonation(caller: &Caller) -> Result<HeaderMap, Error> {
    let groups = caller.groups.iter().map(String::as_str);
    if caller.user == "system:anonymous" || groups.clone().any(|it| it == "system:unauthenticated")
    {
        return Err(Error::Anonymous);
    }
    let mut headers = HeaderMap::new();
    headers.insert(USER, on_member(&caller.user)?);
    for group in groups.filter(|&group| group != AUTHENTICATED) {
        let group = match group {
            ADMINISTRATORS => HeaderValue::from_static(ADMINISTRATORS),
            _ => on_member(group)?,
        };
        headers.append(GROUP, group);
    }
    Ok(headers)
}

/// The headers that make the hub's own API server take a request for the caller's.
pub(crate) fn unchanged(caller: &Caller) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    headers.insert(USER, header(&caller.user)?);
    for group in &caller.groups {
        headers.append(GROUP, header(group)?);
    }
    for (key, values) in &caller.extra {
        let name = format!("impersonate-extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
        let name = HeaderName::try_from(name).map_err(|_| Error::UnsendableName(key.clone()))?;
        for value in values {
            let sent = HeaderValue::from_bytes(value.as_bytes());
            headers.append(&name, sent.map_err(|_| Error::UnsendableName(key.clone()))?);
        }
    }
    Ok(headers)
}

fn on_member(name: &str) -> Result<HeaderValue, Error> {
    // A name that has the prefix already gets it again, so that no two callers become one.
    let prefix = if name.starts_with("system:") || name.starts_with(PREFIX) { PREFIX } else { "" };
    header(&format!("{prefix}{name}"))
}

fn header(name: &str) -> Result<HeaderValue, Error> {
    // A server trims a header, and without a user it would see the hub's own account.
    let survives = !name.is_empty() && name.trim() == name;
    let header = HeaderValue::from_bytes(name.as_bytes()).ok().filter(|_| survives);
    header.ok_or_else(|| Error::UnsendableName(name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user, then the groups.
    fn seen(user: &str, groups: &[&str]) -> Result<Vec<String>, Error> {
        let groups = groups.iter().map(ToString::to_string).collect();
        let headers = impersonation(&Caller { user: user.into(), groups, ..Caller::default() })?;
        let names = headers.get_all(USER).into_iter().chain(headers.get_all(GROUP));
        Ok(names.map(|name| str::from_utf8(name.as_bytes()).unwrap().to_owned()).collect())
    }

    #[test]
    fn people_keep_their_names() {
        let names = seen("zoë@example.com", &["a, b", "system:masters", AUTHENTICATED]);
        assert_eq!(names.unwrap(), ["zoë@example.com", "a, b", "system:masters"]);
    }

    #[test]
    fn the_hubs_own_identities_are_not_a_members() {
        for name in [
            "system:serviceaccount:karmada-cluster:karmada-east",
            "system:serviceaccounts:kube-system",
            "system:kube-controller-manager",
            "system:nodes",
            "flotilla:system:nodes",
            PROBE,
        ] {
            let prefixed = format!("flotilla:{name}");
            assert_eq!(seen(name, &[name]).unwrap(), [prefixed.clone(), prefixed]);
        }
        assert_eq!(seen("system:masters", &[]).unwrap(), ["flotilla:system:masters"]);
    }

    #[test]
    fn a_caller_who_would_arrive_as_someone_else_is_refused() {
        for name in ["", " ", " system:node:a", "ann\t", "ann\r\nImpersonate-Group: x"] {
            assert!(seen(name, &[]).is_err() && seen("ann", &[name]).is_err(), "{name:?}");
        }
        assert!(seen("system:anonymous", &[]).is_err());
        assert!(seen("ann", &["system:unauthenticated"]).is_err());
    }
}

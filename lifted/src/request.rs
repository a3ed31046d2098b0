//! What an HTTP request to an API server asks for, in the terms that authorization uses.
//!
//! ```
//! use lifted::request::RequestInfo;
//!
//! let request = RequestInfo::parse("GET", "/apis/apps/v1/namespaces/shop/deployments?watch=1")?;
//! assert_eq!(request.verb, "watch");
//! assert_eq!(request.target.map(|target| target.resource).as_deref(), Some("deployments"));
//! # Ok::<(), lifted::request::ParseError>(())
//! ```

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// The meaning of a request's method and URL.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestInfo {
    /// With a [`target`](Self::target), an API verb such as `list`, or empty if the method has none.
    /// Without one, the method in lower case.
    pub verb: String,
    /// `api` or `apis`, if the path starts so and has at least two more segments.
    pub api_prefix: Option<String>,
    /// What the request is about. `None` for discovery, health checks and other plain URLs.
    pub target: Option<Target>,
}

/// The objects that a request is about.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// Empty for the core group.
    pub api_group: String,
    /// Such as `v1`.
    pub api_version: String,
    /// A request for a Namespace has that object's name here too.
    pub namespace: Option<String>,
    /// The plural in the path, such as `pods`. Empty if the path stops short of it.
    pub resource: String,
    /// `None` for a collection.
    pub name: Option<String>,
    /// Such as `status` or `log`.
    pub subresource: Option<String>,
    /// The path's segments from the resource on, including any after the subresource.
    pub parts: Vec<String>,
}

/// Why a URL has no meaning.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// The path has a malformed escape.
    #[error("the URL's path has a '%' that two hexadecimal digits do not follow")]
    BadEscape,
    /// The path decodes to something other than text.
    #[error("the URL's path is not UTF-8")]
    NotUtf8,
}

impl RequestInfo {
    /// Reads a method and a percent-encoded path with its query.
    ///
    /// As in the API server, the path is decoded before it is split, so `%2F` separates segments,
    /// and `.` and `..` are not resolved.
    ///
    /// Upstream: Karmada's `NewRequestInfo`. Differs: a path that is not UTF-8 is refused.
    pub fn parse(method: &str, path_and_query: &str) -> Result<Self, ParseError> {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let path =
            String::from_utf8(decode(path)?.into_owned()).map_err(|_| ParseError::NotUtf8)?;
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();

        let api_prefix = match segments[..] {
            [prefix @ ("api" | "apis"), _, _, ..] => Some(prefix.to_owned()),
            _ => None,
        };
        let (verb, target) = match &segments[..] {
            ["api", version, rest @ ..] if !rest.is_empty() => {
                resolve(method, "", version, rest, query)
            }
            ["apis", group, version, rest @ ..] if !rest.is_empty() => {
                resolve(method, group, version, rest, query)
            }
            _ => (method, None),
        };
        Ok(Self { verb: verb.to_lowercase(), api_prefix, target })
    }
}

/// The verb and target of a request whose path has the segments `rest` after its version.
fn resolve<'a>(
    method: &'a str,
    group: &str,
    version: &str,
    rest: &[&'a str],
    query: &str,
) -> (&'a str, Option<Target>) {
    let mut target = Target {
        api_group: group.to_owned(),
        api_version: version.to_owned(),
        ..Target::default()
    };
    let (verb, rest) = match rest {
        // An old form puts these two verbs in the path.
        ["proxy" | "watch"] => return (method, Some(target)),
        [verb @ ("proxy" | "watch"), rest @ ..] => (*verb, rest),
        _ => (verb_of(method), rest),
    };
    let (namespace, parts) = match rest {
        ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => {
            (*namespace, rest)
        }
        ["namespaces", namespace, parts @ ..] => (*namespace, parts),
        _ => ("", rest),
    };
    let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let part = |index: usize| stated(parts.get(index)?);
    target.namespace = stated(namespace);
    target.resource = part(0).unwrap_or_default();
    target.name = part(1);
    target.subresource = part(2).filter(|_| verb != "proxy");
    target.parts = parts.iter().map(|&part| part.to_owned()).collect();

    let verb = match (verb, &target.name) {
        ("get", None) if asks_to_watch(query) => "watch",
        ("get", None) => "list",
        ("delete", None) => "deletecollection",
        _ => verb,
    };
    (verb, Some(target))
}

fn verb_of(method: &str) -> &'static str {
    match method {
        "GET" | "HEAD" => "get",
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "",
    }
}

/// The first `watch` parameter decides. Like the API server, skip any that is malformed.
fn asks_to_watch(query: &str) -> bool {
    (query.split('&').filter(|parameter| !parameter.contains(';')))
        .filter_map(|parameter| {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            Some((decode(name).ok()?, decode(value).ok()?))
        })
        .find(|(name, _)| **name == *b"watch")
        .is_some_and(|(_, value)| *value != *b"0" && !value.eq_ignore_ascii_case(b"false"))
}

/// `percent_encoding` passes a malformed escape through, which the API server does not.
fn decode(text: &str) -> Result<Cow<'_, [u8]>, ParseError> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(ParseError::BadEscape);
    }
    Ok(percent_decode_str(text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_path_is_refused() {
        assert_eq!(RequestInfo::parse("GET", "/api/v1/pods/a%2"), Err(ParseError::BadEscape));
        assert_eq!(RequestInfo::parse("GET", "/api/v1/pods/%ff"), Err(ParseError::NotUtf8));
    }

    #[test]
    fn parameters_are_decoded_and_malformed_ones_skipped() {
        let verb =
            |query| RequestInfo::parse("GET", &format!("/api/v1/pods?{query}")).unwrap().verb;
        assert_eq!(verb("w%61tch=1"), "watch");
        assert_eq!(verb("watch=%30"), "list");
        assert_eq!(verb("watch=%zz&watch=0"), "list");
        assert_eq!(verb("watch=1;limit=5"), "list");
    }
}

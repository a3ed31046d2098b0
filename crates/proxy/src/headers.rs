//! The headers that cross the proxy. Any other may mean something to the far side that it did not
//! mean here: credentials, impersonation, a gateway's own identity headers, cookies.

use http::{
    HeaderMap, HeaderValue,
    header::{ACCEPT, CONNECTION, SEC_WEBSOCKET_PROTOCOL, UPGRADE, WARNING},
};

const TO_MEMBER: [&str; 19] = [
    "accept",
    "accept-encoding",
    // One ID then finds the request in both clusters' audit logs.
    "audit-id",
    "cache-control",
    "content-encoding",
    "content-type",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "kubectl-command",
    "kubectl-session",
    // An API server opens no watch over a WebSocket without one.
    "origin",
    "range",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-version",
    "user-agent",
    "x-forwarded-for",
    "x-stream-protocol-version",
];

const TO_CALLER: [&str; 16] = [
    "cache-control",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "etag",
    "last-modified",
    "retry-after",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-protocol",
    "vary",
    "warning",
    "x-accepted-stream-protocol-versions",
    "x-content-type-options",
    "x-stream-protocol-version",
];

/// A browser cannot set headers on a WebSocket, so it offers its token as a protocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub(crate) fn to_member(request: &HeaderMap) -> HeaderMap {
    let mut headers = only(&TO_MEMBER, request);
    let protocols = words(request, SEC_WEBSOCKET_PROTOCOL.as_str());
    let protocols: Vec<&str> = protocols.filter(|it| !it.starts_with(TOKEN_PROTOCOL)).collect();
    let protocols = HeaderValue::try_from(protocols.join(", ")).ok().filter(|it| !it.is_empty());
    headers.extend(protocols.map(|protocols| (SEC_WEBSOCKET_PROTOCOL, protocols)));
    headers
}

pub(crate) fn to_caller(response: &HeaderMap) -> HeaderMap {
    only(&TO_CALLER, response)
}

/// The protocol that a message asks for, or agrees to.
pub(crate) fn upgrade(headers: &HeaderMap) -> Option<&HeaderValue> {
    let is_meant = words(headers, CONNECTION.as_str()).any(|it| it.eq_ignore_ascii_case("upgrade"));
    headers.get(UPGRADE).filter(|_| is_meant)
}

pub(crate) fn ask_for_discovery(request: &HeaderMap) -> bool {
    words(request, ACCEPT.as_str()).any(|kind| kind.contains("g=apidiscovery.k8s.io"))
}

/// Adds a warning for each text.
pub(crate) fn warn(headers: &mut HeaderMap, texts: &[String]) {
    for value in texts.iter().filter_map(|text| warning(text).remove(WARNING)) {
        headers.append(WARNING, value);
    }
}

/// A warning as API servers give it.
pub(crate) fn warning(text: &impl ToString) -> HeaderMap {
    let value = HeaderValue::try_from(format!("299 - {:?}", format!("{:.1000}", text.to_string())));
    value.into_iter().map(|value| (WARNING, value)).collect()
}

fn only(names: &[&str], all: &HeaderMap) -> HeaderMap {
    let kept = all.iter().filter(|(name, _)| names.contains(&name.as_str()));
    let mut kept: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(protocol) = upgrade(all) {
        kept.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        kept.insert(UPGRADE, protocol.clone());
    }
    kept
}

fn words<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &str) -> HeaderMap {
        let pairs = lines.lines().map(|line| line.trim().split_once(": ").unwrap());
        pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn no_claim_of_identity_reaches_a_member() {
        let sent = headers(
            "Accept: application/json
            Authorization: Bearer secret
            Cookie: session=secret
            Impersonate-User: admin
            Impersonate-Group: system:masters
            Impersonate-Extra-Scopes: all
            X-Remote-User: admin
            Connection: Impersonate-User, upgrade
            Upgrade: websocket
            Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.c2VjcmV0, v5.channel.k8s.io
            X-Stream-Protocol-Version: v4.channel.k8s.io
            X-Stream-Protocol-Version: v3.channel.k8s.io",
        );
        let expected = headers(
            "Accept: application/json
            Connection: Upgrade
            Upgrade: websocket
            Sec-WebSocket-Protocol: v5.channel.k8s.io
            X-Stream-Protocol-Version: v4.channel.k8s.io
            X-Stream-Protocol-Version: v3.channel.k8s.io",
        );
        assert_eq!(to_member(&sent), expected);
    }

    #[test]
    fn a_member_cannot_speak_for_the_hubs_address() {
        let answered = headers(
            "Warning: 299 - \"old\"
            Set-Cookie: a=b
            Access-Control-Allow-Origin: *
            Upgrade: h2c",
        );
        assert_eq!(to_caller(&answered), headers("Warning: 299 - \"old\""));
    }
}

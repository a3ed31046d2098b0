//! A request on its way through the proxy, and the right that it takes on the hub.

use bytes::Bytes;
use http::{HeaderMap, Method, Uri, request::Parts};
use hyper::upgrade::OnUpgrade;
use lifted::request::{RequestInfo, Target};

use crate::{SUBRESOURCE, error::Error, headers};

/// A pod's subresources that open a session in it.
const SESSIONS: [&str; 3] = ["attach", "exec", "portforward"];

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: Method,
    /// The path and query, encoded as they came.
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// The caller's connection, if they want to switch protocols.
    pub(crate) upgrade: Option<OnUpgrade>,
    pub(crate) info: RequestInfo,
}

impl Call {
    pub(crate) fn new(mut request: Parts, body: Bytes) -> Result<Self, Error> {
        let (method, path) = (request.method, request.uri.path());
        let info = RequestInfo::parse(method.as_str(), path)?;
        // A gateway that serves several clusters by path might resolve these, and reach another.
        let parts = info.target.iter().flat_map(|target| &target.parts);
        if parts.flat_map(|part| part.split(['\\', ';'])).any(|it| matches!(it, "." | "..")) {
            return Err(Error::DotSegment);
        }
        if info.verb.is_empty() {
            return Err(Error::Method(method));
        }
        let upgrade = headers::upgrade(&request.headers).and(request.extensions.remove());
        Ok(Self { method, uri: request.uri, headers: request.headers, body, upgrade, info })
    }

    /// The same request for another path.
    pub(crate) fn at(&self, path: &str) -> Option<Self> {
        let query = self.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = format!("/{}{query}", path.strip_prefix('/').unwrap_or(path));
        let info = RequestInfo::parse(self.method.as_str(), &uri).ok()?;
        Some(Self { uri: uri.parse().ok()?, info, ..self.clone() })
    }

    /// The request for what follows `prefix`, if its path begins with those whole segments.
    pub(crate) fn below(&self, prefix: &str) -> Option<Self> {
        let rest = self.uri.path().strip_prefix(prefix)?;
        self.at(Some(rest).filter(|rest| rest.is_empty() || rest.starts_with('/'))?)
    }

    /// The name that follows `collection` in the path. One with an escape is nobody's.
    pub(crate) fn name_in(&self, collection: &str) -> Option<&str> {
        let rest = self.uri.path().strip_prefix(collection)?.strip_prefix('/')?;
        rest.split('/').next().filter(|name| !name.is_empty() && !name.contains('%'))
    }

    /// The name in `COLLECTION/NAME/proxy`, and the request for what follows that.
    pub(crate) fn beyond(&self, collection: &str) -> Option<(String, Self)> {
        let name = self.name_in(collection)?;
        Some((name.to_owned(), self.below(&format!("{collection}/{name}/{SUBRESOURCE}"))?))
    }

    pub(crate) fn target(&self) -> Option<&Target> {
        self.info.target.as_ref()
    }

    /// A WebSocket opens with a GET, but the right to read must never be enough for a shell.
    pub(crate) fn verb(&self) -> &'static str {
        let is_session = SESSIONS.contains(&self.subresource())
            || (self.asks_for_upgrade() && !self.is_watch() && self.subresource() != "log");
        match self.method {
            _ if is_session => "create",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ => "get",
        }
    }

    pub(crate) fn asks_for_upgrade(&self) -> bool {
        headers::upgrade(&self.headers).is_some()
    }

    /// Whether the member may rightly take any time to answer.
    pub(crate) fn is_long_running(&self) -> bool {
        self.is_watch() || self.subresource() == "log" || self.goes_further()
    }

    /// Whether the answer is that of a pod, Service or node, and not the member's own.
    pub(crate) fn goes_further(&self) -> bool {
        self.subresource() == "proxy"
    }

    pub(crate) fn is_watch(&self) -> bool {
        self.info.verb == "watch"
    }

    /// Empty if there is none.
    pub(crate) fn subresource(&self) -> &str {
        self.target().and_then(|target| target.subresource.as_deref()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "east/proxy/api/v1/namespaces/shop/pods/web";

    /// `method` may be followed by a protocol to upgrade to.
    fn call(method: &str, tail: &str) -> Result<(String, Call), Error> {
        let (name, protocol) = method.split_once(' ').unzip();
        let mut request = http::Request::builder()
            .method(name.unwrap_or(method))
            .uri(format!("{}/clusters/{tail}", crate::api_path()));
        if let Some(protocol) = protocol {
            request = request.header("connection", "keep-alive, Upgrade");
            request = request.header("upgrade", protocol);
        }
        enter(request.body(()).unwrap().into_parts().0)
    }

    fn enter(request: Parts) -> Result<(String, Call), Error> {
        let clusters = crate::server::collection(crate::CLUSTERS);
        Call::new(request, Bytes::new())?.beyond(&clusters).ok_or(Error::NoSuchPath)
    }

    #[test]
    fn the_members_path_and_query_are_passed_on_as_they_came() {
        for (tail, uri) in [
            ("east/proxy", "/"),
            ("east/proxy/?a=b", "/?a=b"),
            ("east/proxy/apis/x/v1/roles/a%3Ab..c/", "/apis/x/v1/roles/a%3Ab..c/"),
            ("east/proxy/api?command=..%2F&command=%26", "/api?command=..%2F&command=%26"),
            ("east/proxy/%252e%252e/api", "/%252e%252e/api"),
            ("east/proxy//other.example/api", "//other.example/api"),
        ] {
            let (cluster, call) = call("GET", tail).unwrap();
            assert_eq!((&*cluster, &*call.uri.to_string()), ("east", uri));
            assert_eq!(call.uri.authority(), None);
        }
    }

    #[test]
    fn a_path_cannot_leave_its_cluster() {
        for (code, tail) in [
            (400, "east/proxy/../../west/proxy/api"),
            (400, "east/proxy/%2e%2E/api"),
            (400, "east/proxy/api%2F..%2Fapis"),
            (400, "east/proxy/api/..%5Capis"),
            (400, "east/proxy/..;/api"),
            (400, "east/proxy/./api"),
            (400, "east/proxy/api/%zz"),
            (404, "east%2Fproxy/west/proxy"),
            (404, "%65ast/proxy/api"),
            (404, "east/proxy@other.example/"),
            (404, "east/status"),
            (404, "east"),
            (404, "/proxy/api"),
            (404, ""),
        ] {
            assert_eq!(call("GET", tail).err().unwrap().code(), code, "{tail}");
        }
        assert_eq!(call("TRACE", POD).err().unwrap().code(), 405);
    }

    #[test]
    fn a_right_in_one_of_the_hubs_namespaces_opens_nothing() {
        let path = crate::api_path() + "/namespaces/shop/clusters/east/proxy/api";
        let (request, ()) = http::Request::get(path).body(()).unwrap().into_parts();
        assert_eq!(enter(request).err().unwrap().code(), 404);
    }

    #[test]
    fn reading_takes_get_and_a_session_takes_create_however_it_opens() {
        for (method, tail, verb) in [
            ("GET", "east/proxy/api/v1/pods".to_owned(), "get"),
            ("GET websocket", "east/proxy/api/v1/pods?watch=1".to_owned(), "get"),
            ("GET websocket", format!("{POD}/log?follow=true"), "get"),
            ("GET websocket", format!("{POD}/exec?watch=1"), "create"),
            ("GET", format!("{POD}/%65xec"), "create"),
            ("POST SPDY/3.1", format!("{POD}/portforward"), "create"),
            ("GET websocket", "east/proxy/api/v1/nodes/a/proxy/exec/b/c/d".to_owned(), "create"),
            ("PATCH", POD.to_owned(), "patch"),
            ("DELETE", "east/proxy/api/v1/pods".to_owned(), "delete"),
        ] {
            let (cluster, call) = call(method, &tail).unwrap();
            assert_eq!((call.verb(), &*cluster), (verb, "east"));
        }
    }

    #[test]
    fn only_streams_may_take_any_time() {
        let is_long = |tail: &str| call("GET", tail).unwrap().1.is_long_running();
        assert!(is_long("east/proxy/api/v1/pods?watch=true") && is_long(&format!("{POD}/log")));
        assert!(!is_long("east/proxy/api/v1/pods") && !is_long(POD));
    }
}

//! What a request to the proxy asks of which member, and the right that it takes on the hub.

use http::{HeaderValue, Uri, request::Parts};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use lifted::request::RequestInfo;

use crate::{GROUP, RESOURCE, SUBRESOURCE, VERSION, cluster_path, error::Error, headers};

/// A pod's subresources that open a session in it.
const SESSIONS: [&str; 3] = ["attach", "exec", "portforward"];

pub(crate) struct Call {
    pub(crate) cluster: String,
    /// The path and query on the member, encoded as they came.
    pub(crate) uri: Uri,
    /// The protocol that the caller wants to switch to.
    pub(crate) upgrade: Option<HeaderValue>,
    /// As the hub's API server sees the request: by its method alone.
    on_hub: RequestInfo,
    on_member: RequestInfo,
}

impl Call {
    pub(crate) fn read(request: &Parts) -> Result<Self, Error> {
        let (method, path) = (request.method.as_str(), request.uri.path());
        let on_hub = RequestInfo::parse(method, path)?;
        let target = on_hub.target.as_ref().ok_or(Error::NoSuchPath)?;
        let cluster = target.name.clone().ok_or(Error::NoSuchPath)?;
        let rest = path.strip_prefix(&cluster_path(&cluster));
        let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let rest = rest.ok_or(Error::NoSuchPath)?;
        // A gateway that serves several clusters by path might resolve these, and reach another.
        let mut segments = target.parts.iter().flat_map(|part| part.split(['\\', ';']));
        if segments.any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::DotSegment);
        }
        if on_hub.verb.is_empty() {
            return Err(Error::Method(request.method.clone()));
        }

        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = format!("/{}{query}", rest.strip_prefix('/').unwrap_or(rest));
        Ok(Self {
            cluster,
            on_member: RequestInfo::parse(method, &uri)?,
            on_hub,
            uri: uri.parse().map_err(|_| Error::NoSuchPath)?,
            upgrade: headers::upgrade(&request.headers).cloned(),
        })
    }

    /// A WebSocket opens with a GET, but the right to read must never be enough for a shell.
    pub(crate) fn verb(&self) -> &str {
        let is_session = SESSIONS.contains(&self.subresource())
            || (self.upgrade.is_some() && !self.is_watch() && self.subresource() != "log");
        if is_session { "create" } else { &self.on_hub.verb }
    }

    pub(crate) fn right(&self) -> ResourceAttributes {
        ResourceAttributes {
            verb: Some(self.verb().to_owned()),
            group: Some(GROUP.to_owned()),
            version: Some(VERSION.to_owned()),
            resource: Some(RESOURCE.to_owned()),
            subresource: Some(SUBRESOURCE.to_owned()),
            name: Some(self.cluster.clone()),
            ..Default::default()
        }
    }

    /// Whether the member may rightly take any time to answer.
    pub(crate) fn is_long_running(&self) -> bool {
        self.is_watch() || self.subresource() == "log" || self.goes_further()
    }

    /// Whether the answer is that of a pod, Service or node, and not the member's own.
    pub(crate) fn goes_further(&self) -> bool {
        self.subresource() == "proxy"
    }

    fn is_watch(&self) -> bool {
        self.on_member.verb == "watch"
    }

    fn subresource(&self) -> &str {
        let target = self.on_member.target.as_ref();
        target.and_then(|target| target.subresource.as_deref()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = "east/proxy/api/v1/namespaces/shop/pods/web";

    /// `method` may be followed by a protocol to upgrade to.
    fn call(method: &str, tail: &str) -> Result<Call, Error> {
        let (name, protocol) = method.split_once(' ').unzip();
        let mut request = http::Request::builder()
            .method(name.unwrap_or(method))
            .uri(format!("{}/clusters/{tail}", crate::api_path()));
        if let Some(protocol) = protocol {
            request = request.header("connection", "keep-alive, Upgrade");
            request = request.header("upgrade", protocol);
        }
        Call::read(&request.body(()).unwrap().into_parts().0)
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
            let call = call("GET", tail).unwrap();
            assert_eq!((&*call.cluster, &*call.uri.to_string()), ("east", uri));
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
        assert_eq!(Call::read(&request).err().unwrap().code(), 404);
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
            let right = call(method, &tail).unwrap().right();
            assert_eq!((right.verb.unwrap(), right.name.unwrap()), (verb.into(), "east".into()));
        }
    }

    #[test]
    fn only_streams_may_take_any_time() {
        let is_long = |tail: &str| call("GET", tail).unwrap().is_long_running();
        assert!(is_long("east/proxy/api/v1/pods?watch=true") && is_long(&format!("{POD}/log")));
        assert!(!is_long("east/proxy/api/v1/pods") && !is_long(POD));
    }
}

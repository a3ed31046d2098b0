//! Who is answered, and what a browser may do with the answer.
//!
//! Loopback is open to every user of the machine and every page in the browser. So data needs a
//! token, which is sent as a header and not as a cookie: browsers share cookies between ports, and
//! attach them to other sites' requests. The page keeps it in local storage, which is its port's alone.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use uuid::Uuid;

/// With no Trusted Types policy allowed, no string can become markup or script.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const RESTRICTIONS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A secret that lasts as long as the process.
#[derive(Clone)]
pub(crate) struct Token(Arc<str>);

impl Token {
    pub(crate) fn new() -> Self {
        Self(Uuid::new_v4().simple().to_string().into())
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    fn is_in(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
        let given = given.and_then(|given| given.strip_prefix(b"Bearer "));
        given.is_some_and(|given| given.ct_eq(self.0.as_bytes()).into())
    }
}

/// For every request. Another site's name may resolve to loopback, but is still in `Host`.
pub(crate) async fn local_only(request: Request, next: Next) -> Response {
    let mut hosts = request.headers().get_all(header::HOST).iter();
    let mut response = match (hosts.next().and_then(|host| host.to_str().ok()), hosts.next()) {
        (Some(host), None) if is_loopback(host) => next.run(request).await,
        _ => {
            (StatusCode::FORBIDDEN, "Open the dashboard at 127.0.0.1 or localhost.").into_response()
        }
    };
    for (name, value) in RESTRICTIONS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// For requests of data.
pub(crate) async fn owner_only(
    State(token): State<Token>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        (StatusCode::FORBIDDEN, "Only the dashboard's own page may ask for this.").into_response()
    } else if token.is_in(headers) {
        next.run(request).await
    } else {
        let advice = "Open the link that `flotilla dashboard` printed.";
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
    }
}

/// Any port will do, since a tunnel may forward another to ours.
fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopbacks_own_names_are_hosts() {
        for host in ["127.0.0.1:80", "LocalHost", "[::1]:8080", "[::1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "example.com", "localhost.example.com:80", "localhost:80@example.com"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}

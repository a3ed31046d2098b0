//! `flotilla dashboard`: whom it answers, and what a browser shows.

mod addresses;
mod failures;
mod layout;
mod moves;
mod page;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use tempfile::NamedTempFile;

use crate::harness::{
    Scenario, Tether, assert_contains, browser::Browser, eventually, fails, flotilla, objects::*,
};

/// Killed when dropped.
pub struct Dashboard {
    pub url: String,
    address: String,
    token: String,
    _process: Tether,
}

impl Dashboard {
    pub fn start(kubeconfig: &str, flags: &[&str]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let words = [&["dashboard", "--kubeconfig", kubeconfig], flags].concat();
        let process = Tether::program(&flotilla(&words), log.path());
        let mut url = None;
        eventually(true, || {
            let said = std::fs::read_to_string(&log).unwrap();
            url = said.split_inclusive('\n').find_map(|line| {
                Some(line.strip_prefix("http://")?.strip_suffix('\n')?.to_owned())
            });
            url.is_some()
        });
        let url = url.unwrap();
        let (address, token) = url.split_once("#token=").unwrap();
        let (address, _view) = address.split_once('/').unwrap();
        Self {
            address: address.into(),
            token: token.into(),
            url: format!("http://{url}"),
            _process: process,
        }
    }

    /// All that new pages are told, until that includes each of `awaited`.
    pub fn updates_until(&self, awaited: &[&str]) -> String {
        let token = format!("authorization: Bearer {}", self.token);
        let mut told = String::new();
        eventually(None, || {
            told.extend(self.ask("GET /api/updates", &["host: localhost", &token]));
            awaited.iter().find(|part| !told.contains(**part))
        });
        told
    }

    fn port(&self) -> &str {
        self.address.strip_prefix("127.0.0.1:").unwrap()
    }

    /// The lines of the answer to a request such as `GET /`, as they arrive.
    fn ask(&self, request: &str, headers: &[&str]) -> impl Iterator<Item = String> + use<> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers = [headers, &["connection: close", "", ""]].concat().join("\r\n");
        write!(stream, "{request} HTTP/1.0\r\n{headers}").unwrap();
        BufReader::new(stream).lines().map(Result::unwrap)
    }
}

/// Checks that nothing on the page is still worded for a terminal.
#[track_caller]
fn assert_no_raw_text(browser: &Browser) {
    let raw = r"document.body.innerText.match(/.*(`|\d\d:\d\d:\d\d(\.\d+)?Z).*/)";
    assert_eq!(browser.evaluate(raw), serde_json::Value::Null);
}

#[test]
fn only_its_own_page_with_the_token_is_answered_and_no_secret_is_told() {
    let s = Scenario::new("dashboard-guards");
    let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"word": "swordfish"}});
    s.hub.apply(&[&secret, &policy("all", &[&secret], on(&["member1"]))]);
    s.expect_condition("key-secret", "FullyApplied", "FullyAppliedSuccess");
    let dashboard = Dashboard::start(&s.hub.kubeconfig, &["-n", s.namespace]);
    let (host, token) = ("host: localhost", &*format!("authorization: Bearer {}", dashboard.token));

    for (request, headers, status) in [
        ("GET /", &[host][..], "200"),
        ("GET /", &["host: dashboard.example.com"], "403"),
        ("GET /", &[], "403"),
        ("GET /api/updates", &["host: dashboard.example.com", token], "403"),
        ("GET /api/updates", &[host], "401"),
        ("GET /api/updates", &[host, "authorization: Bearer guess"], "401"),
        ("GET /api/updates", &[host, token, "sec-fetch-site: same-site"], "403"),
        ("GET /api/updates/any.0", &[host], "401"),
        ("GET /api/updates/any.0", &[host, token], "200"),
        ("POST /api/updates", &[host, token], "405"),
        ("GET /api/explanations/dashboard-guards%2Fkey-secret", &[host], "401"),
        ("GET /api/explanations/unknown", &[host, token], "404"),
    ] {
        let head: Vec<String> =
            dashboard.ask(request, headers).take_while(|it| !it.is_empty()).collect();
        assert_eq!(head[0].split(' ').nth(1), Some(status), "{request} {headers:?}");
        assert_contains(&head.join("\n"), "content-security-policy: default-src 'none'");
    }

    let mut told = dashboard.updates_until(&["key-secret"]);
    let explanation =
        dashboard.ask("GET /api/explanations/dashboard-guards%2Fkey-secret", &[host, token]);
    told.extend(explanation);
    assert_contains(&told, "It is placed on member1");
    assert!(!told.contains("swordfish") && !told.contains("c3dvcmRmaXNo"), "{told}");

    let mut second = s.fleet.flotilla(&["dashboard", "--port", dashboard.port()]);
    assert_contains(&fails(&mut second), "cannot listen on port");
    let mut mangled = s.fleet.flotilla(&["dashboard", "show=failing"]);
    assert_contains(&fails(&mut mangled), "a dashboard's address looks like");
}

//! Bookmarks, Back, many tabs, and restarts of the command.

use serde_json::json;

use super::{Dashboard, assert_no_raw_text};
use crate::harness::{
    Fault, Proxy, Requests, Scenario,
    browser::{Browser, ESCAPE},
    eventually,
    objects::*,
};

fn with_three_workloads(namespace: &'static str) -> Scenario {
    let s = Scenario::new(namespace);
    let [alpha, beta] = ["alpha", "beta"].map(|name| config_map(name, "1"));
    let (homeless, nowhere) = (deployment("alpine", 1), policy_for("alpine", on(&["elsewhere"])));
    s.hub.apply(&[&alpha, &beta, &homeless, &nowhere, &policy("all", &[&alpha], on(&["member1"]))]);
    s
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn every_view_has_an_address_that_outlives_its_tab_and_the_command() {
    let s = with_three_workloads("dashboard-addresses");
    let start = |flags: &[&str]| {
        Dashboard::start(&s.hub.kubeconfig, &[&["-n", s.namespace], flags].concat())
    };
    let (dashboard, browser) = (start(&[]), Browser::start());
    let root = format!("http://{}/", dashboard.address);
    let expect_rows = |names: &[&str]| eventually(names, || browser.texts("#rows a"));
    let expect_bookmarked_view = || {
        browser.expect("#explanation", "A policy claims it, but it is on no cluster");
        assert_eq!(browser.texts("#rows a"), ["alpine"]);
        assert_eq!(browser.evaluate("document.getElementById('filter').value"), "alp");
    };

    browser.open(&dashboard.url);
    browser.expect("#states", "All 3 Failing 1");
    browser.press("/alp");
    browser.click("#states a", "Failing");
    browser.click("#rows a", "alpine");
    expect_bookmarked_view();
    let bookmark = browser.address();
    assert_eq!(
        bookmark,
        format!("{root}?q=alp&show=failing&open=dashboard-addresses/alpine-deployment")
    );
    browser.press(&ESCAPE.to_string());
    eventually(format!("{root}?q=alp&show=failing"), || browser.address());
    browser.back();
    expect_bookmarked_view();
    browser.back();
    eventually([""; 0], || browser.texts("#detail"));
    browser.back();
    expect_rows(&["alpha", "alpine"]);
    browser.back();
    expect_rows(&["alpha", "alpine", "beta"]);
    assert_eq!(browser.address(), root);
    browser.click("#clusters a", "member1");
    expect_rows(&["alpha", "beta"]);

    let bookmarked = browser.open_window(&bookmark);
    expect_bookmarked_view();
    assert_eq!(browser.evaluate("document.cookie"), "");

    // Any site can send the browser to a link like this.
    let other = browser.open_window(&format!("{root}?show=nonsense&page=-1&q=%#token=forged"));
    browser.expect("#connection", "Live");
    browser.expect("#notices", "There is no view “nonsense”");
    browser.expect("#notices", "“-1” is not a page number");
    browser.photograph("mangled-address");
    browser.open(&format!("{root}?open=.."));
    browser.expect("#detail", "No such workload Close It has been deleted");

    // What listens on another port, perhaps for another user, is given no token.
    let moved = start(&[&bookmark]);
    browser.open(&format!("http://{}/", moved.address));
    browser.expect("#connection", "Link needed");
    assert_eq!(browser.evaluate("[localStorage.length, document.cookie]"), json!([0, ""]));

    let port = dashboard.port().to_owned();
    drop(dashboard);
    browser.turn_to(&bookmarked);
    browser.expect_in_sight("#notices", "If you have started it again, open the new link");
    assert_no_raw_text(&browser);
    browser.photograph("restarted-elsewhere");
    browser.turn_to(&other);
    browser.open(&moved.url);
    expect_bookmarked_view();

    // On the same port, the new link in one tab revives the others.
    let again = start(&["--port", &port]);
    browser.turn_to(&bookmarked);
    browser.expect("#connection", "Link needed");
    browser.turn_to(&other);
    browser.open(&again.url);
    browser.turn_to(&bookmarked);
    expect_bookmarked_view();
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn more_windows_than_a_browser_has_connections_all_stay_live() {
    let s = with_three_workloads("dashboard-windows");
    let token = s.hub.in_namespace("default").kubectl("create token test-admin");
    let proxy = Proxy::with_token(&s.hub, "windows", &token);
    let (dashboard, browser) =
        (Dashboard::start(&proxy.kubeconfig, &["-n", s.namespace]), Browser::start());
    browser.open(&dashboard.url);
    browser.expect("#states", "All 3");

    // Every window waits for its explanation at once.
    let slow = proxy.inject(Fault::Hold, Requests::mentioning("configmaps"));
    let address = format!("http://{}/?open=dashboard-windows/alpha-configmap", dashboard.address);
    let windows = [(); 7].map(|()| {
        let window = browser.open_window(&address);
        browser.expect("#explanation", "Loading");
        window
    });
    s.hub.apply(&[&config_map("gamma", "1")]);
    browser.expect("#states", "All 4");
    assert!(slow.has_struck());
    assert_eq!(browser.texts("#explanation"), ["Loading…"]);

    drop(slow);
    for window in &windows {
        browser.turn_to(window);
        browser.expect("#explanation", "It is placed on member1");
        browser.expect("#states", "All 4");
    }
    browser.photograph("eighth-window");
}

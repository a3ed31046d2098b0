//! Drains, the moves that they cause, and the brake.

use serde_json::json;

use super::{Dashboard, assert_no_raw_text};
use crate::{
    failover::{broken_on, tainting},
    harness::{browser::Browser, eventually, fails, objects::*, succeeds},
};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn copies_that_leave_wait_stay_or_are_held_look_different() {
    let s = tainting("dashboard-moves");
    s.fleet.start_hub(&["--deletion-brake=0"]);
    let flotilla = |words: &str| s.fleet.flotilla(&words.split(' ').collect::<Vec<_>>());
    let pair = evenly_on(&["member1", "member2"]);
    let patient = json!({"clusterTolerations": [{"key": "flotilla.dev/drain", "operator": "Exists",
        "effect": "NoExecute", "tolerationSeconds": 3600}]});
    s.hub.apply(&[&broken_on(&["member3"])]);
    for (name, placement) in [
        ("held", on(&["member2", "member3"])),
        ("leaving", evenly_on(&["member1", "member3"])),
        ("queued", with(&pair, patient)),
        ("staying", on(&["member1", "member2"])),
    ] {
        s.hub.apply(&[&policy_for(name, placement), &deployment(name, 2)]);
    }
    let (dashboard, browser) =
        (Dashboard::start(&s.hub.kubeconfig, &["-n", s.namespace]), Browser::start());
    browser.resize(1280, 900);
    browser.open(&dashboard.url);
    browser.expect("#states", "All 4");
    s.expect_health("held-deployment", &["Healthy", "Unhealthy"]);
    s.expect_health("leaving-deployment", &["Healthy", "Unhealthy"]);

    fails(&mut flotilla("drain member1 --timeout 1ms"));
    s.hub.apply(&[&policy_for("held", on(&["member3"]))]);
    let expect_cell = |row: usize, cluster: usize, signs: &str| {
        let cell = format!("#rows tr:nth-child({row}) td:nth-child({})", cluster + 2);
        eventually([signs], || browser.texts(&cell));
    };
    expect_cell(1, 2, "✓ 2/2 held");
    expect_cell(2, 1, "✓ 1/1 →");
    expect_cell(3, 1, "✓ 1/1 ⇥");
    expect_cell(4, 1, "✓ 2/2");
    succeeds(&mut flotilla("cordon member3"));
    succeeds(&mut flotilla("taint member2 disk=slow:NoSchedule"));
    browser.expect("#clusters li", "member1 Draining");
    browser.expect("#clusters li", "2 workloads still to move, 1 staying");
    browser.expect("#clusters li", "member3 Cordoned");
    browser.expect("#clusters li", "Takes no new workloads unless they tolerate disk=slow");
    assert!(!browser.texts("#clusters")[0].contains("NoExecute"));
    for meaning in ["⇥ waiting to move", "→ leaving", "held removal held"] {
        browser.expect("#legend li", meaning);
    }
    browser.expect("#rows time", ":");
    assert_no_raw_text(&browser);
    browser.photograph("moves");

    for (view, names) in [
        ("Not ready", &["held", "leaving"][..]),
        ("Held", &["held"]),
        ("Moving", &["leaving", "queued"]),
    ] {
        browser.click("#states a", view);
        eventually(names, || browser.texts("#rows a"));
    }
    browser.click("#attention a", "2 workloads");
    eventually(["held", "leaving"], || browser.texts("#rows a"));
    browser.click("#limits a", "Cannot pull an image");
    eventually(4, || browser.texts("#rows a").len());

    s.hub.kubectl("delete deployments --all");
    for words in ["uncordon member1", "uncordon member3", "taint member2 disk-"] {
        succeeds(&mut flotilla(words));
    }
    browser.expect("#cluster-count", "3 ready");
}

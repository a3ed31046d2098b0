//! Workloads that fail, and their causes.

use serde_json::json;

use super::{Dashboard, assert_no_raw_text};
use crate::{
    harness::{Scenario, browser::Browser, eventually, objects::*},
    rollouts::stage,
};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn each_failure_is_on_the_first_screen_with_its_cause() {
    let s = Scenario::new("dashboard-failures");
    stage(&s, &deployment("web", 3), 1, 4);
    let only_web = r#"[{"op":"add","path":"/spec/resourceSelectors/0/name","value":"web"}]"#;
    s.hub.kubectl(&format!("patch rolloutpolicy careful --type=json -p {only_web}"));
    s.hub.kubectl("set image deployment/web app=fake");
    let gated = json!({"spec": {"readinessGates": [{"conditionType": "example.com/never"}]}});
    let late = json!({"spec": {"progressDeadlineSeconds": 2, "template": gated}});
    let huge = json!({"resources": {"requests": {"cpu": "500"}}});
    for (workload, clusters) in [
        (with(&deployment("late", 1), late), &["member2"][..]),
        (with_container(&deployment("typo", 2), json!({"image": "fake"})), &["member1", "member3"]),
        (with_container(&deployment("huge", 1), huge), &["member3"]),
        (deployment("well", 1), &[]),
    ] {
        let name = workload["metadata"]["name"].as_str().unwrap();
        s.hub.apply(&[&policy_for(name, on(clusters)), &workload]);
    }

    let (dashboard, browser) =
        (Dashboard::start(&s.hub.kubeconfig, &["-n", s.namespace]), Browser::start());
    browser.resize(1280, 720);
    browser.open(&dashboard.url);
    browser.expect("#rollouts li", "web Rolled back");
    browser.expect("#rows tr", "Failing Rolled back ✓ 1/1 ✓ 1/1 ✓ 1/1");
    for cause in [
        "Rollout failed dashboard-failures/web Revision 2",
        "failed in stage canary",
        "Cannot pull an image dashboard-failures/typo",
        "On member1, member3 (4 pods)",
        "dashboard-failures/huge",
        "Insufficient cpu",
        "dashboard-failures/late",
        "deadline",
    ] {
        browser.expect_in_sight("#attention li", cause);
    }
    browser.photograph("failures");
    browser.click("#states a", "Failing 4");
    eventually(["huge", "late", "typo", "web"], || browser.texts("#rows a"));
    browser.click("#states a", "Not ready");
    eventually(["huge", "late", "typo"], || browser.texts("#rows a"));
    browser.expect("#rows tr", "Failing ✕ 0/2 ✕ 0/2");

    for (name, cause) in [("late", "deadline"), ("typo", "Cannot pull"), ("web", "stage canary")] {
        browser.click("#attention a", name);
        browser.expect_in_sight("#problems", cause);
        browser.expect("#explanation", "What to do");
        assert_no_raw_text(&browser);
        browser.photograph(&format!("failure-{name}"));
        browser.back();
        eventually([""; 0], || browser.texts("#detail"));
    }
    browser.resize(390, 844);
    browser.expect_in_sight("#attention li", "Cannot pull an image");
    browser.photograph("failures-phone");

    s.hub.kubectl("delete deployments --all");
    eventually([""; 0], || browser.texts("#attention-section"));
    assert_eq!(browser.errors(), json!([]));
}

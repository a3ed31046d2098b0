//! The page, in Chromium.

use serde_json::{Value, json};

use super::Dashboard;
use crate::harness::{
    Fault, Proxy, Requests, Scenario,
    browser::{Browser, DOWN, ENTER, ESCAPE, PAGE_DOWN},
    eventually,
    objects::*,
};

const MARKUP: &str = "<img/src=x><b>bold</b>";

fn focused(browser: &Browser) -> Value {
    browser.evaluate("document.activeElement.textContent")
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_follows_the_fleet_and_works_by_keyboard() {
    let s = Scenario::new("dashboard-page");
    let (dashboard, browser) =
        (Dashboard::start(&s.hub.kubeconfig, &["-n", s.namespace]), Browser::start());
    browser.open(&dashboard.url);
    browser.expect("#connection", "Live");
    browser.expect("#clusters li", "member2 Ready");
    browser.expect("#clusters li", "Push · 2/2 simulated nodes CPU");
    browser.expect("#no-workloads", "No policy has claimed anything");
    browser.expect("#rollouts", "No RolloutPolicy");
    assert_eq!(browser.evaluate("location.hash"), "");

    let web = deployment("web", 4);
    let stages = json!([{"name": "canary", "clusterAffinity": {"clusterNames": ["member1"]}}, {"name": "rest", "requiresApproval": true}]);
    let rollout = json!({"apiVersion": "flotilla.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "staged"},
        "spec": {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment"}], "stages": stages}});
    s.hub.apply(&[&rollout, &web, &policy("split", &[&web], evenly_on(&["member1", "member2"]))]);
    browser.expect("#rollouts li", "web Needs approval");
    crate::harness::succeeds(&mut s.fleet.flotilla(&[
        "rollout",
        "approve",
        "deploy/web",
        "-n",
        s.namespace,
    ]));
    browser.expect("#rows tr", "split Ready ✓ 2/2 ✓ 2/2");
    browser.expect("#rollouts li", "web Complete");
    s.hub.kubectl("set image deployment/web app=app:2");
    browser.expect("#rollouts li", "canary passed member1 r2 rest current member2 r1");
    browser.expect("#rows tr", "split Needs approval ✓ 2/2 ✓ 2/2");

    s.members[1].kubectl("set env deployment/web DEBUG=1");
    browser.expect("#states", "Drifted 1");
    eventually(["✓ 2/2", "✓ 2/2 ≠"], || browser.texts("#rows .chip"));
    browser.expect_in_sight("#legend li", "≠ drifted");
    browser.press(&format!("/web{DOWN}{ENTER}"));
    browser.expect("#detail-title", "Deployment dashboard-page/web");
    browser.expect("#explanation tr", "member3 – – rejected by");
    browser.expect("#explanation", "PropagationPolicy dashboard-page/split claims it");
    browser.photograph("explanation");
    s.hub.kubectl("scale deployment web --replicas=6");
    browser.expect("#explanation tr", "member1 3/3 Healthy");
    browser.press(&ESCAPE.to_string());
    eventually("web", || focused(&browser));

    let background = |scheme| {
        browser.prefer(scheme);
        browser.photograph(scheme);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    };
    assert_ne!(background("dark"), background("light"));

    // More than a page of them, which fit nowhere.
    let many: Vec<Value> = (0..55).map(|index| config_map(&format!("c{index:02}"), "")).collect();
    let nowhere = json!({"clusterAffinity": {"labelSelector": {"matchLabels": {"no": "such"}}}});
    s.hub.apply(&[&policy("nowhere", &[&many[0]], nowhere)]);
    for one in &many {
        s.hub.try_server_side_apply(CONFIG_MAPS, one).unwrap();
    }
    browser.open(&dashboard.url);
    browser.expect("#states", "All 56 Failing 55");
    assert_eq!(
        (browser.texts("#rows tr").len(), browser.texts("#range")),
        (50, vec!["1–50 of 56".into()])
    );
    browser.press(&format!("/{DOWN}{PAGE_DOWN}"));
    browser.expect("#range", "51–56 of 56");
    assert_eq!(focused(&browser), "c50");
    browser.press("/nowhere c07");
    eventually(["c07"], || browser.texts("#rows a"));
    s.hub.kubectl("delete --raw /api/v1/namespaces/dashboard-page/configmaps");
    browser.expect("#no-workloads", "No workload matches");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_page_says_what_it_cannot_show_and_keeps_text_as_text() {
    let s = Scenario::new("dashboard-limits");
    let settings = config_map("a", "1");
    s.hub.apply(&[&settings, &policy("all", &[&settings], on(&["member1"]))]);
    s.hub.kubectl("create serviceaccount viewer");
    let proxy = Proxy::with_token(&s.hub, "viewer", &s.hub.kubectl("create token viewer"));
    let (dashboard, browser) =
        (Dashboard::start(&proxy.kubeconfig, &["-n", s.namespace]), Browser::start());

    browser.open(&format!("http://{}/", dashboard.address));
    browser.expect("#notices", "Open the whole link");
    browser.open(&dashboard.url);
    browser.expect("#no-workloads", "You may not see workloads");
    browser.expect("#clusters", "You may not see clusters");
    browser.photograph("forbidden");
    s.hub
        .kubectl("create role viewer --verb=get,list,watch --resource=resourcebindings,configmaps");
    s.hub.kubectl(
        "create rolebinding viewer --role=viewer --serviceaccount=dashboard-limits:viewer",
    );
    browser.expect("#rows tr", "all Ready ✓");

    // A field manager's name is anybody's text.
    let patch = json!({"data": {"extra": "1"}}).to_string();
    s.members[0].kubectl(&format!("patch configmap a -p {patch} --field-manager={MARKUP}"));
    browser.press(&format!("/{DOWN}{ENTER}"));
    browser.expect("#detail", &format!("was added by {MARKUP}"));
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, dialog img').length"), 0);
    let inject = "(() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } })()";
    assert_eq!(browser.evaluate(inject), "TypeError");
    browser.press(&ESCAPE.to_string());

    let outage = proxy.inject(Fault::DropRequest, Requests::all());
    browser.expect("#connection", "Hub unreachable");
    assert_eq!(browser.texts("#rows a"), ["a"]);
    browser.photograph("unreachable");
    drop(outage);
    browser.expect("#connection", "Live");

    s.hub.kubectl("delete rolebinding viewer");
    browser.expect("#no-workloads", "You may not see workloads");
    drop(dashboard);
    browser.expect("#connection", "Disconnected");
}

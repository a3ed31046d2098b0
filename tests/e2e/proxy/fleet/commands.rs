//! `flotilla get`, as a tenant and with several kinds.

use super::{Shop, as_ann, bare_pod, command, employ_ann};
use crate::{
    harness::{
        Fault, Requests, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
    },
    proxy::Streaming,
};

#[test]
fn a_pod_that_is_named_is_read_from_a_member_that_is_not_ready() {
    let s = Scenario::apart("fleet-unready");
    s.fleet.start_hub(&["--cluster-failure-threshold=2s"]);
    let shop = Shop::open(&s);
    let pod = shop.pod_on("member2");
    let ready = || condition(&s.hub.get_global(CLUSTERS, "member2"), "Ready")["status"].take();
    let sick = s.fleet.member_proxies[1].inject(Fault::Fail(500), Requests::mentioning("/readyz"));
    eventually("False", ready);
    eventually(false, || shop.fleet.kubectl("get pods").contains(&pod));

    assert_contains(&shop.fleet.kubectl(&format!("get pod {pod}")), &pod);
    let asked = s.fleet.member_proxies[1].count(Requests::mentioning("/log"));
    let own = pod.trim_end_matches("@member2");
    let logs = format!("logs {own} --cluster member2 -n {}", s.namespace);
    command(&s.hub, &logs).output().unwrap();
    assert!(asked.has_struck());
    drop(sick);
    eventually("True", ready);
}

#[test]
fn get_takes_several_kinds_and_watches() {
    let s = Scenario::apart("fleet-commands");
    let shop = Shop::open(&s);
    employ_ann(&s.hub);
    s.members[0].apply(&[&bare_pod("payroll"), &config_map("web", "1")]);
    let get = |cluster, words: &str| command(cluster, &format!("get {words} -n {}", s.namespace));
    let named = "member1 deployment.apps/web\nmember2 deployment.apps/web\nmember1 configmap/web\n";
    assert_eq!(succeeds(&mut get(&s.hub, "deploy,cm web -o name")), named);
    assert_eq!(succeeds(&mut get(&shop.fleet, "deploy/web cm/web -o name")), named);
    assert_contains(&succeeds(&mut get(&s.hub, "deploy,cm")), "configmap/web");
    assert_eq!(
        succeeds(&mut get(&s.hub, "deploy web@member2 -o name")),
        "member2 deployment.apps/web\n"
    );
    assert_contains(&fails(&mut get(&s.hub, "deploy/web cm")), "KIND/NAME");
    assert_contains(&fails(&mut get(&s.hub, "deploy,cm --watch")), "one kind");

    let ann = as_ann(&s.hub);
    let shown = succeeds(&mut get(&ann, "pods,rs"));
    assert!(shown.matches("/web-").count() == 4 && !shown.contains("payroll"), "{shown}");
    assert_contains(&fails(&mut get(&ann, "configmaps")), "may not get clusters/proxy");

    let mut pods = Streaming::start(get(&ann, "pods --watch"));
    let mut deployments = Streaming::start(get(&s.hub, "deploy web --watch --cluster member2"));
    assert_contains(&pods.line().unwrap(), "CLUSTER");
    assert_contains(&deployments.line().unwrap(), "CLUSTER");
    s.hub.kubectl("scale deployment web --replicas=4");
    std::iter::from_fn(|| pods.line()).find(|it| it.contains("Pending")).unwrap();
    std::iter::from_fn(|| deployments.line()).find(|it| it.contains("2/2")).unwrap();
}

//! `flotilla get`, as a tenant and with several kinds.

use super::{Shop, as_ann, bare_pod, command, employ_ann};
use crate::{
    harness::{Scenario, assert_contains, fails, objects::*, succeeds},
    proxy::Streaming,
};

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

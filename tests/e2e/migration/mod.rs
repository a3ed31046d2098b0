//! `flotilla migrate`, on clusters of its own.

mod karmada;

use std::process::Stdio;

use flotilla_local::Fleet;
use serde_json::{Value, json};

use self::karmada::{MEMBERS, WEBHOOKS};
use crate::harness::{
    Cluster, Fault, Hub, Proxy, RUNTIME, Requests, Scenario, Tether, assert_contains, eventually,
    fails, flotilla, objects::*, succeeds,
};

/// Before the Cluster API changes hands, while nobody serves it, and with one Cluster restored.
const CRASHES: [(&str, usize); 3] = [
    ("DELETE /apis/apiregistration.k8s.io", 1),
    ("PATCH /apis/apiextensions.k8s.io", 2),
    ("POST /apis/cluster.karmada.io", 2),
];

#[test]
fn a_takeover_survives_crashes_changes_no_copy_and_can_be_reverted() {
    let _turn = Scenario::place();
    let dir = tempfile::Builder::new().prefix("flotilla-migration-").tempdir().unwrap().keep();
    let _cleanup = Tether::fleet(&dir);
    let fleet = RUNTIME.block_on(Fleet::start_bare(dir.clone(), 2)).unwrap();
    let hub = Cluster::open(&dir, "hub");
    let members = MEMBERS.map(|name| Cluster::open(&dir, name));
    let _cluster_api = karmada::install(&fleet, &hub, &members);
    let (proxy, address) =
        (Proxy::start(&hub), format!("127.0.0.1:{}", fleet.port("flotilla-hub").unwrap()));
    let (hub, members) = (hub.in_namespace("shop"), members.map(|it| it.in_namespace("shop")));
    let copies = || {
        members.each_ref().map(|it| [it.get(DEPLOYMENTS, "web"), it.get(CONFIG_MAPS, "settings")])
    };
    let essence = |copy: &Value| json!([copy["metadata"]["uid"], copy["spec"], copy["data"]]);
    let essences = || copies().as_flattened().iter().map(essence).collect::<Vec<_>>();
    let before = essences();
    let command = |words: &[&str]| {
        let mut command = flotilla(words);
        command.args(["--kubeconfig", &proxy.kubeconfig]);
        command
    };

    let url = format!("--url=https://{address}");
    assert_contains(&fails(&mut command(&["init", &url])), "`flotilla migrate` takes it over");
    let report = fails(&mut command(&["migrate", &url]));
    assert_contains(&report, "spec.preemption");
    let mut written = proxy.writes("");
    written.retain(|line| !line.ends_with("reviews"));
    assert_eq!(written, [""; 0]);

    let migrate = || command(&["migrate", &url, "--accept", token_in(&report)]);
    for (request, nth) in CRASHES {
        let crash = proxy.inject(Fault::Swallow, Requests::mentioning(request).nth(nth));
        let mut run = migrate().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually((request, true), || (request, crash.has_struck()));
        run.kill().and_then(|()| run.wait()).unwrap();
    }
    assert_contains(&fails(&mut command(&["init", &url])), "a migration is under way");
    succeeds(&mut migrate());
    assert_eq!(
        hub.get_global(karmada::REGISTRIES, "pods")["spec"]["resourceSelectors"][0]["kind"],
        "Pod"
    );
    assert_clusters_own_their_credentials(&hub);

    let mut flotilla_hub =
        Hub::spawn(&hub, &hub.kubeconfig, &address, fleet.log("flotilla-hub"), &[]);
    eventually([["flotilla"]; 4], || {
        let managers = |name: &str| {
            members.each_ref().map(|member| {
                let words =
                    "--show-managed-fields -o jsonpath={.metadata.managedFields[*].manager}";
                [member.kubectl(&format!("get {name} {words}"))]
            })
        };
        [managers("deployment/web"), managers("configmap/settings")].concat()
    });
    assert_eq!(essences(), before);

    let removal = |path: &str| json!([{"op": "remove", "path": path}]).to_string();
    let variables = "/spec/template/spec/containers/0/env";
    hub.kubectl(&format!("patch deployment web --type=json -p {}", removal(variables)));
    hub.kubectl(&format!("patch configmap settings --type=json -p {}", removal("/data/obsolete")));
    let remains = |[web, settings]: [Value; 2]| {
        json!([web.pointer(variables), web["spec"]["replicas"], settings["data"]])
    };
    let expected = [4, 2].map(|replicas| json!([null, replicas, {"colour": "blue"}]));
    eventually(expected, || copies().map(remains));

    let nowhere = json!({"spec": {"placement": {"clusterAffinity": {"clusterNames": ["none"]}}}});
    hub.kubectl(&format!("patch propagationpolicy web --type=merge -p {nowhere}"));
    eventually("False", || {
        condition(&hub.get(BINDINGS, "web-deployment"), "Scheduled")["status"].take()
    });
    assert_contains(&fails(&mut command(&["migrate", "--revert"])), "stop the controllers");
    flotilla_hub.signal("TERM");
    eventually(None, || flotilla_hub.fetch("/healthz"));
    let refusal = fails(&mut command(&["migrate", "--revert"]));
    assert_contains(&refusal, "shop/web-deployment is not scheduled");
    succeeds(&mut command(&["migrate", "--revert", "--accept", token_in(&refusal)]));
    assert_clusters_own_their_credentials(&hub);
    assert_eq!(hub.get_global(CLUSTERS, "member1"), members[1].get_global(CLUSTERS, "member1"));
    assert_eq!(hub.get_global(WEBHOOKS, "")["items"][0]["metadata"]["name"], "validating-config");
    assert_eq!(hub.get_global(WEBHOOKS, "flotilla"), Value::Null);
    let bindings = hub.get_global(DEFINITIONS, "resourcebindings.work.karmada.io");
    assert_eq!(bindings["spec"]["conversion"]["strategy"], "Webhook");
}

#[track_caller]
fn assert_clusters_own_their_credentials(hub: &Cluster) {
    for name in MEMBERS {
        let secret = hub.in_namespace("karmada-cluster").get(SECRETS, name);
        let owner = secret["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap();
        assert_eq!(hub.get_global(CLUSTERS, name)["metadata"]["uid"], owner);
    }
}

fn token_in(refusal: &str) -> &str {
    refusal.split("--accept ").last().unwrap().split(';').next().unwrap()
}

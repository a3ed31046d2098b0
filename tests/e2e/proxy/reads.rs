//! `flotilla get` and `flotilla top`.

use serde_json::{Value, json};

use super::{ProxyOn, command};
use crate::harness::{
    Fault, Requests, Scenario, assert_contains, eventually, fails, objects::*, run, succeeds,
};

/// The first `count` words of each line.
fn cells(table: &str, count: usize) -> Vec<String> {
    let line = |line: &str| line.split_whitespace().take(count).collect::<Vec<_>>().join(" ");
    table.lines().map(line).collect()
}

#[test]
fn get_lists_every_member_that_answers() {
    let s = Scenario::apart("proxy-reads");
    let _on = ProxyOn::new(&s);
    let get = |words: &str| command(&s.hub, &format!("get {words} -n {}", s.namespace));
    let labelled = with(&deployment("web", 0), json!({"metadata": {"labels": {"read": "me"}}}));
    s.members[0].apply(&[&labelled, &deployment("db", 0)]);
    s.members[2].apply(&[&labelled]);

    let all = ["CLUSTER NAME READY", "member1 db 0/0", "member1 web 0/0", "member3 web 0/0"];
    assert_eq!(cells(&succeeds(&mut get("deploy")), 3), all);
    assert_eq!(
        cells(&succeeds(&mut command(&s.hub, "get deployments.apps -A -l read=me")), 3),
        ["CLUSTER NAMESPACE NAME", "member1 proxy-reads web", "member3 proxy-reads web"]
    );
    let wide = succeeds(&mut get("deploy/web -o wide --cluster member3"));
    assert_eq!(cells(&wide, 2), ["CLUSTER NAME", "member3 web"]);
    assert_contains(&wide, "app:1");
    assert_eq!(succeeds(&mut get("deploy db -o name")), "member1 deployment.apps/db\n");
    for format in ["json", "yaml"] {
        let list: Value =
            serde_saphyr::from_str(&succeeds(&mut get(&format!("deploy db -o {format}")))).unwrap();
        let [db] = &list["items"].as_array().unwrap()[..] else { panic!("{list}") };
        assert_eq!(db["metadata"]["annotations"]["flotilla.dev/cluster"], "member1");
        assert_eq!(
            (&db["kind"], &db["metadata"]["managedFields"]),
            (&json!("Deployment"), &Value::Null)
        );
    }
    assert_eq!(succeeds(&mut get("statefulsets")), "Nothing was found.\n");
    assert_contains(&fails(&mut get("deploy cache")), "no cluster that was asked has deploy/cache");
    assert_contains(
        &fails(&mut get("mm.reads.example")),
        "no cluster that was asked serves the kind",
    );
    assert_contains(&fails(&mut get("deploy -l a=(")), "member2: unable to parse requirement");
    lists_a_kind_that_one_member_serves(&s);
    names_a_pull_member_as_out_of_reach(&s);

    let spoil = |fault| s.fleet.member_proxies[1].inject(fault, Requests::mentioning(s.namespace));
    let silence = spoil(Fault::Hold);
    let complaint = fails(&mut get("deploy --cluster=member2 --timeout=1s"));
    assert_contains(&complaint, "member2: the API server did not answer within 1 s");
    drop(silence);
    let _outage = spoil(Fault::Fail(500));
    let output = get("deploy").output().unwrap();
    assert_eq!(cells(str::from_utf8(&output.stdout).unwrap(), 3), all);
    let complaints = String::from_utf8(output.stderr).unwrap();
    assert_contains(&complaints, "warning: member2: injected fault");
    assert_contains(&complaints, "1 of 3 clusters could not be read");
    assert_eq!(output.status.code(), Some(1));
}

fn lists_a_kind_that_one_member_serves(s: &Scenario) {
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "memos.reads.example"},
        "spec": {
            "group": "reads.example", "scope": "Cluster",
            "names": {"plural": "memos", "kind": "Memo", "shortNames": ["mm"]},
            "versions": [{"name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                "additionalPrinterColumns": [{"name": "Text", "type": "string", "jsonPath": ".text"}],
            }],
        },
    });
    let memo = json!({"apiVersion": "reads.example/v1", "kind": "Memo", "metadata": {"name": "a"}, "text": "\u{1b}[2Jhi"});
    s.members[1].apply(&[&definition]);
    eventually(true, || s.members[1].try_apply(&[&memo]).is_ok());
    let table = run(&mut command(&s.hub, "get mm.reads.example"), "");
    s.members[1].kubectl("delete crd memos.reads.example");
    assert_eq!(cells(&table.unwrap(), 3), ["CLUSTER NAME TEXT", "member2 a \u{fffd}[2Jhi"]);
}

#[test]
fn top_shows_what_one_members_pods_and_nodes_use() {
    let s = Scenario::apart("proxy-top");
    let _on = ProxyOn::new(&s);
    s.members[1].kubectl(
        "run busy --image=app:1 --annotations=flotilla.dev/simulated-usage=cpu=250m,memory=64Mi",
    );
    let top = |words: &str| command(&s.hub, &format!("top {words} --cluster=member2"));
    let pods = ["NAME CPU(cores) MEMORY(bytes)", "busy 250m 64Mi"].map(String::from).to_vec();
    eventually(Ok::<_, String>(pods), || {
        run(&mut top("pods -n proxy-top"), "").map(|it| cells(&it, 3))
    });
    assert_eq!(
        cells(&succeeds(&mut top("po -A -l run=busy")), 4)[1..],
        ["proxy-top busy 250m 64Mi"]
    );
    let busy = json!({"namespace": "proxy-top", "name": "busy", "cpuMillicores": 250, "memoryBytes": 64 << 20});
    let data: Value = succeeds(&mut top("pod busy -n proxy-top -o json")).parse().unwrap();
    assert_eq!(data, json!({"items": [busy]}));
    assert_contains(&fails(&mut top("pod idle")), "member2: it has no metrics for pods/idle");
    // Other tests' pods may still be coming and going.
    eventually(true, || {
        cells(&succeeds(&mut top("nodes")), 5) == cells(&s.members[1].kubectl("top nodes"), 5)
    });
    // An aggregated API need not know Tables.
    let listed = succeeds(&mut command(&s.hub, "get pods.metrics.k8s.io -n proxy-top"));
    assert_eq!(cells(&listed, 2), ["CLUSTER NAME", "member2 busy"]);
    s.members[1].kubectl("delete pod busy --wait=false");
}

fn names_a_pull_member_as_out_of_reach(s: &Scenario) {
    s.hub.apply(&[&json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": "outpost"}, "spec": {"syncMode": "Pull"}})]);
    let outcomes = ["get nodes", "get nodes --cluster=outpost", "kubeconfig outpost"]
        .map(|words| run(&mut command(&s.hub, words), ""));
    s.hub.kubectl("delete cluster outpost");
    let [all, named, kubeconfig] = outcomes;
    let all = all.unwrap();
    assert_contains(&all, "member3-node-2");
    assert_contains(&all, "warning: outpost is left out");
    for refusal in [named, kubeconfig] {
        assert_contains(&refusal.unwrap_err(), "outpost is a pull member");
    }
}

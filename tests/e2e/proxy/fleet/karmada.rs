//! The paths that Karmada's clients use.

use serde_json::{Value, json};

use super::Shop;
use crate::harness::{RUNTIME, Scenario, assert_contains, objects::*};

const SEARCH: &str = "/apis/search.karmada.io/v1alpha1/search/cache";
const PROXYING: &str = "/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy";
const SOURCE: &str = "resource.karmada.io/cached-from-cluster";

#[test]
fn registered_kinds_are_searched_and_written_on_the_members() {
    let s = Scenario::apart("fleet-search");
    let shop = Shop::open(&s);
    let found = |path: String| -> Vec<String> {
        let list = shop.read(None, &path).unwrap();
        let name = |it: &Value| {
            format!("{} {}", it["metadata"]["annotations"][SOURCE], it["metadata"]["name"])
                .replace('"', "")
        };
        list["items"].as_array().unwrap().iter().map(name).collect()
    };
    s.members[0].apply(&[&deployment("own", 0)]);
    s.members[2].apply(&[&deployment("unregistered", 0)]);
    assert_eq!(found(format!("{SEARCH}/apis/apps/v1/deployments")), [""; 0]);
    assert_eq!(found(format!("{PROXYING}/apis/apps/v1/NS/deployments")), ["null web"]);

    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": s.namespace});
    shop.fleet.apply(&[&json!({"apiVersion": "search.karmada.io/v1alpha1", "kind": "ResourceRegistry", "metadata": {"name": "fleet-search"},
        "spec": {"targetCluster": {"exclude": ["member3"]}, "resourceSelectors": [selector]}})]);
    let all = ["member1 own", "member1 web", "member2 web"];
    for root in [SEARCH, PROXYING] {
        assert_eq!(found(format!("{root}/apis/apps/v1/deployments")), all);
    }
    assert_eq!(found(format!("{SEARCH}/apis/apps/v1/NS/deployments/web")), all[1..]);
    let ambiguous = shop.read(None, &format!("{PROXYING}/apis/apps/v1/NS/deployments/web"));
    assert_contains(&ambiguous.unwrap_err(), "several clusters");

    let text = std::fs::read_to_string(&shop.fleet.kubeconfig).unwrap();
    let (root, file) =
        (flotilla_proxy::fleet_path(), format!("{}.proxying", shop.fleet.kubeconfig));
    std::fs::write(&file, text.replace(&root, &format!("{root}{PROXYING}"))).unwrap();
    let proxying = shop.fleet.with_kubeconfig(file);
    let own: Value = proxying.kubectl("get deployment own -o json").parse().unwrap();
    proxying
        .try_kubectl("replace -f -", &with(&own, json!({"spec": {"paused": true}})).to_string())
        .unwrap();
    let stored = s.members[0].get(DEPLOYMENTS, "own");
    assert_eq!(
        [&stored["spec"]["paused"], &stored["metadata"]["annotations"][SOURCE]],
        [&json!(true), &Value::Null]
    );
    s.hub.kubectl("delete resourceregistry fleet-search");

    let member =
        "/apis/cluster.karmada.io/v1alpha1/clusters/member3/proxy/apis/apps/v1/NS/deployments";
    assert_eq!(found(member.to_owned()), ["null unregistered"]);
    let request = shop
        .request(None, "/api/v1/NS/pods")
        .header("user-agent", "karmadactl/v1.19.0")
        .body(Vec::new());
    let own: Value = RUNTIME.block_on(s.hub.client().request(request.unwrap())).unwrap();
    assert_eq!(own["items"], json!([]));
}

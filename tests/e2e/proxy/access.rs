//! Who may use the proxy, and who they are on a member.

use std::path::Path;

use flotilla_proxy::cluster_path;
use serde_json::{Value, json};

use super::{ProxyOn, through};
use crate::harness::{
    Cluster, RUNTIME, Scenario, assert_contains, eventually, objects::config_map,
};

/// The example's roles: `member1-reader` and `member1-user`.
const ROLES: &str = include_str!("../../../docs/examples/proxy-roles.yaml");
const WHO_AM_I: &str =
    "auth whoami -o jsonpath={.status.userInfo.username},{.status.userInfo.groups}";

/// Waits until a kubectl command fails with these words, since a new role takes a moment.
#[track_caller]
fn expect_refusal(cluster: &Cluster, words: &str, complaint: &str) {
    eventually(Ok::<(), Result<String, String>>(()), || match cluster.try_kubectl(words, "") {
        Err(output) if output.contains(complaint) => Ok(()),
        other => Err(other),
    });
}

#[test]
fn a_caller_needs_rights_on_the_hub_and_on_the_member() {
    let s = Scenario::apart("proxy-rights");
    let _on = ProxyOn::new(&s);
    s.members[0].apply(&[&config_map("a", "1")]);
    let member = through(&s.hub, "member1");
    let raw = |cluster, path| format!("get --as=ann --raw {}{path}", cluster_path(cluster));
    let on_hub = r#"User "ann" cannot get resource "clusters/proxy""#;
    expect_refusal(&s.hub, &raw("member1", "/version"), on_hub);

    s.hub.try_kubectl("apply -f -", ROLES).unwrap();
    s.hub.kubectl("create clusterrolebinding proxy-ann --clusterrole=member1-reader --user=ann");
    let on_member = r#"User "ann" cannot list resource "configmaps""#;
    expect_refusal(&member, "get configmaps --as=ann", on_member);
    expect_refusal(&s.hub, &raw("member2", "/version"), on_hub);
    // kubectl would resolve these itself.
    let escape =
        http::Request::get(cluster_path("member1") + "/%2e%2e/%2e%2e/member2/proxy/version");
    let escape = escape.header("impersonate-user", "ann").body(Vec::new()).unwrap();
    let refusal = RUNTIME.block_on(s.hub.client().request_text(escape)).unwrap_err();
    assert_contains(&refusal.to_string(), "no segment . or ..");

    s.members[0].kubectl("create rolebinding ann --clusterrole=edit --user=ann");
    let value = || member.try_kubectl("get configmap a --as=ann -o jsonpath={.data.key}", "");
    eventually(Ok::<_, String>("1".to_owned()), value);
    // The member would allow both, and the hub's API server takes the second for a read.
    expect_refusal(
        &member,
        "delete configmap a --as=ann",
        r#"cannot delete resource "clusters/proxy""#,
    );
    let session = format!("/api/v1/namespaces/{}/pods/web/exec", s.namespace);
    expect_refusal(&s.hub, &raw("member1", &session), "may not create clusters/proxy");

    // On the member, the account of this name is the hub's own, with every right.
    let account = "system:serviceaccount:karmada-cluster:karmada-member1";
    s.hub.kubectl(&format!(
        "create clusterrolebinding proxy-twin --clusterrole=member1-user --user={account}"
    ));
    let renamed = format!(r#"User "flotilla:{account}" cannot list resource "secrets""#);
    expect_refusal(&member, &format!("get secrets --as={account}"), &renamed);
    assert_eq!(member.kubectl(WHO_AM_I), r#"admin,["system:masters","system:authenticated"]"#);
    s.hub.kubectl("delete clusterrolebinding proxy-ann proxy-twin");

    // A member that ignores impersonation would give every caller the hub's rights.
    let _gateway = s.fleet.member_proxies[2].rewrite("flotilla:probe", "the-hub");
    s.fleet.start_hub(&[]);
    expect_refusal(
        &s.hub,
        &format!("get --raw {}/api", cluster_path("member3")),
        "member3 cannot be shown to honour impersonation",
    );
}

#[test]
fn a_standby_serves_the_api_server_and_nobody_else() {
    let s = Scenario::apart("proxy-standby");
    let _on = ProxyOn::new(&s);
    let standby = s.fleet.another_hub("proxy-standby", &s.fleet.hub_proxy, &[]);
    eventually(Some("0".to_owned()), || standby.metric("flotilla_leader"));
    let pki = Path::new(&s.hub.kubeconfig).with_file_name("pki/hub");
    let holder = |stem: &str| {
        let file = |extension| pki.join(stem).with_extension(extension);
        standby.client_as(&json!({"client-certificate": file("crt"), "client-key": file("key")}))
    };
    let ask = |client: &kube::Client, user: &str, group: &str| {
        let path = cluster_path("member1") + "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let request = http::Request::post(path)
            .header("content-type", "application/json")
            .header("x-remote-user", user)
            .header("x-remote-group", group)
            .header("authorization", "Bearer forged")
            .header("impersonate-user", "forged")
            .header("impersonate-group", "forged")
            .header("impersonate-extra-scope", "forged");
        match RUNTIME.block_on(client.request::<Value>(request.body(b"{}".to_vec()).unwrap())) {
            Ok(mut review) => Ok(review["status"]["userInfo"].take()),
            Err(kube::Error::Api(status)) => Err(status.code),
            Err(error) => panic!("{error}"),
        }
    };
    let as_root = |client: &kube::Client| ask(client, "root", "system:masters");
    let root = json!({"username": "root", "groups": ["system:masters", "system:authenticated"]});
    let (api_server, admin) = (holder("front-proxy"), holder("admin"));
    assert_eq!(as_root(&api_server), Ok(root.clone()));
    assert_eq!(ask(&api_server, "nobody", "none"), Err(403));
    assert_eq!(as_root(&standby.client_as(&json!({}))), Err(401));
    assert_eq!(as_root(&admin), Err(401));

    // Trust follows the API server's settings, on a connection that is already open too.
    let system = s.hub.in_namespace("kube-system");
    let usual = system.get("v1/configmaps", "extension-apiserver-authentication")["data"].take();
    let publish = |data: &Value| {
        let words = "patch configmap extension-apiserver-authentication --patch-file=/dev/stdin";
        system.try_kubectl(words, &json!({"data": data}).to_string()).unwrap();
    };
    let authorities = ["client-ca-file", "requestheader-client-ca-file"];
    publish(&json!({
        "requestheader-client-ca-file": authorities.map(|key| usual[key].as_str().unwrap()).concat(),
        "requestheader-allowed-names": r#"["admin"]"#,
    }));
    eventually(Ok::<_, u16>(root), || as_root(&admin));
    publish(&usual);
    eventually(Err::<Value, _>(401), || as_root(&admin));
}

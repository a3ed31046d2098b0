//! Turning the proxy on and off, and the ways by which it reaches a member, or cannot.

use flotilla_proxy::cluster_path;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{ProxyOn, Streaming, command, init, through};
use crate::{
    harness::{
        MEMBERS, RUNTIME, Scenario, assert_contains, eventually, fails, objects::*, succeeds,
    },
    membership::relay::Relay,
};

#[test]
fn kubectl_works_on_a_member_for_as_long_as_the_proxy_is_on() {
    let s = Scenario::apart("proxy-kubectl");
    let api =
        || s.hub.get_global("apiregistration.k8s.io/v1/apiservices", "v1alpha1.proxy.flotilla.dev");
    succeeds(&mut init(&s));
    assert_contains(&fails(&mut command(&s.hub, "get pods")), "flotilla init --cluster-proxy=on");
    let mut ipv6 = command(&s.hub, "init --url=https://[::1]:8443 --cluster-proxy=on");
    assert_contains(&fails(&mut ipv6), "a DNS name or an IPv4 address");

    let on = ProxyOn::new(&s);
    let registered = api();
    assert_contains(&succeeds(&mut init(&s)), "The cluster proxy is on");
    assert_eq!(api(), registered);
    eventually(true, || {
        let groups = RUNTIME.block_on(s.hub.client().list_api_groups_aggregated()).unwrap().items;
        let versions = groups.into_iter().flat_map(|group| group.versions);
        let mut resources = versions.flat_map(|version| version.resources);
        resources.any(|it| {
            json!([it.resource, it.subresources.first().map(|it| &it.subresource)])
                == json!(["clusters", "proxy"])
        })
    });
    let clusters = MEMBERS.map(|name| format!("cluster.cluster.karmada.io/{name}\n")).concat();
    assert_eq!(s.hub.kubectl("get clusters -o name"), clusters);

    let member = through(&s.hub, "member2");
    member.apply(&[&config_map("a", "1")]);
    let watch = r#"get configmap a --watch -o jsonpath={.data.key}{"\n"}"#;
    let mut watch = Streaming::start(member.command(watch));
    assert_eq!(watch.line().unwrap(), "1");
    member.apply(&[&config_map("a", "2")]);
    assert_eq!(watch.line().unwrap(), "2");
    assert_eq!(s.copies(CONFIG_MAPS, "a", "/data/key"), json!([null, "2", null]));
    let is_watched = || {
        let watches = s.fleet.member_proxies[1].watches();
        watches.iter().any(|watch| watch.path.contains(s.namespace))
    };
    assert!(is_watched());
    drop(watch);
    eventually(false, is_watched);

    // Deleting a namespace asks every aggregated API for its kinds.
    s.hub.kubectl("create namespace proxy-passing");
    s.hub.kubectl("delete namespace proxy-passing --wait=false");
    reaches_members_by_their_current_settings(&s);
    eventually(Value::Null, || s.hub.get_global("v1/namespaces", "proxy-passing"));

    drop(on);
    assert_eq!(api(), Value::Null);
    assert_eq!(s.hub.in_namespace("flotilla-system").get(SERVICES, "flotilla-proxy"), Value::Null);
}

fn reaches_members_by_their_current_settings(s: &Scenario) {
    let version =
        |cluster| s.hub.try_kubectl(&format!("get --raw {}/version", cluster_path(cluster)), "");
    assert_contains(
        &version("member9").unwrap_err(),
        "(NotFound): no cluster named member9 has joined",
    );
    assert_contains(&fails(&mut command(&s.hub, "kubeconfig member9")), "no cluster named member9");
    let hub = s.hub.kubectl("config view -o jsonpath={.clusters[0].cluster.server}");
    let unknown = format!("get pods --server={hub}{}", cluster_path("member9"));
    let unknown = s.hub.try_kubectl(&unknown, "").unwrap_err();
    assert_contains(&unknown, "Warning: no cluster named member9 has joined");

    let secrets = s.hub.in_namespace("karmada-cluster");
    let usual = secrets.get(SECRETS, "member1")["data"]["token"].take();
    let with_token = |token: Value| {
        secrets.kubectl(&format!("patch secret member1 -p {}", json!({"data": {"token": token}})));
        version("member1")
    };
    version("member1").unwrap();
    let revoked = with_token(json!(ByteString("revoked".into())));
    with_token(usual).unwrap();
    assert_contains(&revoked.unwrap_err(), "member1 refuses the hub's credentials");

    // The hub's own traffic takes the tunnel too, so only cutting it shows which way a call goes.
    let server = s.hub.get_global(CLUSTERS, "member1")["spec"]["apiEndpoint"].take();
    let tunnel = Relay::proxy(server.as_str().unwrap());
    let set_tunnel = |url: Value| {
        s.hub.kubectl(&format!(
            "patch cluster member1 --type=merge -p {}",
            json!({"spec": {"proxyURL": url}})
        ));
    };
    tunnel.cut();
    set_tunnel(format!("http://{}", tunnel.address).into());
    eventually(true, || version("member1").is_err_and(|it| it.contains("member1 failed")));
    tunnel.mend();
    let tunnelled = version("member1");
    set_tunnel(Value::Null);
    assert_contains(&tunnelled.unwrap(), "gitVersion");
}

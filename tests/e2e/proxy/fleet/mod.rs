//! The fleet as one cluster.

mod commands;
mod karmada;
mod moves;
mod objects;
mod rights;
mod tunnels;
mod watches;

use serde_json::{Value, json};

use super::{ProxyOn, command, through};
use crate::harness::{Cluster, RUNTIME, Scenario, eventually, objects::*};

/// A scenario whose Deployment `web` has a pod on each of the first two members.
struct Shop<'a> {
    s: &'a Scenario,
    /// For kubectl, as an administrator.
    fleet: Cluster,
    _on: ProxyOn<'a>,
}

impl<'a> Shop<'a> {
    fn open(s: &'a Scenario) -> Self {
        let proxy = ProxyOn::new(s);
        s.hub.apply(&[
            &policy_for("web", evenly_on(&["member1", "member2"])),
            &deployment("web", 2),
        ]);
        s.hub.kubectl("rollout status deployment/web --timeout=90s");
        Self { s, fleet: through(&s.hub, "--fleet"), _on: proxy }
    }

    /// The name of one of `web`'s pods in the fleet.
    fn pod_on(&self, cluster: &str) -> String {
        names(&self.fleet, &format!("pods -l app=web,flotilla.dev/cluster={cluster}")).remove(0)
    }

    /// The answer to a GET at a path of the fleet, or its message. `NS` stands for the namespace's part.
    fn read(&self, user: Option<&str>, path: &str) -> Result<Value, String> {
        let request = self.request(user, path).body(Vec::new()).unwrap();
        RUNTIME.block_on(self.s.hub.client().request(request)).map_err(|it| it.to_string())
    }

    fn request(&self, user: Option<&str>, path: &str) -> http::request::Builder {
        let path = path.replace("NS", &format!("namespaces/{}", self.s.namespace));
        let request = http::Request::get(flotilla_proxy::fleet_path() + &path);
        user.into_iter().fold(request, |request, user| request.header("impersonate-user", user))
    }
}

/// The same cluster, for `ann`.
fn as_ann(cluster: &Cluster) -> Cluster {
    let mut file: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(&cluster.kubeconfig).unwrap()).unwrap();
    file["users"][0]["user"]["as"] = "ann".into();
    let path = format!("{}.ann", cluster.kubeconfig);
    std::fs::write(&path, file.to_string()).unwrap();
    cluster.with_kubeconfig(path)
}

/// Gives `ann` the role `edit` in the namespace of the hub, and nothing else.
fn employ_ann(hub: &Cluster) {
    hub.kubectl("create rolebinding ann --clusterrole=edit --user=ann");
    eventually(true, || hub.try_kubectl("auth can-i list pods.v1. --as=ann", "").is_ok());
}

/// What `kubectl get` finds, without any warning.
fn names(cluster: &Cluster, words: &str) -> Vec<String> {
    let output = cluster.command(&format!("get {words} -o name")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let names = String::from_utf8(output.stdout).unwrap();
    names.lines().map(|it| it.split_once('/').unwrap().1.to_owned()).collect()
}

fn clusters_of(names: &[String]) -> Vec<&str> {
    let mut clusters: Vec<_> =
        names.iter().map(|it| it.split_once('@').map_or("hub", |it| it.1)).collect();
    clusters.sort_unstable();
    clusters
}

fn bare_pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"automountServiceAccountToken": false, "containers": [{"name": "app", "image": "app:1"}]}})
}

//! An agent's rights on the hub. They last exactly as long as its Cluster names it.

use std::collections::BTreeSet;

use flotilla_api::{
    agent::{ACCESS_LABEL, AgentUser},
    keys, names,
};
use flotilla_live_interpreter::LiveInterpreter;
use flotilla_runtime::{Endpoint, ObjectKey, Priority, Queue, RequestError, Selection, Store};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::Client;
use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];

/// The roles and the bindings of one scope.
struct Scope {
    roles: Store<Value>,
    bindings: Store<Value>,
}

pub(super) struct Access {
    global: Scope,
    namespaced: Scope,
}

impl Access {
    /// A cluster whose roles or bindings change is put on `queue`.
    pub(super) fn new(client: &Client, queue: &Queue<String>) -> Self {
        let store = |endpoint| {
            let (store, queue) = (Store::<Value>::new(endpoint, Vec::new()), queue.clone());
            store.subscribe(move |change| {
                let labels = change.states().map(|object| &object["metadata"]["labels"]);
                let clusters = labels.filter_map(|labels| labels[ACCESS_LABEL].as_str());
                queue.add_all(clusters.map(str::to_owned), Priority::Routine);
            });
            store
        };
        Self {
            global: Scope {
                roles: store(Endpoint::of::<ClusterRole>(client)),
                bindings: store(Endpoint::of::<ClusterRoleBinding>(client)),
            },
            namespaced: Scope {
                roles: store(Endpoint::of::<Role>(client)),
                bindings: store(Endpoint::of::<RoleBinding>(client)),
            },
        }
    }

    pub(super) async fn follow(&self) {
        let ours = Selection { labels: Some(ACCESS_LABEL.to_owned()), ..Selection::default() };
        let stores = [&self.global, &self.namespaced].map(|scope| [&scope.roles, &scope.bindings]);
        let watches = stores.into_iter().flatten().map(|store| store.follow(ours.clone()));
        futures::future::join_all(watches).await;
    }

    /// The agent may look up the Services that `interpreter`'s webhooks name.
    pub(super) async fn grant(
        &self,
        user: &AgentUser,
        interpreter: &LiveInterpreter,
    ) -> Result<(), RequestError> {
        let mut services = BTreeSet::new();
        if let Some(configurations) = interpreter.configurations() {
            configurations.synced().await;
            for configuration in configurations.list(None) {
                let named = configuration
                    .webhooks
                    .iter()
                    .filter_map(|it| it.client_config.service.as_ref());
                services.extend(named.map(|service| service.name.clone()));
            }
        }
        let labels = json!({ACCESS_LABEL: user.cluster, keys::SYSTEM_LABEL: "true"});
        for (key, rules) in roles(&user.cluster, &services) {
            let scope = self.scope(&key);
            let mut metadata = json!({"name": key.name, "labels": labels});
            if let Some(namespace) = &key.namespace {
                metadata["namespace"] = namespace.as_str().into();
            }
            let kind = &scope.roles.endpoint().resource().kind;
            let binding = json!({
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": key.name},
                "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user.to_string()}],
            });
            let role = json!({"metadata": metadata, "rules": rules});
            // The binding first: it may still name an earlier agent.
            for (store, object, field) in
                [(&scope.bindings, binding, "subjects"), (&scope.roles, role, "rules")]
            {
                store.synced().await;
                if store.get(&key).is_none_or(|stored| stored[field] != object[field]) {
                    store.apply(&object).await?;
                }
            }
        }
        Ok(())
    }

    /// What the stores have yet to list brings another pass.
    pub(super) async fn revoke(&self, cluster: &str) -> Result<(), RequestError> {
        for (key, _) in roles(cluster, &BTreeSet::new()) {
            let scope = self.scope(&key);
            for store in [&scope.bindings, &scope.roles] {
                if let Some(stored) = store.get(&key) {
                    let uid = stored["metadata"]["uid"].as_str().unwrap_or_default();
                    store.endpoint().delete(&key, uid).await?;
                }
            }
        }
        Ok(())
    }

    fn scope(&self, key: &ObjectKey) -> &Scope {
        if key.namespace.is_some() { &self.namespaced } else { &self.global }
    }
}

/// The cluster-wide role comes last, so an agent that can read its Cluster has all of its rights.
///
/// `create` with a name allows only a server-side apply of that name. Admission narrows the patch
/// of Works to one finalizer.
fn roles(cluster: &str, services: &BTreeSet<String>) -> [(ObjectKey, Value); 3] {
    let name = format!("flotilla-agent:{cluster}");
    let own = [cluster];
    let interpreters =
        ["resourceinterpretercustomizations", "resourceinterpreterwebhookconfigurations"];
    let mut global = vec![
        json!({"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "resourceNames": own, "verbs": READ}),
        json!({"apiGroups": ["cluster.karmada.io"], "resources": ["clusters/status"], "resourceNames": own, "verbs": ["get", "patch"]}),
        json!({"apiGroups": ["flotilla.dev"], "resources": ["clustercapacities"], "resourceNames": own, "verbs": ["get", "list", "watch", "create", "patch"]}),
        // The hub itself decides whether a tunnel is allowed.
        json!({"apiGroups": [flotilla_proxy::GROUP], "resources": ["tunnels/proxy"], "resourceNames": own, "verbs": ["get"]}),
        json!({"apiGroups": ["config.karmada.io"], "resources": interpreters, "verbs": READ}),
        json!({"apiGroups": ["certificates.k8s.io"], "resources": ["certificatesigningrequests"], "verbs": ["create", "get"]}),
    ];
    // A rule with no names would cover every Service.
    if !services.is_empty() {
        global.push(json!({"apiGroups": [""], "resources": ["services"], "resourceNames": services, "verbs": ["get"]}));
    }
    [
        (
            ObjectKey::namespaced(&names::execution_namespace(cluster), &name),
            json!([
                {"apiGroups": ["work.karmada.io"], "resources": ["works"], "verbs": READ},
                {"apiGroups": ["work.karmada.io"], "resources": ["works", "works/status"], "verbs": ["patch"]},
                {"apiGroups": ["work.karmada.io"], "resources": ["works/status"], "verbs": ["update"]},
                {"apiGroups": ["flotilla.dev"], "resources": ["endpointreports"], "verbs": READ},
                {"apiGroups": ["flotilla.dev"], "resources": ["endpointreports/status"], "verbs": ["patch"]},
                {"apiGroups": ["flotilla.dev"], "resources": ["leftovers"], "verbs": ["get", "list", "watch", "create", "patch", "delete"]},
                {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
            ]),
        ),
        (
            ObjectKey::namespaced(names::CLUSTER_NAMESPACE, &name),
            json!([
                {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": own, "verbs": ["create", "patch"]},
            ]),
        ),
        (ObjectKey::global(&name), global.into()),
    ]
}

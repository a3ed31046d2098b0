//! What would make a takeover fail halfway, or lose something.

use flotilla_api::{Metadata, proxy_login::ProxyLogin};
use flotilla_runtime::{Endpoint, within};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::Client;
use serde_json::{Value, json};

use crate::{
    Error,
    installation::{Kind, name_of, text, webhook_names},
};

/// The first Kubernetes 1.x in which the webhooks' `matchConditions` are stable.
const OLDEST_MINOR: u32 = 30;

/// What is wrong with the API server, or with the caller's rights on it.
pub(crate) async fn of_server(client: &Client) -> Result<Vec<String>, Error> {
    let version = within(std::time::Duration::from_secs(15), client.apiserver_version()).await;
    let version = version.map_err(Error::cannot("read the API server's version"))?;
    let everything =
        json!({"spec": {"resourceAttributes": {"group": "*", "resource": "*", "verb": "*"}}});
    let review = Endpoint::of::<SelfSubjectAccessReview>(client).create(&everything).await;
    let is_admin =
        review.map_err(Error::cannot("review your rights"))?["status"]["allowed"] == true;
    let rights = (!is_admin).then(|| "You need the rights of cluster-admin on the hub.".to_owned());
    Ok(of_version(&version.minor).into_iter().chain(rights).collect())
}

fn of_version(minor: &str) -> Option<String> {
    // Hosted servers say `30+`.
    let minor: u32 = minor.trim_end_matches('+').parse().ok()?;
    (minor < OLDEST_MINOR).then(|| {
        format!("The hub runs Kubernetes 1.{minor}. Upgrade it to 1.{OLDEST_MINOR} or later.")
    })
}

/// What is wrong with one of the objects that would be replaced.
pub(crate) fn of_object(kind: Kind, object: &Value) -> Vec<String> {
    let mut faults = match kind {
        Kind::Cluster => of_cluster(object),
        Kind::Definition => of_definition(object),
        Kind::Api | Kind::Registry => Vec::new(),
        Kind::Mutating | Kind::Validating => (webhook_names(object))
            .filter(|name| !name.ends_with(".karmada.io"))
            .map(|name| {
                format!("also has the webhook {name}. Move that to a configuration of its own")
            })
            .collect(),
    };
    if !object["metadata"]["deletionTimestamp"].is_null() {
        faults.push("is being deleted. Let that finish".to_owned());
    }
    faults.iter().map(|fault| format!("{} {} {fault}.", kind.name(), name_of(object))).collect()
}

/// A proxy's password is no fault, since the hub moves it to the cluster's Secret.
fn of_cluster(cluster: &Value) -> Vec<String> {
    let mut cluster = cluster.clone();
    crate::proxies::edit_spec(&mut cluster, |spec| drop(ProxyLogin::take_from(spec)));
    let faults = flotilla_admission::check(&cluster).into_iter().flat_map(|verdict| verdict.faults);
    faults.map(|fault| format!("would be refused for {}: {}", fault.path, fault.detail)).collect()
}

fn of_definition(definition: &Value) -> Vec<String> {
    let ours =
        flotilla_api::crds().into_iter().find(|it| it.metadata.name() == name_of(definition));
    let served: Vec<String> =
        ours.into_iter().flat_map(|it| it.spec.versions).map(|version| version.name).collect();
    let stored = definition["status"]["storedVersions"].as_array().into_iter().flatten().map(text);
    let fault = |version| {
        format!(
            "may hold objects as {version}, which Flotilla does not serve. Write each of them once, \
             and then remove that version from its status.storedVersions"
        )
    };
    stored.filter(|version| served.iter().all(|ours| ours != version)).map(fault).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_is_refused_and_an_unreadable_version_is_not() {
        assert!(of_version("29+").unwrap().contains("1.29"));
        assert_eq!(["30", "34+", ""].map(of_version), [None, None, None]);
    }

    #[test]
    fn a_cluster_must_be_one_that_the_crd_takes() {
        let mut cluster = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
            "metadata": {"name": "east", "uid": "1"}, "spec": {"syncMode": "Push"}});
        assert_eq!(of_object(Kind::Cluster, &cluster), [""; 0]);
        cluster["spec"]["proxyURL"] = "ftp://me:secret@proxy.example".into();
        cluster["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
        let faults = of_object(Kind::Cluster, &cluster).join("\n");
        assert!(faults.contains("Cluster east would be refused for spec.proxyURL"), "{faults}");
        assert!(faults.contains("is being deleted") && !faults.contains("secret"), "{faults}");
    }

    #[test]
    fn bindings_that_may_be_stored_in_the_old_version_are_refused() {
        let stored_as = |versions: &[&str]| {
            let definition = json!({"metadata": {"name": "resourcebindings.work.karmada.io"},
                "status": {"storedVersions": versions}});
            of_object(Kind::Definition, &definition)
        };
        assert_eq!(stored_as(&["v1alpha2"]), [""; 0]);
        assert!(stored_as(&["v1alpha1", "v1alpha2"]).concat().contains("objects as v1alpha1"));
    }

    #[test]
    fn another_webhook_in_karmadas_configuration_would_be_lost() {
        let webhooks = json!([{"name": "work.karmada.io"}, {"name": "audit.example"}]);
        let faults = of_object(Kind::Validating, &json!({"webhooks": webhooks}));
        assert!(faults.len() == 1 && faults[0].contains("audit.example"), "{faults:?}");
    }
}

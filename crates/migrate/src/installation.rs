//! The objects that tie an API server to Karmada's programs.

use flotilla_admin::install::migration::CLUSTER_API;
use flotilla_api::{Metadata, cluster::Cluster, search::ResourceRegistry};
use flotilla_runtime::{Edit, Endpoint, ObjectKey};
use k8s_openapi::{
    Resource,
    api::admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::Client;
use serde_json::{Value, json};

use crate::Error;

/// Both of Karmada's configurations have a webhook of this name, however it was installed.
const TELLTALE_WEBHOOK: &str = "propagationpolicy.karmada.io";

/// A kind that a migration saves and replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Cluster,
    Registry,
    Definition,
    Api,
    Mutating,
    Validating,
}

impl Kind {
    pub(crate) const ALL: [Self; 6] = [
        Self::Cluster,
        Self::Registry,
        Self::Definition,
        Self::Api,
        Self::Mutating,
        Self::Validating,
    ];
    pub(crate) const WEBHOOKS: [Self; 2] = [Self::Mutating, Self::Validating];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cluster => Cluster::KIND,
            Self::Registry => ResourceRegistry::KIND,
            Self::Definition => CustomResourceDefinition::KIND,
            Self::Api => APIService::KIND,
            Self::Mutating => MutatingWebhookConfiguration::KIND,
            Self::Validating => ValidatingWebhookConfiguration::KIND,
        }
    }

    pub(crate) fn endpoint(self, client: &Client) -> Endpoint {
        match self {
            Self::Cluster => Endpoint::of::<Cluster>(client),
            Self::Registry => Endpoint::of::<ResourceRegistry>(client),
            Self::Definition => Endpoint::of::<CustomResourceDefinition>(client),
            Self::Api => Endpoint::of::<APIService>(client),
            Self::Mutating => Endpoint::of::<MutatingWebhookConfiguration>(client),
            Self::Validating => Endpoint::of::<ValidatingWebhookConfiguration>(client),
        }
    }

    /// The objects of this kind that are Karmada's.
    pub(crate) async fn find(self, client: &Client) -> Result<Vec<Value>, Error> {
        let endpoint = self.endpoint(client);
        let listed = match endpoint.list::<Value>(None).await {
            // Karmada's search is optional.
            Err(error) if self == Self::Registry && error.is_not_found() => Ok(Vec::new()),
            listed => listed,
        };
        let mut objects =
            listed.map_err(Error::cannot(format!("list the {}", endpoint.resource().plural)))?;
        let defined: Vec<String> = match self {
            Self::Definition => {
                flotilla_api::crds().into_iter().filter_map(|it| it.metadata.name).collect()
            }
            _ => Vec::new(),
        };
        objects.retain(|object| self.is_karmadas(object, &defined));
        for object in &mut objects {
            endpoint.add_type(object);
        }
        Ok(objects)
    }

    /// Deletes those objects.
    pub(crate) async fn remove(self, client: &Client) -> Result<(), Error> {
        for object in self.find(client).await? {
            let (key, uid) = (ObjectKey::of_json(&object), text(&object["metadata"]["uid"]));
            let deleted = self.endpoint(client).delete(&key, uid).await;
            deleted.map_err(Error::cannot(format!("delete the {} {key}", self.name())))?;
        }
        Ok(())
    }

    /// `defined` are the names of Flotilla's CRDs. Karmada has none for Cluster or ResourceRegistry.
    fn is_karmadas(self, object: &Value, defined: &[String]) -> bool {
        let (name, spec) = (name_of(object), &object["spec"]);
        let group = text(&spec["group"]);
        match self {
            Self::Cluster | Self::Registry => true,
            Self::Definition => {
                !["flotilla.dev", Cluster::GROUP, ResourceRegistry::GROUP].contains(&group)
                    && defined.iter().any(|ours| ours == name)
            }
            Self::Api => spec["service"]["name"].as_str().is_some_and(|service| {
                let home = text(&spec["service"]["namespace"]);
                [Cluster::GROUP, ResourceRegistry::GROUP].contains(&group)
                    || (group.ends_with("metrics.k8s.io")
                        && [service, home].iter().any(|name| name.contains("karmada"))
                        && service.ends_with("metrics-adapter"))
            }),
            Self::Mutating | Self::Validating => {
                webhook_names(object).any(|name| name == TELLTALE_WEBHOOK)
            }
        }
    }
}

/// Gives every CRD Flotilla's spec, and so ends conversion by webhook. A CRD is never deleted, since
/// its objects would go with it.
pub(crate) async fn replace_definitions(client: &Client) -> Result<(), Error> {
    let endpoint = Kind::Definition.endpoint(client);
    for ours in flotilla_api::crds() {
        let written = async {
            let key = ObjectKey::of(&ours.metadata);
            match endpoint.get::<Value>(&key).await? {
                Some(stored) => {
                    let spec = vec![("/spec", json!(ours.spec))];
                    endpoint.edit(&key, Edit::Set(text(&stored["metadata"]["uid"]), spec)).await
                }
                None => endpoint.apply(&ours).await,
            }
        };
        written.await.map_err(Error::cannot(format!("define {}", ours.metadata.name())))?;
    }
    Ok(())
}

/// Whether the API server passes requests for Clusters to Karmada, or answers them itself. `None`
/// while it does neither.
pub(crate) async fn passes_clusters_on(client: &Client) -> Result<Option<bool>, Error> {
    let api = Kind::Api.endpoint(client).get::<APIService>(&ObjectKey::global(CLUSTER_API)).await;
    let api = api.map_err(Error::cannot("read the Cluster API's APIService"))?;
    let conditions = api.and_then(|api| api.status?.conditions).unwrap_or_default();
    let available =
        conditions.into_iter().find(|it| it.type_ == "Available" && it.status == "True");
    Ok(available.map(|condition| condition.reason.as_deref() != Some("Local")))
}

pub(crate) fn webhook_names(configuration: &Value) -> impl Iterator<Item = &str> {
    configuration["webhooks"].as_array().into_iter().flatten().map(|it| text(&it["name"]))
}

pub(crate) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_apis_that_karmadas_programs_serve_are_karmadas() {
        let is_karmadas = |group: &str, service: Option<&str>| {
            let api =
                json!({"spec": {"group": group, "service": service.map(|it| json!({"name": it}))}});
            Kind::Api.is_karmadas(&api, &[])
        };
        assert!(is_karmadas("cluster.karmada.io", Some("anything")));
        assert!(is_karmadas("custom.metrics.k8s.io", Some("karmada-metrics-adapter")));
        assert!(!is_karmadas("cluster.karmada.io", None));
        assert!(!is_karmadas("external.metrics.k8s.io", Some("queue-metrics-adapter")));
    }

    #[test]
    fn somebody_elses_webhook_for_karmadas_kinds_is_not_karmadas() {
        let configuration = |name: &str| json!({"webhooks": [{"name": name}]});
        assert!(Kind::Mutating.is_karmadas(&configuration(TELLTALE_WEBHOOK), &[]));
        assert!(!Kind::Mutating.is_karmadas(&configuration("bindings.queue.example"), &[]));
    }
}

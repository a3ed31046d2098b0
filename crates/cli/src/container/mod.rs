//! Naming a container on the command line, as kubectl does, and finding the cluster that runs it.

mod purpose;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_api::{Metadata, keys};
use flotilla_proxy::{ANY_CLUSTER, Place, qualified, unqualified};
use flotilla_runtime::{Catalog, Endpoint, ObjectKey, within};
use http::header::WARNING;
use k8s_openapi::{
    List,
    api::{batch::v1::Job, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Client, Resource,
    api::{GetParams, ListParams},
    core::{Expression, Request, Selector, Status},
};
use serde_json::{Value, json};

pub use self::purpose::Purpose;
use crate::{
    member::{DEADLINE, cluster_name, complaint, on, proxy},
    object::namespace_name,
    output::{count, note, one_line, warn},
    target::Target,
};

/// The arguments that name a container.
#[derive(clap::Args)]
pub struct ContainerName {
    /// A pod or what selects one, such as web-0, web-0@east or deploy/web
    #[arg(value_name = "POD", value_parser = named)]
    named: Named,
    /// The pod's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// The container [default: for logs one that has failed, or else the pod's default or first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The member cluster [default: whichever has the pod]
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster: Option<String>,
    #[command(flatten)]
    hub: Target,
}

#[derive(Clone, Debug, PartialEq)]
struct Named {
    /// `None` for a pod.
    kind: Option<String>,
    name: String,
    place: Option<Place>,
}

/// A container on a member.
pub struct Container {
    pub fleet: Client,
    /// The pods of its namespace.
    pub pods: Request,
    /// As the fleet calls it.
    pub pod: String,
    pub name: String,
}

impl ContainerName {
    /// Runs `work` on the container.
    pub async fn with<T>(
        &self,
        purpose: Purpose,
        work: impl AsyncFnOnce(Container) -> Result<T>,
    ) -> Result<T> {
        let Named { kind, name, place } = &self.named;
        ensure!(
            place.iter().zip(&self.cluster).all(|(place, cluster)| place.cluster == *cluster),
            "the name and --cluster give different clusters"
        );
        let hub = proxy(&self.hub).await?;
        let namespace = self.namespace.as_deref().unwrap_or(hub.default_namespace());
        let key = ObjectKey::namespaced(namespace, name);
        let (own, place) = match (kind, place.clone().or(self.cluster.as_deref().map(Place::from)))
        {
            (None, Some(place)) => (name.clone(), place_on(&hub, &key, place).await),
            // A command must not run in a namesake on another cluster.
            (None, None) => only_pod(&hub, &key, purpose == Purpose::Exec).await?,
            (Some(kind), place) => {
                selected_pod(&hub, kind, &key, purpose, place.as_ref().map(|it| &*it.cluster))
                    .await?
            }
        };
        let outcome = async {
            let (fleet, pod) = (flotilla_proxy::fleet(&hub), qualified(&own, &place));
            let pods = Request::new(Pod::url_path(&(), Some(namespace)));
            let name = match &self.container {
                Some(name) => name.clone(),
                None => container_of(&fleet, &pods, &pod, purpose).await?,
            };
            work(Container { fleet, pods, pod, name }).await
        };
        outcome.await.map_err(|error| anyhow!(complaint(&place.cluster, &error)))
    }
}

async fn only_pod(hub: &Client, key: &ObjectKey, must_be_sure: bool) -> Result<(String, Place)> {
    let (found, is_whole) = pods(hub, key, &anywhere(&key.name)).await?;
    match &found[..] {
        [] => bail!("no cluster has a pod {key} that you can see"),
        [_] if must_be_sure && !is_whole => {
            bail!("a cluster that was left out may have a pod {key} too; choose one with --cluster")
        }
        [(place, _)] => Ok(place.clone()),
        several => {
            let names: Vec<_> =
                several.iter().map(|((name, place), _)| qualified(name, place)).collect();
            bail!(
                "several clusters have a pod {key}; choose one with --cluster, or name one of {}",
                names.join(", ")
            )
        }
    }
}

fn anywhere(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={}", qualified(name, ANY_CLUSTER)))
}

/// Where on a cluster a pod is, since an override may have moved it. Reading the pod tells of any failure.
async fn place_on(hub: &Client, key: &ObjectKey, asked: Place) -> Place {
    if asked.moved_to.is_some() {
        return asked;
    }
    let here = anywhere(&key.name).labels(&format!("{}={}", keys::CLUSTER_LABEL, asked.cluster));
    match pods(hub, key, &here).await.as_ref().map(|(found, _)| &found[..]) {
        Ok([((_, only), _)]) => only.clone(),
        _ => asked,
    }
}

/// The pod that suits a purpose best, of those that a workload or a Service selects.
async fn selected_pod(
    hub: &Client,
    kind: &str,
    key: &ObjectKey,
    purpose: Purpose,
    cluster: Option<&str>,
) -> Result<(String, Place)> {
    let title = format!("{kind}/{}", key.name);
    let mut object = read(hub, kind, key).await?;
    if let Some(cluster) = cluster.filter(|_| object.is_none()) {
        object = on(hub, cluster, async |member| read(&member, kind, key).await).await?;
    }
    let object = object.with_context(|| {
        format!("there is no {title} in {}", key.namespace.as_deref().unwrap_or_default())
    })?;
    let selector = match object["kind"].as_str() {
        Some("CronJob") => runs_of(hub, key, &object).await?,
        _ => selector_of(&object),
    };
    let selector = selector.with_context(|| format!("{title} selects no pods"))?;
    let here = cluster.map(|it| format!(",{}={it}", keys::CLUSTER_LABEL)).unwrap_or_default();
    let (all, _) =
        pods(hub, key, &ListParams::default().labels(&format!("{selector}{here}"))).await?;
    let (place, _) = all
        .iter()
        .min_by_key(|(_, pod)| purpose.unfitness(pod))
        .with_context(|| format!("{title} has no pod that you can see"))?;
    if all.len() > 1 {
        note(one_line(&format!(
            "Found {}, and using {}.",
            count(all.len(), "pod"),
            qualified(&place.0, &place.1)
        )));
    }
    Ok(place.clone())
}

async fn read(client: &Client, kind: &str, key: &ObjectKey) -> Result<Option<Value>> {
    match Catalog::fetch_within(client, DEADLINE).await?.named(kind) {
        Some(kind) => Ok(Endpoint::new(client.clone(), kind.resource.clone()).get(key).await?),
        None => Ok(None),
    }
}

/// Selects the pods of the Jobs that a CronJob still has.
async fn runs_of(hub: &Client, key: &ObjectKey, cron_job: &Value) -> Result<Option<Selector>> {
    let jobs: Vec<Job> =
        Endpoint::of::<Job>(&flotilla_proxy::fleet(hub)).list(key.namespace.as_deref()).await?;
    let own = jobs.iter().filter(|job| {
        job.metadata
            .owner_references
            .iter()
            .flatten()
            .any(|it| cron_job["metadata"]["uid"] == *it.uid)
    });
    let names: BTreeSet<_> =
        own.filter_map(|job| Some(unqualified(job.metadata.name())?.0.to_owned())).collect();
    Ok((!names.is_empty()).then(|| Expression::In("job-name".to_owned(), names).into()))
}

/// A Service and a ReplicationController have only labels there.
fn selector_of(object: &Value) -> Option<Selector> {
    let own = &object["spec"]["selector"];
    let is_whole = own["matchLabels"].is_object() || own["matchExpressions"].is_array();
    let selector = serde_json::from_value::<LabelSelector>(if is_whole {
        own.clone()
    } else {
        json!({"matchLabels": own})
    });
    Selector::try_from(selector.ok()?).ok().filter(|it| !it.selects_all())
}

/// The members' pods in the namespace of `key`, each with its own name and its place, and whether
/// every member has answered.
async fn pods(
    hub: &Client,
    key: &ObjectKey,
    parameters: &ListParams,
) -> Result<(Vec<((String, Place), Pod)>, bool)> {
    let request = Request::new(Pod::url_path(&(), key.namespace.as_deref())).list(parameters)?;
    let answer = within(DEADLINE, flotilla_proxy::fleet(hub).send(request.map(Into::into))).await?;
    for warning in answer.headers().get_all(WARNING).iter().filter_map(|it| it.to_str().ok()) {
        warn(one_line(warning.trim_start_matches("299 - ").trim_matches('"')));
    }
    let is_whole = !answer.headers().contains_key(WARNING);
    let (is_success, body) =
        (answer.status().is_success(), answer.into_body().collect_bytes().await?);
    ensure!(is_success, "{}", one_line(&serde_json::from_slice::<Status>(&body)?.message));
    let place = |pod: Pod| {
        let (name, place) = unqualified(pod.metadata.name())?;
        Some(((name.to_owned(), place.into()), pod))
    };
    Ok((
        serde_json::from_slice::<List<Pod>>(&body)?.items.into_iter().filter_map(place).collect(),
        is_whole,
    ))
}

async fn container_of(
    fleet: &Client,
    pods: &Request,
    name: &str,
    purpose: Purpose,
) -> Result<String> {
    let pod: Pod = within(DEADLINE, fleet.request(pods.get(name, &GetParams::default())?)).await?;
    Ok(purpose.container(&pod).context("the pod has no container")?.to_owned())
}

fn named(text: &str) -> Result<Named, &'static str> {
    let (kind, name) = match text.split_once('/') {
        Some(("po" | "pod" | "pods", name)) => (None, name),
        Some((kind, name)) => (Some(kind.to_owned()), name),
        None => (None, text),
    };
    let (name, place) =
        unqualified(name).map_or((name, None), |(name, it)| (name, Some(Place::from(it))));
    let invalid = "expected a pod's name or KIND/NAME; `flotilla get pods` lists the pods";
    lifted::names::dns_subdomain(name).map_err(|_| invalid)?;
    if let Some(Place { cluster, moved_to }) = &place {
        cluster_name(cluster).map_err(|_| invalid)?;
        moved_to.as_deref().map(namespace_name).transpose().map_err(|_| invalid)?;
    }
    Ok(Named { kind, name: name.to_owned(), place })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_may_have_a_kind_and_a_cluster() {
        let parts = |text| {
            named(text)
                .map(|it| json!([it.kind, it.name, it.place.map(|it| it.to_string())]))
                .unwrap()
        };
        assert_eq!(parts("pod/web-0"), json!([null, "web-0", null]));
        assert_eq!(parts("deployment/web@east"), json!(["deployment", "web", "east"]));
        assert_eq!(parts("web.0@east.shop-eu"), json!([null, "web.0", "east.shop-eu"]));
        assert!(
            ["web@east./", "..", "web?x", "", "web@", "deploy/"]
                .iter()
                .all(|text| named(text).is_err())
        );
    }

    #[test]
    fn a_selector_that_would_take_every_pod_is_none() {
        let of = |selector| {
            selector_of(&json!({"spec": {"selector": selector}})).map(|it| it.to_string())
        };
        assert_eq!(of(json!({"matchLabels": {"app": "a"}})).unwrap(), "app=a");
        assert_eq!(of(json!({"app": "a"})).unwrap(), "app=a");
        assert_eq!([of(json!({})), of(Value::Null)], [None, None]);
    }
}

//! What a report is made from, and the part of it that was asked for.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use flotilla_admin::leftovers;
use flotilla_api::{Metadata, cluster::Cluster, work::ResourceBinding};
use flotilla_planner::{GroupKind, TemplateKey, dependencies::destinations, moves::leaving};
use flotilla_runtime::{Catalog, Endpoint, RequestError};
use kube::Client;
use lifted::selectors::Selector;

use super::{bindings, clusters_for, report::Report};
use crate::member::cluster_name;

/// The flags that narrow a report.
#[derive(clap::Args, Default)]
pub struct Filter {
    /// Only what is wrong or unfinished, with more of each kind
    #[arg(long)]
    pub problems: bool,
    /// Only this cluster and the workloads on it. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = cluster_name)]
    cluster: Vec<String>,
    /// Only the workloads whose templates have these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

impl Filter {
    /// Whether it leaves out some clusters or workloads, whatever their state.
    pub fn is_narrow(&self) -> bool {
        !self.cluster.is_empty() || self.selector.is_some()
    }

    fn covers(&self, cluster: &str) -> bool {
        self.cluster.is_empty() || self.cluster.iter().any(|name| name == cluster)
    }

    fn covers_binding(&self, binding: &ResourceBinding) -> bool {
        let left = leaving(binding).map(|task| &*task.from_cluster);
        self.cluster.is_empty()
            || destinations(binding).into_iter().chain(left).any(|name| self.covers(name))
    }
}

pub struct Sources<'a> {
    pub hub: &'a Client,
    pub namespace: Option<&'a str>,
    pub filter: &'a Filter,
    pub stale: Option<String>,
    pub clusters: Vec<Arc<Cluster>>,
    pub bindings: Vec<Arc<ResourceBinding>>,
    /// The templates that match the selector, if there is one.
    selected: Option<HashSet<TemplateKey>>,
    leftovers: Vec<String>,
    unclaimed: Vec<String>,
}

impl<'a> Sources<'a> {
    pub async fn read(
        hub: &'a Client,
        namespace: Option<&'a str>,
        filter: &'a Filter,
    ) -> Result<Self> {
        let (clusters, stale) =
            tokio::join!(clusters_for(hub, namespace), flotilla_preview::staleness(hub));
        let clusters = match clusters {
            // Only a running hub can tell a tenant of them.
            Err(error) if stale.is_some() && error.is::<flotilla_preview::Error>() => Vec::new(),
            listed => {
                let listed = listed?;
                for name in &filter.cluster {
                    let is_known = listed.iter().any(|cluster| cluster.metadata.name() == name);
                    ensure!(is_known, "there is no cluster {name}; `flotilla status` lists them");
                }
                listed
            }
        };
        let mut sources = Self {
            hub,
            namespace,
            filter,
            stale,
            clusters: clusters.into_iter().map(Arc::new).collect(),
            bindings: bindings(hub, namespace).await?.into_iter().map(Arc::new).collect(),
            selected: None,
            leftovers: Vec::new(),
            unclaimed: Vec::new(),
        };
        sources.read_labels().await?;
        sources.read_strays().await?;
        Ok(sources)
    }

    /// A binding lacks its template's labels, so the templates of each kind are listed.
    pub async fn read_labels(&mut self) -> Result<()> {
        let Some(selector) = &self.filter.selector else {
            return Ok(());
        };
        let catalog = self.catalog().await?;
        let templates = self.bindings.iter().map(|binding| &binding.spec.resource);
        let kinds: BTreeSet<_> = templates.map(|it| (&it.api_version, &it.kind)).collect();
        let mut selected = HashSet::new();
        for served in kinds.into_iter().filter_map(|(version, kind)| catalog.find(version, kind)) {
            let endpoint = Endpoint::new(self.hub.clone(), served.resource.clone());
            let found = unless_hidden(
                endpoint.list_metadata(self.namespace, Some(selector.to_string())).await,
            )
            .with_context(|| format!("cannot list the {}", served.resource.plural))?;
            selected.extend(found.into_iter().map(|it| TemplateKey {
                kind: GroupKind::of(&served.resource),
                name: it.name().to_owned(),
                namespace: it.namespace,
            }));
        }
        self.selected = Some(selected);
        Ok(())
    }

    /// Reads what has no binding: the leftovers, and the objects that no policy claims.
    pub async fn read_strays(&mut self) -> Result<()> {
        let Self { hub, namespace, filter, .. } = *self;
        if filter.selector.is_none() {
            let listed = unless_hidden(leftovers::list(hub, None).await);
            self.leftovers = (listed.context("cannot list the leftovers")?.iter())
                .filter(|it| crate::commands::leftovers::is_in(it, namespace))
                .filter(|it| filter.covers(it.cluster()))
                .map(|it| format!("{} on {}", TemplateKey::of(&it.spec.object), it.cluster()))
                .collect();
        }
        if !filter.is_narrow() {
            let bound: HashSet<_> =
                self.bindings.iter().map(|it| TemplateKey::of(&it.spec.resource)).collect();
            let namespaces = bound.iter().filter_map(|it| it.namespace.as_deref()).collect();
            let found =
                flotilla_preview::unclaimed(hub, &self.catalog().await?, &namespaces, namespace)
                    .await;
            self.unclaimed =
                found.iter().filter(|it| !bound.contains(it)).map(ToString::to_string).collect();
        }
        Ok(())
    }

    pub fn report(&self) -> Report {
        let is_selected = |binding: &&ResourceBinding| {
            let selected = self.selected.as_ref();
            selected.is_none_or(|all| all.contains(&TemplateKey::of(&binding.spec.resource)))
                && self.filter.covers_binding(binding)
        };
        let bindings: Vec<_> = self.bindings.iter().map(Arc::as_ref).filter(is_selected).collect();
        let clusters: Vec<_> = self.clusters.iter().map(Arc::as_ref).collect();
        let mut report = Report::new(&clusters, &bindings, |name| self.filter.covers(name));
        report.workloads.retain(|workload| !self.filter.problems || !workload.problems.is_empty());
        let (unclaimed, leftovers) = (self.unclaimed.clone(), self.leftovers.clone());
        Report { stale: self.stale.clone(), unclaimed, leftovers, ..report }
    }

    async fn catalog(&self) -> Result<Catalog> {
        Catalog::fetch(self.hub).await.context("cannot list the hub's kinds")
    }
}

/// Not everybody who may see bindings may see every other kind.
fn unless_hidden<T>(listed: Result<Vec<T>, RequestError>) -> Result<Vec<T>, RequestError> {
    match listed {
        Err(error) if error.is_forbidden() || error.is_not_found() => Ok(Vec::new()),
        listed => listed,
    }
}

//! Which endpoints other clusters are given.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::{
    cluster::Cluster,
    endpoints::{EndpointReport, EndpointReportStatus, ReportedService, ReportedSlice},
    keys, names,
};
use jiff::Timestamp;
use k8s_openapi::{
    api::discovery::v1::EndpointSlice, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Planner, Stored, TemplateKey, binding_id, cluster_of, find_member,
    moves::{Outlook, later},
};

/// What the providers of one Service have to offer.
#[derive(Debug, Default)]
pub struct Supply<'a> {
    /// Each working provider that has answered, with its answer.
    pub(super) offers: Vec<(&'a str, &'a EndpointReportStatus)>,
    /// Those that have yet to answer. What was sent on from them stays as it is.
    pub(super) unheard: Vec<&'a str>,
    /// Those that have failed.
    pub(super) failed: Vec<&'a str>,
    /// When a provider that is spared for now counts as failed.
    pub recheck_at: Option<Timestamp>,
}

/// The request for a Service's endpoints on one cluster.
pub fn report_for(cluster: &str, namespace: &str, service: &str) -> EndpointReport {
    let metadata = ObjectMeta {
        namespace: Some(names::execution_namespace(cluster)),
        name: Some(names::endpoint_report(namespace, service)),
        ..ObjectMeta::default()
    };
    let spec = ReportedService { namespace: namespace.to_owned(), service: service.to_owned() };
    EndpointReport { metadata, spec, status: None }
}

impl Planner {
    /// Sorts `providers` by their `reports` and their health. As with evictions, none counts as failed
    /// while most of the fleet looks down, since the hub is then the likelier fault.
    pub fn supply<'a>(
        &self,
        providers: &'a BTreeSet<String>,
        reports: &'a [Arc<EndpointReport>],
        clusters: &[&Cluster],
        now: Timestamp,
    ) -> Supply<'a> {
        let trusted_from = match Outlook::of(clusters, self.eviction.pause_above_percent) {
            Outlook::MostlyDown { .. } => None,
            Outlook::UpSince(since) => Some(later(since, self.eviction.recovery)),
        };
        let mut supply = Supply::default();
        for name in providers {
            let Some(cluster) = find_member(clusters, name) else {
                continue;
            };
            if cluster.is_down() {
                if trusted_from.is_some_and(|time| time <= now) {
                    supply.failed.push(name);
                    continue;
                }
                supply.recheck_at = trusted_from;
            }
            let space = Some(names::execution_namespace(name));
            let report = reports.iter().find(|report| report.metadata.namespace == space);
            match report.and_then(|report| report.status.as_ref()) {
                Some(offer) => supply.offers.push((name, offer)),
                None => supply.unheard.push(name),
            }
        }
        supply
    }
}

impl Supply<'_> {
    /// Each slice on offer, with its provider.
    pub(super) fn slices(&self) -> impl Iterator<Item = (&str, &ReportedSlice)> {
        let offers = self.offers.iter();
        offers.flat_map(|(provider, offer)| offer.slices.iter().map(move |it| (*provider, it)))
    }

    /// Whether the slice with this metadata stays although it is not on offer.
    pub fn spares(&self, slice: &ObjectMeta) -> bool {
        let provider = slice.annotations.as_ref().and_then(|it| it.get(keys::PROVIDER_ANNOTATION));
        provider.is_some_and(|provider| self.unheard.contains(&provider.as_str()))
    }
}

/// The clusters that have been given a template.
pub(super) fn holders(template: &TemplateKey, stored: &dyn Stored) -> BTreeSet<String> {
    let works = stored.binding_for(template).map(|it| stored.works_of(binding_id(&it)));
    (works.iter().flatten())
        .filter(|work| work.metadata.deletion_timestamp.is_none() && work.copy().is_some())
        .map(|work| cluster_of(work).to_owned())
        .collect()
}

/// Where a provider's slice is sent on to.
pub(super) struct Destination<'a> {
    pub(super) namespace: &'a str,
    pub(super) service: &'a str,
    /// Comes before the provider's name in the slice's.
    pub(super) prefix: &'a str,
    pub(super) manager: &'a str,
}

impl Destination<'_> {
    pub(super) fn slice(&self, provider: &str, reported: &ReportedSlice) -> EndpointSlice {
        let marks = |pairs: &[(&str, &str)]| {
            Some(pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect())
        };
        EndpointSlice {
            metadata: ObjectMeta {
                namespace: Some(self.namespace.to_owned()),
                name: Some(names::valid(format!("{}{provider}-{}", self.prefix, reported.name))),
                labels: marks(&[
                    (keys::SLICE_SERVICE_LABEL, self.service),
                    (keys::SLICE_MANAGER_LABEL, self.manager),
                ]),
                annotations: marks(&[(keys::PROVIDER_ANNOTATION, provider)]),
                ..ObjectMeta::default()
            },
            address_type: reported.address_type.clone(),
            ports: Some(reported.ports.clone()),
            endpoints: reported.endpoints.clone(),
        }
    }
}

//! The default filters.

use flotilla_api::cluster::Cluster;
use flotilla_api::policy::SpreadFieldValue;
use flotilla_api::{Metadata, keys};
use lifted::taints;

use crate::affinity::{mismatch, topology};
use crate::{Context, FilterPlugin, Rejection, name_of};

/// Accepts the clusters that match `clusterAffinity`, or the term of `clusterAffinities` in use.
#[derive(Debug, Clone, Copy)]
pub struct ClusterAffinity;

impl FilterPlugin for ClusterAffinity {
    fn name(&self) -> &'static str {
        "ClusterAffinity"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        const REMEDY: &str = "widen the policy's cluster affinity";
        if let Some(affinity) = &context.placement().cluster_affinity
            && let Some(cause) = mismatch(affinity, cluster)
        {
            return Err(Rejection::new(cause, REMEDY));
        }
        if let Some(term) = context.term()
            && context.tier(cluster).is_none()
        {
            let cause = format!("outside the affinity term {:?}", term.affinity_name);
            return Err(Rejection::new(cause, REMEDY));
        }
        Ok(())
    }
}

/// Rejects clusters that are leaving the fleet.
#[derive(Debug, Clone, Copy)]
pub struct ClusterDeletion;

impl FilterPlugin for ClusterDeletion {
    fn name(&self) -> &'static str {
        "ClusterDeletion"
    }

    fn filter(&self, _: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        if cluster.metadata.deletion_timestamp.is_some() {
            return Err(Rejection::new("leaving the fleet", "join another cluster"));
        }
        Ok(())
    }
}

/// Rejects clusters that the binding is being evicted from.
#[derive(Debug, Clone, Copy)]
pub struct ClusterEviction;

impl FilterPlugin for ClusterEviction {
    fn name(&self) -> &'static str {
        "ClusterEviction"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        let mut tasks = context.spec().graceful_eviction_tasks.iter();
        match tasks.find(|task| task.from_cluster == name_of(cluster)) {
            None => Ok(()),
            Some(task) if task.reason == keys::PREEMPTED_REASON => Err(Rejection::new(
                task.message.clone().unwrap_or_default(),
                "add capacity, allow another cluster, or raise this workload's priority",
            )),
            Some(_) => {
                Err(Rejection::new("evicting this workload", "allow another cluster to take over"))
            }
        }
    }
}

/// Keeps new work off clusters with a taint that it does not tolerate.
#[derive(Debug, Clone, Copy)]
pub struct TaintToleration;

impl FilterPlugin for TaintToleration {
    fn name(&self) -> &'static str {
        "TaintToleration"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        let tolerations = &context.placement().cluster_tolerations;
        match taints::first_blocking(&cluster.spec.taints, tolerations) {
            // Moving work off a tainted cluster is eviction's job.
            Some(taint) if !context.is_placed(cluster) => Err(Rejection::new(
                format!("tainted {}:{}", taint.key, taint.effect),
                "clear the taint or add it to clusterTolerations",
            )),
            _ => Ok(()),
        }
    }
}

/// Keeps new work off clusters that do not serve its kind.
#[derive(Debug, Clone, Copy)]
pub struct ApiEnablement;

impl FilterPlugin for ApiEnablement {
    fn name(&self) -> &'static str {
        "APIEnablement"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        let template = &context.spec().resource;
        // Discovery can be incomplete, which is no reason to take work away.
        if context.is_served_by(cluster) || context.is_placed(cluster) {
            return Ok(());
        }
        Err(Rejection::new(
            format!("not serving {} {}", template.api_version, template.kind),
            "install that API there",
        ))
    }
}

/// Rejects clusters that lack a field or label by which the binding is spread.
#[derive(Debug, Clone, Copy)]
pub struct SpreadConstraint;

impl FilterPlugin for SpreadConstraint {
    fn name(&self) -> &'static str {
        "SpreadConstraint"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        let constraints = context.placement().spread_constraints.iter();
        let mut labels = constraints.clone().filter_map(|one| one.spread_by_label.as_deref());
        if let Some(key) =
            labels.find(|key| !key.is_empty() && cluster.metadata.label(key).is_none())
        {
            let cause = format!("no label {key} to spread by");
            return Err(Rejection::new(cause, "set that label on the Cluster"));
        }
        for field in constraints.filter_map(|constraint| constraint.spread_by_field) {
            let cause = match field {
                SpreadFieldValue::Cluster => continue,
                SpreadFieldValue::Provider => "no spec.provider to spread by",
                SpreadFieldValue::Region => "no spec.region to spread by",
                SpreadFieldValue::Zone => "no spec.zones to spread by",
            };
            if topology(&cluster.spec, field).next().is_none() {
                return Err(Rejection::new(cause, "set that field on the Cluster"));
            }
        }
        Ok(())
    }
}

/// Keeps new work to the clusters that every other member of its affinity group is on.
#[derive(Debug, Clone, Copy)]
pub struct WorkloadAffinity;

impl FilterPlugin for WorkloadAffinity {
    fn name(&self) -> &'static str {
        "WorkloadAffinity"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        match context.peers(true) {
            Some((group, peers))
                if !context.is_placed(cluster)
                    && peers.iter().any(|peer| !peer.holdings.contains_key(name_of(cluster))) =>
            {
                let cause = format!("without the other workloads of {group}");
                Err(Rejection::new(cause, "allow a cluster that they are all on"))
            }
            _ => Ok(()),
        }
    }
}

/// Keeps new work off the clusters that another member of its anti-affinity group is on.
#[derive(Debug, Clone, Copy)]
pub struct WorkloadAntiAffinity;

impl FilterPlugin for WorkloadAntiAffinity {
    fn name(&self) -> &'static str {
        "WorkloadAntiAffinity"
    }

    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection> {
        match context.peers(false) {
            Some((group, peers))
                if !context.is_placed(cluster)
                    && peers.iter().any(|peer| peer.holdings.contains_key(name_of(cluster))) =>
            {
                let cause = format!("taken by another workload of {group}");
                Err(Rejection::new(cause, "allow more clusters, or fewer for each workload"))
            }
            _ => Ok(()),
        }
    }
}

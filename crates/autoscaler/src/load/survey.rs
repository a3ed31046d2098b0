//! What the clusters that hold a workload say of it.

use std::collections::HashMap;

use flotilla_api::work::ResourceBindingSpec;
use flotilla_scheduler::Strategy;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

/// The clusters that hold a workload's replicas, and their answers.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The count of the template that their shares were made from.
    pub(super) placed: i64,
    /// One for each cluster.
    pub holders: Vec<Holder>,
}

/// One cluster that holds replicas.
#[derive(Clone, Debug)]
pub struct Holder {
    /// Its name.
    pub cluster: String,
    /// Zero if its copy is on its way out: the others are to take over its load.
    pub(super) share: i64,
    /// What it says, or why it is silent.
    pub answer: Result<Answer, String>,
}

/// What one cluster says.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// The pods that its copy selects.
    pub pods: Vec<Pod>,
    /// For each of the autoscaler's metrics, its figures or why there are none.
    pub metrics: Vec<Result<Figures, String>>,
}

/// One cluster's figures for one metric. Amounts are in thousandths.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// By the pod's name, for a metric of pods.
    pub pods: HashMap<String, Sample>,
    /// For a metric of an object, or an external one.
    pub total: i64,
}

/// One pod's figure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// In thousandths.
    pub value: i64,
    /// When it was taken.
    pub time: Timestamp,
    /// How long before that it covers.
    pub window: SignedDuration,
}

impl Survey {
    /// The clusters that a binding gives replicas to or is leaving, none of which has answered yet.
    /// `None` if it has placed no replica.
    pub fn of(binding: &ResourceBindingSpec) -> Option<Self> {
        let holder = |cluster: &String, share: i32| Holder {
            cluster: cluster.clone(),
            share: share.into(),
            answer: Err("it was not asked".to_owned()),
        };
        let staying = binding.clusters.iter().filter(|target| target.replicas > 0);
        let mut holders: Vec<Holder> = staying.map(|it| holder(&it.name, it.replicas)).collect();
        let shares = holders.iter().map(|holder| holder.share);
        let placed = match Strategy::of_binding(binding) {
            Strategy::Duplicated => shares.max(),
            _ => shares.reduce(|sum, share| sum + share),
        }?;
        for task in &binding.graceful_eviction_tasks {
            if holders.iter().all(|holder| holder.cluster != task.from_cluster) {
                holders.push(holder(&task.from_cluster, 0));
            }
        }
        Some(Self { placed, holders })
    }
}

impl Holder {
    /// Its pods, and its figures for the metric at `index`.
    pub(super) fn reading(&self, index: usize) -> Result<(&[Pod], &Figures), &str> {
        let answer = self.answer.as_ref().map_err(String::as_str)?;
        let figures = answer.metrics.get(index).ok_or("it was not asked")?;
        Ok((&answer.pods, figures.as_ref().map_err(String::as_str)?))
    }
}

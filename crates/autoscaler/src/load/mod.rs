//! Scaling by load: Kubernetes' horizontal autoscaling, over the pods of several clusters.
//!
//! A controller makes one [`Pass`] each period. It tells the pass what it finds, carries out any
//! [`Rescale`], and writes the status that the pass ends with.

mod behavior;
mod metric;
mod pods;
mod proposal;
mod status;
mod survey;
#[cfg(test)]
mod tests;

use flotilla_api::autoscaling::FederatedHPA;
use jiff::Timestamp;
use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscalerStatus, MetricStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};

use self::{
    behavior::Behavior,
    proposal::Situation,
    status::{ABLE, ACTIVE, LIMITED},
};
pub use self::{
    behavior::History,
    metric::{InvalidMetric, Metric, Source, milli},
    status::{Finding, Obstacle},
    survey::{Answer, Figures, Holder, Sample, Survey},
};

const DISABLED: &str = "ScalingDisabled";

/// One look at one autoscaler.
pub struct Pass<'a> {
    autoscaler: &'a FederatedHPA,
    status: HorizontalPodAutoscalerStatus,
    /// At most one of each type.
    findings: Vec<Finding>,
    now: Timestamp,
}

/// A change to the target's replica count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rescale {
    /// The present count.
    pub from: i32,
    /// The new one.
    pub to: i32,
    /// Why, as a clause.
    pub cause: String,
}

/// What is left to write after a pass.
#[derive(Clone, Debug)]
pub struct Conclusion {
    /// The new status, unless the stored one will do.
    pub status: Option<HorizontalPodAutoscalerStatus>,
    /// The faults that the stored status does not show.
    pub warnings: Vec<Finding>,
}

/// The highest count that any metric calls for.
struct Demand {
    replicas: i32,
    metric: String,
    /// Some cluster's load is unknown.
    is_partial: bool,
}

impl<'a> Pass<'a> {
    /// Begins from the stored status.
    pub fn new(autoscaler: &'a FederatedHPA, now: Timestamp) -> Self {
        let mut status = autoscaler.status.clone().unwrap_or_default();
        status.observed_generation = autoscaler.metadata.generation;
        Self { autoscaler, status, findings: Vec::new(), now }
    }

    /// The target cannot be scaled.
    pub fn obstruct(&mut self, obstacle: Obstacle, message: String) {
        self.find(ABLE, false, obstacle.reason(), message);
    }

    /// Another autoscaler has the same target, and the two would fight.
    pub fn contest(&mut self, current: i32, rival: &str) {
        self.observe(current);
        let message = format!("The {rival} has the same target. Delete one of the two.");
        self.find(ACTIVE, false, "AmbiguousSelector", message);
    }

    /// The target is at zero, where somebody has put it on purpose.
    pub fn pause(&mut self) {
        self.observe(0);
        self.find(ACTIVE, false, DISABLED, "Scaling rests while the target has no replicas.");
    }

    /// Brings a count that is out of bounds within them, which takes no metrics.
    pub fn enforce_bounds(&mut self, current: i32) -> Option<Rescale> {
        self.observe(current);
        let to = self.bounded(current);
        let bound = if to > current { "below minReplicas" } else { "above maxReplicas" };
        (to != current).then(|| Rescale { from: current, to, cause: format!("it was {bound}") })
    }

    /// Decides by the metrics, for a count that is within bounds.
    pub fn weigh(
        &mut self,
        current: i32,
        survey: &Survey,
        history: &mut History,
    ) -> Option<Rescale> {
        self.observe(current);
        let (behavior, now) = (Behavior::new(self.autoscaler.spec.behavior.as_ref()), self.now);
        let Some(demand) = self.demand(Situation { survey, behavior: &behavior, current, now })
        else {
            // The window for scaling down counts only time in which the load was known.
            history.note_wish(current, now);
            return None;
        };
        let is_held = demand.is_partial && self.bounded(demand.replicas) < current;
        let wanted = if demand.is_partial { demand.replicas.max(current) } else { demand.replicas };
        let stable = self.bounded(history.stabilize(&behavior, current, wanted, now));
        let to = history.pace(&behavior, current, stable, now);
        history.note_wish(wanted, now);

        let is_steadied = stable != self.bounded(wanted);
        let (reason, message) = match is_steadied {
            false => ("ReadyForNewScale", "No stabilisation window holds a change back."),
            true if wanted > current => ("ScaleUpStabilized", "Fewer replicas were lately enough."),
            true => ("ScaleDownStabilized", "More replicas were lately needed."),
        };
        self.find(ABLE, true, reason, message);
        let limit = match () {
            () if is_held => {
                Some(("SilentCluster", "No replica is removed while a cluster's load is unknown."))
            }
            () if survey.placed < current.into() && wanted >= current => Some((
                "NotAllPlaced",
                "Not every replica can be placed; `flotilla explain` on the target says why.",
            )),
            () if to < stable => Some(("ScaleUpLimit", "The policies for scaling up slow it.")),
            () if to > stable => Some(("ScaleDownLimit", "The policies for scaling down slow it.")),
            () if is_steadied => None,
            () if wanted > to => Some(("TooManyReplicas", "The load calls for over maxReplicas.")),
            () if wanted < to => Some(("TooFewReplicas", "The load calls for under minReplicas.")),
            () => None,
        };
        let (reason, message) = limit.unwrap_or(("DesiredWithinRange", "No limit is in the way."));
        self.find(LIMITED, limit.is_some(), reason, message);

        let cause = if to > current {
            format!("{} is above its target", demand.metric)
        } else {
            "every metric is below its target".to_owned()
        };
        (to != current).then_some(Rescale { from: current, to, cause })
    }

    /// The change has been made.
    pub fn confirm(&mut self, rescale: &Rescale, history: &mut History) {
        history.note_change(rescale.from, rescale.to, self.now);
        self.status.desired_replicas = rescale.to;
        self.find(ABLE, true, "SucceededRescale", format!("The count is now {}.", rescale.to));
    }

    /// The change was refused, or its outcome is unknown.
    pub fn fail(&mut self, rescale: &Rescale, cause: &str) {
        let message = format!("The target cannot be scaled to {}: {cause}", rescale.to);
        self.find(ABLE, false, "FailedUpdateScale", message);
    }

    /// Ends the pass.
    pub fn conclude(self, history: Option<&History>) -> Conclusion {
        let Self { autoscaler, mut status, mut findings, now } = self;
        let stored = autoscaler.status.clone().unwrap_or_default();
        // From the history, so that a status write which was lost does not lose the time.
        if let Some(changed) = history.and_then(History::last_change) {
            status.last_scale_time = Timestamp::from_second(changed.as_second()).ok().map(Time);
        }
        for finding in &findings {
            finding.record(&mut status, now);
        }
        findings.retain(|finding| finding.is_fault() && !finding.is_in(&stored));
        let metrics = autoscaler.spec.metrics.as_deref().unwrap_or_default();
        let is_news = status::is_news(metrics, &stored, &status);
        Conclusion { status: is_news.then_some(status), warnings: findings }
    }

    /// `None` if the metrics that can be read give no ground for a decision.
    fn demand(&mut self, situation: Situation<'_>) -> Option<Demand> {
        let (mut highest, mut failure) = (None::<(i32, Source<'_>)>, None);
        let (mut figures, mut silences) = (Vec::new(), Vec::new());
        let autoscaler = self.autoscaler;
        for (index, spec) in autoscaler.spec.metrics.iter().flatten().enumerate() {
            let proposed = Metric::new(spec)
                .map_err(|fault| ("InvalidMetricSourceType", format!("Invalid metric: {fault}.")))
                .and_then(|metric| match situation.propose(metric, index) {
                    Ok(proposal) => Ok((metric, proposal)),
                    Err(why) => {
                        let source = metric.source;
                        Err((source.failure(), format!("Cannot scale by {source}: {why}.")))
                    }
                });
            match proposed {
                Ok((metric, proposal)) => {
                    if highest.is_none_or(|(replicas, _)| proposal.replicas > replicas) {
                        highest = Some((proposal.replicas, metric.source));
                    }
                    figures.push(metric.status(proposal.figure));
                    silences.extend(proposal.silences);
                }
                Err(fault) => {
                    failure.get_or_insert(fault);
                    // kubectl pairs figures with metrics by position.
                    figures.push(MetricStatus::default());
                }
            }
        }
        self.status.current_metrics = highest.is_some().then_some(figures);

        // A metric that cannot be read might be the one that needs the replicas.
        let highest = highest.filter(|(count, _)| failure.is_none() || *count > situation.current);
        let Some((replicas, source)) = highest else {
            let none = || ("InvalidMetricSourceType", "There is no metric.".to_owned());
            let (reason, message) = failure.unwrap_or_else(none);
            self.find(ACTIVE, false, reason, message);
            return None;
        };
        silences.extend(failure.map(|(_, why)| why.trim_end_matches('.').to_owned()));
        silences.sort();
        silences.dedup();
        let message = if silences.is_empty() {
            "Every cluster reports its load.".to_owned()
        } else {
            format!("Only scaling up, since some load is unknown ({}).", silences.join("; "))
        };
        self.find(ACTIVE, true, "ValidMetricFound", message);
        Some(Demand { replicas, metric: source.to_string(), is_partial: !silences.is_empty() })
    }

    fn observe(&mut self, current: i32) {
        self.status.current_replicas = Some(current);
        self.status.desired_replicas = current;
        self.find(ABLE, true, "SucceededGetScale", "The target's count can be read.");
    }

    fn bounded(&self, replicas: i32) -> i32 {
        let spec = &self.autoscaler.spec;
        replicas.max(spec.min_replicas.unwrap_or(1)).min(spec.max_replicas)
    }

    fn find(
        &mut self,
        type_: &'static str,
        holds: bool,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        let finding = Finding { type_, holds, reason, message: message.into() };
        match self.findings.iter_mut().find(|earlier| earlier.type_ == type_) {
            Some(earlier) => *earlier = finding,
            None => self.findings.push(finding),
        }
    }
}

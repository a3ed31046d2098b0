//! The replica count that one metric calls for.
//!
//! The arithmetic is on integers, so a load that is exactly on a boundary gives the same count
//! everywhere.

use std::cmp::Ordering;

use flotilla_api::Metadata;
use jiff::Timestamp;
use k8s_openapi::api::{autoscaling::v2::MetricValueStatus, core::v1::Pod};
use lifted::quantity::Quantity;

use super::{
    Figures, Metric, Source, Survey,
    behavior::Behavior,
    metric::Goal,
    pods::{self, Standing},
};

/// What one metric calls for.
pub(super) struct Proposal {
    pub(super) replicas: i32,
    pub(super) figure: MetricValueStatus,
    /// `CLUSTER: why` for each cluster whose load is unknown.
    pub(super) silences: Vec<String>,
}

/// Why a metric calls for nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unmeasurable {
    #[error("no cluster reports it ({})", .0.join("; "))]
    Silence(Vec<String>),
    #[error("no ready pod has a figure yet")]
    NoFigures,
    #[error("no pod is ready to bear it")]
    NoReadyPod,
    #[error("not every container that it covers requests {0}; set a request or use averageValue")]
    NoRequest(String),
}

/// A load over the target for it, as a fraction.
#[derive(Clone, Copy)]
struct Ratio {
    load: i128,
    target: i128,
}

/// A pod in an average.
#[derive(Clone, Copy)]
struct Counted {
    standing: Standing,
    /// Zero unless the goal is a utilisation.
    request: i128,
}

/// The workload as it is.
#[derive(Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) survey: &'a Survey,
    pub(super) behavior: &'a Behavior,
    pub(super) current: i32,
    pub(super) now: Timestamp,
}

/// The clusters that have answered for one metric.
#[derive(Default)]
struct Heard<'a> {
    readings: Vec<(&'a str, &'a [Pod], &'a Figures)>,
    share: i128,
    silences: Vec<String>,
}

impl Situation<'_> {
    /// `index` is the metric's place among the autoscaler's.
    pub(super) fn propose(
        &self,
        metric: Metric<'_>,
        index: usize,
    ) -> Result<Proposal, Unmeasurable> {
        let mut heard = Heard::default();
        for holder in &self.survey.holders {
            match holder.reading(index) {
                Ok((pods, figures)) => {
                    heard.readings.push((&holder.cluster, pods, figures));
                    heard.share += i128::from(holder.share);
                }
                Err(cause) => heard.silences.push(format!("{}: {cause}", holder.cluster)),
            }
        }
        if heard.share == 0 {
            return Err(Unmeasurable::Silence(heard.silences));
        }
        match metric.source {
            Source::Resource { .. } | Source::Pods(_) => self.by_pods(metric, heard),
            Source::Object(..) | Source::External(_) => self.by_total(metric, heard),
        }
    }

    fn by_pods(&self, metric: Metric<'_>, mut heard: Heard<'_>) -> Result<Proposal, Unmeasurable> {
        let mut all = Vec::new();
        for (cluster, pods, figures) in &heard.readings {
            let counted = self.count(metric, pods, figures)?;
            let is_running = counted.iter().any(|pod| pod.standing == Standing::Unmeasured);
            if is_running && figures.pods.is_empty() {
                heard.silences.push(format!("{cluster}: none of its pods has a figure"));
            }
            all.extend(counted);
        }
        let loads = |assume: &dyn Fn(&Counted) -> Option<i128>| -> Vec<(i128, i128)> {
            let load = |pod: &Counted| match pod.standing {
                Standing::Measured(value) => Some(value.into()),
                _ => assume(pod),
            };
            all.iter().filter_map(|pod| Some((load(pod)?, pod.request))).collect()
        };
        let measured = loads(&|_| None);
        let seen = average(metric.goal, &measured).ok_or(Unmeasurable::NoFigures)?;

        // The other pods are given whichever load argues against the change.
        let cautious = loads(&|pod| match (seen.direction(), pod.standing, metric.goal) {
            (Ordering::Greater, ..) => Some(0),
            (Ordering::Less, Standing::Unmeasured, Goal::Utilization(percent)) => {
                Some(pod.request * i128::from(percent.max(100)) / 100)
            }
            (Ordering::Less, Standing::Unmeasured, Goal::Average(target)) => Some(target.into()),
            _ => None,
        });
        let replicas = (average(metric.goal, &cautious))
            .filter(|ratio| ratio.direction() == seen.direction())
            .map_or(self.current, |ratio| self.replicas(ratio, length(&cautious), heard.share));

        let mean = measured.iter().map(|(load, _)| load).sum::<i128>() / length(&measured);
        let figure = MetricValueStatus {
            average_utilization: matches!(metric.goal, Goal::Utilization(_))
                .then(|| narrow(seen.load)),
            average_value: Some(quantity(mean).into()),
            value: None,
        };
        Ok(Proposal { replicas, figure, silences: heard.silences })
    }

    fn count(
        &self,
        metric: Metric<'_>,
        pods: &[Pod],
        figures: &Figures,
    ) -> Result<Vec<Counted>, Unmeasurable> {
        let count = |pod: &Pod| {
            let sample = figures.pods.get(pod.metadata.name());
            let standing = pods::standing(pod, sample, metric.source, self.now)?;
            let request = match (metric.source, metric.goal) {
                (Source::Resource { name, container }, Goal::Utilization(_)) => {
                    (pods::request(pod, name, container).filter(|request| *request > 0))
                        .ok_or_else(|| Unmeasurable::NoRequest(name.to_owned()))
                }
                _ => Ok(0),
            };
            Some(request.map(|request| Counted { standing, request: request.into() }))
        };
        pods.iter().filter_map(count).collect()
    }

    fn by_total(&self, metric: Metric<'_>, heard: Heard<'_>) -> Result<Proposal, Unmeasurable> {
        let totals = heard.readings.iter().map(|(.., figures)| i128::from(figures.total));
        // Each cluster has an object of its own, but all see the one thing outside them.
        let (load, serving_it) = if let Source::External(_) = metric.source {
            let shares = self.survey.holders.iter().map(|holder| i128::from(holder.share));
            (totals.max().unwrap_or_default(), shares.sum())
        } else {
            (totals.sum(), heard.share)
        };
        let mut figure = MetricValueStatus::default();
        let replicas = match metric.goal {
            Goal::Average(each) => {
                figure.average_value = Some(quantity(divide_up(load, serving_it)).into());
                let ratio = Ratio { load, target: i128::from(each) * serving_it };
                self.replicas(ratio, serving_it, serving_it)
            }
            Goal::Total(target) | Goal::Utilization(target) => {
                figure.value = Some(quantity(load).into());
                let pods = heard.readings.iter().flat_map(|(_, pods, _)| *pods);
                let serving: Vec<&Pod> = pods.filter(|pod| pods::is_serving(pod)).collect();
                if serving.is_empty() {
                    return Err(Unmeasurable::NoReadyPod);
                }
                self.replicas(Ratio { load, target: target.into() }, length(&serving), heard.share)
            }
        };
        Ok(Proposal { replicas, figure, silences: heard.silences })
    }

    /// The template's count, given that `pods` bear this ratio on clusters that have `share` replicas
    /// between them. Those clusters stand for the rest.
    fn replicas(&self, ratio: Ratio, pods: i128, share: i128) -> i32 {
        let needed = ratio.load.saturating_mul(pods).saturating_mul(self.survey.placed.into());
        let replicas = narrow(divide_up(needed, ratio.target.saturating_mul(share)));
        match ratio.direction() {
            Ordering::Greater if ratio.exceeds(self.behavior.up.tolerance) => {
                replicas.max(self.current)
            }
            Ordering::Less if ratio.exceeds(self.behavior.down.tolerance) => {
                // Never zero, or an idle workload would waver in and out of `TooFewReplicas`.
                replicas.min(self.current).max(1)
            }
            _ => self.current,
        }
    }
}

impl Ratio {
    fn direction(self) -> Ordering {
        self.load.cmp(&self.target)
    }

    /// Whether it is further from 1 than this many thousandths.
    fn exceeds(self, tolerance: i64) -> bool {
        (self.load - self.target).abs().saturating_mul(1000)
            > self.target.saturating_mul(tolerance.into())
    }
}

/// The ratio of pods with these loads and requests. As in Kubernetes, a utilisation is a whole percentage.
fn average(goal: Goal, pods: &[(i128, i128)]) -> Option<Ratio> {
    let load: i128 = pods.iter().map(|(load, _)| load).sum();
    let (load, divisor, target) = match goal {
        Goal::Utilization(percent) => {
            (load * 100, pods.iter().map(|(_, request)| request).sum(), percent)
        }
        Goal::Average(target) | Goal::Total(target) => (load, length(pods), target),
    };
    Some(Ratio { load: load.checked_div(divisor)?, target: target.into() })
}

/// `divisor` is above zero.
fn divide_up(dividend: i128, divisor: i128) -> i128 {
    dividend.div_euclid(divisor) + i128::from(dividend.rem_euclid(divisor) > 0)
}

fn length<T>(items: &[T]) -> i128 {
    items.len().try_into().unwrap_or(i128::MAX)
}

fn narrow(count: i128) -> i32 {
    count.try_into().unwrap_or(if count < 0 { i32::MIN } else { i32::MAX })
}

fn quantity(milli: i128) -> Quantity {
    Quantity::from_milli(milli.try_into().unwrap_or(if milli < 0 { i64::MIN } else { i64::MAX }))
}

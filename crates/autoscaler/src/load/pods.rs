//! Which pods count towards a metric, and what they asked for.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Pod, PodCondition, ResourceRequirements};

use super::{Sample, Source, milli};

/// A pod's use of CPU may be that of starting up for this long.
const WARM_UP: SignedDuration = SignedDuration::from_mins(5);
/// A pod whose readiness last changed this soon after its start has never been ready.
const FIRST_PROBE: SignedDuration = SignedDuration::from_secs(30);

/// How a pod that has not ended counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    /// At this figure.
    Measured(i64),
    /// It is not serving yet, so its figure says nothing of the load.
    Starting,
    /// It has no figure.
    Unmeasured,
}

/// `None` for a pod that has failed or is being deleted.
pub(super) fn standing(
    pod: &Pod,
    sample: Option<&Sample>,
    source: Source<'_>,
    now: Timestamp,
) -> Option<Standing> {
    if pod.metadata.deletion_timestamp.is_some() || phase(pod) == "Failed" {
        return None;
    }
    let is_cpu = matches!(source, Source::Resource { name: "cpu", .. });
    Some(match sample {
        _ if phase(pod) == "Pending" => Standing::Starting,
        None => Standing::Unmeasured,
        Some(sample) if is_cpu && !is_warm(pod, sample, now) => Standing::Starting,
        Some(sample) => Standing::Measured(sample.value),
    })
}

pub(super) fn is_serving(pod: &Pod) -> bool {
    phase(pod) == "Running" && readiness(pod).is_some_and(|ready| ready.status == "True")
}

/// What the pod, or one container of it, requests in thousandths. `None` if any part requests nothing.
pub(super) fn request(pod: &Pod, resource: &str, container: Option<&str>) -> Option<i64> {
    let spec = pod.spec.as_ref()?;
    let requested = |resources: &Option<ResourceRequirements>| {
        milli(resources.as_ref()?.requests.as_ref()?.get(resource)?)
    };
    let sidecars = spec.init_containers.iter().flatten().filter(|it| lifted::pods::is_sidecar(it));
    let mut lasting = spec.containers.iter().chain(sidecars);
    match container {
        Some(name) => requested(&lasting.find(|it| it.name == name)?.resources),
        None => requested(&spec.resources).or_else(|| {
            let add =
                |sum: i64, it: &Container| Some(sum.saturating_add(requested(&it.resources)?));
            lasting.try_fold(0, add)
        }),
    }
}

fn is_warm(pod: &Pod, sample: &Sample, now: Timestamp) -> bool {
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    let Some((started, ready)) = started.zip(readiness(pod)) else {
        return false;
    };
    let changed = ready.last_transition_time.as_ref().unwrap_or(started).0;
    if now.duration_since(started.0) < WARM_UP {
        ready.status != "False" && sample.time.duration_since(changed) >= sample.window
    } else {
        ready.status != "False" || changed.duration_since(started.0) >= FIRST_PROBE
    }
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

fn readiness(pod: &Pod) -> Option<&PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == "Ready")
}

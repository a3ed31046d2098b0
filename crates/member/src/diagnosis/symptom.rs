//! What one pod's status says is wrong with it.

use flotilla_api::{Metadata, capacity::WorkloadId, cause::CauseKind};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, KeyToPath, Pod, PodSpec, PodStatus,
};

use super::schedule;

/// A kubelet forgets a container's crashes once it has run for this long.
const LONG_RUN: SignedDuration = SignedDuration::from_mins(10);
/// Kubernetes gives every pod such a volume, for its ServiceAccount.
const ACCOUNT_VOLUME_PREFIX: &str = "kube-api-access-";
/// How the kubelet and our node agent say that a ConfigMap, a Secret or a key is missing.
const WORDS_FOR_MISSING: [&str; 4] = ["not found", "find key", "does not exist", "has no key"];

/// A pod that may be in trouble.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Patient {
    /// The UID of its controller.
    pub(crate) controller: Option<String>,
    /// The CronJob whose run it may be.
    pub(crate) schedule: Option<WorkloadId>,
    /// The revision of its StatefulSet.
    pub(super) revision: Option<String>,
    pub(crate) symptom: Symptom,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Symptom {
    /// The pod's status says all.
    Evident(CauseKind, String),
    /// It has no node, which may be the fault of one of its claims.
    Unscheduled { verdict: Option<String>, claims: Vec<String> },
    /// It has yet to start, and cannot without these. Of a volume's, a kubelet tells only in Events.
    Unconfigured(Vec<Source>),
}

/// A ConfigMap or Secret that a pod requires, and the keys that it requires of it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) kind: SourceKind,
    pub(crate) name: String,
    pub(crate) keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub(crate) enum SourceKind {
    ConfigMap,
    Secret,
}

impl Patient {
    /// `None` for a pod that is well, or on its way out.
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
        let symptom = match status.phase.as_deref() {
            _ if pod.metadata.is_deleting() => return None,
            Some("Succeeded") => return None,
            Some("Failed") => failure(spec, status),
            _ if spec.node_name.is_none() => unscheduled(pod.metadata.name(), spec, status)?,
            _ => of_containers(spec, status)?,
        };
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let controller = owners.find(|owner| owner.controller == Some(true));
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        Some(Self {
            controller: controller.map(|owner| owner.uid.clone()),
            schedule: controller.and_then(|owner| schedule::maker_of(owner, namespace)),
            revision: pod.metadata.label("controller-revision-hash").map(str::to_owned),
            symptom,
        })
    }
}

fn statuses(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().flatten().chain(&spec.containers)
}

fn failure(spec: &PodSpec, status: &PodStatus) -> Symptom {
    let evident = |kind, detail: &str| Symptom::Evident(kind, detail.to_owned());
    match status.reason.as_deref() {
        Some("DeadlineExceeded") => {
            evident(CauseKind::DeadlineExceeded, "the pod ran past its activeDeadlineSeconds")
        }
        Some(reason) => {
            evident(CauseKind::PodFailed, &format!("the node ended the pod ({reason})"))
        }
        None => statuses(status)
            .find_map(|it| {
                let end = it.state.as_ref()?.terminated.as_ref().filter(|it| it.exit_code != 0)?;
                Some(ending(spec, &it.name, end, CauseKind::PodFailed))
            })
            .unwrap_or_else(|| evident(CauseKind::PodFailed, "the pod has failed")),
    }
}

fn unscheduled(name: &str, spec: &PodSpec, status: &PodStatus) -> Option<Symptom> {
    let mut conditions = status.conditions.iter().flatten();
    let refusal = conditions
        .find(|it| it.type_ == "PodScheduled" && it.reason.as_deref() == Some("Unschedulable"));
    // The rest says what the scheduler tried next, at length.
    let verdict = refusal.map(|it| {
        let whole = it.message.as_deref().unwrap_or("no node fits");
        let ends = [" no new claims to deallocate", " preemption:"].map(|it| whole.find(it));
        let gist = ends.into_iter().flatten().min().and_then(|end| whole.get(..end));
        gist.unwrap_or(whole).trim_end_matches(['.', ',']).to_owned()
    });
    let claims: Vec<String> = (spec.volumes.iter().flatten())
        .filter_map(|volume| match &volume.persistent_volume_claim {
            Some(claim) => Some(claim.claim_name.clone()),
            None => volume.ephemeral.as_ref().map(|_| format!("{name}-{}", volume.name)),
        })
        .collect();
    (verdict.is_some() || !claims.is_empty()).then_some(Symptom::Unscheduled { verdict, claims })
}

fn of_containers(spec: &PodSpec, status: &PodStatus) -> Option<Symptom> {
    statuses(status).find_map(|container| of_container(spec, container)).or_else(|| {
        let has_begun = statuses(status).any(|it| it.container_id.is_some());
        let sources = if has_begun { Vec::new() } else { volume_sources(spec) };
        (!sources.is_empty()).then_some(Symptom::Unconfigured(sources))
    })
}

/// The states that a kubelet alternates between give one symptom, so that nothing is written for them.
fn of_container(spec: &PodSpec, status: &ContainerStatus) -> Option<Symptom> {
    let (name, state) = (&status.name, status.state.as_ref()?);
    let last = status.last_state.as_ref().and_then(|it| it.terminated.as_ref());
    let container = || containers(spec).find(|it| it.name == *name);
    let Some(waiting) = &state.waiting else {
        // A kubelet may show a container as terminated for much of its back-off.
        let end = state.terminated.as_ref().filter(|end| end.exit_code != 0)?;
        let since_last = end.finished_at.as_ref()?.0.duration_since(last?.finished_at.as_ref()?.0);
        return (since_last < LONG_RUN).then(|| ending(spec, name, end, CauseKind::CrashLoop));
    };
    let message = waiting.message.as_deref().unwrap_or_default();
    let unpulled = |reason: &str| {
        let image = container().and_then(|it| it.image.as_ref()).unwrap_or(&status.image);
        let detail = format!("the image {image} cannot be pulled ({reason})");
        Symptom::Evident(CauseKind::ImagePull, detail)
    };
    Some(match waiting.reason.as_deref()? {
        "ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable" => unpulled("ErrImagePull"),
        reason @ ("ErrImageNeverPull" | "InvalidImageName" | "SignatureValidationFailed") => {
            unpulled(reason)
        }
        "CrashLoopBackOff" => ending(spec, name, last?, CauseKind::CrashLoop),
        "CreateContainerConfigError" if message.contains("runAsNonRoot") => {
            unstarted(name, "it must not run as root, and its image does or may")
        }
        "CreateContainerConfigError" if WORDS_FOR_MISSING.iter().any(|it| message.contains(it)) => {
            Symptom::Unconfigured(environment_sources(container()?))
        }
        "RunContainerError" => unstarted(name, RUNTIME_REFUSES),
        reason @ ("CreateContainerConfigError" | "CreateContainerError" | "ImageInspectError") => {
            unstarted(name, reason)
        }
        _ => return None,
    })
}

const RUNTIME_REFUSES: &str = "the runtime cannot run its command";

fn unstarted(container: &str, why: &str) -> Symptom {
    let detail = format!("the container {container} cannot be started: {why}");
    Symptom::Evident(CauseKind::StartFailed, detail)
}

/// `kind` is that of an end that has no special reason.
fn ending(spec: &PodSpec, name: &str, end: &ContainerStateTerminated, kind: CauseKind) -> Symptom {
    match end.reason.as_deref() {
        Some("OOMKilled") => {
            let resources = containers(spec).find(|it| it.name == name).map(|it| &it.resources);
            let limit = resources.and_then(|it| it.as_ref()?.limits.as_ref()?.get("memory"));
            let limit = limit.map_or("no limit".to_owned(), |it| format!("a limit of {}", it.0));
            let detail =
                format!("the container {name} ran out of memory, with {limit} (OOMKilled)");
            Symptom::Evident(CauseKind::OutOfMemory, detail)
        }
        Some("StartError" | "ContainerCannotRun") => unstarted(name, RUNTIME_REFUSES),
        _ => {
            let verb = if kind == CauseKind::CrashLoop { "keeps exiting" } else { "exited" };
            Symptom::Evident(
                kind,
                format!("the container {name} {verb} with code {}", end.exit_code),
            )
        }
    }
}

fn required(
    kind: SourceKind,
    name: &str,
    optional: Option<bool>,
    keys: Vec<String>,
) -> Option<Source> {
    (optional != Some(true)).then(|| Source { kind, name: name.to_owned(), keys })
}

fn volume_sources(spec: &PodSpec) -> Vec<Source> {
    use SourceKind::{ConfigMap, Secret};
    let mounted = |kind, name: &str, optional, items: &Option<Vec<KeyToPath>>| {
        required(kind, name, optional, items.iter().flatten().map(|it| it.key.clone()).collect())
    };
    let mut sources = Vec::new();
    let volumes = spec.volumes.iter().flatten();
    for volume in volumes.filter(|it| !it.name.starts_with(ACCOUNT_VOLUME_PREFIX)) {
        let (map, secret) = (volume.config_map.as_ref(), volume.secret.as_ref());
        sources.extend(map.and_then(|it| mounted(ConfigMap, &it.name, it.optional, &it.items)));
        sources.extend(
            secret.and_then(|it| mounted(Secret, it.secret_name.as_ref()?, it.optional, &it.items)),
        );
        for part in volume.projected.iter().flat_map(|it| it.sources.iter().flatten()) {
            let (map, secret) = (part.config_map.as_ref(), part.secret.as_ref());
            sources.extend(map.and_then(|it| mounted(ConfigMap, &it.name, it.optional, &it.items)));
            sources.extend(secret.and_then(|it| mounted(Secret, &it.name, it.optional, &it.items)));
        }
    }
    sources
}

fn environment_sources(container: &Container) -> Vec<Source> {
    use SourceKind::{ConfigMap, Secret};
    let mut sources = Vec::new();
    for whole in container.env_from.iter().flatten() {
        let (map, secret) = (whole.config_map_ref.as_ref(), whole.secret_ref.as_ref());
        sources.extend(map.and_then(|it| required(ConfigMap, &it.name, it.optional, Vec::new())));
        sources.extend(secret.and_then(|it| required(Secret, &it.name, it.optional, Vec::new())));
    }
    for one in container.env.iter().flatten().filter_map(|it| it.value_from.as_ref()) {
        let keyed =
            |kind, name, optional, key: &String| required(kind, name, optional, vec![key.clone()]);
        let (map, secret) = (one.config_map_key_ref.as_ref(), one.secret_key_ref.as_ref());
        sources.extend(map.and_then(|it| keyed(ConfigMap, &it.name, it.optional, &it.key)));
        sources.extend(secret.and_then(|it| keyed(Secret, &it.name, it.optional, &it.key)));
    }
    sources
}

//! Watches the runtime by polling, since containerd 1.6 sends no events.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use flotilla_runtime::ObjectKey;

use super::{CallError, Cri, CriRuntime, api, labels, logs};

const INTERVAL: Duration = Duration::from_secs(1);
/// Log sizes are checked once in so many polls.
const POLLS_A_ROTATION: u32 = 10;
/// A runtime that restarts within this time does not cost the Node its readiness.
const PATIENCE: Duration = Duration::from_secs(10);

/// Each sandbox and container as its pod, ID and state.
type Census = BTreeSet<(ObjectKey, String, i32)>;

pub(super) async fn run(runtime: &CriRuntime) {
    let cri = &runtime.site.cri;
    let (mut known, mut last_answer) = (Census::new(), Instant::now());
    for poll in (0..POLLS_A_ROTATION).cycle() {
        let ours = || labels::of_node(&runtime.site.name);
        match tokio::try_join!(cri.conditions(), cri.sandboxes(ours()), cri.containers(ours())) {
            Ok((conditions, sandboxes, containers)) => {
                last_answer = Instant::now();
                *runtime.fault.lock() = fault(&conditions);
                let found = census(&sandboxes, &containers);
                for (pod, ..) in found.symmetric_difference(&known) {
                    runtime.wakeups.add(pod.clone());
                }
                known = found;
                if poll == 0 {
                    rotate_logs(cri, &containers).await;
                }
            }
            Err(error) if last_answer.elapsed() > PATIENCE => {
                *runtime.fault.lock() = Some(format!("the container runtime is down: {error}"));
            }
            Err(error) => tracing::debug!("cannot poll the runtime: {error}"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn fault(conditions: &[api::RuntimeCondition]) -> Option<String> {
    let required = |kind: &str| matches!(kind, "RuntimeReady" | "NetworkReady");
    let failed = conditions.iter().find(|condition| required(&condition.kind) && !condition.status);
    failed.map(|condition| format!("{} is false: {}", condition.kind, condition.message))
}

fn census(sandboxes: &[api::PodSandbox], containers: &[api::Container]) -> Census {
    let sandboxes = sandboxes.iter().map(|one| (&one.labels, &one.id, one.state));
    let containers = containers.iter().map(|one| (&one.labels, &one.id, one.state));
    (sandboxes.chain(containers))
        .filter_map(|(labels, id, state)| Some((labels::pod_key(labels)?, id.clone(), state)))
        .collect()
}

async fn rotate_logs(cri: &Cri, containers: &[api::Container]) {
    for container in containers.iter().filter(|one| one.state() == api::ContainerState::Running) {
        if let Err(error) = rotate_log(cri, &container.id).await {
            tracing::warn!(container = container.id, "cannot rotate the log: {error}");
        }
    }
}

async fn rotate_log(cri: &Cri, id: &str) -> Result<(), CallError> {
    let Some(status) = cri.container_status(id).await? else {
        return Ok(());
    };
    let log = Path::new(&status.log_path);
    if logs::set_aside_if_full(log) {
        cri.reopen_log(id).await.inspect_err(|_| logs::put_back(log))?;
    }
    Ok(())
}

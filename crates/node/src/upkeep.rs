//! What hosts need between pods' passes: wake-ups, health, eviction and the removal of orphans.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use flotilla_runtime::{ObjectKey, Priority, with_causes};
use futures::future::join_all;
use tokio::time::sleep;

use crate::agent::{Agent, Queues};
use crate::host::{Health, Machine};
use crate::{Host, HostError, pod};

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);
/// How long an evicted pod has to give its memory back before another goes too.
const EVICTION_PATIENCE: Duration = Duration::from_secs(30);

/// Presumes that the agent's stores are synced.
pub(crate) async fn run(agent: &Agent, queues: &Queues) {
    join_all(agent.hosts.values().map(|host| async move {
        let changes = async {
            loop {
                queues.pods.add_all(host.runtime.changes().await, Priority::Edit);
            }
        };
        let Some(machine) = &host.machine else {
            return changes.await;
        };
        let health = watch_health(agent, queues, host, machine);
        tokio::join!(changes, watch_hardware(agent, queues, host), health, sweep(agent, host));
    }))
    .await;
}

async fn watch_hardware(agent: &Agent, queues: &Queues, host: &Host) {
    loop {
        host.container_manager.changes().await;
        queues.nodes.add(host.name.clone(), Priority::Edit);
        let pods = agent.pods.find(&pod::BY_NODE, &host.name);
        let concerned = pods.iter().filter(|pod| pod::may_depend_on_plugins(pod));
        queues.pods.add_all(concerned.map(|pod| ObjectKey::of(&pod.metadata)), Priority::Edit);
    }
}

async fn watch_health(agent: &Agent, queues: &Queues, host: &Host, machine: &Machine) {
    let mut last_shortage: Option<Instant> = None;
    let mut victim: Option<(String, Instant)> = None;
    loop {
        let (is_short, blindness) = match host.container_manager.is_short_of_memory() {
            Ok(is_short) => (is_short, None),
            Err(error) => (false, Some(with_causes(&error))),
        };
        if is_short {
            last_shortage = Some(Instant::now());
        }
        let health = Health {
            fault: host.runtime.fault().or(blindness),
            has_memory_pressure: is_short
                || last_shortage.is_some_and(|last| last.elapsed() < machine.pressure_period),
        };
        if std::mem::replace(&mut *host.health.lock(), health.clone()) != health {
            queues.nodes.add(host.name.clone(), Priority::Edit);
        }

        let was_leaving = victim.is_some();
        victim = victim.filter(|(uid, since)| {
            host.container_manager.memory_in_use(uid).is_some()
                && since.elapsed() < EVICTION_PATIENCE
        });
        // The shortage may have been measured just before the last victim went.
        if is_short
            && !was_leaving
            && let Some((key, uid)) = pod::evict_one(agent, host)
        {
            queues.pods.add(key, Priority::Edit);
            victim = Some((uid, Instant::now()));
        }
        sleep(HEALTH_INTERVAL).await;
    }
}

async fn sweep(agent: &Agent, host: &Host) {
    loop {
        match orphans(agent, host).await {
            Ok(orphans) => {
                for uid in orphans {
                    match remove(host, &uid).await {
                        Ok(()) if host.runtime.holds_claims(&uid) => {}
                        Ok(()) => tracing::info!(uid, "removed what was left of a deleted pod"),
                        Err(error) => tracing::warn!(uid, "{}", with_causes(&error)),
                    }
                }
            }
            Err(error) => tracing::warn!("{}", with_causes(&error)),
        }
        sleep(SWEEP_INTERVAL).await;
    }
}

/// The UIDs of pods that were deleted while no agent ran.
async fn orphans(agent: &Agent, host: &Host) -> Result<BTreeSet<String>, HostError> {
    // The machine is read first: a pod is in the store before anything of it is there.
    let mut found = BTreeSet::from_iter(host.runtime.residents().await?);
    found.extend(host.container_manager.residents()?);
    for pod in agent.pods.list(None) {
        found.remove(pod::uid(&pod));
    }
    for pod in agent.pods.undecodable() {
        found.remove(pod["metadata"]["uid"].as_str().unwrap_or_default());
    }
    found.retain(|uid| !agent.workers.has_resident(uid));
    Ok(found)
}

async fn remove(host: &Host, uid: &str) -> Result<(), HostError> {
    host.runtime.remove_pod(uid).await?;
    host.container_manager.release_pod(uid).await
}

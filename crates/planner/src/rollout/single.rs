//! The rollout of one template.

use std::sync::Arc;

use flotilla_api::{
    Metadata,
    rollout::{Phase, Revision, RolloutPolicy, StagedRollout, StagedRolloutSpec},
    work::ObjectReference,
};
use flotilla_interpreter::Interpreter;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    Clock, Present, Step, capture, gate, keeps_failure_back,
    running::Running,
    selection::{policy_for, policy_of, release_of, selects},
    staged::{self, Staged},
    step,
};
use crate::{
    Binding, Error, Placed, Policy, Scheduling, Snapshot, Stored, Template,
    binding::has_own_clusters, dependencies::is_required_on, missing_overrides,
};

/// Takes a placed template's rollout one write further. `policy` is its propagation policy.
pub fn advance(
    interpreter: &Interpreter,
    placed: &Placed,
    snapshot: Snapshot<'_>,
    policy: Option<&Policy>,
    clock: Clock<'_>,
) -> Result<Step, Error> {
    let (binding, template, stored) = (&placed.binding, snapshot.template, snapshot.stored);
    let namespace = template.key.namespace.as_deref();
    let own = namespace.and_then(|it| stored.rollout(it, binding.metadata.name()));
    let is_apart = release_of(binding).is_none()
        && template.remnant.is_none()
        && !is_staged_by_users(binding, stored);
    let observe = |rollout: &StagedRollout| {
        if policy.is_some_and(|policy| !missing_overrides(policy, stored).is_empty()) {
            return Ok(None);
        }
        let latest = rollout.status.as_ref().and_then(|it| stored.revision(rollout, it.revision));
        let entry =
            capture::entry(interpreter, binding, (template, stored), latest.as_deref(), clock.now)?;
        Ok::<_, Error>(entry.map(|entry| Revision::from_iter([entry])))
    };
    let (rollout, rules) = match own {
        Some(rollout) if is_apart && staged::is_about(&rollout, binding) => {
            match rules_of(&rollout, binding, template, stored) {
                Some(rules) => (Some(rollout), rules),
                None if keeps_failure_back(&rollout, observe(&rollout)?.as_ref(), stored) => {
                    return Ok(Step::Stay(None));
                }
                None => return Ok(end(rollout)),
            }
        }
        Some(rollout) => return Ok(end(rollout)),
        None => match policy_for(template, stored).filter(|it| is_apart && !it.spec.is_release()) {
            Some(rules) if !staged::is_ending(template, stored) => (None, rules),
            _ => return Ok(Step::Stay(None)),
        },
    };
    // With no policy the copies are frozen. The rollout waits, so that the next policy skips no stage.
    let is_released = placed.scheduling == Scheduling::Released;
    // An edit that a quota refuses must not become a revision, which would outlive the refusal.
    if (is_released && binding.spec.required_by.is_empty())
        || placed.scheduling.withholding_quota().is_some()
    {
        return Ok(Step::Stay(None));
    }
    let Some(rollout) = rollout else {
        return Ok(Step::Create(Box::new(fresh(binding, template))));
    };

    let mut status = rollout.status.clone().unwrap_or_default();
    let mut present = observe(&rollout)?.map(|revision| Present {
        revision,
        is_running: false,
        unselected: Vec::new(),
    });
    if present.is_some() {
        status.template_generation = template.metadata.generation;
    } else if rollout.status.is_none() {
        return Ok(Step::Stay(None));
    }
    if status.history.is_empty()
        && present.is_some()
        && let Some(stored_binding) = snapshot.binding
        && let Some(running) = (Running { interpreter, clusters: snapshot.clusters, stored })
            .entry([stored_binding, binding], template, clock.now)?
    {
        status.template_generation = running.template.generation;
        present = Some(Present {
            revision: Revision::from_iter([running]),
            is_running: true,
            unselected: Vec::new(),
        });
    }
    // A quota may keep it at zero.
    status.idle = capture::replicas(interpreter, template)?
        .is_some_and(|it| it == 0 || gate::has_no_share(binding));
    let part = gate::Part { template, binding, is_idle: status.idle };
    Ok(step((rollout, status), (&rules, stored), present, clock, |number, target| {
        let judge =
            gate::Judge { clusters: snapshot.clusters, stored, rules: &rules.spec, number, target };
        let mut sites = judge.sites(&part, "the copy");
        sites.retain(|site| !is_released || is_required_on(binding, &site.name));
        Some(sites)
    }))
}

fn end(rollout: Arc<StagedRollout>) -> Step {
    if rollout.metadata.is_deleting() { Step::Stay(None) } else { Step::Delete(rollout) }
}

/// Whoever edits a template can change its labels, so a policy keeps it until such an edit has passed
/// every stage.
fn rules_of(
    rollout: &StagedRollout,
    binding: &Binding,
    template: &Template,
    stored: &dyn Stored,
) -> Option<Arc<RolloutPolicy>> {
    let selected_before = |policy: &RolloutPolicy| {
        Staged::of(binding, stored).iter().flat_map(Staged::in_use).any(|entry| {
            Template::new(entry.template.object.to_value(), template.api_versions.clone())
                .is_ok_and(|earlier| selects(policy, &earlier))
        })
    };
    let is_unfinished = rollout.status.as_ref().is_some_and(|it| it.phase != Phase::Complete);
    let last =
        policy_of(rollout, stored).filter(|it| !selects(it, template) && selected_before(it));
    last.or_else(|| {
        policy_for(template, stored).filter(|it| is_unfinished || !it.spec.is_release())
    })
}

/// Whether the template only follows workloads that are staged themselves. A rollout of its own
/// would ask for every approval twice.
fn is_staged_by_users(binding: &Binding, stored: &dyn Stored) -> bool {
    let users = binding.spec.required_by.iter();
    let mut users = users.filter_map(|user| stored.binding(user.namespace.as_deref(), &user.name));
    !has_own_clusters(binding) && users.all(|user| Staged::of(&user, stored).is_some())
}

fn fresh(binding: &Binding, template: &Template) -> StagedRollout {
    StagedRollout {
        metadata: ObjectMeta {
            name: binding.metadata.name.clone(),
            namespace: binding.metadata.namespace.clone(),
            owner_references: Some(vec![template.owner_reference()]),
            ..ObjectMeta::default()
        },
        spec: StagedRolloutSpec {
            template: ObjectReference { resource_version: None, ..binding.spec.resource.clone() },
            ..StagedRolloutSpec::default()
        },
        status: None,
    }
}

//! The clusters on which a template is needed, and by whom.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata, keys,
    policy::ConflictResolution,
    work::{BindingSnapshot, ResourceHealth, TargetCluster, Work},
};

use super::{can_follow, dependencies_of, refers_to};
use crate::{
    Binding, Snapshot, Stored, Template, TemplateKey, binding::annotate, binding_id, binding_of,
    claimant, cluster_of, is_member, missing_overrides, policy_name, rollout::Staged,
};

/// One user's need for the template.
#[derive(Default)]
struct Need {
    binding_id: String,
    clusters: Vec<TargetCluster>,
    overwrites: bool,
    preserves: bool,
}

/// By the namespace and name of the user's binding.
type Needs = BTreeMap<(Option<String>, String), Need>;

/// Every cluster that should have a copy: the binding's own, and then its users'.
pub fn destinations(binding: &Binding) -> Vec<&str> {
    let required = binding.spec.required_by.iter().flat_map(|user| &user.clusters);
    let mut names: Vec<&str> = Vec::new();
    for target in binding.spec.clusters.iter().chain(required) {
        if !names.contains(&target.name.as_str()) {
            names.push(&target.name);
        }
    }
    names
}

pub(crate) fn is_required_on(binding: &Binding, cluster: &str) -> bool {
    let mut required = binding.spec.required_by.iter().flat_map(|user| &user.clusters);
    required.any(|target| target.name == cluster)
}

/// Brings `requiredBy` up to date. A binding with no rules of its own takes its users': any one of
/// them can ask to overwrite, or to preserve. One whose policy has gone adds theirs to its last.
pub(crate) fn attach(binding: &mut Binding, snapshot: Snapshot<'_>) {
    let mut needs = present_needs(snapshot.template, snapshot.stored);
    add_lingering_needs(&mut needs, binding, snapshot);
    needs.retain(|_, need| {
        need.clusters.retain(|target| is_member(snapshot.clusters, &target.name));
        need.clusters.sort_by(|a, b| a.name.cmp(&b.name));
        !need.clusters.is_empty()
    });

    let had_rules = binding.spec.placement.is_some();
    if (!had_rules || claimant(&binding.metadata).is_none()) && !needs.is_empty() {
        let preservers = preservers(binding, &needs, snapshot.stored);
        let overwrites =
            needs.values().any(|need| need.overwrites) || (had_rules && overwrites(binding));
        let spec = &mut binding.spec;
        spec.conflict_resolution = Some(if overwrites {
            ConflictResolution::Overwrite
        } else {
            ConflictResolution::Abort
        });
        let was_preserved = had_rules && spec.preserve_resources_on_deletion == Some(true);
        spec.preserve_resources_on_deletion = Some(preservers.is_some() || was_preserved);
        annotate(binding, keys::PRESERVED_FOR_ANNOTATION, preservers);
    }
    let spec = &mut binding.spec;
    let mut labels = binding.metadata.labels.take().unwrap_or_default();
    labels.retain(|key, _| !key.starts_with(keys::DEPENDED_BY_LABEL_PREFIX));
    spec.required_by.clear();
    for ((namespace, name), need) in needs {
        labels.insert(keys::depended_by_label(namespace.as_deref(), &name), need.binding_id);
        spec.required_by.push(BindingSnapshot { namespace, name, clusters: need.clusters });
    }
    binding.metadata.labels = (!labels.is_empty()).then_some(labels);
}

/// The users whose copies will outlive them, or have. Such a copy still needs the dependency.
fn preservers(binding: &Binding, needs: &Needs, stored: &dyn Stored) -> Option<String> {
    const DEPARTED: &str = "*";
    let has_departed = |user: &str| {
        let Some((namespace, name)) = user.split_once('/') else {
            return user == DEPARTED;
        };
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        stored.binding(namespace, name).is_none_or(|user| user.metadata.is_deleting())
    };
    let earlier = binding.metadata.annotation(keys::PRESERVED_FOR_ANNOTATION).unwrap_or_default();
    let mut users = Vec::from_iter(earlier.split(',').any(has_departed).then(|| DEPARTED.into()));
    for ((namespace, name), _) in needs.iter().filter(|(_, need)| need.preserves) {
        users.push(format!("{}/{name}", namespace.as_deref().unwrap_or_default()));
    }
    (!users.is_empty()).then(|| users.join(","))
}

/// The `dependentOverrides` that the policies of the users on `cluster` are waiting for. They may be
/// meant for the dependency too.
pub(crate) fn awaited_overrides(
    binding: &Binding,
    cluster: &str,
    stored: &dyn Stored,
) -> Vec<String> {
    let mut names: Vec<String> = (binding.spec.required_by.iter())
        .filter(|user| user.clusters.iter().any(|target| target.name == cluster))
        .filter_map(|user| stored.binding(user.namespace.as_deref(), &user.name))
        .filter_map(|user| {
            let (namespace, name) = policy_name(&user.metadata)?;
            stored.policy(namespace, name)
        })
        .flat_map(|policy| {
            missing_overrides(&policy, stored).into_iter().map(str::to_owned).collect::<Vec<_>>()
        })
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// Whether a user's binding asks for the template on this cluster.
pub fn is_needed_on(template: &Template, cluster: &str, stored: &dyn Stored) -> bool {
    let needs = present_needs(template, stored);
    needs.values().flat_map(|need| &need.clusters).any(|target| target.name == cluster)
}

/// Whether `user` asks for the template on this cluster, and the template's `binding` says so already.
/// That user's Work there then has no bearing on the template's plan.
pub fn has_standing_need(
    (template, binding): (&Template, &Binding),
    user: &Binding,
    cluster: &str,
    stored: &dyn Stored,
) -> bool {
    let is_here = |targets: &[TargetCluster]| targets.iter().any(|target| target.name == cluster);
    let is_recorded = binding.spec.required_by.iter().any(|it| {
        it.name == user.metadata.name()
            && it.namespace == user.metadata.namespace
            && is_here(&it.clusters)
    });
    is_recorded && present_need(user, template, stored).is_some_and(|it| is_here(&it.clusters))
}

fn present_needs(template: &Template, stored: &dyn Stored) -> Needs {
    let each = stored.possible_users(&template.key).into_iter().filter_map(|user| {
        let need = present_need(&user, template, stored)?;
        Some(((user.metadata.namespace.clone(), user.metadata.name().to_owned()), need))
    });
    each.collect()
}

fn present_need(user: &Binding, template: &Template, stored: &dyn Stored) -> Option<Need> {
    let is_user = !user.metadata.is_deleting()
        && TemplateKey::of(&user.spec.resource) != template.key
        && dependencies_of(&user.metadata).iter().any(|one| refers_to(one, template));
    if !is_user {
        return None;
    }
    let mut clusters = user.spec.clusters.clone();
    if let Some(staged) = Staged::of(user, stored) {
        clusters.retain(|target| staged.may_need(&target.name, template));
    } else if template.is_remnant() {
        clusters.clear();
    }
    Some(Need {
        binding_id: binding_id(user).to_owned(),
        clusters,
        overwrites: overwrites(user),
        preserves: user.spec.preserve_resources_on_deletion == Some(true),
    })
}

/// A user's binding changes or goes before its copies do, so its Works have the last word.
fn add_lingering_needs(needs: &mut Needs, binding: &Binding, snapshot: Snapshot<'_>) {
    if !can_follow(snapshot.template) {
        return;
    }
    let rebuilt =
        snapshot.binding.is_none().then(|| possible_record(needs, binding, snapshot.stored));
    for user in rebuilt.as_ref().unwrap_or(&binding.spec.required_by) {
        let key = (user.namespace.clone(), user.name.clone());
        let asked = needs.get(&key).map_or(&[][..], |need| &need.clusters);
        if user.clusters.iter().all(|target| asked.iter().any(|it| it.name == target.name)) {
            continue;
        }
        for work in snapshot.stored.works_named_for(user.namespace.as_deref(), &user.name) {
            let is_here = |target: &TargetCluster| target.name == cluster_of(&work);
            let is_known = needs.get(&key).is_some_and(|need| need.clusters.iter().any(is_here));
            if let Some(target) = user.clusters.iter().find(|target| is_here(target))
                && !is_known
                && may_use(&work, snapshot.template)
            {
                let need = needs.entry(key.clone()).or_insert_with(|| Need {
                    binding_id: binding_of(&work).unwrap_or_default().to_owned(),
                    overwrites: overwrites(binding),
                    ..Need::default()
                });
                need.preserves |= work.spec.preserve_resources_on_deletion == Some(true);
                need.clusters.push(target.clone());
            }
        }
    }
}

/// For a new binding: each of its users, on each cluster where a deleted predecessor has left a Work.
fn possible_record(needs: &Needs, binding: &Binding, stored: &dyn Stored) -> Vec<BindingSnapshot> {
    let target = |work: Arc<Work>| TargetCluster {
        name: cluster_of(&work).to_owned(),
        ..TargetCluster::default()
    };
    let clusters: Vec<_> = stored.works_of(binding_id(binding)).into_iter().map(target).collect();
    let users = needs.keys().filter(|_| !clusters.is_empty()).cloned();
    users
        .map(|(namespace, name)| BindingSnapshot { namespace, name, clusters: clusters.clone() })
        .collect()
}

/// Until a Work is applied and rolled out, its cluster runs an earlier manifest.
fn may_use(work: &Work, template: &Template) -> bool {
    work.metadata.is_deleting()
        || !work.is_applied()
        || work.copy().is_some_and(|copy| match copy.health {
            Some(ResourceHealth::Unknown) => !crate::moves::is_mute(work),
            health => health == Some(ResourceHealth::Unhealthy),
        })
        || dependencies_of(&work.metadata).iter().any(|one| refers_to(one, template))
}

fn overwrites(binding: &Binding) -> bool {
    binding.spec.conflict_resolution == Some(ConflictResolution::Overwrite)
}

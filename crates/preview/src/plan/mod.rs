//! What a change would do to the fleet.
//!
//! The hub is simulated twice, with the change and without. A template is affected if the two end
//! differently, so what the hub would have done anyway is not blamed on the change.

mod adoption;
mod autoscalers;
mod compare;
mod edit;
mod model;
#[cfg(test)]
pub(crate) mod tests;

use std::{collections::BTreeSet, sync::Arc};

use flotilla_api::work::{RemovalCause, Work};
use flotilla_planner::{Stored, TemplateKey, claimant, exemption, rollout::release_of};
use flotilla_propagation::indexes::WAITING_BINDINGS;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Client;
use lifted::selectors::Selector;
use serde_json::json;

pub use self::model::{
    Action, Brake, Change, ClusterChange, Fate, ObjectChange, Plan, Removal, Stage, Staging,
    WorkloadChange,
};
pub(crate) use self::{
    adoption::adoption,
    edit::{cluster_key, retaint},
};
use self::{autoscalers::Autoscaler, compare::State};
use crate::{
    DefaultNamespace, Error, Input, Merging, Name, Seal, Snapshot, Viewpoint,
    apply::{self, Applied, Wanted, deletions},
    read::{Query, Refusal},
    rules::Rules,
    secrets::is_sensitive,
    simulation::{Outcome, Simulation},
    unclaimed, unclaimed_notice,
    world::{World, kind_of, rollout_key},
};

/// A change to ask about.
pub struct Proposal {
    /// What would be given to `kubectl apply`, in order.
    pub inputs: Vec<Input>,
    /// The namespace of those that name none.
    pub namespace: DefaultNamespace,
    /// The clusters that would be gone from the fleet.
    pub lost_clusters: Vec<String>,
    /// How the inputs would be merged into what is there.
    pub merging: Merging,
    /// What would be deleted.
    pub deletion: Deletion,
}

/// Which objects a change deletes.
#[derive(Clone, Debug, Default)]
pub enum Deletion {
    /// None.
    #[default]
    Nothing,
    /// The inputs themselves, as by `kubectl delete`.
    Inputs,
    /// Those with these labels that are not among the inputs.
    Missing(Selector),
}

impl Proposal {
    /// Takes out its inputs.
    fn identify(&mut self, world: &mut World) -> Result<Vec<Wanted>, Error> {
        apply::identify(world, std::mem::take(&mut self.inputs), &self.namespace, &self.merging)
    }

    /// What it deletes. If that is its inputs, they are no longer `wanted`.
    async fn deletions(
        &self,
        world: &mut World,
        hub: Option<&Client>,
        wanted: &mut Vec<Wanted>,
    ) -> Result<Vec<Applied>, Error> {
        match &self.deletion {
            Deletion::Nothing => Ok(Vec::new()),
            Deletion::Inputs => deletions::named(world, hub, &std::mem::take(wanted)).await,
            Deletion::Missing(selector) => {
                let namespace = match &self.namespace {
                    DefaultNamespace::Required(name) => Some(name.clone()),
                    DefaultNamespace::Usual(_) => {
                        world.viewpoint.as_ref().map(|it| it.namespace.clone())
                    }
                };
                deletions::pruned(world, hub, (selector, namespace.as_deref()), wanted).await
            }
        }
    }

    /// That of the namespace of its first object.
    fn viewpoint(&self) -> Viewpoint {
        let first = self.inputs.first().and_then(|it| it.object["metadata"]["namespace"].as_str());
        Viewpoint::of(match &self.namespace {
            DefaultNamespace::Required(name) => name,
            DefaultNamespace::Usual(name) => {
                first.filter(|it| lifted::names::dns_label(it).is_ok()).unwrap_or(name)
            }
        })
    }
}

/// Plans against the hub that `client` reaches. Its only writes are dry runs.
pub async fn plan(client: &Client, mut proposal: Proposal) -> Result<Plan, Error> {
    let (mut world, catalog) = match World::of_hub(client).await {
        Err(error) if error.is_forbidden() => {
            World::seen_from(client, Some(proposal.viewpoint())).await?
        }
        read => read?,
    };
    let mut wanted = proposal.identify(&mut world)?;
    if let Some(Viewpoint { namespace, .. }) = &world.viewpoint {
        if let Some(stranger) =
            wanted.iter().find(|it| it.key.namespace.as_ref() != Some(namespace))
        {
            return Err(stranger.fault(format_args!(
            "it is not in {namespace}, and without the right to read the whole hub you can plan only one namespace at a time"
        )));
        }
        let note = format!(
            "This covers the namespace {namespace} alone. Room that others have only just been promised counts as free, and their removals towards the brake are not known."
        );
        world.notes.insert(note);
    }
    let deleted = proposal.deletions(&mut world, Some(client), &mut wanted).await?;
    let mut applied = apply::dry_run(client, &catalog, &wanted).await?;
    applied.extend(deleted);
    let lost = &unique(proposal.lost_clusters);
    let trial = Trial { applied: &applied, lost, now: Timestamp::now(), hub: Some(client) };

    // Only a pass tells which kinds a workload depends on.
    let edited = edit::edited(&world, &applied, trial.lost, "", trial.now)?;
    edited.hub.show_all();
    let mut unread = edited.unread_kinds();
    loop {
        for query in &unread {
            // The input may be what defines the kind.
            world.add_whole(query.api_version.as_deref().unwrap_or_default(), &query.kind.kind, []);
        }
        unread.retain(|it| {
            catalog.find(it.api_version.as_deref().unwrap_or_default(), &it.kind.kind).is_some()
        });
        for Refusal { kind, error } in world.read(client, unread).await? {
            if world.viewpoint.is_none() {
                return Err(error);
            }
            world.notes.insert(format!(
                "You may not read the kind {kind}, so its objects are not in the plan."
            ));
        }
        let mut plan;
        (plan, unread) = trial.run(&world).await?;
        if unread.is_empty() {
            let sent = plan.workloads.iter().filter(|it| it.policy.after.is_some());
            let namespaces = sent.filter_map(|it| it.object.namespace.as_deref()).collect();
            let within = world.viewpoint.as_ref().map(|it| &*it.namespace);
            let mut left = unclaimed(client, &catalog, &namespaces, within).await;
            let named: BTreeSet<_> = plan
                .workloads
                .iter()
                .map(|it| &it.object)
                .chain(
                    plan.objects.iter().filter(|it| it.action != Action::Keep).map(|it| &it.object),
                )
                .collect();
            left.retain(|key| {
                world.binding_for(key).is_none() && !named.contains(&Name::from(key))
            });
            plan.notes.extend(unclaimed_notice(&left));
            return Ok(plan);
        }
    }
}

/// Plans against a snapshot, as of the time when it was taken. Only with the `seal` that it was
/// taken with can a secret value be found unchanged.
pub async fn plan_offline(
    snapshot: Snapshot,
    seal: Option<Seal>,
    mut proposal: Proposal,
) -> Result<Plan, Error> {
    if seal.as_ref().is_some_and(|seal| !snapshot.has_seal(seal)) {
        return Err(Error::OtherKey);
    }
    let (now, mut world) = (snapshot.taken_at, snapshot.into_world());
    let mut wanted = proposal.identify(&mut world)?;
    let deleted = proposal.deletions(&mut world, None, &mut wanted).await?;
    if seal.is_none()
        && wanted.iter().any(|it| is_sensitive(&it.object) && world.object(&it.key).is_some())
    {
        let note = "Every secret value in the input counts as changed. To compare them, give `snapshot` and `plan` the same --key-file.";
        world.notes.insert(note.to_owned());
    }
    let mut applied = apply::predict(&world, &seal.map_or_else(Seal::random, Ok)?, &wanted)?;
    applied.extend(deleted);
    let trial = Trial { applied: &applied, lost: &unique(proposal.lost_clusters), now, hub: None };
    let (mut plan, unread) = trial.run(&world).await?;
    let defined: Vec<_> = wanted.iter().flat_map(|it| apply::defined_by(&it.object)).collect();
    let is_defined_here =
        |query: &&Query| defined.iter().any(|it| it.resource.kind == query.kind.kind);
    for query in unread.iter().filter(|query| !is_defined_here(query)) {
        plan.notes.push(format!(
            "The snapshot lacks the kind {}, so its objects are not in the plan.",
            query.kind
        ));
    }
    plan.notes.push(format!("This is the fleet as of {now:.0}, without the API server's validation and defaults for new fields."));
    Ok(plan)
}

fn unique(names: Vec<String>) -> Vec<String> {
    BTreeSet::from_iter(names).into_iter().collect()
}

struct Trial<'a> {
    applied: &'a [Applied],
    lost: &'a [String],
    now: Timestamp,
    /// `None` for a plan from a snapshot.
    hub: Option<&'a Client>,
}

impl Trial<'_> {
    /// The plan, and the kinds that it turned out to need but `world` lacks.
    async fn run(&self, world: &World) -> Result<(Plan, Vec<Query>), Error> {
        let (with, rules) = self.simulate(world, "").await?;
        let (old_rules, concerned) = (Rules::new(world, self.hub)?, with.outcomes.keys().cloned());
        let without = Simulation::run(world.clone(), &old_rules, concerned, self.now).await;
        let mut plan = self.between(world, [&without, &with], &rules);
        for key in self.ties(world, &with).await? {
            let name = Name::from(key);
            plan.workloads.iter_mut().for_each(|it| it.has_tie |= it.object == name);
        }
        Ok((plan, with.world.unread_kinds()))
    }

    async fn simulate(
        &self,
        world: &World,
        uid_ending: &str,
    ) -> Result<(Simulation, Arc<Rules>), Error> {
        let edited = edit::edited(world, self.applied, self.lost, uid_ending, self.now)?;
        let (rules, first) =
            (Rules::new(&edited, self.hub)?, edit::reinterpreted(&edited, self.applied));
        Ok((Simulation::run(edited, &rules, first, self.now).await, rules))
    }

    /// The new templates that their real UID may place otherwise. The scheduler breaks ties by whether a
    /// hash of the UID is odd, and one more odd byte turns that round.
    async fn ties(&self, world: &World, with: &Simulation) -> Result<Vec<&TemplateKey>, Error> {
        let shares = |world: &World, key| {
            let binding = world.binding_for(key)?;
            binding.spec.replicas.map(|_| binding.spec.clusters.clone())
        };
        let new = self.applied.iter().filter(|it| it.before.is_none()).map(|it| &it.key);
        let mut new: Vec<_> = new.filter(|key| shares(&with.world, key).is_some()).collect();
        if !new.is_empty() {
            let (twin, _) = self.simulate(world, "1").await?;
            new.retain(|key| shares(&with.world, key) != shares(&twin.world, key));
        }
        Ok(new)
    }

    /// How two simulations of `world` differ. `rules` are those of the second.
    fn between(&self, world: &World, [without, with]: [&Simulation; 2], rules: &Rules) -> Plan {
        let autoscalers = Autoscaler::all(&with.world);
        let objects = self.applied.iter().map(|it| object_change(it, &with.world, &autoscalers));
        let mut plan = Plan { objects: objects.collect(), ..Plan::default() };
        let mut braked = Vec::new();
        let mut unplanned = Vec::new();
        for (key, outcome) in &with.outcomes {
            if let Some((mut change, removals)) = self.compare(key, world, [without, with]) {
                braked.extend(&outcome.braked);
                let own = autoscalers.iter().filter(|it| it.target == *key);
                change.notes.extend(own.map(|it| it.note(&with.world)));
                plan.workloads.push(change);
                plan.removals.extend(removals);
            } else if let Some(error) = &outcome.error {
                unplanned.push(format!("{key}: {error}"));
            }
        }
        plan.workloads.sort_by(|a, b| a.object.cmp(&b.object));
        plan.removals.sort_by(|a, b| (&a.cluster, &a.object).cmp(&(&b.cluster, &b.object)));
        let (brake, braked) = (rules.planner.brake, flotilla_planner::brake::count(braked));
        plan.brake = brake
            .limit
            .filter(|_| brake.holds(braked))
            .map(|limit| Brake { objects: braked, limit });
        plan.has_changes =
            !plan.workloads.is_empty() || plan.objects.iter().any(|it| it.action != Action::Keep);

        plan.notes.extend(with.world.notes.iter().cloned().chain(rules.notes()));
        if let Some(first) = unplanned.first() {
            plan.notes.push(format!(
                "What becomes of {} of the objects concerned cannot be told. The first is {first}",
                unplanned.len()
            ));
        }
        let mut copies = plan.workloads.iter().flat_map(|it| &it.clusters);
        if with.world.bindings.has(&WAITING_BINDINGS, "")
            && copies.any(|it| it.replicas.after != it.replicas.before)
        {
            plan.notes.push("Some workloads are waiting for room. Once the clusters report this change, those may take what it frees or preempt what it adds.".to_owned());
        }
        if !self.lost.is_empty() {
            plan.notes.push("A lost cluster counts as gone from the fleet. In an outage, workloads move only once a NoExecute taint evicts them.".to_owned());
        }
        plan
    }

    /// What becomes of a template and which copies it loses, if the change affects it.
    fn compare(
        &self,
        key: &TemplateKey,
        world: &World,
        [without, with]: [&Simulation; 2],
    ) -> Option<(WorkloadChange, Vec<Removal>)> {
        let blank = Outcome::default();
        let [anyway, outcome] = [without, with].map(|it| it.outcomes.get(key).unwrap_or(&blank));
        let is_edited = || self.applied.iter().any(|it| it.key == *key && it.is_change());
        let rollout = with
            .world
            .binding_for(key)
            .or_else(|| world.binding_for(key))
            .map(|it| rollout_key(&it));
        let [staged_anyway, staging] = [without, with].map(|it| it.stagings.get(rollout.as_ref()?));
        // Of a release, only the objects that change are news.
        let is_staged_alone = staging != staged_anyway
            && with.world.binding_for(key).is_some_and(|it| release_of(&it).is_none());
        let has_news = (&outcome.problems, &outcome.error) != (&anyway.problems, &anyway.error)
            || is_staged_alone
            || ((outcome.error.is_some() || !outcome.problems.is_empty()) && is_edited());
        let is_lost_namespace = key.kind == kind_of::<Namespace>() && !outcome.has_written;
        let is_deleted = with.world.object(key).is_none();
        if !has_news
            && !is_deleted
            && (is_lost_namespace
                || !(outcome.has_written || anyway.has_written || !self.lost.is_empty()))
        {
            return None;
        }
        let (baseline, after) = (State::of(&without.world, key), State::of(&with.world, key));
        if !has_news && baseline == after {
            return None;
        }
        // A snapshot's digests differ between Works and the overrides that they came from.
        let is_secret = key.kind == kind_of::<Secret>();
        let states = [&with.world, world].into_iter().filter_map(|it| it.template(key));
        let mut overrides = states.flat_map(|it| with.world.possible_overrides(&it));
        let is_sealed = self.hub.is_none() && overrides.any(|it| is_sensitive(&json!(it)));
        let is_comparable = self.hub.is_some() || !(is_secret || is_sealed);
        let stored = (anyway.has_written && is_comparable)
            .then(|| State::of(world, key))
            .filter(|it| *it != baseline);
        let before = stored.as_ref().unwrap_or(&baseline);

        let clusters = compare::clusters(before, &after);
        let mut notes = [
            outcome.notices.clone(),
            compare::notes(before, &after),
            compare::empty_volumes(before, &after),
            compare::doubts(world, key, &clusters),
        ]
        .concat();
        notes.extend(stored.is_some().then(|| {
            "The hub has yet to finish an earlier change to it, which this includes.".to_owned()
        }));
        notes.extend((is_sealed && !is_secret).then(|| {
            "An override that may also reach Secrets shows digests in place of its data.".to_owned()
        }));
        let spec = with.world.binding_for(key).map(|it| it.spec.clone()).unwrap_or_default();
        let is_released = before.policy.is_some() && after.policy.is_none() && !after.is_nowhere();
        if is_released && spec.required_by.is_empty() {
            notes.push(
                "No policy claims it any more. Its copies stay, and get no edits.".to_owned(),
            );
        }
        let is_preserved = spec.preserve_resources_on_deletion == Some(true);
        let cause =
            if is_deleted { RemovalCause::TemplateDeleted } else { RemovalCause::PlacementChanged };
        let removals = compare::removals(before, &after, self.lost, is_preserved, cause);
        let claimant = if is_deleted { before.policy.clone() } else { after.policy };
        let stall = |error| format!("No plan can be made, so every copy stays as it is: {error}.");
        let change = WorkloadChange {
            object: key.into(),
            policy: Change { before: before.policy.clone(), after: claimant },
            clusters,
            has_tie: false,
            rollout: staging.cloned(),
            problems: outcome.error.iter().map(stall).chain(outcome.problems.clone()).collect(),
            notes,
        };
        Some((change, removals))
    }
}

fn object_change(applied: &Applied, after: &World, autoscalers: &[Autoscaler]) -> ObjectChange {
    let (key, mut warnings) = (&applied.key, applied.warnings.clone());
    let action = match &applied.before {
        _ if applied.is_deletion() => Action::Remove,
        None => Action::Create,
        Some(_) if applied.is_change() => Action::Update,
        Some(_) => Action::Keep,
    };
    let template =
        after.template(key).filter(|_| action != Action::Keep && !key.kind.is_acted_on());
    if template.is_some_and(|it| exemption(&it).is_none() && claimant(it.metadata()).is_none()) {
        let warning = match after.binding_for(key) {
            Some(binding) if !binding.spec.required_by.is_empty() => None,
            None if after.works_for(key).is_empty() => {
                Some("no policy claims it, so it stays on the hub")
            }
            _ => Some("no policy claims it any more, so its copies get no edits"),
        };
        warnings.extend(warning.map(str::to_owned));
    }
    let shares = |quota: &serde_json::Value| quota.pointer("/spec/staticAssignments").cloned();
    let scaling = autoscalers.iter().find(|it| it.is(key)).map(|it| it.effect(after));
    let unshown = match &*key.kind.kind {
        _ if action == Action::Keep => None,
        _ if scaling.is_some() => scaling.as_deref(),
        _ if key.kind == kind_of::<Work>() => Some("it is sent to its cluster as it is"),
        "FederatedResourceQuota"
            if applied.before.as_ref().and_then(shares) != shares(&applied.after) =>
        {
            Some("members' ResourceQuotas are written or deleted to match its assignments")
        }
        "MultiClusterService" | "ServiceExport" => Some("endpoints are sent to other clusters"),
        "ServiceImport" => Some("a Service is derived from it"),
        _ => None,
    };
    warnings.extend(unshown.map(|effect| format!("{effect}, which the plan does not show")));
    ObjectChange { object: key.into(), action, warnings, has_unshown_effect: unshown.is_some() }
}

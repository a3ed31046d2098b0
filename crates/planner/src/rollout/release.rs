//! The one rollout of all that a RolloutPolicy selects.
//!
//! Each template's own plan [notes](super::release_of) on its binding that it is part of the release. A
//! change is first [observed](Release::observe), and [taken in](Release::advance) once it has stopped changing.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::{
    Metadata,
    cluster::Cluster,
    conditions, keys, names,
    policy::ResourceSelector,
    rollout::{
        Entry, Phase, Revision, RolloutPolicy, StagedRollout, StagedRolloutSpec,
        StagedRolloutStatus,
    },
    work::ObjectReference,
};
use flotilla_interpreter::{Dependency, Interpreter, may_make_pods};
use jiff::Timestamp;
use k8s_openapi::{Resource, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{
    Clock, Present, Step, capture,
    gate::{Judge, Part, Site, has_no_share, lacks_policy},
    keeps_failure_back,
    running::Running,
    selection::{policy_for, release_name, selects},
    step,
};
use crate::{
    Binding, Error, GroupKind, Stored, Template, TemplateKey, claimant,
    dependencies::is_required_on, missing_overrides, policy_name, wildcard,
};

/// A release's templates with their bindings, by key.
type Parts = BTreeMap<String, (Template, Arc<Binding>)>;

/// One release, as the hub has it.
pub struct Release<'a> {
    reference: ObjectReference,
    /// Its policy or, once that is gone, another that selects its templates.
    pub policy: Option<Arc<RolloutPolicy>>,
    /// Its rollout, if that exists.
    pub rollout: Option<Arc<StagedRollout>>,
    latest: Option<Arc<Revision>>,
    /// `None` while the kind of one has yet to be read.
    parts: Option<Parts>,
    stored: &'a dyn Stored,
}

/// What a release's objects amount to, where that is not its latest revision.
pub struct Observation(Present);

impl Observation {
    /// Whether nothing has changed between the two.
    pub fn is_same(&self, later: &Self) -> bool {
        self.0.revision.is_same(&later.0.revision)
    }

    /// What they amount to.
    pub fn revision(&self) -> &Revision {
        &self.0.revision
    }
}

/// What stands for the release of a RolloutPolicy, where a template would.
pub fn reference(namespace: &str, policy: &str) -> ObjectReference {
    ObjectReference {
        api_version: RolloutPolicy::API_VERSION.to_owned(),
        kind: RolloutPolicy::KIND.to_owned(),
        namespace: Some(namespace.to_owned()),
        name: policy.to_owned(),
        ..ObjectReference::default()
    }
}

/// A digest of the versions of those among a kind's objects that a policy selects. It tells a client
/// whether the hub has seen its changes.
pub fn fingerprint(policy: &RolloutPolicy, kind: &GroupKind, objects: &[ObjectMeta]) -> String {
    let is_selected = |object: &&ObjectMeta| {
        !object.is_deleting()
            && policy.spec.resource_selectors.iter().any(|it| wildcard::may_match(it, kind, object))
    };
    let version = |it: &ObjectMeta| match it.generation {
        Some(generation) => format!("{} {generation} {:?}", it.uid(), it.labels),
        None => format!("{} {}", it.uid(), it.version()),
    };
    let mut versions: Vec<String> = objects.iter().filter(is_selected).map(version).collect();
    versions.sort_unstable();
    if versions.is_empty() { String::new() } else { names::hash(&versions.concat()) }
}

impl<'a> Release<'a> {
    /// That of the policy with this name, whose templates have these bindings.
    pub fn new(
        namespace: &str,
        name: &str,
        bindings: Vec<Arc<Binding>>,
        stored: &'a dyn Stored,
    ) -> Self {
        let rollout = stored.rollout(namespace, &release_name(name));
        let latest =
            rollout.as_ref().and_then(|it| stored.revision(it, it.status.as_ref()?.revision));
        let part = |binding: Arc<Binding>| {
            let template = find(&binding.spec.resource, stored)?.pop();
            Some(template.map(|it| (it.key.to_string(), (it, binding))))
        };
        let parts: Option<Vec<_>> = bindings.into_iter().map(part).collect();
        let parts: Option<BTreeMap<_, _>> =
            parts.map(|parts| parts.into_iter().flatten().collect());
        let heir =
            || parts.iter().flatten().find_map(|(_, (template, _))| policy_for(template, stored));
        Self {
            reference: reference(namespace, name),
            policy: stored.rollout_policy(namespace, name).or_else(heir),
            parts,
            rollout,
            latest,
            stored,
        }
    }

    /// `None` if nothing has changed, or if that cannot be told yet.
    pub fn observe(
        &self,
        interpreter: &Interpreter,
        clusters: &[&Cluster],
        now: Timestamp,
    ) -> Result<Option<Observation>, Error> {
        let (Some(parts), stored, latest) = (&self.parts, self.stored, self.latest.as_deref())
        else {
            return Ok(None);
        };
        let (mut entries, mut running, mut unselected) = (Vec::new(), Vec::new(), Vec::new());
        let fleet = Running { interpreter, clusters, stored };
        let is_at_rest = self.status().is_none_or(|it| it.phase == Phase::Complete);
        for (key, (template, binding)) in parts {
            if template.remnant.is_some() {
                continue;
            }
            if binding.metadata.annotation(keys::LEAVING_RELEASE_ANNOTATION).is_some() {
                unselected.push(key.clone());
                continue;
            }

            let entry = capture::entry(interpreter, binding, (template, stored), latest, now)?;
            let Some(entry) = entry.filter(|_| !self.lacks_overrides(binding)) else {
                return Ok(None);
            };
            entries.push(Arc::new(entry));
            // What clusters ran before it became part of the release has no stages to pass.
            let is_new = latest.map_or(self.status().is_none_or(|it| it.revision == 0), |it| {
                it.entry(key).is_none()
            });
            if is_at_rest && is_new && !self.has_added(binding) {
                running.extend(fleet.entry([binding, binding], template, now)?.map(Arc::new));
            }
        }
        let earlier = latest.map_or(&[][..], Revision::entries);
        entries.extend(earlier.iter().filter(|it| self.unbound(it, parts).is_some()).cloned());
        let is_running = !running.is_empty();
        let revision: Revision = if is_running {
            running.into_iter().chain(earlier.iter().cloned()).collect()
        } else {
            entries.into_iter().collect()
        };
        let is_unborn = self.status().is_none_or(|it| it.history.is_empty());
        let is_news = latest
            .map_or(!(is_unborn && revision.entries().is_empty()), |it| !it.is_same(&revision));
        Ok(is_news.then_some(Observation(Present { revision, is_running, unselected })))
    }

    /// Takes the rollout one write further. A change that `is_quiet` becomes a revision.
    pub fn advance(
        &self,
        change: Option<&Observation>,
        is_quiet: bool,
        clusters: &[&Cluster],
        clock: Clock<'_>,
    ) -> Step {
        let stored = self.stored;
        let home = self.reference.namespace.as_deref().and_then(|it| stored.namespace(it));
        if home.is_some_and(|it| it.is_deleting()) {
            return Step::Stay(None);
        }
        let is_unfinished = self.status().is_some_and(|it| it.phase != Phase::Complete);
        let rules = self.policy.as_ref().filter(|it| {
            let is_own = it.metadata.name() == self.reference.name;
            // An heir finishes the rollout, or replacing a policy would get around its stages.
            is_unfinished
                || if is_own {
                    it.spec.is_release()
                } else {
                    self.rollout.is_some() && change.is_some()
                }
        });
        let (rollout, rules) = match (self.rollout.clone(), rules) {
            (Some(rollout), Some(rules)) => (rollout, rules),
            (None, Some(_)) => return Step::Create(Box::new(self.fresh())),
            (None, None) => return Step::Stay(None),
            (Some(rollout), None) => {
                let present = change.filter(|_| is_quiet).map(Observation::revision);
                // Until its templates are read, there may be an heir.
                let stays = self.parts.is_none()
                    || rollout.metadata.is_deleting()
                    || keeps_failure_back(&rollout, present, stored);
                return if stays { Step::Stay(None) } else { Step::Delete(rollout) };
            }
        };
        let mut status = rollout.status.clone().unwrap_or_default();
        status.gathering = change.is_some() && !is_quiet;
        if !status.gathering
            && !self.parts.iter().flatten().any(|(_, (_, it))| self.lacks_overrides(it))
        {
            (status.template_generation, status.observed_templates) =
                (rules.metadata.generation, self.seen(rules));
        }
        let present = change.filter(|_| is_quiet).map(|it| it.0.clone());
        step((rollout, status), (rules, stored), present, clock, |number, target| {
            self.sites(&Judge { clusters, stored, rules: &rules.spec, number, target })
        })
    }

    /// A cluster passes when all of its objects do.
    fn sites(&self, judge: &Judge<'_>) -> Option<Vec<Site>> {
        let (parts, mut sites) = (self.parts.as_ref()?, BTreeMap::<String, Site>::new());
        let stable = (self.rollout.as_ref().zip(self.status()))
            .and_then(|(rollout, status)| self.stored.revision(rollout, status.stable_revision));
        let is_changed = |key: &str| {
            let [old, new] = [stable.as_deref(), judge.target].map(|it| it?.entry(key));
            new.is_some_and(|new| old.is_none_or(|old| !old.is_same(new)))
        };
        // What keeps every cluster from passing, and whether that says nothing against the revision.
        let mut obstacle = None;
        for entry in judge.target.iter().flat_map(|it| it.entries()) {
            match self.unbound(entry, parts) {
                // Its binding is about to return, and its clusters must not be forgotten meanwhile.
                Some(template) if claimant(&template.metadata).is_some() => return None,
                Some(template) if is_changed(&entry.template.key) => {
                    obstacle = Some((lacks_policy(&title(&template)), true));
                }
                _ => {}
            }
        }
        let is_idle = judge.target.is_some_and(|it| is_idle(it, parts));
        for (key, (template, binding)) in parts {
            let (title, is_wanted) =
                (title(template), judge.target.is_some_and(|it| it.entry(key).is_some()));
            let is_released = claimant(&binding.metadata).is_none();
            for mut site in judge.sites(&Part { template, binding, is_idle }, &title) {
                if is_released && !is_required_on(binding, &site.name) {
                    site.frozen = Some(title.clone());
                    if is_wanted {
                        site.freeze(&title, is_changed(key));
                    }
                }
                sites.entry(site.name.clone()).and_modify(|it| it.join(&site)).or_insert(site);
            }
            let refusal =
                binding.condition(keys::SCHEDULED_CONDITION).filter(|it| !conditions::holds(it));
            if let Some(refusal) = refusal.filter(|_| is_wanted && binding.spec.clusters.is_empty())
            {
                obstacle = Some((format!("{title} is placed nowhere ({})", refusal.reason), false));
            }
        }
        let mut sites: Vec<Site> = sites.into_values().collect();
        if let Some((complaint, is_excused)) = obstacle {
            for site in sites.iter_mut().filter(|it| it.complaint.is_none() || it.is_excused) {
                (site.complaint, site.is_excused) = (Some(complaint.clone()), is_excused);
            }
        }
        Some(sites)
    }

    /// A wildcard's kinds count once they have an object, or a client would have to list them all.
    fn seen(&self, policy: &RolloutPolicy) -> BTreeMap<String, String> {
        let selectors = &policy.spec.resource_selectors;
        let is_named =
            |kind: &GroupKind| selectors.iter().any(|it| kind.is(&it.api_version, &it.kind));
        let is_wanted = |kind: &GroupKind| {
            is_named(kind) || selectors.iter().any(ResourceSelector::is_wildcard)
        };
        let all = self
            .stored
            .templates_in(self.reference.namespace.as_deref().unwrap_or_default(), &is_wanted);
        let each = all.into_iter().filter_map(|(api_version, name, objects)| {
            let kind = GroupKind::new(&api_version, &name);
            let digest = fingerprint(policy, &kind, &objects);
            (is_named(&kind) || !digest.is_empty())
                .then(|| (format!("{api_version} {name}"), digest))
        });
        each.collect()
    }

    fn lacks_overrides(&self, binding: &Binding) -> bool {
        let policy =
            policy_name(&binding.metadata).and_then(|(home, name)| self.stored.policy(home, name));
        policy.is_some_and(|it| !missing_overrides(&it, self.stored).is_empty())
    }

    fn status(&self) -> Option<&StagedRolloutStatus> {
        self.rollout.as_ref()?.status.as_ref()
    }

    fn has_added(&self, binding: &Binding) -> bool {
        let works = self.stored.works_of(crate::binding_id(binding));
        let uid = self.rollout.as_ref().map(|it| it.metadata.uid());
        uid.is_some()
            && works.iter().any(|it| it.metadata.annotation(keys::ADDED_BY_ANNOTATION) == uid)
    }

    /// An entry's template, if that is still selected though its binding has been deleted by hand.
    fn unbound(&self, entry: &Entry, parts: &Parts) -> Option<Template> {
        if parts.contains_key(&entry.template.key) {
            return None;
        }
        let reference = entry.template.reference();
        find(&reference, self.stored)?.into_iter().find(|template| {
            template.remnant.is_none()
                && self.stored.binding_for(&template.key).is_none()
                && self.policy.as_ref().is_none_or(|it| selects(it, template))
        })
    }

    fn fresh(&self) -> StagedRollout {
        // It has no owner, since it must outlive its policy after a failure.
        let metadata = ObjectMeta {
            name: Some(release_name(&self.reference.name)),
            namespace: self.reference.namespace.clone(),
            ..ObjectMeta::default()
        };
        let spec = StagedRolloutSpec { template: self.reference.clone(), ..Default::default() };
        StagedRollout { metadata, spec, status: None }
    }
}

/// The template or its remnant, if there is one, unless its kind has yet to be read.
fn find(reference: &ObjectReference, stored: &dyn Stored) -> Option<Vec<Template>> {
    let ObjectReference { api_version, kind, namespace, name, .. } = reference.clone();
    let named = Dependency { api_version, kind, namespace, name: Some(name), label_selector: None };
    let mut found = stored.possible_dependencies(&named)?;
    found.retain(|it| it.key == TemplateKey::of(reference) && !it.metadata.is_deleting());
    Some(found)
}

fn title(template: &Template) -> String {
    format!("{} {}", template.key.kind.kind, template.key.name)
}

/// Whether a revision has workloads, and all of them are scaled to zero. No pod would try it.
fn is_idle(revision: &Revision, parts: &Parts) -> bool {
    let workloads = parts.iter().filter(|(key, (template, _))| {
        revision.entry(key).is_some() && may_make_pods(&template.object)
    });
    let mut are_idle = workloads
        .map(|(key, (_, binding))| {
            revision.entry(key).is_some_and(|it| it.template.replicas.is_some())
                && (binding.spec.replicas.unwrap_or_default() == 0 || has_no_share(binding))
        })
        .peekable();
    are_idle.peek().is_some() && are_idle.all(|it| it)
}

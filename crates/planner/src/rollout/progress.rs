//! The rules by which a revision moves from stage to stage.

use flotilla_api::rollout::{
    ClusterProgress, FailureAction, HistoryEntry, Phase, Revision, RolloutPolicySpec, Stage,
    StageProgress, StagedRolloutSpec, StagedRolloutStatus,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Clock, Present, change, gate::Site, metrics};
use crate::moves::{later, seconds};

/// A copy that turns unhealthy this often during its soak has failed.
const MOST_RELAPSES: i32 = 3;

/// A rollout's status in the making. Once [aligned](Self::align), its `stages` match the policy's by
/// index, and its `clusters` begin with the sites.
pub(super) struct Progress<'a> {
    status: StagedRolloutStatus,
    asked: &'a StagedRolloutSpec,
    rules: &'a RolloutPolicySpec,
    clock: Clock<'a>,
    recheck_at: Option<Timestamp>,
    leaving: Vec<Site>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(
        status: StagedRolloutStatus,
        asked: &'a StagedRolloutSpec,
        rules: &'a RolloutPolicySpec,
        clock: Clock<'a>,
    ) -> Self {
        Self { status, asked, rules, clock, recheck_at: None, leaving: Vec::new() }
    }

    pub(super) fn target(&self) -> i64 {
        self.status.revision
    }

    /// Takes in a state of the hub's objects that is not the `latest`. Returns whether it is a new revision.
    pub(super) fn take_change(
        &mut self,
        Present { revision: present, is_running, unselected }: &Present,
        latest: Option<&Revision>,
        stable: Option<&Revision>,
    ) -> bool {
        if stable.is_some_and(|stable| stable.is_same(present)) {
            self.complete(self.status.stable_revision);
            return false;
        }
        let only_adds = latest.is_some_and(|latest| latest.is_within(present));
        let revision = self.status.next_revision();
        let change = latest.map_or_else(
            || "everything".to_owned(),
            |old| change::describe(old, present, unselected, self.asked.is_release()),
        );
        let created_at = Time(self.clock.now);
        self.status.history.push(HistoryEntry { revision, created_at, change, completed: false });
        if *is_running {
            self.complete(revision);
        } else {
            self.status.revision = revision;
            // A dependency that was missing is no reason to try again what has failed or been undone.
            if !(only_adds && self.status.phase.has_failed()) {
                self.begin();
            }
        }
        true
    }

    /// Gives the new status, and when the mere passing of time may change it.
    pub(super) fn run(mut self, mut sites: Vec<Site>) -> (StagedRolloutStatus, Option<Timestamp>) {
        self.leaving = sites.extract_if(.., |it| it.is_leaving).collect();
        self.take_request(sites.iter().find_map(|it| it.frozen.as_deref()));
        self.align(&sites);
        for site in &mut sites {
            let stage = self.rules.stages.get(site.stage).zip(self.status.stages.get(site.stage));
            if let Some((rules, _)) = stage.filter(|(_, it)| it.revision != self.target()) {
                metrics::judge(site, rules, self.target(), self.clock.readings);
            }
        }
        let sites = &sites[..];
        if self.status.history.is_empty() {
            self.status.stage = None;
            self.say(Phase::Complete, "There is nothing to roll out yet.".to_owned());
            return (self.status, None);
        }
        let is_behind = |site: &Site| {
            self.status.stages.get(site.stage).is_some_and(|it| it.revision != self.target())
        };
        if self.status.phase == Phase::Complete && sites.iter().any(is_behind) {
            self.status.phase = Phase::Progressing;
        }
        if self.status.phase != Phase::Complete && !self.status.phase.has_failed() {
            if self.asked.paused {
                self.pause();
            } else if let Err(cause) = self.watch(sites).and_then(|()| self.proceed(sites)) {
                self.fail(&cause);
            }
        }
        self.trim_history();
        (self.status, self.recheck_at)
    }

    /// `frozen` is a template that can be sent nothing.
    fn take_request(&mut self, frozen: Option<&str>) {
        let handled = self.status.handled_request;
        let Some(request) = self.asked.request.as_ref().filter(|it| it.id != handled) else {
            return;
        };
        self.status.handled_request = request.id;
        let target = self.target();
        match request.undo_to {
            _ if request.revision != target => {}
            Some(number) if !self.status.has_completed(number) => {}
            Some(number) if number == target => self.complete(number),
            Some(number) => {
                self.settle_on(number);
                self.status.stage = None;
                let exception =
                    frozen.map(|it| format!(", but {it} only once a propagation policy claims it"));
                let message = format!(
                    "Revision {target} was undone: every cluster gets {number}{}.",
                    exception.unwrap_or_default()
                );
                self.say(Phase::RolledBack, message);
            }
            None if self.status.phase.has_failed() => self.begin(),
            None => {}
        }
    }

    /// Follows edits to the policy and to the placement.
    fn align(&mut self, sites: &[Site]) {
        let status = &mut self.status;
        let (target, stable) = (status.revision, status.stable_revision);
        let stages = self.rules.stages.iter().map(|Stage { name, .. }| {
            let known = status.stages.iter().find(|known| known.name == *name).cloned();
            known.unwrap_or(StageProgress {
                name: name.clone(),
                revision: stable,
                ..StageProgress::default()
            })
        });
        status.stages = stages.collect();
        let clusters = sites.iter().chain(&self.leaving).map(|site| {
            let stage = status.stages.get(site.stage).cloned().unwrap_or_default();
            let known = status.clusters.iter().find(|known| known.name == site.name);
            match known.filter(|known| known.revision == target || stage.revision != target) {
                Some(known) if site.is_leaving => {
                    sent(site.name.clone(), stage.name, known.revision)
                }
                Some(known) => ClusterProgress { stage: stage.name, ..known.clone() },
                None => sent(site.name.clone(), stage.name, stage.revision),
            }
        });
        status.clusters = clusters.collect();
    }

    /// Times every cluster that has been sent the latest revision, and fails if one is overdue.
    fn watch(&mut self, sites: &[Site]) -> Result<(), String> {
        let (target, stamp) = (self.target(), self.stamp());
        let mut overdue = Vec::new();
        for (cluster, site) in self.status.clusters.iter_mut().zip(sites) {
            let (Some(rules), Some(stage)) =
                (self.rules.stages.get(site.stage), self.status.stages.get(site.stage))
            else {
                continue;
            };
            let has_passed = stage.revision == target;
            let was_tried = cluster.healthy_since.is_some();
            if cluster.revision != target || (has_passed && (site.is_out_of_reach || !was_tried)) {
                cluster.awaited_since = None;
                continue;
            }
            if std::mem::replace(&mut cluster.excused, site.is_excused) && !site.is_excused {
                cluster.awaited_since = None;
            }
            let Some(complaint) = &site.complaint else {
                cluster.healthy_since.get_or_insert_with(|| stamp.clone());
                (cluster.awaited_since, cluster.healthy_generation) = (None, site.generation);
                continue;
            };
            if site.is_excused {
                cluster.awaited_since.get_or_insert_with(|| stamp.clone());
                cluster.healthy_since.take_if(|_| !has_passed);
                continue;
            }
            if was_tried && !has_passed && cluster.healthy_generation == site.generation {
                cluster.healthy_since = None;
                cluster.relapses = cluster.relapses.saturating_add(1);
            }
            let (name, allowed) = (&site.name, rules.deadline());
            if cluster.relapses >= MOST_RELAPSES {
                return Err(format!(
                    "{name} lapsed {MOST_RELAPSES} times while soaking: {complaint}"
                ));
            }
            let since = cluster.awaited_since.get_or_insert_with(|| stamp.clone());
            let cause = format!("after {allowed} s on {name}, {complaint}");
            overdue.push((later(since.0, seconds(allowed)), cause));
        }
        match overdue.into_iter().min() {
            Some((limit, cause)) if self.has_come(limit) => Err(cause),
            _ => Ok(()),
        }
    }

    /// Passes the stages that are done, and sends the revision to the clusters whose turn it is.
    fn proceed(&mut self, sites: &[Site]) -> Result<(), String> {
        let target = self.target();
        for (index, stage) in self.rules.stages.iter().enumerate() {
            if self.status.stages[index].revision == target {
                continue;
            }
            self.status.stage = Some(stage.name.clone());
            let is_ahead = |site: &Site| site.stage >= index;
            let is_untried = self.status.stages[..index].iter().all(|it| it.skipped);
            if !sites.iter().any(is_ahead)
                && (is_untried || self.lacks_approval(index, stage.requires_approval))
            {
                // Nothing waits for it now, but a cluster that comes later will.
                let unpassed = self.status.stages.split_off(index);
                let leaving = self.status.clusters.split_off(sites.len());
                self.complete(target);
                self.status.stages.extend(unpassed);
                self.status.clusters.extend(leaving);
                self.align(sites);
                if sites.is_empty() {
                    self.status.message = format!("Revision {target} has no cluster to go to.");
                }
                return Ok(());
            }
            let has_clusters = sites.iter().any(|site| site.stage == index);
            let lacks_canary = index > 0 && is_untried && has_clusters;
            if self.lacks_approval(index, stage.requires_approval || lacks_canary) {
                let why = if lacks_canary {
                    ", since no earlier stage has a cluster to try it on"
                } else {
                    ""
                };
                let message =
                    format!("Revision {target} needs approval for stage {}{why}.", stage.name);
                self.say(Phase::AwaitingApproval, message);
                return Ok(());
            }
            self.send(index, stage, sites);
            if let Some(wait) = self.wait_of(index, stage, sites)? {
                let message = format!("Revision {target} is in stage {}, {wait}.", stage.name);
                self.say(Phase::Progressing, message);
                return Ok(());
            }
            let passed = &mut self.status.stages[index];
            (passed.revision, passed.skipped) = (target, !has_clusters && !stage.requires_approval);
            self.align(sites);
        }
        self.complete(target);
        Ok(())
    }

    fn lacks_approval(&self, index: usize, is_required: bool) -> bool {
        let stage = &self.status.stages[index];
        is_required && !stage.begun && !self.asked.approves(self.target(), &stage.name)
    }

    fn send(&mut self, index: usize, stage: &Stage, sites: &[Site]) {
        let (target, stamp) = (self.target(), self.stamp());
        let clusters = || self.status.clusters.iter().zip(sites);
        let awaited = || clusters().filter(|(cluster, _)| cluster.awaited_since.is_some());
        if awaited().any(|(_, site)| site.stage != index) {
            return;
        }
        let most = stage.max_concurrent.and_then(|most| usize::try_from(most).ok());
        let room = most.unwrap_or(usize::MAX).saturating_sub(awaited().count());
        let due = self.status.clusters.iter_mut().zip(sites).filter(|(cluster, site)| {
            site.stage == index && cluster.revision != target && !site.is_out_of_reach
        });
        for (cluster, _) in due.take(room) {
            (cluster.revision, cluster.awaited_since) = (target, Some(stamp.clone()));
            self.status.stages[index].begun = true;
        }
    }

    /// What keeps a stage from passing. A cluster that is out of reach at its turn is left for later,
    /// as long as another one vouches for the revision.
    fn wait_of(
        &mut self,
        index: usize,
        stage: &Stage,
        sites: &[Site],
    ) -> Result<Option<String>, String> {
        let clusters = || self.status.clusters.iter().zip(sites);
        if let Some((_, site)) = clusters().find(|(cluster, _)| cluster.awaited_since.is_some()) {
            let complaint = site.complaint.as_deref().unwrap_or("it has just been sent");
            return Ok(Some(format!("waiting for {}: {complaint}", site.name)));
        }
        let own = || clusters().filter(|(_, site)| site.stage == index).map(|(cluster, _)| cluster);
        let soaking_since = own().filter_map(|cluster| cluster.healthy_since.as_ref()).max();
        let Some(&Time(since)) = soaking_since else {
            return match own().next() {
                Some(_) => Ok(Some("waiting until one of its clusters can take it".to_owned())),
                // The revision itself may be why the workload has failed over.
                None if self.status.stages[index].begun => {
                    Err("the workload left the stage's clusters before they passed".to_owned())
                }
                None => Ok(None),
            };
        };
        let Some(soak) = stage.soak_seconds.filter(|soak| *soak > 0) else {
            return Ok(None);
        };
        let end = later(since, seconds(soak)).max(self.clock.informed_at);
        Ok((!self.has_come(end)).then(|| format!("soaking until {end:.0}")))
    }

    fn begin(&mut self) {
        self.status.phase = Phase::Progressing;
        self.status.stage = None;
        for stage in &mut self.status.stages {
            stage.begun = false;
        }
        for cluster in &mut self.status.clusters {
            cluster.relapses = 0;
        }
        self.stop_clocks();
    }

    fn pause(&mut self) {
        self.stop_clocks();
        self.say(Phase::Paused, format!("Revision {} is paused.", self.target()));
    }

    /// Deadlines will start again, and so will the soak of a stage that has yet to pass. The
    /// clusters of the others are still expected to stay healthy.
    fn stop_clocks(&mut self) {
        let StagedRolloutStatus { clusters, stages, revision, .. } = &mut self.status;
        for cluster in clusters {
            cluster.awaited_since = None;
            if stages.iter().any(|stage| stage.name == cluster.stage && stage.revision != *revision)
            {
                cluster.healthy_since = None;
            }
        }
    }

    fn fail(&mut self, cause: &str) {
        let (target, stable) = (self.target(), self.status.stable_revision);
        let stage = self.status.stage.as_ref().map(|name| format!(" in stage {name}"));
        let failed = format!("Revision {target} failed{}: {cause}.", stage.unwrap_or_default());
        self.recheck_at = None;
        match self.rules.on_failure.unwrap_or_default() {
            FailureAction::Halt => self.say(Phase::Halted, failed),
            FailureAction::Rollback => {
                self.settle_on(stable);
                self.say(
                    Phase::RolledBack,
                    format!(
                        "{failed} {}",
                        if stable == 0 {
                            "It is taken off every cluster again.".to_owned()
                        } else {
                            format!("Every cluster gets {stable} again.")
                        }
                    ),
                );
            }
        }
    }

    fn complete(&mut self, revision: i64) {
        self.settle_on(revision);
        (self.status.revision, self.status.stage) = (revision, None);
        for entry in self.status.history.iter_mut().filter(|entry| entry.revision == revision) {
            entry.completed = true;
        }
        self.say(Phase::Complete, format!("Revision {revision} is rolled out."));
    }

    /// Sends one revision to every cluster at once. A stage that was never approved for the stable one
    /// goes no further than it had come.
    fn settle_on(&mut self, revision: i64) {
        let StagedRolloutStatus { stages, clusters, stable_revision, .. } = &mut self.status;
        let stable = std::mem::replace(stable_revision, revision);
        for stage in &mut *stages {
            let limit = if stage.revision < stable { stage.revision } else { revision };
            (stage.revision, stage.begun) = (revision.min(limit), false);
        }
        for cluster in clusters {
            let own = stages.iter().find(|stage| stage.name == cluster.stage).map(|it| it.revision);
            *cluster = sent(cluster.name.clone(), cluster.stage.clone(), own.unwrap_or(revision));
        }
    }

    /// Drops the oldest, but first those that could never be returned to. The newest stays, since
    /// numbering goes on from it.
    fn trim_history(&mut self) {
        let mut kept = self.status.revisions_in_use();
        let history = &mut self.status.history;
        kept.extend(history.last().map(|entry| entry.revision));
        let mut spare: Vec<(bool, i64)> = (history.iter())
            .filter(|entry| !kept.contains(&entry.revision))
            .map(|entry| (entry.completed, entry.revision))
            .collect();
        spare.sort_unstable();
        spare.truncate(history.len().saturating_sub(self.rules.kept_revisions()));
        history.retain(|entry| !spare.contains(&(entry.completed, entry.revision)));
    }

    fn say(&mut self, phase: Phase, message: String) {
        (self.status.phase, self.status.message) = (phase, message);
    }

    /// Whether a deadline or a soak has ended. If not, there is another plan when it does.
    fn has_come(&mut self, time: Timestamp) -> bool {
        let time = time.max(self.clock.informed_at);
        if self.clock.now < time {
            self.recheck_at = Some(self.recheck_at.map_or(time, |earlier| earlier.min(time)));
        }
        time <= self.clock.now
    }

    /// Stored times are whole seconds. Rounding up never cuts a deadline or a soak short.
    fn stamp(&self) -> Time {
        let now = self.clock.now;
        let second = now.as_second() + i64::from(now.subsec_nanosecond() > 0);
        Time(Timestamp::from_second(second).unwrap_or(now))
    }
}

/// A cluster that is sent a revision, and that nobody waits for.
fn sent(name: String, stage: String, revision: i64) -> ClusterProgress {
    ClusterProgress { name, stage, revision, ..ClusterProgress::default() }
}

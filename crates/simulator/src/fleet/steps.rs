//! Choosing what happens next, and letting time pass when nothing can.

use std::time::Duration;

use flotilla_api::names;
use flotilla_planner::cluster_of;
use flotilla_runtime::ObjectKey;
use jiff::Timestamp;

use super::Fleet;
use crate::{Violation, checks, member::Executor};

/// A fleet has settled after this long with no write, which is longer than any wait that ends by itself.
const QUIET: Duration = Duration::from_secs(330);
/// No seed needs a tenth as many steps to settle.
const MOST_STEPS: usize = 100_000;
/// How many passes are under way at once.
const WORKERS: usize = 3;
/// How long a member's controllers take to act on a change.
const MEMBER_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Step {
    Resume,
    Show,
    List,
    Serve,
}

impl Fleet {
    /// Takes steps until nothing is written any more. Fails if a promise is broken on the way.
    pub fn settle(&mut self) -> Result<(), Violation> {
        self.settle_for(QUIET)
    }

    /// Likewise, but this long with no write is enough.
    pub fn settle_for(&mut self, quiet: Duration) -> Result<(), Violation> {
        self.last_write = self.now;
        for _ in 0..MOST_STEPS {
            if !self.step(quiet)? {
                self.watch.note_established(&self.members);
                return Ok(());
            }
        }
        Err("the fleet never settles".to_owned().into())
    }

    /// Takes all the steps of this much time, for a fleet that would never settle.
    pub fn run_for(&mut self, time: Duration) -> Result<(), Violation> {
        self.horizon = self.now + time;
        let outcome = self.settle();
        self.horizon = Timestamp::MAX;
        outcome
    }

    /// Lets this much time pass in a fleet that has settled, and settles it again.
    pub fn wait(&mut self, time: Duration) -> Result<(), Violation> {
        self.advance_to(self.now + time);
        self.settle()
    }

    /// Takes this many steps at most, and lets no long wait end.
    pub(crate) fn take_steps(&mut self, count: usize) -> Result<(), Violation> {
        self.last_write = self.now;
        for _ in 0..count {
            if !self.step(Duration::from_secs(10))? {
                break;
            }
        }
        Ok(())
    }

    /// Gives false once nothing can happen within `quiet` of the last write.
    fn step(&mut self, quiet: Duration) -> Result<bool, Violation> {
        if self.saboteur.lock().has_crashed {
            self.restart();
        }
        // Passes begin in the order of their queue.
        if self.hub.passes.len() < WORKERS
            && let Some(pass) = self.hub.leader.next_pass()
        {
            self.passes += 1;
            self.hub.passes.push(pass);
            self.resume(self.hub.passes.len() - 1);
            return Ok(true);
        }
        self.collect_writes();
        let is_listable = self.hub.unlisted.len() > 1
            || (!self.hub.unlisted.is_empty() && self.works_due <= self.now);
        let possible = [
            (Step::Resume, !self.hub.passes.is_empty()),
            (Step::Resume, !self.hub.passes.is_empty()),
            (
                Step::Show,
                self.in_transit.iter().any(|it| !self.broken_watches.contains_key(&it.key.kind)),
            ),
            (Step::List, is_listable),
            (Step::Serve, !self.hub.news.lock().is_empty()),
        ];
        let possible: Vec<Step> =
            possible.into_iter().filter_map(|(step, can)| can.then_some(step)).collect();
        let goes_on = match self.rng.choice(possible) {
            Some(step) => self.take(step).map(|()| true)?,
            None => self.saboteur.lock().has_crashed || self.let_time_pass(quiet),
        };
        self.watch.take_violation().map_or(Ok(goes_on), Err)
    }

    fn take(&mut self, step: Step) -> Result<(), Violation> {
        match step {
            Step::Resume => {
                let position = self.rng.usize(0..self.hub.passes.len());
                self.resume(position);
            }
            Step::Show => self.show_one(),
            Step::List => {
                let listed = self.hub.unlisted.last().cloned();
                self.in_transit.retain(|it| Some(&it.key.kind) != listed.as_ref());
                self.hub.list_next();
            }
            Step::Serve => {
                let work = self.rng.choice(self.hub.news.lock().iter()).cloned();
                return work.map_or(Ok(()), |work| self.serve(&work));
            }
        }
        Ok(())
    }

    fn resume(&mut self, position: usize) {
        if let Some(failure) = self.hub.resume(position) {
            self.journal.note(self.now, || format!("a pass fails: {failure}"));
        }
    }

    /// Events of one kind arrive in order, and those of different kinds in any.
    fn show_one(&mut self) {
        let shown: Vec<_> = self
            .in_transit
            .iter()
            .map(|it| &it.key.kind)
            .filter(|it| !self.broken_watches.contains_key(it))
            .collect();
        let first = self
            .rng
            .choice(shown)
            .and_then(|kind| self.in_transit.iter().position(|it| it.key.kind == *kind));
        if let Some(event) = first.and_then(|position| self.in_transit.remove(position)) {
            // A cache gets events only from its list on. That of revisions is listed before any Secret is.
            if !self.hub.unlisted.contains(&event.key.kind) || event.key.kind.kind == "Secret" {
                self.hub.world.show(&event);
            }
        }
    }

    fn serve(&mut self, work: &ObjectKey) -> Result<(), Violation> {
        self.hub.news.lock().remove(work);
        self.retries.remove(work);
        let name = work.namespace.as_deref().and_then(names::cluster_of).unwrap_or_default();
        let Some(position) = self.members.iter().position(|it| it.name == name && it.is_up) else {
            return Ok(());
        };
        let member = &mut self.members[position];
        let mut executor = Executor {
            member,
            caches: &self.hub.world,
            rules: &self.rules,
            saboteur: &self.saboteur,
            writes: Vec::new(),
        };
        let (is_done, writes) = (executor.serve(work), executor.writes);
        if !is_done {
            self.retries.insert(work.clone(), self.now + Duration::from_millis(200));
        }
        for write in writes {
            self.last_write = self.now;
            self.journal
                .note(self.now, || format!("{name}: {}", checks::describe_member_write(&write)));
            self.journal.count(if write.after.is_some() {
                "writes to members"
            } else {
                super::DELETIONS
            });
            checks::member_write(self, position, &write)?;
            // Its own answer has told the executor all that this event would.
            let member = &mut self.members[position];
            member.storage.unseen.clear();
            if ["Deployment", "PersistentVolumeClaim"].contains(&&*write.key.kind.kind) {
                member.due.get_or_insert(self.now + MEMBER_DELAY);
            }
        }
        Ok(())
    }

    /// Puts what the hub's API server has stored on its way to the caches.
    pub(super) fn collect_writes(&mut self) {
        for fault in std::mem::take(&mut self.saboteur.lock().struck) {
            self.journal.note(self.now, || format!("{fault:?} strikes"));
            self.journal.count(fault.name());
        }
        let written = std::mem::take(&mut self.hub.world.storage().unseen);
        for event in written {
            self.last_write = self.now;
            self.journal.note(self.now, || format!("hub: {}", checks::describe_hub_write(&event)));
            checks::hub_write(self, &event);
            self.in_transit.push_back(event);
        }
    }

    /// Moves on to the next timer. In a long lull timers fire late, so that polling costs few steps.
    fn let_time_pass(&mut self, quiet: Duration) -> bool {
        let lull = self.last_write.duration_until(self.now).unsigned_abs();
        let timers = self
            .hub
            .leader
            .next_timer()
            .map(|wait| self.now + wait)
            .into_iter()
            .chain(self.retries.values().copied());
        let timer = timers.min().map(|at| at.max(self.now + lull / 2));
        let certain = (self.members.iter().filter_map(|member| member.due))
            .chain(self.broken_watches.values().map(|(end, _)| *end))
            .chain(self.hub.unlisted.first().map(|_| self.works_due));
        let next = certain.chain(timer.filter(|_| lull < quiet)).min();
        let Some(next) = next.filter(|next| *next <= self.horizon) else {
            return false;
        };
        self.advance_to(next.max(self.now));
        true
    }

    fn advance_to(&mut self, now: Timestamp) {
        self.hub.leader.advance(self.now.duration_until(now).unsigned_abs(), now);
        (self.now, self.hub.world.storage().now) = (now, now);
        let retries = self.retries.extract_if(.., |_, at| *at <= now);
        self.hub.news.lock().extend(retries.map(|(work, _)| work));
        let mended: Vec<_> =
            self.broken_watches.extract_if(.., |_, (end, _)| *end <= now).collect();
        for (kind, _) in mended
            .into_iter()
            .filter(|(kind, (_, is_lossy))| *is_lossy && !self.hub.unlisted.contains(kind))
        {
            self.in_transit.retain(|event| event.key.kind != kind);
            self.hub.world.list(&kind);
        }
        for position in 0..self.members.len() {
            let member = &mut self.members[position];
            member.storage.now = now;
            if member.due.take_if(|due| *due <= now).is_some() {
                self.monitor(position);
            }
        }
    }

    /// Has a member that has come back look at each of its Works.
    pub(super) fn revisit_works(&self, cluster: &str) {
        let works = self.hub.world.works.scan(None).filter(|work| cluster_of(work) == cluster);
        self.hub.news.lock().extend(works.map(|work| ObjectKey::of(&work.metadata)));
    }
}

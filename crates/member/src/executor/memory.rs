//! What this process knows of one Work's objects. Losing it costs a repeated apply at most.

use std::time::{Duration, Instant};

use flotilla_api::{Metadata, keys, work::Work};

use super::{ObjectId, deliver::Record, pace::Pace, status};

pub(super) struct Memory {
    work_uid: String,
    /// Nearly always one, for which a map would take several times the room.
    objects: Vec<(ObjectId, Record)>,
    /// The Work is being deleted, and every object has been taken back.
    pub(super) is_emptied: bool,
    in_line_since: Option<Instant>,
    pub(super) pace: Pace,
}

impl Memory {
    pub(super) fn new(work: &Work) -> Self {
        Self {
            work_uid: work.metadata.uid().to_owned(),
            objects: Vec::new(),
            is_emptied: false,
            in_line_since: None,
            pace: Pace::default(),
        }
    }

    /// For a Work that is older than this executor, whose objects may be on their way unreported.
    pub(super) fn inherited(work: &Work) -> Self {
        let mut memory = Self::new(work);
        if !work.is_applied() && work.metadata.has_finalizer(keys::WORK_FINALIZER) {
            for id in wanted(work) {
                *memory.record(&id) = Record::inherited();
            }
            reported(work).for_each(|id| memory.forget(&id));
        }
        memory
    }

    /// For how long it has been waiting for other Works, if it still `waits`.
    pub(super) fn time_in_line(&mut self, waits: bool) -> Option<Duration> {
        self.in_line_since = waits.then(|| self.in_line_since.unwrap_or_else(Instant::now));
        self.in_line_since.map(|it| it.elapsed())
    }

    pub(super) fn is_of(&self, work: &Work) -> bool {
        self.work_uid == work.metadata.uid()
    }

    /// The object's record, which is new if it had none.
    pub(super) fn record(&mut self, id: &ObjectId) -> &mut Record {
        let position = self.objects.iter().position(|(own, _)| own == id).unwrap_or_else(|| {
            self.objects.reserve_exact(1);
            self.objects.push((id.clone(), Record::default()));
            self.objects.len() - 1
        });
        &mut self.objects[position].1
    }

    pub(super) fn forget(&mut self, id: &ObjectId) {
        self.objects.retain(|(own, _)| own != id);
    }

    /// The objects that have been seen on the member, as this Work's.
    pub(super) fn delivered_objects(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.iter().filter(|(_, record)| record.history.uid.is_some()).map(|(id, _)| id)
    }

    /// Every object that the Work may have on the member: wanted now, reported before, or attempted.
    pub(super) fn known_objects(&self, work: &Work) -> Vec<ObjectId> {
        self.with_reported(work, wanted(work))
    }

    /// Likewise, once every wanted object has been attempted.
    pub(super) fn met_objects(&self, work: &Work) -> Vec<ObjectId> {
        self.with_reported(work, [])
    }

    fn with_reported(
        &self,
        work: &Work,
        more: impl IntoIterator<Item = ObjectId>,
    ) -> Vec<ObjectId> {
        let attempted = self.objects.iter().map(|(id, _)| id.clone());
        let mut objects: Vec<ObjectId> = attempted.chain(reported(work)).chain(more).collect();
        objects.sort();
        objects.dedup();
        objects
    }
}

fn wanted(work: &Work) -> impl Iterator<Item = ObjectId> {
    work.manifests().iter().map(|manifest| ObjectId::of(&manifest.to_value()))
}

fn reported(work: &Work) -> impl Iterator<Item = ObjectId> {
    let entries = work.status.iter().flat_map(|status| &status.manifest_statuses);
    entries.map(|entry| status::object_id(&entry.identifier))
}

//! Deciding whether one manifest may and must be written to the member.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::{drift::DriftMode, keys, work::Work};
use flotilla_interpreter::Report;
use flotilla_runtime::{Contention, Edit, ObjectKey, RequestError};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::versions::{Version, needs_update};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error, ObjectId, Shared,
    drift::{self, Pruning, Subject},
    kinds::{ManagedStore, Watched},
    leftovers::Mark,
    managed::Managed,
    ownership,
    restore::{self, Stamp},
    status::{Finding, Presence},
    write::{hand_over, write},
};

/// An API server gives up on a write after 34 s.
const LONGEST_WRITE: Duration = Duration::from_secs(35);

/// A member's object as it is cached, and as a tree.
type Live = (Arc<Managed>, Value);

/// What we remember of one object.
#[derive(Default)]
pub(super) struct Record {
    /// Keeps the kind watched.
    watch: Option<Arc<Watched>>,
    /// The object that we last knew to be ours.
    pub(super) uid: Option<String>,
    /// Our last write of the Work's current spec.
    written: Option<Written>,
    /// When a create was last left without an answer.
    unanswered: Option<Instant>,
    /// The Work's generation that is known to have reached the member.
    delivered: Option<i64>,
    pruning: Pruning,
    /// When its Work let go of it.
    pub(super) leaving_since: Option<Instant>,
}

impl Record {
    /// For an object that an earlier process may have been creating when it ended.
    pub(super) fn inherited() -> Self {
        Self { unanswered: Some(Instant::now()), ..Self::default() }
    }

    /// Whether the object may yet appear, with no further write of ours.
    pub(super) fn may_appear(&self) -> bool {
        self.unanswered.is_some_and(|since| since.elapsed() < LONGEST_WRITE)
    }

    /// How long it has been on its way out.
    pub(super) fn time_leaving(&self) -> Duration {
        self.leaving_since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// The cache of the object's kind, if it has been delivered.
    pub(super) fn store(&self) -> Option<&ManagedStore> {
        self.watch.as_ref().map(|watched| &watched.store)
    }

    fn note_generation(&mut self, work: &Work) {
        self.written.take_if(|written| written.generation != work.metadata.generation);
        if drift::was_delivered(work) {
            self.delivered = work.metadata.generation;
        }
    }

    fn has_delivered(&self, work: &Work) -> bool {
        self.written.is_some()
            || (self.delivered.is_some() && self.delivered == work.metadata.generation)
    }

    fn note_failed_create(&mut self, error: &RequestError) {
        if error.status().is_none_or(|answer| answer.code == 504) {
            self.unanswered = Some(Instant::now());
        }
    }
}

struct Written {
    /// The Work's generation then.
    generation: Option<i64>,
    /// The result's metadata, if the member's admission altered our fields. Applying again would not
    /// undo that, so the object counts as current until it changes.
    altered: Option<Box<ObjectMeta>>,
    contention: Contention,
}

impl Shared {
    /// `None` if another's object has the name, and the Works that might own it are not all known yet.
    pub(super) async fn deliver(
        &self,
        work: &Work,
        id: ObjectId,
        mut manifest: Value,
        stamp: &Stamp,
        record: &mut Record,
    ) -> Option<Finding> {
        record.leaving_since = None;
        let (watched, (seen, live)) = match self.look(&id, &manifest, record).await {
            Ok((watched, found)) => (watched, found.unzip()),
            Err(error) => return Some(Finding::unknown(id, Some(error))),
        };
        record.note_generation(work);
        let is_ours =
            live.as_ref().is_some_and(|live| ownership::owns(work, live, record.uid.as_deref()));
        if live.is_some() && !is_ours && !self.works.is_synced() {
            return None;
        }
        let is_inherited = is_ours && seen.as_ref().is_some_and(|seen| seen.has_predecessor);
        let is_suspended = work.spec.suspend_dispatching == Some(true);
        let only_reports = drift::mode(work) == DriftMode::Report;
        let clearance = if is_suspended {
            Ok(false)
        } else {
            self.clear(work, &id, (&mut manifest, stamp), live.as_ref(), is_ours).await
        };
        let overrules = matches!(clearance, Ok(true));
        let has_stamp = live.as_ref().and_then(Stamp::on).is_none_or(|own| own.serves_for(stamp));
        let needs_write = match &live {
            _ if is_suspended => Ok(false),
            _ if let Err(error) = clearance => Err(error),
            _ if overrules => Ok(true),
            _ if only_reports
                && has_stamp
                && record.has_delivered(work)
                && (is_ours || live.is_none()) =>
            {
                Ok(false)
            }
            Some(live)
                if is_ours
                    && has_stamp
                    && !is_inherited
                    && is_current(work, live, &manifest, record) =>
            {
                Ok(false)
            }
            Some(live) if !live["metadata"]["deletionTimestamp"].is_null() => {
                Err(Error::Terminating(id.clone()))
            }
            _ => Ok(record
                .written
                .as_mut()
                .is_none_or(|written| written.contention.try_restore(Instant::now()).is_ok())),
        };
        let is_written = matches!(needs_write, Ok(true));
        add_history(&mut manifest, live.as_ref(), work, is_ours, is_written.then_some(stamp));
        let subject = Subject { work, id: &id, manifest: &manifest, watched: &watched };
        let outcome = match needs_write {
            Ok(true) => send(subject, live.as_ref(), is_inherited, only_reports && is_ours, record)
                .await
                .map(Some),
            unwritten => unwritten.map(|_| None),
        };
        if let Ok(Some((_, copy))) = &outcome {
            if overrules {
                self.removals.note(work, false);
            }
            self.leftovers.note_write(&id, live.as_ref(), copy);
        }
        let (copy, mut error) = match outcome {
            Ok(Some(written)) => (Some(written), None),
            unwritten => (seen.zip(live).filter(|_| is_ours), unwritten.err()),
        };

        let mut differences = None;
        if error.is_none() && !is_suspended {
            match &copy {
                Some((seen, copy)) => {
                    match subject.inspect(seen, copy, &mut record.pruning).await {
                        Ok(found) => differences = found,
                        Err(failure) => error = Some(failure),
                    }
                }
                None if only_reports => differences = Some(vec![drift::deletion(&id)]),
                None => {}
            }
        }
        // Reported for as long as it lasts, whoever happens to have written last.
        let is_fight = !only_reports
            && record
                .written
                .as_ref()
                .is_some_and(|written| written.contention.is_fight(Instant::now()));
        let error = error.or_else(|| is_fight.then(|| Error::Fight(id.clone())));
        let mut presence = Presence::Absent;
        if let Some((_, copy)) = copy {
            record.uid = copy["metadata"]["uid"].as_str().map(str::to_owned);
            record.unanswered = None;
            presence = self.interpret(&id, &copy, &watched).await;
        }
        Some(Finding { id, presence, error, drift: differences })
    }

    /// Fails unless the manifest may be written, and gives it the fields that the member retains. Gives
    /// true if the member has a later state than the hub, and a person has approved overruling that.
    async fn clear(
        &self,
        work: &Work,
        id: &ObjectId,
        (manifest, stamp): (&mut Value, &Stamp),
        live: Option<&Value>,
        is_ours: bool,
    ) -> Result<bool, Error> {
        if let Some(live) = live {
            if !is_ours && let Some(objection) = self.objection(id, live, manifest) {
                return Err(objection);
            }
            self.retain(manifest, live, work).await?;
        }
        let was_withdrawn = async || {
            self.removals.contains(work).await.map_err(Error::request("read the history of", id))
        };
        let is_behind = live
            .is_some_and(|live| restore::outranks_manifest(live, work, manifest, stamp))
            || (!is_ours && work.status.is_some() && was_withdrawn().await?);
        if is_behind && !work.is_restore_approved() {
            return Err(Error::HubIsBehind(id.clone()));
        }
        Ok(is_behind)
    }

    /// Status and health are read apart, so that a fault in one script does not hide the other.
    async fn interpret(&self, id: &ObjectId, copy: &Value, watched: &Watched) -> Presence {
        let version = watched.store.endpoint().resource().version.clone();
        let unread = |status, cause| Presence::Unread {
            version: version.clone(),
            status,
            fault: Error::Unread { object: id.clone(), cause },
        };
        match self.interpretation.run(|rules| (rules.status(copy), rules.health(copy))).await {
            (Ok(status), Ok(health)) => {
                Presence::Present { version, report: Report { status, health } }
            }
            (Ok(status), Err(cause)) => unread(status, cause),
            (Err(cause), _) => unread(None, cause),
        }
    }

    /// The object under the manifest's name, whoever owns it.
    async fn look(
        &self,
        id: &ObjectId,
        manifest: &Value,
        record: &mut Record,
    ) -> Result<(Arc<Watched>, Option<Live>), Error> {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let watched = self.kinds.watch(api_version, &id.kind).await?;
        record.watch = Some(watched.clone());
        if watched.namespaced != id.key.namespace.is_some() {
            return Err(Error::WrongScope(id.clone()));
        }
        watched.listed().await?;
        let endpoint = watched.store.endpoint();
        let live = match watched.store.get(&id.key) {
            Some(managed) => Some(managed),
            // The watch does not show objects without our label.
            None => match endpoint.get(&id.key).await {
                Err(error) if error.is_not_found() => {
                    let failure = Error::request("read", id)(error);
                    return Err(self.kinds.explain(&watched, failure).await);
                }
                read => read.map_err(Error::request("read", id))?.map(Arc::new),
            },
        };
        let live = live.map(|live| opened(live, &watched)).transpose();
        Ok((watched, live.map_err(Error::request("read", id))?))
    }

    /// Gives the manifest the fields that the member has assigned to its object.
    async fn retain(&self, manifest: &mut Value, live: &Value, work: &Work) -> Result<(), Error> {
        let retained = self.interpretation.run(|rules| rules.retain(manifest, live));
        retained.await.map_err(Error::Interpret)?;
        // A script may drop our labels, or return the copy with its status and version.
        *manifest = ownership::stamped(manifest.take(), work);
        Ok(())
    }

    /// Why an object that is not this Work's may not become so.
    fn objection(&self, id: &ObjectId, live: &Value, manifest: &Value) -> Option<Error> {
        let rival = ownership::named_work(live)
            .filter(|work| work.namespace.as_ref() == Some(&self.namespace))
            .and_then(|work| self.works.get(&work))
            .filter(|rival| ownership::owns(rival, live, None));
        if let Some(rival) = rival {
            Some(Error::Contested {
                object: id.clone(),
                work: ObjectKey::of(&rival.metadata).to_string(),
            })
        } else if ownership::is_template(live, manifest) {
            Some(Error::Template(id.clone()))
        } else if ownership::is_left_by(live, manifest) || ownership::overwrites(manifest) {
            None
        } else if Mark::on(live).is_some_and(|mark| mark.cluster == self.cluster())
            && !id.is_namespace()
        {
            Some(Error::LeftBehind(id.clone()))
        } else if id.is_namespace() {
            Some(Error::ForeignNamespace(id.clone()))
        } else if ownership::lacks_policy(manifest) {
            Some(Error::ForeignWithoutPolicy(id.clone()))
        } else {
            Some(Error::Foreign(id.clone()))
        }
    }
}

/// Gives the manifest the marks that say where the copy has come from: as they are, or as they
/// should be after a write with this `stamp`. So they are never the only cause of a write.
fn add_history(
    manifest: &mut Value,
    live: Option<&Value>,
    work: &Work,
    is_ours: bool,
    stamp: Option<&Stamp>,
) {
    let present =
        |key: &str| live.map_or(&Value::Null, |live| &live["metadata"]["annotations"][key]);
    let mut marks = json!({
        keys::DELIVERED_ANNOTATION: present(keys::DELIVERED_ANNOTATION),
        keys::ADOPTED_ANNOTATION: present(keys::ADOPTED_ANNOTATION),
    });
    if let Some(stamp) = stamp {
        if !live.and_then(Stamp::on).is_some_and(|own| own.serves_for(stamp)) {
            marks[keys::DELIVERED_ANNOTATION] = stamp.to_string().into();
        }
        let is_taken = |live| !is_ours && !ownership::is_left_by(live, manifest);
        if live.is_some_and(|live| is_taken(live) || ownership::was_members(live, work)) {
            marks[keys::ADOPTED_ANNOTATION] = "true".into();
        }
    }
    json_patch::merge(manifest, &json!({"metadata": {"annotations": marks}}));
}

/// Writes the manifest, around the member's edits if it `spares` them, and gives the result. A copy
/// that `is_inherited` from an update first gives us its fields, or no apply could remove one.
async fn send(
    subject: Subject<'_>,
    live: Option<&Value>,
    is_inherited: bool,
    spares: bool,
    record: &mut Record,
) -> Result<Live, Error> {
    let Subject { work, id, manifest, watched } = subject;
    let handed_over = match live.filter(|_| is_inherited) {
        Some(live) => hand_over(&watched.store, manifest, live).await,
        None => Ok(None),
    };
    let handed_over = handed_over.map_err(Error::request("adopt", id))?;
    let live = handed_over.as_ref().or(live);
    let adjusted = if spares { Some(subject.sparing_edits().await?) } else { None };
    let written = write(&watched.store, adjusted.as_ref().unwrap_or(manifest), live)
        .await
        .inspect_err(|error| {
            if live.is_none() {
                record.note_failed_create(error);
            }
        })
        .map_err(Error::request("apply", id))?;
    let (mut written, mut copy) = opened(written, watched).map_err(Error::request("read", id))?;
    // After the write, since until then the mark is our right to the object.
    if Mark::on(&copy).is_some() {
        let version = copy["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let unmarked = watched.store.edit(&id.key, Edit::Merge(version, Mark::removal())).await;
        (written, copy) =
            unmarked.and_then(|it| opened(it, watched)).map_err(Error::request("unmark", id))?;
    }
    record.written = Some(Written {
        generation: work.metadata.generation,
        altered: (!spares && !drift::contains(&copy, manifest)).then(|| Box::new(metadata(&copy))),
        contention: record.written.as_ref().map(|written| written.contention).unwrap_or_default(),
    });
    Ok((written, copy))
}

/// Only an apply removes a field, so each generation needs one even if the object contains it.
fn is_current(work: &Work, live: &Value, manifest: &Value, record: &Record) -> bool {
    let is_as_admitted = || {
        let result = record.written.as_ref().and_then(|written| written.altered.as_deref());
        result.is_some_and(|result| !needs_update(result, &metadata(live), &Version::of(result)))
    };
    (record.written.is_some() || work.is_applied())
        && Mark::on(live).is_none()
        && (drift::contains(live, manifest) || is_as_admitted())
}

fn opened(managed: Arc<Managed>, watched: &Watched) -> Result<Live, RequestError> {
    let mut object = managed.to_value()?;
    watched.store.endpoint().add_type(&mut object);
    Ok((managed, object))
}

fn metadata(object: &Value) -> ObjectMeta {
    ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default()
}

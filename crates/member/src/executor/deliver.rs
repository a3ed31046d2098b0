//! Gathering the facts about one manifest, and doing what is [decided](Delivery::decide).

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::work::Work;
use flotilla_runtime::{Edit, NotKnownYet, RequestError, Turn};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Shared,
    drift::{OwnedCopy, Pruning},
    examine::Examination,
    kinds::{ManagedStore, Watched},
    managed::Managed,
    write::{hand_over, write},
};
use crate::copy::{
    Action, Delivery, Error, History, Mark, ObjectId, Sighting, drift, pod_security,
    status::Finding,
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
    pub(super) history: History,
    /// When a create was last left without an answer.
    unanswered: Option<Instant>,
    /// How it was when the watch saw it go, if it runs once and has not come back.
    last_state: Option<Box<Value>>,
    pruning: Pruning,
    pub(super) examination: Option<Box<Examination>>,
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

    fn note_failed_create(&mut self, error: &RequestError) {
        if error.status().is_none_or(|answer| answer.code == 504) {
            self.unanswered = Some(Instant::now());
        }
    }
}

impl Shared {
    /// Also gives the copy, if there is one.
    /// Fails only if another's object has the name, and the Works that might own it are not all known.
    pub(super) async fn deliver(
        &self,
        work: &Work,
        mut delivery: Delivery<'_>,
        record: &mut Record,
        turn: Turn,
    ) -> Result<(Finding, Option<Value>), NotKnownYet> {
        record.leaving_since = None;
        let (watched, (seen, live)) =
            match self.look(&delivery.id, &delivery.manifest, record, turn).await {
                Ok((watched, found)) => (watched, found.unzip()),
                Err(error) => return Ok((Finding::unknown(delivery.id, Some(error)), None)),
            };
        let went = watched.take_last_state(&delivery.id.key);
        let went = went.filter(|it| delivery.owns(Some(it), &record.history));
        record.last_state =
            went.map(Box::new).or(record.last_state.take()).filter(|_| live.is_none());
        if live.is_none() {
            let last = record.last_state.as_deref();
            let outcome = self.interpreter.run(|rules| delivery.outcome_of_absent(rules, last));
            if let Some(report) = outcome.await {
                let finding = Finding::concluded(work, delivery.id, &delivery.manifest, report);
                return Ok((finding, None));
            }
        }
        let is_ours = delivery.owns(live.as_ref(), &record.history);
        let rival = match live.as_ref().filter(|_| !is_ours) {
            Some(live) => self.works.whole().map(|works| works.get(&delivery.rival(live)?))?,
            None => None,
        };
        let has_predecessor = is_ours && seen.as_ref().is_some_and(|seen| seen.has_predecessor);
        let sighting = Sighting {
            live: live.as_ref(),
            has_predecessor,
            rival: rival.as_deref(),
            was_withdrawn: false,
        };
        let mut action = self.decide(work, &mut delivery, sighting, &mut record.history).await;
        if action.writes()
            && let Err(refusal) = self.check_namespace(work, &delivery.id, turn).await
        {
            action = Action::Refuse(refusal);
        }

        let (id, manifest) = (&delivery.id, &delivery.manifest);
        let owned = OwnedCopy { work, id, manifest, watched: &watched };
        let (mut copy, mut error) = (None, None);
        if action.writes() {
            let spares = delivery.only_reports() && is_ours;
            match send(owned, sighting, spares, record).await {
                Ok((written, adjusted)) => {
                    delivery.note_written(&written.1, adjusted.as_ref(), &mut record.history);
                    if matches!(action, Action::Overrule) {
                        self.removals.note(work, false);
                    }
                    self.leftovers.note_write(id, live.as_ref(), &written.1);
                    copy = Some(written);
                }
                Err(failure) => error = Some(failure),
            }
        } else if let Action::Refuse(refusal) = action {
            error = Some(refusal);
        }
        let copy = copy.or_else(|| seen.zip(live).filter(|_| is_ours));

        let expected = delivery.expected(&record.history);
        let owned = OwnedCopy { manifest: &expected, ..owned };
        let mut differences = None;
        if error.is_none() && !delivery.is_suspended() {
            match &copy {
                Some((seen, copy)) => match owned.inspect(seen, copy, &mut record.pruning).await {
                    Ok(found) => differences = found,
                    Err(failure) => error = Some(failure),
                },
                None => differences = delivery.only_reports().then(|| vec![drift::deletion(id)]),
            }
        }
        let copy = copy.map(|(_, copy)| copy);
        if let Some(copy) = &copy {
            record.history.uid = copy["metadata"]["uid"].as_str().map(str::to_owned);
            (record.unanswered, record.last_state) = (None, None);
        }
        let error = error.or_else(|| delivery.shortfall(&record.history, Timestamp::now()));
        let found =
            self.interpreter.run(|it| Finding::new(it, id.clone(), copy.as_ref(), None)).await;
        let dropped = delivery.dropped(&record.history);
        Ok((Finding { error, drift: differences, dropped, ..found }, copy))
    }

    /// Gathers the facts that may take a call, if they are needed.
    async fn decide(
        &self,
        work: &Work,
        delivery: &mut Delivery<'_>,
        mut seen: Sighting<'_>,
        history: &mut History,
    ) -> Action {
        if delivery.is_unopposed(seen, history) {
            if let Some(live) = seen.live
                && let Err(error) = self.interpreter.run(|rules| delivery.retain(rules, live)).await
            {
                return Action::Refuse(Error::Interpret(error));
            }
            if work.status.is_some() && !delivery.owns(seen.live, history) {
                match self.removals.contains(work).await {
                    Ok(was_withdrawn) => seen.was_withdrawn = was_withdrawn,
                    Err(error) => {
                        return Action::Refuse(
                            Error::request("read the history of", &delivery.id)(error),
                        );
                    }
                }
            }
        }
        delivery.decide(seen, history, Timestamp::now())
    }

    async fn check_namespace(
        &self,
        work: &Work,
        object: &ObjectId,
        turn: Turn,
    ) -> Result<(), Error> {
        let Some(name) = pod_security::required(work).and(object.key.namespace.as_deref()) else {
            return Ok(());
        };
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let (_, found) =
            self.look(&ObjectId::of(&manifest), &manifest, &mut Record::default(), turn).await?;
        found
            .and_then(|(_, namespace)| pod_security::objection(work, &namespace))
            .map_or(Ok(()), Err)
    }

    /// The object under the manifest's name, whoever owns it.
    async fn look(
        &self,
        id: &ObjectId,
        manifest: &Value,
        record: &mut Record,
        turn: Turn,
    ) -> Result<(Arc<Watched>, Option<Live>), Error> {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let watched = self.kinds.watch(api_version, &id.kind).await?;
        record.watch = Some(watched.clone());
        if watched.namespaced != id.key.namespace.is_some() {
            return Err(Error::WrongScope(id.clone()));
        }
        watched.listed(turn).await?;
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
}

/// Writes the manifest, around the member's edits if it `spares` them, and gives the result and
/// any such adjusted manifest. A copy that is inherited from an update first gives us its fields, or no
/// apply could remove one.
async fn send(
    owned: OwnedCopy<'_>,
    Sighting { live, has_predecessor, .. }: Sighting<'_>,
    spares: bool,
    record: &mut Record,
) -> Result<(Live, Option<Value>), Error> {
    let OwnedCopy { id, manifest, watched, .. } = owned;
    let handed_over = match live.filter(|_| has_predecessor) {
        Some(live) => hand_over(&watched.store, manifest, live).await,
        None => Ok(None),
    };
    let handed_over = handed_over.map_err(Error::request("adopt", id))?;
    let live = handed_over.as_ref().or(live);
    let adjusted = if spares { Some(owned.sparing_edits().await?) } else { None };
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
    Ok(((written, copy), adjusted))
}

fn opened(managed: Arc<Managed>, watched: &Watched) -> Result<Live, RequestError> {
    let mut object = managed.to_value()?;
    watched.store.endpoint().add_type(&mut object);
    Ok((managed, object))
}

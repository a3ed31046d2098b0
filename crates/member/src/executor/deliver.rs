//! Writing one manifest to the member, if it needs writing.

use std::sync::Arc;

use flotilla_api::work::Work;
use flotilla_runtime::{Edit, FIELD_MANAGER, ObjectKey, RequestError, Store};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lifted::versions::{Version, needs_update};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error, ObjectId, Shared, drift,
    kinds::{Managed, Watched},
    ownership,
    status::{Finding, Presence},
};

/// An apply at this version creates a missing object, and conflicts with any that exists: etcd's
/// first revision is the empty store. So an object that appears after our look is never taken over.
const CREATE_ONLY: &str = "1";

/// What we remember of one object.
#[derive(Default)]
pub(super) struct Record {
    /// Keeps the kind watched.
    watch: Option<Arc<Watched>>,
    /// The object that we last knew to be ours.
    pub(super) uid: Option<String>,
    written: Option<Written>,
}

/// Our last write to an object.
struct Written {
    /// The Work's generation then.
    generation: Option<i64>,
    /// The result's metadata, if the member's admission altered our fields. Applying again would not
    /// undo that, so the object counts as current until it changes.
    altered: Option<Box<ObjectMeta>>,
}

impl Shared {
    pub(super) async fn deliver(
        &self,
        work: &Work,
        id: ObjectId,
        mut manifest: Value,
        record: &mut Record,
    ) -> Finding {
        let (watched, live) = match self.look(&id, &manifest, record).await {
            Ok(found) => found,
            Err(error) => return Finding::unknown(id, Some(error)),
        };
        if let Some(live) = &live
            && let Err(cause) = self.interpreter.retain(&mut manifest, live)
        {
            return Finding::unknown(id, Some(Error::Interpret(cause)));
        }
        let is_ours = live
            .as_ref()
            .is_some_and(|live| ownership::owns(work, live, record.uid.as_deref()));
        let written = if work.spec.suspend_dispatching == Some(true) {
            Ok(None)
        } else {
            match &live {
                Some(live) if is_ours && is_current(work, live, &manifest, record) => Ok(None),
                Some(live)
                    if !is_ours && let Some(error) = self.objection(&id, live, &manifest) =>
                {
                    Err(error)
                }
                Some(live) if !live["metadata"]["deletionTimestamp"].is_null() => {
                    Err(Error::Terminating(id.clone()))
                }
                _ => write(&watched.store, manifest.clone(), live.as_ref())
                    .await
                    .map(Some)
                    .map_err(Error::request("apply", &id)),
            }
        };

        let (copy, error) = match written {
            Ok(Some(copy)) => {
                let altered =
                    (!drift::contains(&copy, &manifest)).then(|| Box::new(metadata(&copy)));
                record.written = Some(Written {
                    generation: work.metadata.generation,
                    altered,
                });
                (Some(copy), None)
            }
            unwritten => (live.filter(|_| is_ours), unwritten.err()),
        };
        let presence = copy.map_or(Presence::Absent, |mut copy| {
            record.uid = copy["metadata"]["uid"].as_str().map(str::to_owned);
            let endpoint = watched.store.endpoint();
            endpoint.add_type(&mut copy);
            Presence::Present {
                version: endpoint.resource().version.clone(),
                report: self.interpreter.report(&copy),
            }
        });
        Finding {
            id,
            presence,
            error,
        }
    }

    /// The object under the manifest's name, whoever owns it.
    async fn look(
        &self,
        id: &ObjectId,
        manifest: &Value,
        record: &mut Record,
    ) -> Result<(Arc<Watched>, Option<Value>), Error> {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let watched = self.kinds.watch(api_version, &id.kind).await?;
        record.watch = Some(watched.clone());
        if watched.namespaced != id.key.namespace.is_some() {
            return Err(Error::WrongScope(id.clone()));
        }
        watched.listed().await?;
        let endpoint = watched.store.endpoint();
        let mut live = match watched.store.get(&id.key) {
            Some(managed) => Some(managed.json.to_value()),
            // The watch does not show objects without our label.
            None => endpoint
                .get(&id.key)
                .await
                .map_err(Error::request("read", id))?,
        };
        if let Some(live) = &mut live {
            endpoint.add_type(live);
        }
        Ok((watched, live))
    }

    /// Why an object that is not this Work's may not become so.
    fn objection(&self, id: &ObjectId, live: &Value, manifest: &Value) -> Option<Error> {
        let rival = ownership::named_work(live)
            .filter(|work| work.namespace.as_ref() == Some(&self.namespace))
            .and_then(|work| self.works.get(&work))
            .filter(|rival| ownership::owns(rival, live, None));
        match rival {
            Some(rival) => Some(Error::Contested {
                object: id.clone(),
                work: ObjectKey::of(&rival.metadata).to_string(),
            }),
            None => (!ownership::adopts(manifest)).then(|| Error::Foreign(id.clone())),
        }
    }
}

/// Only an apply removes a field, so each generation needs one even if the object contains it.
fn is_current(work: &Work, live: &Value, manifest: &Value, record: &Record) -> bool {
    let written = record
        .written
        .as_ref()
        .filter(|written| written.generation == work.metadata.generation);
    let is_as_admitted = || {
        let result = written.and_then(|written| written.altered.as_deref());
        result.is_some_and(|result| !needs_update(result, &metadata(live), &Version::of(result)))
    };
    (written.is_some() || work.is_applied())
        && (drift::contains(live, manifest) || is_as_admitted())
}

fn metadata(object: &Value) -> ObjectMeta {
    let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    ObjectMeta {
        managed_fields: None,
        ..metadata
    }
}

/// Writes over `live` and nothing else, or creates the object if `live` is `None`.
async fn write(
    store: &Store<Managed>,
    mut manifest: Value,
    live: Option<&Value>,
) -> Result<Value, RequestError> {
    let precondition = match live {
        Some(live) => json!({"metadata": {"uid": live["metadata"]["uid"]}}),
        None => json!({"metadata": {"resourceVersion": CREATE_ONLY}}),
    };
    json_patch::merge(&mut manifest, &precondition);
    let written = match store.apply(&manifest).await {
        Err(error)
            if error
                .status()
                .is_some_and(|status| status.message.contains("duplicate entries for key")) =>
        {
            write_whole(store, manifest, live).await?
        }
        outcome => outcome?,
    };
    Ok(written.json.to_value())
}

/// Apply refuses some objects that Kubernetes accepts, such as a container that sets one variable
/// twice. Those are written whole, which keeps only the metadata of what others have added.
async fn write_whole(
    store: &Store<Managed>,
    mut manifest: Value,
    live: Option<&Value>,
) -> Result<Arc<Managed>, RequestError> {
    let endpoint = store.endpoint();
    let written = if let Some(live) = live {
        let mut object = json!({"metadata": live["metadata"]});
        json_patch::merge(&mut object, &manifest);
        endpoint.replace(&object).await?
    } else {
        json_patch::merge(
            &mut manifest,
            &json!({"metadata": {"resourceVersion": null}}),
        );
        endpoint.create(&manifest).await?
    };
    let version = written["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default();
    let patch =
        json!({"metadata": {"managedFields": as_applied(&written["metadata"]["managedFields"])}});
    store
        .edit(&ObjectKey::of_json(&written), Edit::Merge(version, patch))
        .await
}

/// Credits what we wrote by update to our apply, or a later apply could not remove it.
fn as_applied(managed_fields: &Value) -> Vec<Value> {
    let entries = managed_fields.as_array().into_iter().flatten().cloned();
    let (ours, mut entries): (Vec<Value>, Vec<Value>) = entries
        .partition(|entry| entry["manager"] == FIELD_MANAGER && entry["subresource"].is_null());
    entries.extend(
        ours.into_iter()
            .chain([json!({"operation": "Apply"})])
            .reduce(|mut merged, entry| {
                json_patch::merge(&mut merged, &entry);
                merged
            })
            .filter(|merged| merged["manager"].is_string()),
    );
    entries
}

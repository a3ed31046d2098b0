//! Taking an object back from the member.

use flotilla_api::{RawJson, keys, work::Work};
use flotilla_runtime::{Edit, Endpoint, ObjectKey};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::{Error, Memory, ObjectId, Shared, deliver::Record, ownership};

impl Shared {
    /// Deletes the object, or releases it if it is to be preserved. One that is not the Work's is
    /// left alone.
    pub(super) async fn withdraw(
        &self,
        work: &Work,
        id: &ObjectId,
        memory: &mut Memory,
    ) -> Result<(), Error> {
        // Asked before the namespace is read: a Work that has gone by then has marked it.
        let preserve =
            preserves(work) || (id.is_namespace() && self.preserves_any_in(&id.key.name));
        let record = memory.get(id);
        let written_uid = record.and_then(|record| record.uid.as_deref());
        let may_appear = record.is_some_and(Record::may_appear);
        if !preserve && !id.is_namespace() && delete_as_last_seen(work, id, record).await? {
            memory.forget(id);
            return Ok(());
        }
        let found = self.read(id).await?;
        if found.is_none() && may_appear {
            return Err(Error::InFlight(id.clone()));
        }
        if let Some((endpoint, live)) = found
            && ownership::owns(work, &live, written_uid)
        {
            let metadata = |field: &str| live["metadata"][field].as_str().unwrap_or_default();
            if preserve || (id.is_namespace() && is_kept(&live)) {
                self.keep_namespace_of(id).await?;
                let edit =
                    Edit::Merge(metadata("resourceVersion"), ownership::release_patch(&live));
                endpoint.edit(&id.key, edit).await.map_err(Error::request("release", id))?;
            } else if metadata("deletionTimestamp").is_empty() {
                endpoint
                    .delete(&id.key, metadata("uid"))
                    .await
                    .map_err(Error::request("delete", id))?;
            }
        }
        memory.forget(id);
        Ok(())
    }

    /// Asks the member itself, because a deletion must not rest on a cache.
    async fn read(&self, id: &ObjectId) -> Result<Option<(Endpoint, Value)>, Error> {
        let Some(endpoint) = self.kinds.endpoint(id).await?.filter(|_| !id.key.name.is_empty())
        else {
            return Ok(None);
        };
        match endpoint.get(&id.key).await {
            Ok(live) => Ok(live.map(|live| (endpoint, live))),
            Err(error) => {
                if error.is_not_found() {
                    self.kinds.forget_catalog().await;
                }
                Err(Error::request("read", id)(error))
            }
        }
    }

    /// A preserved object would still go with its namespace, so a namespace of ours is marked to stay.
    async fn keep_namespace_of(&self, id: &ObjectId) -> Result<(), Error> {
        let Some(key) = id.key.namespace.as_deref().map(ObjectKey::global) else {
            return Ok(());
        };
        let namespaces = Endpoint::of::<Namespace>(self.kinds.client());
        let marking = async {
            if let Some(live) = namespaces.get::<Value>(&key).await?
                && live["metadata"]["labels"][keys::MANAGED_LABEL] == "true"
                && !is_kept(&live)
            {
                let patch =
                    json!({"metadata": {"annotations": {keys::KEEP_NAMESPACE_ANNOTATION: "true"}}});
                let version = live["metadata"]["resourceVersion"].as_str().unwrap_or_default();
                namespaces.edit(&key, Edit::Merge(version, patch)).await?;
            }
            Ok(())
        };
        marking.await.map_err(Error::request("keep the namespace of", id))
    }

    fn preserves_any_in(&self, namespace: &str) -> bool {
        let is_inside =
            |manifest: &RawJson| manifest.to_value()["metadata"]["namespace"] == namespace;
        (self.works.scan(Some(&self.namespace)))
            .any(|work| preserves(&work) && work.manifests().iter().any(is_inside))
    }
}

/// Saves a read: the member deletes the object only if it is still exactly the one that we have
/// cached and found to be ours. Gives whether it was.
async fn delete_as_last_seen(
    work: &Work,
    id: &ObjectId,
    record: Option<&Record>,
) -> Result<bool, Error> {
    let Some(store) = record.filter(|record| !record.may_appear()).and_then(Record::store) else {
        return Ok(false);
    };
    let seen = store.get(&id.key).and_then(|seen| seen.to_value().ok());
    let Some(seen) = seen.filter(|seen| ownership::owns(work, seen, None)) else {
        return Ok(false);
    };
    let metadata = |field: &str| seen["metadata"][field].as_str().unwrap_or_default();
    if !metadata("deletionTimestamp").is_empty() {
        return Ok(false);
    }
    let (uid, version) = (metadata("uid"), metadata("resourceVersion"));
    match store.endpoint().delete_unchanged(&id.key, uid, version).await {
        Ok(()) => Ok(true),
        Err(error) if error.is_conflict() || error.is_not_found() => Ok(false),
        Err(error) => Err(Error::request("delete", id)(error)),
    }
}

fn preserves(work: &Work) -> bool {
    work.spec.preserve_resources_on_deletion == Some(true)
}

fn is_kept(namespace: &Value) -> bool {
    namespace["metadata"]["annotations"][keys::KEEP_NAMESPACE_ANNOTATION] == "true"
}

//! Taking an object back from the member.

use flotilla_api::work::Work;
use flotilla_runtime::Edit;
use serde_json::Value;

use super::{Error, Memory, ObjectId, Shared, ownership};

impl Shared {
    /// Deletes the object, or releases it if the Work preserves its objects. One that is not the
    /// Work's is left alone.
    pub(super) async fn withdraw(
        &self,
        work: &Work,
        id: &ObjectId,
        memory: &mut Memory,
    ) -> Result<(), Error> {
        let written_uid = memory
            .objects
            .get(id)
            .and_then(|record| record.uid.as_deref());
        if !id.key.name.is_empty()
            && let Some(endpoint) = self.kinds.endpoint(id).await?
        {
            // Read from the member itself: a deletion must not rest on a cache.
            let live = match endpoint.get::<Value>(&id.key).await {
                Ok(live) => live.filter(|live| ownership::owns(work, live, written_uid)),
                Err(error) => {
                    if error.is_not_found() {
                        self.kinds.forget_catalog().await;
                    }
                    return Err(Error::request("read", id)(error));
                }
            };
            if let Some(live) = live {
                let metadata = |field: &str| live["metadata"][field].as_str().unwrap_or_default();
                if work.spec.preserve_resources_on_deletion == Some(true) {
                    let edit =
                        Edit::Merge(metadata("resourceVersion"), ownership::release_patch(&live));
                    endpoint
                        .edit(&id.key, edit)
                        .await
                        .map_err(Error::request("release", id))?;
                } else if metadata("deletionTimestamp").is_empty() {
                    endpoint
                        .delete(&id.key, metadata("uid"))
                        .await
                        .map_err(Error::request("delete", id))?;
                }
            }
        }
        memory.objects.remove(id);
        Ok(())
    }
}

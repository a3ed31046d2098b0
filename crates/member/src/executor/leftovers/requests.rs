//! Deleting or forgetting the leftovers that a person has named.

use flotilla_api::{
    Metadata,
    leftover::{Leftover, LeftoverRequest},
    work::RemovalCause,
};
use flotilla_runtime::{Edit, ObjectKey, with_causes};
use futures::{StreamExt, stream};
use serde_json::json;

use super::{id_of, survey::Standing};
use crate::{
    executor::{
        Error, Shared, ownership,
        withdraw::{Live, delete},
    },
    verdict::{Facts, Verdict, is_bound},
};

const CONCURRENT_REQUESTS: usize = 8;

impl Shared {
    pub(super) async fn serve_requests(&self) {
        let mut requested = self.leftovers.all();
        requested.retain(|leftover| leftover.spec.request.is_some());
        let answers: Vec<_> = requested.iter().map(|leftover| self.answer(leftover)).collect();
        stream::iter(answers).buffer_unordered(CONCURRENT_REQUESTS).collect::<()>().await;
    }

    /// The record goes once its request is carried out, and otherwise gets the refusal.
    async fn answer(&self, leftover: &Leftover) {
        let (store, metadata) = (&self.leftovers.store, &leftover.metadata);
        let answered = match self.carry_out(leftover).await {
            Ok(()) | Err(Error::Lingering { .. }) => store.delete(metadata).await,
            Err(Error::Occupied { .. } | Error::Request { may_pass: true, .. }) => {
                return self.leftovers.recheck();
            }
            Err(error) => {
                let patch = json!({"spec": {"request": null, "refusal": error.to_string()}});
                store
                    .edit(&ObjectKey::of(metadata), Edit::Merge(metadata.version(), patch))
                    .await
                    .map(drop)
            }
        };
        if let Err(error) = answered {
            tracing::debug!("cannot answer a leftover's request: {}", with_causes(&error));
            self.leftovers.recheck();
        }
    }

    async fn carry_out(&self, leftover: &Leftover) -> Result<(), Error> {
        let id = id_of(leftover);
        let found = self.read(&id).await?;
        let Some((endpoint, object)) =
            found.filter(|(_, object)| object["metadata"]["uid"] == leftover.object_uid())
        else {
            return Ok(());
        };
        let live = Live { id: &id, endpoint: &endpoint, object: &object };
        if let Standing::Settled = self.standing(live).await? {
            return if live.metadata("deletionTimestamp").is_empty() {
                Err(Error::InUse(id))
            } else {
                Ok(())
            };
        }

        if leftover.spec.request == Some(LeftoverRequest::Forget) {
            let edit =
                Edit::Merge(live.metadata("resourceVersion"), ownership::release_patch(&object));
            return endpoint
                .edit(&id.key, edit)
                .await
                .map(drop)
                .map_err(Error::request("unmark", &id));
        }

        // The person has named this object, and none that it would take along.
        let cause = if is_bound(&object) {
            RemovalCause::TemplateDeleted
        } else {
            RemovalCause::PlacementChanged
        };
        match self.judge(live, Facts::new(&object, cause), false).await? {
            (Verdict::Delete, _) => delete(live).await,
            (Verdict::DeleteWithoutClaims, _) => {
                self.release_claims(live).await?;
                delete(live).await
            }
            (_, example) if example.is_empty() => Err(Error::MarkedToStay(id)),
            (_, example) => Err(Error::HoldsOthers { object: id, example }),
        }
    }
}

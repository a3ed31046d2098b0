//! The volume claims that belong to a copy, and would go with it or be stranded by its going.

use std::collections::HashSet;

use flotilla_api::{keys, leftover::LeftoverCause, work::RemovalCause};
use flotilla_interpreter::api_group;
use flotilla_runtime::{Edit, Endpoint, ObjectKey};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use super::{
    Live,
    contents::{Found, nothing},
};
use crate::{
    executor::{
        Error, ObjectId, Shared,
        leftovers::{MadeFor, Mark},
    },
    verdict::{Contents, is_bound, is_custom},
};

/// Longer than any real chain of owners, such as an operator's resource, its StatefulSet and a claim.
const MOST_OWNERS: usize = 16;

impl Shared {
    pub(super) async fn claim_contents(
        &self,
        live: Live<'_>,
        cause: RemovalCause,
    ) -> Result<Found, Error> {
        for claim in self.claims_near(live).await? {
            // Deleting a template asks for what Kubernetes then does with the claims made from it.
            let may_go = cause == RemovalCause::TemplateDeleted && !is_a_copy(&claim);
            let must_stay = if live.id.is_stateful_set() {
                let is_owned = is_owned_by(&claim, live.metadata("uid"));
                if is_owned { !may_go } else { is_made_for(&claim, live.object) }
            } else {
                !may_go && is_bound(&claim) && self.descends_from(&claim, live).await?
            };
            if must_stay {
                return Ok((Contents::Protected, ObjectId::of(&claim).to_string()));
            }
        }
        Ok(nothing())
    }

    /// Cuts a StatefulSet's claims loose from it, and lists them.
    pub(in crate::executor) async fn release_claims(&self, set: Live<'_>) -> Result<(), Error> {
        let pending =
            || Error::Occupied { object: set.id.clone(), example: "its claims".to_owned() };
        let retention = &set.object["spec"]["persistentVolumeClaimRetentionPolicy"];
        if retention["whenDeleted"] == "Delete" || retention["whenScaled"] == "Delete" {
            let retain = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
            let patch = json!({"spec": {"persistentVolumeClaimRetentionPolicy": retain}});
            let edit = Edit::Merge(set.metadata("resourceVersion"), patch);
            let edited = set.endpoint.edit(&set.id.key, edit).await;
            edited.map_err(Error::request("retain the claims of", set.id))?;
            return Err(pending());
        }

        let (uid, mut claims) = (set.metadata("uid"), self.claims_near(set).await?);
        claims.retain(|claim| is_owned_by(claim, uid) || is_made_for(claim, set.object));
        // Until its controller has seen the new policy, that would put the owners back.
        let is_seen =
            set.object["status"]["observedGeneration"] == set.object["metadata"]["generation"];
        if !is_seen && claims.iter().any(|claim| !owners(claim).is_empty()) {
            return Err(pending());
        }

        let endpoint = Endpoint::of::<PersistentVolumeClaim>(self.kinds.client());
        let made_for = MadeFor { name: set.id.key.name.clone(), uid: uid.to_owned() };
        let mark = Mark {
            stateful_set: Some(made_for),
            ..Mark::new(self.cluster(), LeftoverCause::HoldsData, Timestamp::now())
        };
        for claim in &claims {
            let live = Live { id: &ObjectId::of(claim), endpoint: &endpoint, object: claim };
            let is_other = |owner: &&Value| owner["uid"] != uid && owner["kind"] != "Pod";
            let others: Vec<&Value> = owners(claim).iter().filter(is_other).collect();
            let patch = json!({"metadata": {"ownerReferences": others}});
            if is_a_copy(claim) {
                let edit = Edit::Merge(live.metadata("resourceVersion"), patch);
                endpoint.edit(&live.id.key, edit).await.map_err(Error::request("keep", live.id))?;
            } else {
                self.leave_behind(live, patch, &mark).await?;
            }
        }
        Ok(())
    }

    /// The claims that an object could own, apart from those that are going already.
    async fn claims_near(&self, live: Live<'_>) -> Result<Vec<Value>, Error> {
        let endpoint = Endpoint::of::<PersistentVolumeClaim>(self.kinds.client());
        let listed = endpoint.list(live.id.key.namespace.as_deref()).await;
        let mut claims: Vec<Value> =
            listed.map_err(Error::request("list the claims of", live.id))?;
        claims.retain(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        for claim in &mut claims {
            endpoint.add_type(claim);
        }
        Ok(claims)
    }

    /// Whether the garbage collector would follow `ancestor`'s deletion down to the claim. Only a
    /// custom resource is known to own claims through other objects.
    async fn descends_from(&self, claim: &Value, ancestor: Live<'_>) -> Result<bool, Error> {
        let (mut unvisited, mut visited) = (lasting_owners(claim), HashSet::new());
        while let Some(owner) = unvisited.pop() {
            if owner["uid"] == ancestor.metadata("uid") {
                return Ok(true);
            }
            if is_custom(ancestor.object)
                && visited.len() < MOST_OWNERS
                && visited.insert(owner["uid"].clone())
            {
                let text = |field: &str| owner[field].as_str().unwrap_or_default();
                // An owner is in its dependent's namespace, or in none.
                for namespace in [claim["metadata"]["namespace"].as_str(), None] {
                    let id = ObjectId {
                        group: api_group(text("apiVersion")).to_owned(),
                        kind: text("kind").to_owned(),
                        key: ObjectKey::new(namespace, text("name")),
                    };
                    if let Some((_, found)) = self.read(&id).await? {
                        unvisited.extend_from_slice(owners(&found));
                    }
                }
            }
        }
        Ok(false)
    }
}

fn owners(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

/// A claim's owners, unless it is a pod's ephemeral volume, which is meant to end with that pod.
fn lasting_owners(claim: &Value) -> Vec<Value> {
    let name = claim["metadata"]["name"].as_str().unwrap_or_default();
    let is_ephemeral = |owner: &Value| {
        let rest = owner["name"].as_str().and_then(|pod| name.strip_prefix(pod));
        owner["kind"] == "Pod" && rest.is_some_and(|rest| rest.starts_with('-'))
    };
    owners(claim).iter().filter(|owner| !is_ephemeral(owner)).cloned().collect()
}

fn is_owned_by(claim: &Value, uid: &str) -> bool {
    owners(claim).iter().any(|owner| owner["uid"] == uid)
}

/// Whether the claim has a template of its own on a hub, or was left behind for having one.
fn is_a_copy(claim: &Value) -> bool {
    claim["metadata"]["labels"][keys::MANAGED_LABEL] == "true"
        || Mark::on(claim).is_some_and(|mark| mark.template.is_some())
}

/// Whether the claim has the name that the StatefulSet gives one of its own: `TEMPLATE-SET-ORDINAL`.
fn is_made_for(claim: &Value, set: &Value) -> bool {
    let name =
        |object: &'_ Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let mut templates = set["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
    templates.any(|template| {
        let stem = format!("{}-{}-", name(template), name(set));
        name(claim).strip_prefix(&stem).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Value {
        json!({"metadata": {"name": name}})
    }

    #[test]
    fn a_sets_claims_are_known_by_their_names() {
        let set =
            json!({"metadata": {"name": "db"}, "spec": {"volumeClaimTemplates": [named("data")]}});
        let names = ["data-db-0", "data-db-12", "data-db-old-0", "data-db-", "logs-db-0"];
        assert_eq!(
            names.map(|name| is_made_for(&named(name), &set)),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn an_ephemeral_volume_does_not_hold_its_pod_back() {
        let owned = |name: &str| {
            let mut claim = named(name);
            claim["metadata"]["ownerReferences"] = json!([{"kind": "Pod", "name": "web"}]);
            lasting_owners(&claim).len()
        };
        assert_eq!([owned("web-scratch"), owned("website"), owned("data")], [0, 1, 1]);
    }
}

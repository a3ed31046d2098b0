//! `plan` says where a change ends.

use std::collections::BTreeMap;

use flotilla_api::{Metadata, rollout::StoredRevision};
use flotilla_planner::{Binding, TemplateKey};
use flotilla_preview::{
    DefaultNamespace, Input, Snapshot,
    plan::{Action, Proposal, plan_offline},
};
use flotilla_propagation::{Settings, indexes::WAITING_BINDINGS};
use futures::FutureExt;
use serde_json::{Value, json};

use super::{Violation, require};
use crate::{
    Change, Fleet,
    objects::{NAMESPACE, catalog, group_kind},
};

/// The replicas that each Deployment should have on each cluster.
pub(crate) struct Forecast(BTreeMap<String, BTreeMap<String, i64>>);

impl Forecast {
    /// None if the plan's own premise fails: that every cluster answers, and takes what it is sent.
    pub(crate) fn make(fleet: &mut Fleet, changes: &[Change]) -> Result<Option<Self>, Violation> {
        // Only the hub knows which removals the brake is still counting.
        if fleet.flags.brake.is_some() {
            fleet.wait(fleet.flags.planner().brake.window)?;
        }
        let works: Vec<flotilla_api::work::Work> = fleet.list("Work");
        let is_sound = |member: &crate::member::Member| {
            fleet.is_reachable(&member.name)
                && member
                    .storage
                    .keys(&group_kind("Deployment"))
                    .iter()
                    .all(|key| member.copy(key).is_some())
        };
        if !fleet.members.iter().all(is_sound)
            || works.iter().any(|work| !work.is_applied() || work.metadata.is_deleting())
            || !fleet.watch.departed.is_empty()
            || !fleet.watch.abandoned.is_empty()
        {
            return Ok(None);
        }
        let inputs = changes.iter().filter_map(|change| match change {
            Change::Apply(object) => {
                Some(Input { object: object.clone(), origin: "the seed".to_owned() })
            }
            Change::Delete(_) => None,
        });
        let proposal = Proposal {
            merging: flotilla_preview::Merging::default(),
            deletion: flotilla_preview::plan::Deletion::Nothing,
            inputs: inputs.collect(),
            namespace: DefaultNamespace::Required(NAMESPACE.to_owned()),
            lost_clusters: Vec::new(),
        };
        let snapshot = Snapshot::parse(snapshot(fleet).to_string().as_bytes());
        let planned = snapshot
            .and_then(|snapshot| plan_offline(snapshot, None, proposal).now_or_never().transpose());
        let plan = planned
            .map_err(|error| format!("plan fails: {error}"))?
            .ok_or_else(|| "plan waits for a call".to_owned())?;
        // The plan says of all three that it cannot see past them.
        let mut copies = plan.workloads.iter().flat_map(|it| &it.clusters);
        let shifts_awaited_room = fleet.hub.world.bindings.has(&WAITING_BINDINGS, "")
            && copies.any(|it| it.replicas.after != it.replicas.before);
        let mut stages = plan.workloads.iter().flat_map(|it| &it.rollout).flat_map(|it| &it.stages);
        if plan.brake.is_some() || shifts_awaited_room || stages.any(|it| it.requires_approval) {
            return Ok(None);
        }

        fleet.journal.count("plans compared with the result");
        let mut shares = Self::shares(fleet);
        for workload in plan.workloads.into_iter().filter(|it| it.object.kind == "Deployment") {
            let copies = workload.clusters.into_iter().filter(|it| it.action != Action::Remove);
            shares.insert(
                workload.object.name,
                copies.map(|it| (it.name, it.replicas.after.unwrap_or_default())).collect(),
            );
        }
        Ok(Some(Self(shares)))
    }

    pub(crate) fn compare(self, fleet: &Fleet) -> Result<(), Violation> {
        let shares = Self::shares(fleet);
        require(self.0 == shares, || {
            format!("plan predicts the result: it said {:?}, and the fleet has {shares:?}", self.0)
        })
    }

    fn shares(fleet: &Fleet) -> BTreeMap<String, BTreeMap<String, i64>> {
        // A release keeps the binding of a template that is deleted.
        let bindings = fleet.list::<Binding>("ResourceBinding").into_iter();
        let bound = bindings.map(|it| TemplateKey::of(&it.spec.resource));
        let mut templates = fleet.hub.world.storage().keys(&group_kind("Deployment"));
        templates.extend(bound.filter(|it| it.kind == group_kind("Deployment")));
        let of = |name: &str| {
            fleet
                .shares(name)
                .into_iter()
                .map(|(cluster, replicas)| (cluster.to_owned(), replicas))
                .collect()
        };
        templates.into_iter().map(|key| (key.name.clone(), of(&key.name))).collect()
    }
}

/// What `flotilla snapshot` would write, if it concealed nothing.
fn snapshot(fleet: &Fleet) -> Value {
    let list = |resource: kube::core::ApiResource| json!({"apiVersion": resource.api_version, "kind": resource.kind, "items": fleet.list::<Value>(&resource.kind)});
    let revisions = StoredRevision::unpack_all(&fleet.list("Secret"));
    json!({
        "apiVersion": "flotilla.dev/v1alpha1", "kind": "Snapshot", "takenAt": fleet.now, "defaultNamespace": NAMESPACE,
        "notes": [], "seal": "", "settings": Settings::of_planner(&fleet.flags.planner(), None), "catalog": catalog(),
        "lists": catalog().into_iter().map(|served| list(served.resource)).collect::<Value>(), "revisions": revisions,
    })
}

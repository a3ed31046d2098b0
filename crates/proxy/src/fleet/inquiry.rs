//! A request about a kind that members have, and the sources that the caller may read it from.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use lifted::request::Target;

use super::{
    kinds::METRICS_GROUP,
    names,
    printer::Form,
    query::{Selection, parameter},
};
use crate::{Listed, Place, Registration, call::Call, error::Error, visit::Visit};

/// How members' objects are shown.
pub(super) enum View {
    /// Beside the hub's, under qualified names, and with owners that lead to templates.
    Fleet,
    /// Those of one member, unchanged.
    Member(String),
    /// As Karmada's search API has them: under their own names, with their cluster in an annotation.
    Registered(Registration),
}

pub(super) struct Inquiry {
    pub(super) visit: Arc<Visit>,
    pub(super) view: View,
    pub(super) target: Target,
    pub(super) kind: String,
    pub(super) form: Form,
    pub(super) selection: Selection,
    /// The right that it takes in the hub's namespace.
    pub(super) action: ResourceAttributes,
}

/// The hub or a member, and the rights with which it may be read.
#[derive(Clone, Debug)]
pub(super) struct Source {
    /// `None` for the hub.
    pub(super) cluster: Option<Listed>,
    /// The member's namespace to read in place of the request's, for the copies that were moved there.
    pub(super) moved_to: Option<String>,
    /// The caller's own.
    pub(super) is_own: bool,
    /// The hub's, for what it has placed.
    pub(super) is_lent: bool,
}

impl Source {
    /// One that is read with the caller's own rights alone.
    fn own(cluster: Option<Listed>) -> Self {
        Self { cluster, moved_to: None, is_own: true, is_lent: false }
    }

    /// `None` for the hub.
    pub(super) fn place(&self) -> Option<Place> {
        Some(Place { cluster: self.name()?.to_owned(), moved_to: self.moved_to.clone() })
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.cluster.as_ref().map(|it| &*it.name)
    }

    /// What a cursor calls it. Another cluster that joins under its name has other versions.
    pub(super) fn key(&self) -> String {
        let member = self.place().zip(self.cluster.as_ref());
        member.map(|(place, it)| format!("{place} {:.4}", it.uid)).unwrap_or_default()
    }
}

impl Inquiry {
    pub(super) fn new(
        visit: Arc<Visit>,
        view: View,
        kind: &str,
        call: &Call,
    ) -> Result<Self, Error> {
        let target = call.target().ok_or(Error::NoSuchPath)?.clone();
        // Rights are judged by the subresource, so no other reading of the path may be left to the member.
        let deepest = if call.is_watch() { 2 } else { 3 };
        let is_plain =
            target.parts.len() <= deepest && target.parts.iter().all(|it| !it.is_empty());
        if call.info.verb == "proxy" || !(is_plain || (call.goes_further() && !call.is_watch())) {
            return Err(Error::Invalid(
                "that is not the path of an object or of its subresource".to_owned(),
            ));
        }
        let [labels, fields] =
            ["labelSelector", "fieldSelector"].map(|it| parameter(call, it).unwrap_or_default());
        let mut selection =
            Selection::new(labels, &fields, matches!(view, View::Fleet).then_some(kind))?;
        selection.namespace.clone_from(&target.namespace);
        if let Some(name) = &target.name {
            selection.narrow_to(name);
        }
        let is_collection = target.name.is_none() || call.is_watch();
        let action = ResourceAttributes {
            verb: Some(if is_collection { &call.info.verb } else { call.verb() }.to_owned()),
            group: Some(target.api_group.clone()),
            version: Some(target.api_version.clone()),
            resource: Some(target.resource.clone()),
            subresource: target.subresource.clone(),
            namespace: target.namespace.clone(),
            ..ResourceAttributes::default()
        };
        Ok(Self {
            visit,
            view,
            target,
            kind: kind.to_owned(),
            form: Form::asked_in(call),
            selection,
            action,
        })
    }

    pub(super) fn is_for_hub(&self) -> bool {
        self.selection.is_for_hub() && !self.is_about_metrics()
    }

    pub(super) fn is_about_metrics(&self) -> bool {
        self.target.api_group == METRICS_GROUP
    }

    /// That of the collection or of one of its objects, in the request's namespace unless they were moved.
    pub(super) fn path(&self, moved_to: Option<&str>, name: Option<&str>) -> String {
        let Target { namespace, resource, .. } = &self.target;
        // The path of a Namespace has its name where other kinds have their namespace.
        let namespace = moved_to.or(namespace.as_deref()).filter(|_| resource != "namespaces");
        names::path(&names::api_version(&self.target), namespace, resource, name)
    }

    /// Whether a right in the hub's namespace extends to a member. Nodes are placed from none.
    pub(super) fn may_be_lent_on(&self, cluster: &Listed) -> bool {
        cluster.is_in_fence && self.target.resource != "nodes"
    }

    /// Where the request's namespace has copies in other namespaces.
    pub(super) async fn moves(&self) -> BTreeSet<Place> {
        match &self.target.namespace {
            Some(namespace) => self.visit.proxy.members.moves(namespace).await,
            None => BTreeSet::new(),
        }
    }

    /// The hub first, and then the members by name.
    pub(super) async fn sources(&self) -> Result<Vec<Source>, Error> {
        let visit = &self.visit;
        let mut clusters = visit.members(self.target.namespace.as_deref()).await?;
        if let View::Registered(registration) = &self.view {
            clusters.retain(|it| registration.clusters.contains_key(&it.name));
            return Ok(clusters.into_iter().map(Some).map(Source::own).collect());
        }
        if let View::Member(name) = &self.view {
            clusters.retain(|it| it.name == *name);
        }
        let (may_on_hub, may_enter_all) =
            tokio::try_join!(visit.may(&self.action), visit.may_enter("get", None))?;
        let source = async |cluster: Listed| {
            let is_own = may_enter_all || visit.may_enter("get", Some(&cluster.name)).await?;
            let is_lent = may_on_hub && self.may_be_lent_on(&cluster);
            Ok::<_, Error>(Source { cluster: Some(cluster), moved_to: None, is_own, is_lent })
        };
        let mut sources = try_join_all(clusters.into_iter().map(source)).await?;
        sources.retain(|it| it.is_own || it.is_lent);
        for Place { cluster, moved_to } in self.moves().await {
            if let Some(home) = sources.iter().find(|it| it.is_lent && it.name() == Some(&cluster))
            {
                sources.push(Source { moved_to, is_own: false, ..home.clone() });
            }
        }
        sources.sort_by_cached_key(Source::place);
        let is_fleet = matches!(self.view, View::Fleet);
        if sources.is_empty() && !(may_on_hub && is_fleet) {
            return Err(self.refusal(may_on_hub));
        }
        if may_on_hub && is_fleet && !self.is_about_metrics() {
            sources.insert(0, Source::own(None));
        }
        sources.retain(|it| self.selection.fields_on(it.place().as_ref()).is_some());
        Ok(sources)
    }

    /// For a caller who has no right to enter the member.
    pub(super) fn refusal(&self, may_on_hub: bool) -> Error {
        if !may_on_hub {
            return self.visit.refusal(&self.action);
        }
        let why = if self.target.resource == "nodes" {
            "a member's nodes take"
        } else {
            "a cluster outside the namespace's fence takes"
        };
        Error::Denied(format!(
            "{why} the right clusters/proxy in {}, and rights of your own there",
            crate::GROUP
        ))
    }
}

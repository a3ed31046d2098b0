//! Reading one source for one inquiry.

use std::sync::Arc;

use axum::body::Body;
use http::HeaderMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde_json::Value;
use url::form_urlencoded::Serializer;

use super::{
    cursor::Position,
    inquiry::{Inquiry, Source, View},
    json::Json,
    lineage::{Ancestry, Descent, Lineage, Reference},
    names::Place,
    printer::{Form, Item},
    rewrite::{Rewriter, SOURCE_ANNOTATION, SUBJECTS, parse_reference},
};
use crate::{
    Member,
    error::{Error, MemberFault},
    visit::HUB,
};

/// Where a page begins.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    Now,
    /// At the first object, as it was at this version.
    Version(&'a str),
    Continuing(&'a str),
}

/// Some of a list, as the caller may see it.
pub(super) struct Page {
    pub(super) items: Vec<Item>,
    pub(super) columns: Arc<[Value]>,
    pub(super) position: Position,
    /// The source's own continue token, if there is more.
    pub(super) next: Option<String>,
}

pub(super) struct Reader {
    inquiry: Arc<Inquiry>,
    pub(super) source: Source,
    /// The source's, which every item shares.
    place: Option<Arc<Place>>,
    pub(super) lineage: Lineage,
    is_lent: bool,
    /// The member has yet to say whether the caller has rights of their own.
    may_fall_back: bool,
    member: Option<Arc<Member>>,
    /// A watch has them only in its first event.
    columns: Arc<[Value]>,
}

impl Reader {
    /// One that continues from a `position` reads with the same rights as before.
    pub(super) fn new(
        inquiry: Arc<Inquiry>,
        source: Source,
        position: Option<&Position>,
    ) -> Result<Self, Error> {
        let is_lent = position.map_or(!source.is_own, |it| it.is_lent);
        if !(if is_lent { source.is_lent } else { source.is_own }) {
            return Err(Error::Expired("your rights have changed"));
        }
        Ok(Self {
            lineage: Lineage::within(inquiry.target.namespace.clone(), source.moved_to.clone()),
            place: source.place().map(Arc::new),
            may_fall_back: position.is_none() && source.is_lent,
            inquiry,
            source,
            is_lent,
            member: None,
            columns: Arc::default(),
        })
    }

    pub(super) fn is_lent(&self) -> bool {
        self.is_lent
    }

    pub(super) fn blame(&self, fault: MemberFault) -> Error {
        Error::Member(self.source.name().unwrap_or(HUB).to_owned(), fault)
    }

    pub(super) async fn page(&mut self, size: usize, start: Start<'_>) -> Result<Page, Error> {
        let limit = size.to_string();
        let mut parameters = vec![("limit", &*limit)];
        parameters.extend_from_slice(&match start {
            Start::Now | Start::Version("") => Vec::new(),
            Start::Version(version) => {
                vec![("resourceVersion", version), ("resourceVersionMatch", "Exact")]
            }
            Start::Continuing(token) => vec![("continue", token)],
        });
        let (member, uri, accept) =
            (self.member().await?, self.uri(&parameters), self.inquiry.form.accept());
        let mut answer = member.fetch(&uri, accept, &self.identity()).await;
        if self.may_fall_back
            && !self.is_lent
            && answer.as_ref().is_err_and(|it| it.code() == Some(403))
        {
            self.is_lent = true;
            answer = member.fetch(&uri, accept, &self.identity()).await;
        }
        let mut listing =
            answer.and_then(|it| Json::parse(&it)).map_err(|fault| self.blame(fault))?;
        self.may_fall_back = false;
        self.lineage.is_bulk = true;
        let ListMeta { resource_version, continue_, .. } =
            listing.get(&["metadata"]).ok_or_else(|| self.blame(MemberFault::Garbled))?;
        let mut items = Vec::new();
        for mut item in self.items_of(listing) {
            if self.show(&mut item).await?.0 == Descent::Placed {
                items.push(item);
            }
        }
        let position =
            Position { version: resource_version.unwrap_or_default(), is_lent: self.is_lent };
        Ok(Page {
            items,
            columns: self.columns.clone(),
            position,
            next: continue_.filter(|it| !it.is_empty()),
        })
    }

    pub(super) async fn watch(&mut self, version: &str) -> Result<Body, Error> {
        self.lineage.is_bulk = false;
        let uri = self.uri(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
        ]);
        let opened =
            self.member().await?.open(&uri, self.inquiry.form.accept(), &self.identity()).await;
        opened.map_err(|fault| self.blame(fault))
    }

    /// Lets the next read use the member's credentials or its tunnel as they are then.
    pub(super) fn disconnect(&mut self) {
        self.member = None;
    }

    /// The object in a watch's event, or in the answer about one object.
    pub(super) fn item_of(&mut self, mut answer: Json) -> Option<Item> {
        if self.inquiry.form.is_table() && answer.get::<String>(&["kind"])? == "Table" {
            return self.items_of(answer).pop();
        }
        Some(self.item(answer, Vec::new()))
    }

    /// Makes an item what the caller sees. Gives whether they may see it, and its UID.
    pub(super) async fn show(&mut self, item: &mut Item) -> Result<(Descent, String), Error> {
        let (inquiry, Some(place)) = (self.inquiry.clone(), self.place.clone()) else {
            let is_wanted = self.inquiry.selection.admits(&mut item.object);
            return Ok((if is_wanted { Descent::Placed } else { Descent::Foreign }, String::new()));
        };
        let own = Ancestry::of(&mut item.object).ok_or_else(|| self.blame(MemberFault::Garbled))?;
        let (own, member) = (Arc::new(own), self.member().await?);
        self.lineage.needs_all = self.is_lent;
        let mut descent = Descent::Placed;
        if self.is_lent {
            descent = self.descent(&member, item, &own).await.map_err(|fault| self.blame(fault))?;
        }
        let is_hidden = match &inquiry.view {
            View::Member(_) => false,
            View::Registered(registration) => {
                item.object.set(&["metadata", "annotations", SOURCE_ANNOTATION], &place.cluster);
                let spaces = registration.clusters.get(&place.cluster).zip(own.namespace.as_ref());
                spaces.is_some_and(|(all, own)| !all.contains("") && !all.contains(own))
            }
            View::Fleet => {
                let (lineage, kind) = (&mut self.lineage, &*inquiry.kind);
                let home = inquiry.target.namespace.as_deref();
                let mut rewriter = Rewriter { member: &member, lineage, place: &place, home, kind };
                rewriter.show(item, &own).await.map_err(|fault| self.blame(fault))?;
                // Its template stands for a copy, unless that is the pod itself.
                (own.origin.is_some() && kind != "Pod")
                    || !inquiry.selection.admits(&mut item.object)
            }
        };
        Ok((if is_hidden { Descent::Foreign } else { descent }, own.uid.clone()))
    }

    /// An Event or a measurement belongs to whatever it is about.
    async fn descent(
        &mut self,
        member: &Member,
        item: &mut Item,
        own: &Arc<Ancestry>,
    ) -> Result<Descent, MemberFault> {
        let subject = match &*self.inquiry.kind {
            "Event" => {
                SUBJECTS.iter().find_map(|field| parse_reference(&item.object.get(&[field])?))
            }
            "PodMetrics" => Some(Reference {
                api_version: "v1".to_owned(),
                kind: "Pod".to_owned(),
                name: own.name.clone(),
                uid: String::new(),
            }),
            kind => {
                if kind == "EndpointSlice" {
                    self.hide_foreign_endpoints(member, item, own).await?;
                }
                return self.lineage.descent(member, own.clone()).await;
            }
        };
        match subject {
            Some(subject) => {
                self.lineage.descent_of(member, own.namespace.as_deref(), &subject).await
            }
            None => Ok(Descent::Foreign),
        }
    }

    /// A Service that was placed may select the member's own pods too.
    async fn hide_foreign_endpoints(
        &mut self,
        member: &Member,
        item: &mut Item,
        own: &Ancestry,
    ) -> Result<(), MemberFault> {
        let (all, mut kept) =
            (item.object.get::<Vec<Value>>(&["endpoints"]).unwrap_or_default(), Vec::new());
        for endpoint in &all {
            let descent = match parse_reference(&endpoint["targetRef"]) {
                Some(pod) => {
                    self.lineage.descent_of(member, own.namespace.as_deref(), &pod).await?
                }
                None => Descent::Placed,
            };
            kept.extend((descent == Descent::Placed).then_some(endpoint));
        }
        if let Some(cell) = item.cell("Endpoints").filter(|_| kept.len() < all.len()) {
            *cell = kept
                .iter()
                .filter_map(|it| it["addresses"][0].as_str())
                .collect::<Vec<_>>()
                .join(",")
                .into();
        }
        item.object.set(&["endpoints"], &kept);
        Ok(())
    }

    /// Those of a list or a Table.
    fn items_of(&mut self, mut listing: Json) -> Vec<Item> {
        let columns = listing.get::<Vec<Value>>(&["columnDefinitions"]);
        if let Some(columns) = columns.filter(|it| !it.is_empty()) {
            self.columns = columns.into();
        }
        let rows = listing.remove_all("rows").into_iter().map(|mut row| {
            (row.remove(&["object"]).unwrap_or_default(), row.get(&["cells"]).unwrap_or_default())
        });
        let all = listing.remove_all("items").into_iter().map(|it| (it, Vec::new())).chain(rows);
        all.map(|(object, cells)| self.item(object, cells)).collect()
    }

    fn item(&self, object: Json, cells: Vec<Value>) -> Item {
        Item { object, cells, columns: self.columns.clone(), place: self.place.clone() }
    }

    async fn member(&mut self) -> Result<Arc<Member>, Error> {
        let proxy = &self.inquiry.visit.proxy;
        let member = match (self.member.take(), self.source.name()) {
            (Some(member), _) => member,
            (None, Some(name)) => proxy.members.find(name).await?,
            (None, None) => proxy.hub.clone(),
        };
        Ok(self.member.insert(member).clone())
    }

    fn identity(&self) -> HeaderMap {
        match self.source.cluster {
            _ if self.is_lent => HeaderMap::new(),
            Some(_) => self.inquiry.visit.on_member.clone(),
            None => self.inquiry.visit.on_hub.clone(),
        }
    }

    fn uri(&self, parameters: &[(&str, &str)]) -> String {
        let Inquiry { selection, form, kind, .. } = &*self.inquiry;
        let fields = selection.fields_on(self.place.as_deref()).unwrap_or_default();
        let needs_objects = *form == Form::Table { has_objects: true }
            || (form.is_table() && matches!(&**kind, "Event" | "EndpointSlice"));
        let query = Serializer::new(String::new())
            .extend_pairs([("labelSelector", &selection.labels), ("fieldSelector", &fields)])
            .extend_pairs(needs_objects.then_some(("includeObject", "Object")))
            .extend_pairs(parameters)
            .finish();
        format!("{}?{query}", self.inquiry.path(self.source.moved_to.as_deref(), None))
    }
}

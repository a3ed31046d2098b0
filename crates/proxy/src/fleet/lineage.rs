//! Following a member's object up its owners to the copy that the hub placed, if there is one.
//!
//! Owners are read with the hub's rights, and remembered for one request.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use flotilla_api::keys;
use http::HeaderMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, OwnerReference};
use serde::Deserialize;
use url::form_urlencoded::Serializer;

use super::{
    json::Json,
    names::{path, version_path},
};
use crate::{Member, error::MemberFault};

const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(super) const OWNERS: [&str; 2] = ["metadata", "ownerReferences"];
const PAGE_SIZE: &str = "1000";
/// Owners may form a loop.
const MOST_GENERATIONS: usize = 8;

/// An owner, or what an Event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) name: String,
    /// Empty for whichever object has the name.
    pub(super) uid: String,
}

/// The little of an object's metadata that says where it comes from.
#[derive(Debug)]
pub(super) struct Ancestry {
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) uid: String,
    /// Set on a copy.
    pub(super) origin: Option<Origin>,
    controller: Option<Reference>,
}

/// A copy's template.
#[derive(Debug)]
pub(super) struct Origin {
    pub(super) uid: String,
    namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Descent {
    Placed,
    Foreign,
    /// One of its owners is gone.
    Unknown,
}

impl Ancestry {
    /// `None` if the object has no name.
    pub(super) fn of(object: &mut Json) -> Option<Self> {
        let mut mark = |field, key| object.get::<String>(&["metadata", field, key]);
        // Controllers hand a copy's labels or its annotations down to what they make, but never both.
        let origin = mark("labels", keys::WORK_ID_LABEL).and_then(|_| {
            Some(Origin {
                uid: mark("annotations", keys::TEMPLATE_UID_ANNOTATION)?,
                namespace: mark("annotations", keys::RESOURCE_BINDING_NAMESPACE_ANNOTATION),
            })
        });
        let owners: Vec<OwnerReference> = object.get(&OWNERS).unwrap_or_default();
        let controller = owners.into_iter().min_by_key(|it| it.controller != Some(true));
        Some(Self {
            name: object.get(&["metadata", "name"])?,
            namespace: object.get(&["metadata", "namespace"]),
            uid: object.get(&["metadata", "uid"]).unwrap_or_default(),
            origin,
            controller: controller.map(
                |OwnerReference { api_version, kind, name, uid, .. }| Reference {
                    api_version,
                    kind,
                    name,
                    uid,
                },
            ),
        })
    }
}

#[derive(Default)]
pub(super) struct Lineage {
    /// The namespace that the request is about, if it is about one.
    home: Option<String>,
    /// The member's namespace that is read for it.
    scope: Option<String>,
    /// Whether it reads all objects of an owner's kind at once, as suits a list.
    pub(super) is_bulk: bool,
    /// Whether objects other than copies matter.
    pub(super) needs_all: bool,
    /// A version at which to look for owners that have gone since.
    pub(super) past: Option<String>,
    /// The plural of each kind and whether it is namespaced, by API version.
    resources: HashMap<String, HashMap<String, (String, bool)>>,
    /// The paths that have been listed, and at which version.
    listed: HashSet<(String, Option<String>)>,
    known: HashMap<(Option<String>, Reference), Option<Arc<Ancestry>>>,
}

impl Lineage {
    pub(super) fn within(home: Option<String>, moved_to: Option<String>) -> Self {
        Self { scope: moved_to.or_else(|| home.clone()), home, ..Self::default() }
    }

    /// Whether an object comes from a template of the request's namespace.
    pub(super) async fn descent(
        &mut self,
        member: &Member,
        mut object: Arc<Ancestry>,
    ) -> Result<Descent, MemberFault> {
        for _ in 0..MOST_GENERATIONS {
            if let Some(origin) = &object.origin {
                // An override can move a copy into another team's namespace.
                let is_ours = self.home.is_none() || self.home == origin.namespace;
                return Ok(if is_ours { Descent::Placed } else { Descent::Foreign });
            }
            let Some(owner) = &object.controller else {
                break;
            };
            match self.find(member, object.namespace.as_deref(), owner).await? {
                Some(owner) => object = owner,
                None => return Ok(Descent::Unknown),
            }
        }
        Ok(Descent::Foreign)
    }

    /// Likewise, for what an object in `namespace` refers to.
    pub(super) async fn descent_of(
        &mut self,
        member: &Member,
        namespace: Option<&str>,
        reference: &Reference,
    ) -> Result<Descent, MemberFault> {
        match self.find(member, namespace, reference).await? {
            Some(object) => self.descent(member, object).await,
            None => Ok(Descent::Unknown),
        }
    }

    /// What an object in `namespace` refers to.
    pub(super) async fn find(
        &mut self,
        member: &Member,
        namespace: Option<&str>,
        reference: &Reference,
    ) -> Result<Option<Arc<Ancestry>>, MemberFault> {
        let mut key = (namespace.map(str::to_owned), reference.clone());
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let Some((plural, is_namespaced)) = self.resource(member, reference).await? else {
            return Ok(None);
        };
        let namespace = namespace.filter(|_| is_namespaced);
        key.0 = namespace.map(str::to_owned);
        let scope = self.scope.as_deref().filter(|_| is_namespaced);
        let all = path(&reference.api_version, scope, &plural, None);
        if !self.known.contains_key(&key) && self.is_bulk {
            self.list(member, reference, &all, None).await?;
        } else if !self.known.contains_key(&key) && !reference.name.is_empty() {
            let own = path(&reference.api_version, namespace, &plural, Some(&reference.name));
            if let Some(object) = read(member, &own, METADATA).await? {
                self.remember(reference, object);
            }
        }
        if !self.known.contains_key(&key) && self.past.is_some() {
            self.list(member, reference, &all, self.past.clone()).await?;
        }
        Ok(self.known.entry(key).or_default().clone())
    }

    async fn list(
        &mut self,
        member: &Member,
        kind: &Reference,
        path: &str,
        version: Option<String>,
    ) -> Result<(), MemberFault> {
        let key = (path.to_owned(), version.clone());
        if self.listed.contains(&key) {
            return Ok(());
        }
        let exact = |it: &String| {
            vec![("resourceVersion", it.clone()), ("resourceVersionMatch", "Exact".to_owned())]
        };
        let mut start = version.as_ref().map(exact).unwrap_or_default();
        loop {
            let query = Serializer::new(String::new())
                .append_pair("limit", PAGE_SIZE)
                .extend_pairs((!self.needs_all).then_some(("labelSelector", keys::WORK_ID_LABEL)))
                .extend_pairs(&start)
                .finish();
            let Some(mut page) = read(member, &format!("{path}?{query}"), METADATA_LIST).await?
            else {
                break;
            };
            page.remove_all("items").into_iter().for_each(|it| self.remember(kind, it));
            match page.get::<String>(&["metadata", "continue"]).filter(|it| !it.is_empty()) {
                Some(token) => start = vec![("continue", token)],
                None => break,
            }
        }
        self.listed.insert(key);
        Ok(())
    }

    fn remember(&mut self, kind: &Reference, mut object: Json) {
        let Some(object) = Ancestry::of(&mut object).map(Arc::new) else {
            return;
        };
        for uid in [object.uid.clone(), String::new()] {
            let reference = Reference { name: object.name.clone(), uid, ..kind.clone() };
            self.known.insert((object.namespace.clone(), reference), Some(object.clone()));
        }
    }

    async fn resource(
        &mut self,
        member: &Member,
        reference: &Reference,
    ) -> Result<Option<(String, bool)>, MemberFault> {
        let Reference { api_version, kind, name, .. } = reference;
        // Whoever writes an Event chooses these, and they become a path.
        if api_version
            .split('/')
            .chain([&**name])
            .any(|it| lifted::names::path_segment(it).is_err())
        {
            return Ok(None);
        }
        // Nearly every owner is of these groups, whose plurals are regular.
        if ["apps/v1", "batch/v1"].contains(&&**api_version) {
            return Ok(Some((format!("{}s", kind.to_lowercase()), true)));
        }
        if !self.resources.contains_key(api_version) {
            let asked = version_path(api_version);
            let served = match member.read::<APIResourceList>(&asked, &HeaderMap::new()).await {
                Err(MemberFault::Refusal(_) | MemberFault::Garbled) => Vec::new(),
                answer => answer?.resources,
            };
            let served = served.into_iter().filter(|it| !it.name.contains('/'));
            let kinds = served.map(|it| (it.kind, (it.name, it.namespaced))).collect();
            self.resources.insert(api_version.clone(), kinds);
        }
        Ok(self.resources.get(api_version).and_then(|it| it.get(kind)).cloned())
    }
}

/// `None` if it is missing, or not for the hub to read.
async fn read(
    member: &Member,
    uri: &str,
    accept: &'static str,
) -> Result<Option<Json>, MemberFault> {
    match member.fetch(uri, accept, &HeaderMap::new()).await {
        Err(fault) if fault.code().is_some_and(|code| code < 500 && code != 429) => Ok(None),
        answer => Json::parse(&answer?).map(Some),
    }
}

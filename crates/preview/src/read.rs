//! Filling a world from a live hub, with the user's own credentials.

use flotilla_api::cluster::Cluster;
use flotilla_hub::Settings;
use flotilla_planner::GroupKind;
use flotilla_runtime::{Catalog, Endpoint, ObjectKey, RequestError, ServedKind};
use futures::{StreamExt, stream};
use k8s_openapi::Resource;
use kube::Client;

use crate::{
    Error,
    world::{Item, World, kind_of},
};

/// How many requests are under way at once.
pub(crate) const CONCURRENCY: usize = 8;

/// Some objects of one kind.
#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) kind: GroupKind,
    /// The preferred version, if none is given.
    pub(crate) api_version: Option<String>,
    pub(crate) scope: Scope,
}

#[derive(Clone)]
pub(crate) enum Scope {
    /// Those in this namespace, or all.
    Within(Option<String>),
    One(ObjectKey),
}

impl Query {
    pub(crate) fn all<K: Resource>() -> Self {
        Self::of::<K>(Scope::Within(None))
    }

    pub(crate) fn of<K: Resource>(scope: Scope) -> Self {
        Self { kind: kind_of::<K>(), api_version: Some(K::API_VERSION.to_owned()), scope }
    }
}

/// A query that the user may not make.
pub(crate) struct Refusal {
    pub(crate) kind: GroupKind,
    pub(crate) error: Error,
}

impl World {
    /// A world with no objects yet, and the settings of the hub.
    pub(crate) async fn open(client: &Client, catalog: &Catalog) -> Result<Self, Error> {
        catalog.find(Cluster::API_VERSION, Cluster::KIND).ok_or(Error::NotAHub)?;
        let mut world = Self::new(catalog.kinds().to_vec());
        let why = match Settings::fetch(client).await {
            Ok(Some(settings)) => {
                world.settings = settings;
                return Ok(world);
            }
            Ok(None) => "No hub has published its settings",
            Err(RequestError::Json(_)) => "The hub's published settings are malformed",
            Err(error) if is_forbidden(&error) => {
                "You may not read the ConfigMap flotilla-system/flotilla-settings"
            }
            Err(error) => return Err(Error::Read("the hub's settings".to_owned(), error)),
        };
        world.notes.insert(format!("{why}, so a hub with no flags is assumed."));
        Ok(world)
    }

    /// Adds what the queries find. A kind that the hub does not serve has no objects.
    pub(crate) async fn read(
        &mut self,
        client: &Client,
        queries: Vec<Query>,
    ) -> Result<Vec<Refusal>, Error> {
        let mut requests = Vec::new();
        for Query { kind, api_version, scope } in queries {
            let is_asked = |one: &&ServedKind| {
                api_version.as_ref().is_none_or(|it| *it == one.resource.api_version)
            };
            if let Some(served) = self.versions(&kind).find(is_asked) {
                requests.push(fetch(Endpoint::new(client.clone(), served.resource.clone()), scope));
            }
        }
        let mut answers = stream::iter(requests).buffer_unordered(CONCURRENCY);
        let mut refusals = Vec::new();
        while let Some((endpoint, answer)) = answers.next().await {
            let resource = endpoint.resource();
            let failed = |error| Error::Read(format!("the hub's {}", resource.plural), error);
            match answer {
                Ok(items) => self.add(&resource.api_version, &resource.kind, items),
                Err(error) if is_forbidden(&error) => {
                    let kind = GroupKind::new(&resource.api_version, &resource.kind);
                    refusals.push(Refusal { kind, error: failed(error) });
                }
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(refusals)
    }

    /// Like [`read`](Self::read), for what nothing can be said without.
    pub(crate) async fn require(
        &mut self,
        client: &Client,
        queries: Vec<Query>,
    ) -> Result<(), Error> {
        let refusals = self.read(client, queries).await?;
        refusals.into_iter().next().map_or(Ok(()), |refusal| Err(refusal.error))
    }
}

async fn fetch(endpoint: Endpoint, scope: Scope) -> (Endpoint, Result<Vec<Item>, RequestError>) {
    let items = match &scope {
        Scope::Within(namespace) => endpoint.list(namespace.as_deref()).await,
        Scope::One(key) => match endpoint.get(key).await {
            // The answer may be about the namespace instead.
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            found => found.map(Vec::from_iter),
        },
    };
    (endpoint, items)
}

pub(crate) fn is_forbidden(error: &RequestError) -> bool {
    error.status().is_some_and(|status| status.code == 403)
}

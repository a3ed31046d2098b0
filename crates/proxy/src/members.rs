//! What the proxy needs to know of a hub's clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_runtime::RequestError;
use futures::future::BoxFuture;
use lifted::request::Target;

use crate::{Member, Place, Unreachable};

/// The clusters that a [`Proxy`](crate::Proxy) leads to.
pub trait Members: Send + Sync + 'static {
    /// The member of this name, with its current credentials.
    fn find<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Arc<Member>, Unreachable>>;

    /// Every member by name, as seen from one of the hub's namespaces or from all.
    fn list<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<Listed>, RequestError>>;

    /// Where overrides have moved the copies of a namespace's templates.
    fn moves<'a>(&'a self, namespace: &'a str) -> BoxFuture<'a, BTreeSet<Place>>;

    /// What ResourceRegistries select of a kind, unless the hub does not serve it.
    fn registration<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Option<Registration>, RequestError>>;

    /// Whether `user` is that cluster's agent, and may open a tunnel.
    fn admits_tunnel(&self, cluster: &str, user: &str) -> bool;

    /// Text that every replica of the hub knows, and no user does.
    fn secret(&self) -> String;
}

/// One member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier cluster of that name.
    pub uid: String,
    /// Whether the namespace may use it.
    pub is_in_fence: bool,
    /// Whether it is worth asking.
    pub reach: Reach,
}

/// Whether a member is worth asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// It is.
    Open,
    /// Not until it is Ready again.
    Down,
    /// It is a pull member that may have no tunnel.
    Closed,
}

/// Where Karmada's search API looks for one kind.
#[derive(Clone, Debug, Default)]
pub struct Registration {
    /// Such as `Deployment`.
    pub kind: String,
    /// The namespaces on each cluster. The empty name stands for all.
    pub clusters: BTreeMap<String, BTreeSet<String>>,
}

//! Who holds one node of an object.

use flotilla_runtime::FIELD_MANAGER;
use serde_json::Value;

use crate::executor::fields::{self, Fields};

/// One `managedFields` entry's part of a node.
#[derive(Clone, Copy)]
struct Claim<'a> {
    entry: &'a Value,
    below: &'a Fields,
}

impl Claim<'_> {
    fn is_ours(self) -> bool {
        fields::manager(self.entry) == FIELD_MANAGER
    }
}

/// The entries that hold a node, or anything below it.
pub(super) struct Claims<'a>(Vec<Claim<'a>>);

impl<'a> Claims<'a> {
    pub(super) fn on(object: &'a Value) -> Self {
        let claim = |entry: &'a Value| Some(Claim { entry, below: entry["fieldsV1"].as_object()? });
        Self(fields::entries(object).iter().filter_map(claim).collect())
    }

    pub(super) fn field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.descend(|below| below.get(&key))
    }

    pub(super) fn item(&self, item: &Value) -> Self {
        self.descend(|below| Some(below.iter().find(|(key, _)| fields::is_key_of(key, item))?.1))
    }

    /// The key by which the API server knows an item of this list.
    pub(super) fn key_of(&self, item: &Value) -> Option<&'a str> {
        let keys = self.0.iter().flat_map(|claim| claim.below.keys());
        keys.map(String::as_str).find(|key| fields::is_key_of(key, item))
    }

    pub(super) fn is_ours(&self) -> bool {
        self.0.iter().any(|claim| claim.is_ours())
    }

    /// Whether somebody holds it as one value, and nobody holds a part of it.
    pub(super) fn is_indivisible(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|claim| claim.below.is_empty())
    }

    /// A manager other than ours.
    pub(super) fn editor(&self) -> Option<&'a str> {
        self.manager(|claim| !claim.is_ours())
    }

    pub(super) fn outsider(&self) -> Option<&'a str> {
        self.manager(|claim| fields::is_outsider(claim.entry))
    }

    /// The outsider that brought the node into being, rather than edited a part of it. An apply
    /// records that for the items of a list only.
    pub(super) fn creator(&self, is_item: bool) -> Option<&'a str> {
        self.manager(|claim| {
            let is_applied = !is_item && claim.entry["operation"] == "Apply";
            fields::is_outsider(claim.entry)
                && (claim.below.is_empty() || claim.below.contains_key(".") || is_applied)
        })
    }

    fn manager(&self, qualifies: impl Fn(Claim<'a>) -> bool) -> Option<&'a str> {
        self.0.iter().find(|claim| qualifies(**claim)).map(|claim| fields::manager(claim.entry))
    }

    fn descend(&self, part: impl Fn(&'a Fields) -> Option<&'a Value>) -> Self {
        let below =
            |claim: &Claim<'a>| Some(Claim { below: part(claim.below)?.as_object()?, ..*claim });
        Self(self.0.iter().filter_map(below).collect())
    }
}

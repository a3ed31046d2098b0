//! Kinds by the names that users type.

use std::time::Duration;

use flotilla_runtime::{Catalog, RequestError, ServedKind, within};
use kube::Client;

use super::Error;

const DEADLINE: Duration = Duration::from_secs(10);

/// What a server offers, in its own order of preference.
pub(super) struct Kinds {
    pub(super) catalog: Catalog,
    nicknames: Vec<Nickname>,
}

/// A singular or short name.
struct Nickname {
    name: String,
    group: String,
    plural: String,
}

impl Kinds {
    pub(super) async fn fetch(client: &Client) -> Result<Self, RequestError> {
        let (catalog, core, grouped) = futures::try_join!(
            Catalog::fetch(client),
            within(DEADLINE, client.list_core_api_versions_aggregated()),
            within(DEADLINE, client.list_api_groups_aggregated()),
        )?;
        let mut nicknames = Vec::new();
        for entry in core.items.into_iter().chain(grouped.items) {
            let group = entry.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for resource in entry.versions.into_iter().flat_map(|version| version.resources) {
                let plural = resource.resource.unwrap_or_default();
                let names = resource.short_names.into_iter().chain(resource.singular_resource);
                nicknames.extend(names.map(|name| Nickname {
                    name,
                    group: group.clone(),
                    plural: plural.clone(),
                }));
            }
        }
        Ok(Self { catalog, nicknames })
    }

    /// The kind that `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP` stands for, in any case. As in
    /// kubectl, a real name outranks a short one, and then the server's order decides.
    pub(super) fn named(&self, text: &str) -> Result<&ServedKind, Error> {
        let lower_case = text.to_lowercase();
        let (name, suffix) = lower_case.split_once('.').unzip();
        let name = name.unwrap_or(&lower_case);
        let mut within_suffix = self.catalog.kinds().iter().filter(|kind| {
            let (group, version) = (&*kind.resource.group, &*kind.resource.version);
            suffix.is_none_or(|suffix| {
                suffix == group || suffix.split_once('.') == Some((version, group))
            })
        });
        let is_called = |kind: &&ServedKind| {
            kind.resource.plural == name || kind.resource.kind.eq_ignore_ascii_case(name)
        };
        let is_nicknamed = |kind: &&ServedKind| {
            (self.nicknames.iter().filter(|it| it.name == name))
                .any(|it| it.group == kind.resource.group && it.plural == kind.resource.plural)
        };
        (within_suffix.clone().find(is_called).or_else(|| within_suffix.find(is_nicknamed)))
            .ok_or_else(|| Error::UnknownKind(text.to_owned()))
    }
}

//! A list's selectors, as each source has to be given them.

use flotilla_api::keys::CLUSTER_LABEL;
use lifted::selectors::Selector;
use url::form_urlencoded;

use super::{
    json::Json,
    names::{ANY_CLUSTER, Place, separator, unqualified},
    rewrite::SUBJECTS,
};
use crate::{call::Call, error::Error};

const NAME: &str = "metadata.name";
/// The other fields whose values the fleet may qualify.
const REFERENCES: [&str; 2] = ["involvedObject.name", "regarding.name"];
/// These give the template's namespace for a copy that was moved.
const NAMESPACES: [&str; 3] =
    ["metadata.namespace", "involvedObject.namespace", "regarding.namespace"];
/// An Event about a copy gets its template's.
const SUBJECT_UIDS: [&str; 2] = ["involvedObject.uid", "regarding.uid"];

/// By either of these a Job selects its pods. Those of a copy are shown with the template's UID.
pub(super) const JOB_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];

/// The first value of a query's parameter, unless it is empty.
pub(super) fn parameter(call: &Call, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(call.uri.query()?.as_bytes());
    pairs
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
        .filter(|it| !it.is_empty())
}

pub(super) fn flag(call: &Call, name: &str) -> bool {
    parameter(call, name).is_some_and(|it| it != "0" && !it.eq_ignore_ascii_case("false"))
}

pub(super) fn number(call: &Call, name: &str) -> Result<Option<u64>, Error> {
    let parsed = parameter(call, name).map(|it| it.parse::<i64>()).transpose();
    let parsed = parsed.map_err(|_| Error::Invalid(format!("{name} must be a whole number")))?;
    Ok(parsed.and_then(|it| u64::try_from(it).ok()).filter(|it| *it > 0))
}

#[derive(Debug, Default)]
pub(super) struct Selection {
    pub(super) labels: String,
    /// What is asked of [`JOB_LABELS`], which can be told only once an object has been rewritten.
    jobs: Vec<Selector>,
    /// What is asked of [`CLUSTER_LABEL`], which no member's object really has.
    clusters: Option<Selector>,
    /// As they came.
    fields: Vec<String>,
    /// The one that the request is about.
    pub(super) namespace: Option<String>,
    is_qualified: bool,
    is_of_nodes: bool,
}

impl Selection {
    /// `kind` is given if the client sees [qualified](super::names) names.
    pub(super) fn new(labels: String, fields: &str, kind: Option<&str>) -> Result<Self, Error> {
        let fields = fields.split(',').filter(|it| !it.is_empty()).map(str::to_owned).collect();
        let (is_qualified, is_of_nodes) =
            (kind.is_some(), kind.is_some_and(|it| separator(it) == separator("Node")));
        let mut selection = Self { labels, fields, is_qualified, is_of_nodes, ..Self::default() };
        for key in [CLUSTER_LABEL].into_iter().chain(JOB_LABELS) {
            if is_qualified && selection.labels.contains(key) {
                let whole = selection.labels.parse::<Selector>();
                let (own, rest) =
                    whole.map_err(|it| Error::Invalid(it.to_string()))?.partition(key);
                selection.labels = rest.to_string();
                if key == CLUSTER_LABEL {
                    selection.clusters = Some(own);
                } else {
                    selection.jobs.push(own);
                }
            }
        }
        Ok(selection)
    }

    pub(super) fn narrow_to(&mut self, name: &str) {
        let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        self.fields.push(format!("{NAME}={escaped}"));
    }

    /// Whether it names an object of the hub.
    pub(super) fn is_for_hub(&self) -> bool {
        let is_plain_name =
            |(field, sign, value)| (field, sign) == (NAME, "=") && unqualified(value).is_none();
        self.is_qualified
            && !self.is_of_nodes
            && self.clusters.is_none()
            && self.terms().any(is_plain_name)
    }

    /// Whether an object, as the fleet shows it, meets what its source could not be asked for.
    pub(super) fn admits(&self, object: &mut Json) -> bool {
        let mut terms = self.terms().filter(|_| self.is_qualified);
        let is_about_another = terms.any(|(field, sign, uid)| {
            SUBJECT_UIDS.contains(&field)
                && sign == "="
                && SUBJECTS
                    .iter()
                    .all(|it| object.get::<String>(&[it, "uid"]).is_none_or(|it| it != uid))
        });
        !is_about_another
            && self
                .jobs
                .iter()
                .all(|it| it.matches(&object.get(&["metadata", "labels"]).unwrap_or_default()))
    }

    /// The field selector for a member or the hub, unless nothing there can match.
    pub(super) fn fields_on(&self, place: Option<&Place>) -> Option<String> {
        let labels =
            place.map(|it| (CLUSTER_LABEL.to_owned(), it.cluster.clone())).into_iter().collect();
        if self.clusters.as_ref().is_some_and(|it| !it.matches(&labels)) {
            return None;
        }
        let mut kept = Vec::new();
        for text in &self.fields {
            let Some((field, sign, value)) = term(text).filter(|_| self.is_qualified) else {
                kept.push(text.clone());
                continue;
            };
            if self.names_a_node(field) {
                // A name of another cluster's node matches nothing here as it is.
                let own = place.and_then(|it| it.own_name("Node", value));
                kept.push(format!("{field}{sign}{}", own.unwrap_or(value)));
                continue;
            }
            let is_moved = place.is_some_and(|it| it.moved_to.is_some());
            let named = unqualified(value).filter(|_| field == NAME || REFERENCES.contains(&field));
            let is_elsewhere = match (named, place) {
                _ if is_moved && NAMESPACES.contains(&field) => {
                    if (sign == "=") != (Some(value) == self.namespace.as_deref()) {
                        return None;
                    }
                    continue;
                }
                (Some((name, at)), Some(place)) if at == ANY_CLUSTER || *place == at.into() => {
                    kept.push(format!("{field}{sign}{name}"));
                    continue;
                }
                (Some(_), _) => true,
                (None, Some(_)) if SUBJECT_UIDS.contains(&field) && sign == "=" => continue,
                (None, place) => field == NAME && place.is_some(),
            };
            match (is_elsewhere, sign) {
                (true, "=") => return None,
                (true, _) => {}
                (false, _) => kept.push(text.clone()),
            }
        }
        Some(kept.join(","))
    }

    fn names_a_node(&self, field: &str) -> bool {
        let is_about_nodes = || {
            self.terms().any(|(field, sign, kind)| {
                matches!(field, "involvedObject.kind" | "regarding.kind")
                    && (sign, kind) == ("=", "Node")
            })
        };
        field == "spec.nodeName"
            || (field == NAME && self.is_of_nodes)
            || (REFERENCES.contains(&field) && is_about_nodes())
    }

    fn terms(&self) -> impl Iterator<Item = (&str, &'static str, &str)> {
        self.fields.iter().filter_map(|it| term(it))
    }
}

fn term(text: &str) -> Option<(&str, &'static str, &str)> {
    let (field, value) = text.split_once('=')?;
    Some(match field.strip_suffix('!') {
        Some(field) => (field, "!=", value),
        None => (field, "=", value.strip_prefix('=').unwrap_or(value)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the hub, `east` and `west`. A source that is not asked has `-`.
    fn asked(labels: &str, fields: &str) -> [String; 3] {
        let selection = Selection::new(labels.to_owned(), fields, Some("Pod")).unwrap();
        [None, Some("east".into()), Some("west".into())]
            .map(|it| selection.fields_on(it.as_ref()).unwrap_or("-".into()))
    }

    #[test]
    fn moved_copies_are_selected_as_the_fleet_shows_them() {
        let asked = |fields| {
            let mut selection = Selection::new(String::new(), fields, Some("Event")).unwrap();
            selection.namespace = Some("shop".to_owned());
            selection.fields_on(Some(&"east.shop-eu".into())).unwrap_or("-".into())
        };
        assert_eq!(
            asked("regarding.namespace=shop,regarding.name=a@east.shop-eu,spec.nodeName=n.east"),
            "regarding.name=a,spec.nodeName=n"
        );
        for other in
            ["metadata.name=a@east", "metadata.namespace=shop-eu", "metadata.namespace!=shop"]
        {
            assert_eq!(asked(other), "-");
        }
    }

    #[test]
    fn a_qualified_name_is_asked_only_of_its_cluster() {
        assert_eq!(asked("", "metadata.name==a@east"), ["-", "metadata.name=a", "-"]);
        assert_eq!(asked("", "metadata.name=a@*"), ["-", "metadata.name=a", "metadata.name=a"]);
        assert_eq!(asked("", "metadata.name=a"), ["metadata.name=a", "-", "-"]);
        assert_eq!(
            asked("", "metadata.name!=a@east,x=a@b"),
            ["x=a@b", "metadata.name!=a,x=a@b", "x=a@b"]
        );
        assert_eq!(
            asked("", "spec.nodeName=n.lan.east"),
            ["spec.nodeName=n.lan.east", "spec.nodeName=n.lan", "spec.nodeName=n.lan.east"]
        );
        assert_eq!(
            asked("", "involvedObject.uid=1,broken"),
            ["involvedObject.uid=1,broken", "broken", "broken"]
        );
    }

    #[test]
    fn the_cluster_label_chooses_sources() {
        let labels = "app in (a, b),flotilla.dev/cluster in (west, north)";
        assert_eq!(asked(labels, ""), ["-", "-", ""]);
        assert_eq!(asked("!flotilla.dev/cluster", ""), ["", "-", "-"]);
        assert_eq!(
            Selection::new(labels.to_owned(), "", Some("Pod")).unwrap().labels,
            "app in (a, b)"
        );
    }
}

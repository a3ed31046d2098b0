//! Edits as a Work's status tells them: short, and without secrets.

use flotilla_api::drift::Difference;
use flotilla_api::keys;
use serde_json::Value;
use uuid::Uuid;

use super::{compare::Edit, location};
use crate::executor::ObjectId;

const EXCERPT_CHARS: usize = 100;
/// How much of what two long values share is shown before they part.
const CONTEXT_CHARS: usize = 30;
const PATH_CHARS: usize = 400;

impl Edit<'_> {
    pub(super) fn path(&self) -> String {
        excerpt(&self.place.path, 0, PATH_CHARS)
    }

    /// `salt` is the Work's UID, so that equal secrets have different digests.
    pub(super) fn basis(&self, salt: &str) -> Option<String> {
        let digest = || Uuid::new_v5(&Uuid::nil(), format!("{salt}{}", self.wanted).as_bytes());
        (!self.wanted.is_null()).then(|| format!("{:016x}", digest().as_u64_pair().0))
    }

    pub(super) fn describe(&self, object: &ObjectId) -> Difference {
        let [hub, cluster] = [self.wanted, self.found].map(|value| {
            let text = Some(value).filter(|value| !value.is_null() && !object.is_secret());
            text.map(Value::to_string).filter(|text| {
                !text.contains(keys::LAST_APPLIED_ANNOTATION)
                    && !self.place.path.contains(keys::LAST_APPLIED_ANNOTATION)
            })
        });
        let shared = hub.as_ref().zip(cluster.as_ref()).map_or(0, |(hub, cluster)| {
            hub.chars().zip(cluster.chars()).take_while(|(left, right)| left == right).count()
        });
        let start = if shared + CONTEXT_CHARS > EXCERPT_CHARS { shared - CONTEXT_CHARS } else { 0 };
        Difference {
            object: object.to_string(),
            path: self.path(),
            change: self.change,
            manager: self.manager.map(str::to_owned),
            hub: hub.map(|text| excerpt(&text, start, EXCERPT_CHARS)),
            cluster: cluster.map(|text| excerpt(&text, start, EXCERPT_CHARS)),
            kept: None,
            basis: None,
        }
    }
}

/// The manifest with the member's value in place of each field that `reported` shows the member
/// to have edited, and the hub has not changed since.
pub(super) fn sparing(
    manifest: &Value,
    edits: &[Edit<'_>],
    reported: &[Difference],
    salt: &str,
) -> Value {
    let is_spared = |edit: &&Edit<'_>| {
        let (path, basis) = (edit.path(), edit.basis(salt));
        basis.is_some() && reported.iter().any(|old| old.path == path && old.basis == basis)
    };
    let (mut spared, mut removed) = (manifest.clone(), Vec::new());
    for edit in edits.iter().filter(is_spared) {
        if edit.found.is_null() {
            removed.push(edit.place.in_manifest.as_slice());
        } else if let Some(field) = location::get_mut(&mut spared, &edit.place.in_manifest) {
            field.clone_from(edit.found);
        }
    }
    location::remove_all(&mut spared, removed);
    spared
}

fn excerpt(text: &str, start: usize, length: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(length).collect();
    let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", ellipsis(start > 0), ellipsis(rest.next().is_some()))
}

//! Overriders of the JSON or YAML document that a string holds.

use flotilla_api::policy::{FieldOverrider, PatchOperation};
use flotilla_manifests::{Error as YamlError, embedded as yaml};
use serde_json::Value;

use super::{Problem, pointer};

/// What a ConfigMap may hold.
pub(super) const MAX_DOCUMENT_MIB: usize = 1;
pub(super) const MAX_DOCUMENTS: usize = 128;
pub(super) const MAX_TOTAL_MIB: usize = 8;

/// What one manifest's field overriders have cost so far. Each parses and prints a whole document,
/// so a small policy could otherwise keep the planner busy for minutes.
#[derive(Default)]
pub(super) struct Allowance {
    documents: usize,
    bytes: usize,
}

impl Allowance {
    fn charge(&mut self, documents: usize, text: &str) -> Result<(), Problem> {
        self.documents += documents;
        self.bytes += text.len();
        let is_within = self.documents <= MAX_DOCUMENTS && self.bytes <= MAX_TOTAL_MIB << 20;
        is_within.then_some(()).ok_or(Problem::TooMuchWork)
    }
}

pub(super) fn apply(
    manifest: &mut Value,
    overrider: &FieldOverrider,
    allowance: &mut Allowance,
) -> Result<(), Problem> {
    let is_secret = manifest["kind"] == "Secret";
    let text = pointer::find_text(manifest, &overrider.field_path)?;
    allowance.charge(1, text)?;
    let max_bytes = MAX_DOCUMENT_MIB << 20;
    let printed = if !overrider.yaml.is_empty() {
        let document = yaml::parse(text).map_err(|error| unreadable_yaml(&error, is_secret))?;
        yaml::print(&patched(document, &overrider.yaml)?, max_bytes)
    } else if !overrider.json.is_empty() {
        // serde_json's syntax errors give a place and quote nothing.
        let document = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Problem::Unreadable { format: "JSON", reason: error.to_string() })?;
        Some(patched(document, &overrider.json)?.to_string()).filter(|it| it.len() <= max_bytes)
    } else {
        return Ok(());
    };
    *text = printed.ok_or(Problem::TooLarge)?;
    allowance.charge(0, text)
}

fn patched(mut document: Value, operations: &[PatchOperation]) -> Result<Value, Problem> {
    for PatchOperation { sub_path, operator, value } in operations {
        pointer::patch(&mut document, sub_path, *operator, value.as_ref()).map_err(|problem| {
            Problem::Embedded { sub_path: sub_path.clone(), problem: problem.into() }
        })?;
    }
    Ok(document)
}

/// The parser may name a character or a tag, which is too much to tell of a Secret.
fn unreadable_yaml(error: &YamlError, is_secret: bool) -> Problem {
    let reason = match error {
        YamlError::Malformed { line, .. } if is_secret => format!("line {line}"),
        _ => error.to_string(),
    };
    Problem::Unreadable { format: "usable YAML", reason }
}

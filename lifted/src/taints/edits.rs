//! kubectl's syntax for adding and removing taints.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Taint;

use super::is_effect;
use crate::names::{self, NameError};

/// The changes that the arguments of a `taint` command ask for, each list in the order given.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Edits {
    /// The taints to add. No two share both key and effect.
    pub add: Vec<Taint>,
    /// The taints to remove.
    pub remove: Vec<Removal>,
}

/// Which taints to remove. Their values play no part.
///
/// Upstream: none.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Removal {
    /// Their key.
    pub key: String,
    /// Their effect, or `None` for any.
    pub effect: Option<String>,
}

impl Removal {
    /// Whether `taint` is one to remove.
    pub fn matches(&self, taint: &Taint) -> bool {
        self.key == taint.key && (self.effect.as_ref()).is_none_or(|effect| *effect == taint.effect)
    }
}

/// An argument that is neither a taint nor a removal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid taint {argument:?}: {fault}")]
#[non_exhaustive]
pub struct ParseError {
    /// The argument as it was given.
    pub argument: String,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What is wrong with one argument.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The key is not a qualified name.
    #[error("the key {0}")]
    Key(NameError),
    /// The value is not a label value.
    #[error("the value {0}")]
    Value(NameError),
    /// What follows the colon is not an effect.
    #[error("the effect must be NoSchedule, PreferNoSchedule or NoExecute")]
    UnknownEffect,
    /// Only the removal of a bare key may go without an effect.
    #[error("write KEY[=VALUE]:EFFECT to add a taint, or KEY[:EFFECT]- to remove one")]
    MissingEffect,
    /// An earlier argument adds a taint with this key and effect.
    #[error("an earlier argument has the same key and effect")]
    Repeated,
}

/// Reads arguments of the forms `KEY[=VALUE]:EFFECT`, which adds, and `KEY[:EFFECT]-`, which removes.
///
/// ```
/// let edits = lifted::taints::parse(["gpu=a100:NoSchedule", "maintenance-"])?;
/// assert_eq!(edits.add[0].value.as_deref(), Some("a100"));
/// assert_eq!(edits.remove[0].effect, None);
/// # Ok::<(), lifted::taints::ParseError>(())
/// ```
///
/// Upstream: `taints.ParseTaints`.
pub fn parse(arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Edits, ParseError> {
    let mut edits = Edits::default();
    let mut added = BTreeSet::new();
    for argument in arguments {
        let argument = argument.as_ref();
        let refusal = |fault| ParseError { argument: argument.to_owned(), fault };
        if let Some(text) = argument.strip_suffix('-') {
            edits.remove.push(removal(text).map_err(refusal)?);
        } else {
            let taint = taint(argument).map_err(refusal)?;
            if !added.insert((taint.key.clone(), taint.effect.clone())) {
                return Err(refusal(Fault::Repeated));
            }
            edits.add.push(taint);
        }
    }
    Ok(edits)
}

fn removal(text: &str) -> Result<Removal, Fault> {
    let (key, effect) = if text.contains([':', '=']) {
        let taint = taint(text)?;
        (taint.key, Some(taint.effect))
    } else {
        names::qualified_name(text).map_err(Fault::Key)?;
        (text.to_owned(), None)
    };
    Ok(Removal { key, effect })
}

fn taint(text: &str) -> Result<Taint, Fault> {
    let (pair, effect) = text.split_once(':').ok_or(Fault::MissingEffect)?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    names::qualified_name(key).map_err(Fault::Key)?;
    names::label_value(value).map_err(Fault::Value)?;
    if !is_effect(effect) {
        return Err(Fault::UnknownEffect);
    }
    Ok(Taint {
        key: key.to_owned(),
        value: (!value.is_empty()).then(|| value.to_owned()),
        effect: effect.to_owned(),
        time_added: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_goes_by_key_and_any_stated_effect() {
        let edits =
            parse(["a=1:NoExecute", "a-", "a=2:NoExecute-", "a:NoSchedule-", "b-"]).unwrap();
        let applies = |removal: &Removal| removal.matches(&edits.add[0]);
        let removed: Vec<_> = edits.remove.iter().map(applies).collect();
        assert_eq!(removed, [true, true, false, false]);
    }

    #[test]
    fn a_refusal_names_the_argument_and_the_cause() {
        assert_eq!(
            parse(["a:NoSchedule", "b:noschedule"]).unwrap_err().to_string(),
            r#"invalid taint "b:noschedule": the effect must be NoSchedule, PreferNoSchedule or NoExecute"#
        );
    }
}

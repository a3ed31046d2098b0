//! Label selectors as kubectl's `--selector` takes them.

use std::{collections::BTreeMap, fmt, str::FromStr};

use k8s_openapi::api::core::v1::NodeSelectorRequirement;

use super::requirement::Requirement;
use crate::field::Path;

/// The signs that are followed by one value. Each comes before those that it begins with.
const SIGNS: [(&str, &str); 5] =
    [("==", "In"), ("=", "In"), ("!=", "NotIn"), (">", "Gt"), ("<", "Lt")];

/// A selector such as `env=prod,region in (eu, us),!retired`. An empty one matches everything.
///
/// Upstream: `labels.Parse`.
#[derive(Debug, Clone, PartialEq)]
pub struct Selector {
    text: String,
    requirements: Vec<NodeSelectorRequirement>,
}

/// Text that is not a [`Selector`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot read the requirement {requirement:?}: {cause}")]
pub struct SelectorError {
    requirement: String,
    cause: String,
}

impl Selector {
    /// Whether `labels` satisfy every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|requirement| Requirement::from(requirement).holds(labels))
    }

    /// The requirements about one label, and the others.
    pub fn partition(self, key: &str) -> (Self, Self) {
        let (own, others): (Vec<_>, Vec<_>) =
            parts(&self.text).zip(self.requirements).partition(|(_, it)| it.key == key);
        let join = |pairs: Vec<(&str, NodeSelectorRequirement)>| {
            let (texts, requirements): (Vec<_>, _) = pairs.into_iter().unzip();
            Self { text: texts.join(","), requirements }
        };
        (join(own), join(others))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let text = text.trim();
        let requirements = parts(text).map(|part| {
            let fail = |cause| SelectorError { requirement: format!("{part:.80}"), cause };
            requirement(part).map_err(fail)
        });
        Ok(Self { requirements: requirements.collect::<Result<_, _>>()?, text: text.to_owned() })
    }
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let ends_requirement = move |letter: char| {
        is_in_set = letter == '(' || (is_in_set && letter != ')');
        letter == ',' && !is_in_set
    };
    text.split(ends_requirement).filter(|_| !text.is_empty()).map(str::trim)
}

fn requirement(text: &str) -> Result<NodeSelectorRequirement, String> {
    let (key, operator, values) = split(text).ok_or(
        "write KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A, B) or KEY notin (A, B), with commas between",
    )?;
    let requirement = NodeSelectorRequirement {
        key: key.trim().to_owned(),
        operator: operator.to_owned(),
        values: Some(values.into_iter().map(|value| value.trim().to_owned()).collect()),
    };
    let fault = Requirement::from(&requirement).validate(Path::default).into_iter().next();
    fault.map_or(Ok(requirement), |fault| Err(format!("{}: {}", fault.path, fault.detail)))
}

fn split(text: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    if let Some(key) = text.strip_prefix('!') {
        return Some((key, "DoesNotExist", Vec::new()));
    }
    let Some(end) = text.find(|letter: char| letter.is_whitespace() || "=!<>(".contains(letter))
    else {
        return Some((text, "Exists", Vec::new()));
    };
    let (key, rest) = (&text[..end], text[end..].trim_start());
    let compared = SIGNS
        .into_iter()
        .find_map(|(sign, operator)| Some((key, operator, vec![rest.strip_prefix(sign)?])));
    compared.or_else(|| {
        let (word, set) = rest.strip_suffix(')')?.split_once('(')?;
        let operator =
            [("in", "In"), ("notin", "NotIn")].into_iter().find(|it| it.0 == word.trim());
        Some((key, operator?.1, set.split(',').collect()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_selects_as_kubectls_does() {
        let labels = [("env", "prod"), ("size", "8"), ("blank", ""), ("in", "in")];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in [
            "",
            "env",
            "! gone",
            "env=prod",
            " env == prod ",
            "gone!=x",
            "blank=",
            "in in (in)",
            "env in(dev, prod),size>7",
            "env notin (dev),size < 9",
            "blank in ()",
        ] {
            assert!(selects(text), "{text}");
        }
        for text in
            ["gone", "!env", "env=dev", "env!=prod", "env,gone=", "env notin (a,prod)", "size>8"]
        {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn a_malformed_requirement_is_named() {
        for text in [
            "env=prod,",
            ",",
            "env prod",
            "env in prod",
            "env in (a",
            "env in (a) b",
            "env===a",
            "=a",
            "!env=a",
            "size>big",
            "env=a b",
            "env: prod",
            "env IN (a)",
            "a in ((b))",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
        let error = "a=b, env: prod".parse::<Selector>().unwrap_err().to_string();
        assert!(
            error.starts_with(r#"cannot read the requirement "env: prod": write KEY"#),
            "{error}"
        );
    }
}

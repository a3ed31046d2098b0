//! One `key operator values` expression, of either kind of selector.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;

use crate::field::{Error, ErrorList, Path};
use crate::names;

#[derive(Debug, Clone)]
pub(super) struct Requirement<'a> {
    key: &'a str,
    operator: &'a str,
    values: &'a [String],
    /// Only node selectors have `Gt` and `Lt`.
    may_compare: bool,
}

impl Requirement<'_> {
    /// Presumes that the requirement is valid.
    pub(super) fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let label = labels.get(self.key);
        let is_listed = || label.is_some_and(|label| self.values.contains(label));
        let numbers = || Some((label?.parse::<i64>().ok()?, self.bound()?));
        match self.operator {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "Gt" => numbers().is_some_and(|(label, bound)| label > bound),
            "Lt" => numbers().is_some_and(|(label, bound)| label < bound),
            _ => false,
        }
    }

    /// `path` is a function so that matching, which validates as it goes, allocates nothing.
    pub(super) fn validate(&self, path: impl Fn() -> Path) -> ErrorList {
        let mut errors = ErrorList::from_iter(self.operator_fault(&path));
        if let Err(fault) = names::qualified_name(self.key) {
            errors.push(Error::invalid(path().child("key"), self.key, fault));
        }
        for (index, value) in self.values.iter().enumerate() {
            if let Err(fault) = names::label_value(value) {
                let path = path().child("values").index(index);
                errors.push(Error::invalid(path, value, fault));
            }
        }
        errors
    }

    fn operator_fault(&self, path: impl Fn() -> Path) -> Option<Error> {
        let operator = self.operator;
        let values = || path().child("values");
        match operator {
            "In" | "NotIn" => (self.values.is_empty())
                .then(|| Error::required(values(), format!("{operator} needs at least one value"))),
            "Exists" | "DoesNotExist" => (!self.values.is_empty())
                .then(|| Error::forbidden(values(), format!("{operator} takes no values"))),
            "Gt" | "Lt" if self.may_compare => self.bound().is_none().then(|| {
                let detail = format!("{operator} needs exactly one integer");
                Error::invalid(values(), self.values, detail)
            }),
            _ => {
                let comparisons = if self.may_compare { ", Gt, Lt" } else { "" };
                let detail = format!("use one of In, NotIn, Exists, DoesNotExist{comparisons}");
                Some(Error::invalid(path().child("operator"), operator, detail))
            }
        }
    }

    fn bound(&self) -> Option<i64> {
        match self.values {
            [bound] => bound.parse().ok(),
            _ => None,
        }
    }
}

impl<'a> From<&'a LabelSelectorRequirement> for Requirement<'a> {
    fn from(expression: &'a LabelSelectorRequirement) -> Self {
        Self {
            key: &expression.key,
            operator: &expression.operator,
            values: expression.values.as_deref().unwrap_or_default(),
            may_compare: false,
        }
    }
}

impl<'a> From<&'a NodeSelectorRequirement> for Requirement<'a> {
    fn from(expression: &'a NodeSelectorRequirement) -> Self {
        Self {
            key: &expression.key,
            operator: &expression.operator,
            values: expression.values.as_deref().unwrap_or_default(),
            may_compare: true,
        }
    }
}

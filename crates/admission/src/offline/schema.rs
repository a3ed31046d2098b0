//! What the API server does with a CRD's schema: prune, default and validate.

use std::{collections::BTreeMap, sync::OnceLock};

use lifted::field::{Error, ErrorList, ErrorType, Path};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::spelling;

/// The keywords that our CRDs use. Formats are left to decoding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Schema {
    #[serde(rename = "type")]
    type_: Option<String>,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
    required: Vec<String>,
    default: Option<Value>,
    #[serde(rename = "enum")]
    allowed: Vec<String>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    min_length: usize,
    max_length: Option<usize>,
    min_items: usize,
    max_items: Option<usize>,
    pattern: Option<String>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_quantity: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_opaque: bool,
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
}

impl Schema {
    /// Drops nulls and unknown fields, reporting the latter, and fills in defaults.
    pub(super) fn normalize(&self, value: &mut Value, path: &Path, faults: &mut ErrorList) {
        match (value, &self.items) {
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    schema.normalize(item, &path.index(index), faults);
                }
            }
            (Value::Object(fields), _) if self.has_type("object") && !self.is_opaque => {
                self.normalize_fields(fields, path, faults);
            }
            _ => {}
        }
    }

    /// Reports every way in which a normalized value breaks the schema.
    pub(super) fn validate(&self, value: &Value, path: &Path, faults: &mut ErrorList) {
        if let Some(detail) = self.type_mismatch(value) {
            faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
            return;
        }
        match value {
            Value::Object(fields) => {
                for name in self.required.iter().filter(|name| !fields.contains_key(*name)) {
                    faults.push(Error::required(path.child(name), ""));
                }
                for (name, value) in fields {
                    if let Some((schema, path)) = self.field(name, path) {
                        schema.validate(value, &path, faults);
                    }
                }
            }
            Value::Array(items) => {
                if items.len() < self.min_items {
                    let detail = format!("list at least {}", self.min_items);
                    faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
                }
                if let Some(most) = self.max_items.filter(|most| items.len() > *most) {
                    let detail = format!("list at most {most}");
                    faults.push(Error::new(path.clone(), ErrorType::Invalid, detail));
                }
                for (index, item) in items.iter().enumerate() {
                    if let Some(schema) = &self.items {
                        schema.validate(item, &path.index(index), faults);
                    }
                }
            }
            Value::String(text) => faults.extend(self.text_fault(text, path.clone())),
            Value::Number(_) => faults.extend(self.bound_fault(value, path.clone())),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn normalize_fields(
        &self,
        fields: &mut Map<String, Value>,
        path: &Path,
        faults: &mut ErrorList,
    ) {
        fields.retain(|name, value| {
            let is_known =
                self.additional_properties.is_some() || self.properties.contains_key(name);
            if !is_known {
                let hint = spelling::hint(name, self.properties.keys().map(String::as_str));
                faults.push(Error::forbidden(path.child(name), format!("unknown field{hint}")));
            }
            is_known && !value.is_null()
        });
        for (name, schema) in &self.properties {
            if let Some(default) = &schema.default {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        for (name, value) in fields {
            if let Some((schema, path)) = self.field(name, path) {
                schema.normalize(value, &path, faults);
            }
        }
    }

    fn field(&self, name: &str, parent: &Path) -> Option<(&Self, Path)> {
        match self.properties.get(name) {
            Some(schema) => Some((schema, parent.child(name))),
            None => Some((self.additional_properties.as_deref()?, parent.key(name))),
        }
    }

    fn has_type(&self, name: &str) -> bool {
        self.type_.as_deref() == Some(name)
    }

    /// The value is not quoted: what is in the wrong place may be a Secret's content.
    fn type_mismatch(&self, value: &Value) -> Option<String> {
        let found = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_i64() => "integer",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let wanted = match self.type_.as_deref() {
            None if self.is_quantity && found != "integer" => "string",
            wanted => wanted?,
        };
        let remedy = match (wanted, found) {
            _ if wanted == found => return None,
            ("string", "boolean" | "integer" | "number") => "; put it in quotes",
            _ => "",
        };
        Some(format!("must be of type {wanted}, not {found}{remedy}"))
    }

    fn text_fault(&self, text: &str, path: Path) -> Option<Error> {
        if !self.allowed.is_empty() && !self.allowed.iter().any(|allowed| allowed == text) {
            let allowed: Vec<_> = self.allowed.iter().map(String::as_str).collect();
            return Some(Error::not_supported(path, text, &allowed));
        }
        let length = text.chars().count();
        if let Some(max) = self.max_length.filter(|max| length > *max) {
            let detail = format!("must be at most {max} characters long");
            return Some(Error::new(path, ErrorType::TooLong, detail));
        }
        if length < self.min_length {
            let detail = format!("must have a length of at least {}", self.min_length);
            return Some(Error::invalid(path, text, detail));
        }
        let regex = self.regex.get_or_init(|| Regex::new(self.pattern.as_ref()?).ok());
        let regex = regex.as_ref().filter(|regex| !regex.is_match(text))?;
        Some(if self.is_quantity {
            Error::invalid(path, text, "must be a quantity, such as 500m or 2Gi")
        } else {
            Error::invalid(path, text, format!("must match {regex}"))
        })
    }

    fn bound_fault(&self, value: &Value, path: Path) -> Option<Error> {
        let number = value.as_f64()?;
        let detail = match (self.minimum, self.maximum) {
            (Some(min), _) if number < min => format!("must be at least {min}"),
            (_, Some(max)) if number > max => format!("must be at most {max}"),
            _ => return None,
        };
        Some(Error::invalid(path, value.as_i64()?, detail))
    }
}

//! Fields that a cluster fills in, and that writing the object again must not take away.
//!
//! Each function copies from the `observed` object into the `desired` one. On an error, `desired` is
//! left as it was.
//!
//! ```
//! use serde_json::json;
//!
//! let mut desired = json!({"spec": {"type": "ClusterIP"}});
//! lifted::retain::service(&mut desired, &json!({"spec": {"clusterIP": "10.0.0.7"}}))?;
//! assert_eq!(desired, json!({"spec": {"type": "ClusterIP", "clusterIP": "10.0.0.7"}}));
//! # Ok::<(), lifted::retain::Error>(())
//! ```

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Map, Value, json};

use crate::field::Path;

/// A field with the wrong JSON type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Error {
    /// The object that has it.
    pub side: Side,
    /// Where it is.
    pub path: Path,
    /// The type that it should have, in words.
    pub expected: &'static str,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path != Path::default() {
            write!(f, "{} of ", self.path)?;
        }
        let side = match self.side {
            Side::Desired => "desired",
            Side::Observed => "observed",
        };
        write!(f, "the {side} object must be {}", self.expected)
    }
}

/// One of the two objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    /// The one about to be written.
    Desired,
    /// The one in the cluster.
    Observed,
}

/// Keeps a Service's `clusterIP` and `healthCheckNodePort`, which cannot change once allocated.
///
/// Upstream: Karmada's `RetainServiceFields`. Differs: `null` counts as absent, not as a wrong type.
pub fn service(desired: &mut Value, observed: &Value) -> Result<(), Error> {
    let spec = Field::root(Side::Observed, observed).child("spec")?;
    let port = spec.child("healthCheckNodePort")?.read("an integer", Value::as_i64)?;
    let address = spec.child("clusterIP")?.read("a string", Value::as_str)?;
    let allocated = [
        ("healthCheckNodePort", port.filter(|port| *port > 0).map(Value::from)),
        ("clusterIP", address.filter(|address| !address.is_empty()).map(Value::from)),
    ];
    for (name, value) in allocated {
        if let Some(value) = value {
            let root = writable(desired, Path::default())?;
            let spec = root.entry("spec").or_insert(Value::Null);
            writable(spec, Path::new("spec"))?.insert(name.to_owned(), value);
        }
    }
    Ok(())
}

/// Keeps a ServiceAccount's `secrets` and `imagePullSecrets`, to which controllers add.
///
/// Each list becomes the desired entries, then the observed ones with other names. So an entry
/// that is only dropped from `desired` stays.
///
/// Upstream: Karmada's `RetainServiceAccountFields`. Differs: `null` counts as absent, a list with
/// no entries is left out instead of set to `null`, and an entry without a name causes no panic.
pub fn service_account(desired: &mut Value, observed: &Value) -> Result<(), Error> {
    let merge = |name| Ok((name, merged_references(name, desired, observed)?));
    let lists = [merge("secrets")?, merge("imagePullSecrets")?];
    let account = writable(desired, Path::default())?;
    for (name, references) in lists {
        if references.is_empty() {
            account.remove(name);
        } else {
            account.insert(name.to_owned(), references.into());
        }
    }
    Ok(())
}

fn merged_references(list: &str, desired: &Value, observed: &Value) -> Result<Vec<Value>, Error> {
    let mut names = BTreeSet::new();
    let mut merged = Vec::new();
    for (side, object) in [(Side::Desired, desired), (Side::Observed, observed)] {
        for reference in Field::root(side, object).child(list)?.items()? {
            let name = reference.child("name")?.read("a string", Value::as_str)?;
            let is_new = names.insert(name.unwrap_or_default());
            if is_new || side == Side::Desired {
                merged.push(reference.value.clone());
            }
        }
    }
    Ok(merged)
}

/// The fields of the part of the desired object at `path`, which is created if it is absent.
fn writable(value: &mut Value, path: Path) -> Result<&mut Map<String, Value>, Error> {
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut().ok_or(Error { side: Side::Desired, path, expected: "a map" })
}

/// A value, `null` if it is absent, that knows where it is so that an error can say.
struct Field<'a> {
    side: Side,
    path: Path,
    value: &'a Value,
}

impl<'a> Field<'a> {
    fn root(side: Side, value: &'a Value) -> Self {
        Self { side, path: Path::default(), value }
    }

    fn child(&self, name: &str) -> Result<Self, Error> {
        let fields = self.read("a map", Value::as_object)?;
        Ok(Self {
            side: self.side,
            path: self.path.child(name),
            value: fields.and_then(|fields| fields.get(name)).unwrap_or(&Value::Null),
        })
    }

    fn items(&self) -> Result<Vec<Self>, Error> {
        let items = self.read("a list", Value::as_array)?.into_iter().flatten();
        let field = |(index, value)| Self { side: self.side, path: self.path.index(index), value };
        Ok(items.enumerate().map(field).collect())
    }

    fn read<T>(
        &self,
        expected: &'static str,
        cast: fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        match cast(self.value) {
            None if !self.value.is_null() => {
                Err(Error { side: self.side, path: self.path.clone(), expected })
            }
            read => Ok(read),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_field_and_changes_nothing() {
        let original = json!({"secrets": [{"name": "a"}]});
        let mut desired = original.clone();
        let observed = json!({"secrets": [{"name": "b"}], "imagePullSecrets": [{"name": 1}]});
        assert_eq!(
            service_account(&mut desired, &observed).unwrap_err().to_string(),
            "imagePullSecrets[0].name of the observed object must be a string"
        );
        assert_eq!(desired, original);
    }

    #[test]
    fn a_desired_object_of_the_wrong_shape_is_refused() {
        let observed = json!({"spec": {"clusterIP": "10.0.0.7"}});
        let refusal = |mut desired| service(&mut desired, &observed).unwrap_err().to_string();
        assert_eq!(refusal(json!([])), "the desired object must be a map");
        assert_eq!(refusal(json!({"spec": 1})), "spec of the desired object must be a map");
    }

    #[test]
    fn null_lists_and_nameless_entries_are_accepted_and_settle() {
        let observed = json!({"secrets": [{}, {"name": "token"}]});
        let mut desired = json!({"secrets": [{}], "imagePullSecrets": null});
        for _ in 0..2 {
            service_account(&mut desired, &observed).unwrap();
            assert_eq!(desired, observed);
        }
    }
}

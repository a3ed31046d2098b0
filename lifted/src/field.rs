//! Validation errors that point at a field of an object.
//!
//! ```
//! use lifted::field::{Error, Path};
//!
//! let path = Path::new("spec").child("ports").index(0).child("name");
//! let error = Error::required(path, "name each port when there are several");
//! assert_eq!(
//!     error.to_string(),
//!     "spec.ports[0].name: Required value: name each port when there are several",
//! );
//! ```

use std::fmt;

/// Every fault that a validation found. Empty means valid.
pub type ErrorList = Vec<Error>;

/// The way from an object's root to one of its fields. The default is the root itself.
///
/// Upstream: `field.Path`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(String);

impl Path {
    /// The path of a top-level field.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// The path of a field of this one.
    #[must_use]
    pub fn child(&self, name: &str) -> Self {
        if self.0.is_empty() { Self::new(name) } else { Self(format!("{self}.{name}")) }
    }

    /// The path of an item of this list.
    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        Self(format!("{self}[{index}]"))
    }

    /// The path of an entry of this map.
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        Self(format!("{self}[{key}]"))
    }

    /// The path as Kubernetes writes it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The kind of fault in a field.
///
/// Upstream: `field.ErrorType`. Differs: it has only the eight types that validating a field gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorType {
    /// The field must be set.
    Required,
    /// The value is malformed or out of bounds.
    Invalid,
    /// The value is not one of a fixed set.
    NotSupported,
    /// The value must be unique, and is not.
    Duplicate,
    /// The field may not be set, or changed, in these circumstances.
    Forbidden,
    /// The value refers to something that does not exist.
    NotFound,
    /// The value is longer than its limit.
    TooLong,
    /// The list has more items than its limit.
    TooMany,
}

impl ErrorType {
    /// The name by which a `Status` cause reports it, such as `FieldValueRequired`.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Required => "FieldValueRequired",
            Self::Invalid => "FieldValueInvalid",
            Self::NotSupported => "FieldValueNotSupported",
            Self::Duplicate => "FieldValueDuplicate",
            Self::Forbidden => "FieldValueForbidden",
            Self::NotFound => "FieldValueNotFound",
            Self::TooLong => "FieldValueTooLong",
            Self::TooMany => "FieldValueTooMany",
        }
    }
}

impl fmt::Display for ErrorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Required => "Required value",
            Self::Invalid => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Duplicate => "Duplicate value",
            Self::Forbidden => "Forbidden",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
        })
    }
}

/// One fault in one field.
///
/// Upstream: `field.Error`. Differs: a quoted value is cut short after 128 bytes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Error {
    /// Where the fault is.
    pub path: Path,
    /// What kind of fault it is.
    pub kind: ErrorType,
    /// The offending value, quoted if it is text and cut short if it is long.
    pub value: Option<String>,
    /// The rule that was broken, or the remedy. May be empty.
    pub detail: String,
}

impl Error {
    /// A fault that quotes no value.
    pub fn new(path: Path, kind: ErrorType, detail: impl fmt::Display) -> Self {
        Self { path, kind, value: None, detail: detail.to_string() }
    }

    /// The field must be set.
    pub fn required(path: Path, detail: impl fmt::Display) -> Self {
        Self::new(path, ErrorType::Required, detail)
    }

    /// The field may not be set, or changed, in these circumstances.
    pub fn forbidden(path: Path, detail: impl fmt::Display) -> Self {
        Self::new(path, ErrorType::Forbidden, detail)
    }

    /// The value breaks the rule that `detail` states.
    pub fn invalid(path: Path, value: impl fmt::Debug, detail: impl fmt::Display) -> Self {
        Self::new(path, ErrorType::Invalid, detail).quoting(value)
    }

    /// The value is none of `supported`.
    pub fn not_supported(path: Path, value: impl fmt::Debug, supported: &[&str]) -> Self {
        let detail = format!("use one of {}", supported.join(", "));
        Self::new(path, ErrorType::NotSupported, detail).quoting(value)
    }

    /// The value repeats an earlier one.
    pub fn duplicate(path: Path, value: impl fmt::Debug) -> Self {
        Self::new(path, ErrorType::Duplicate, "").quoting(value)
    }

    fn quoting(mut self, value: impl fmt::Debug) -> Self {
        const MAX_QUOTED_BYTES: usize = 128;
        let mut text = format!("{value:?}");
        if text.len() > MAX_QUOTED_BYTES {
            text.truncate(text.floor_char_boundary(MAX_QUOTED_BYTES));
            text.push('…');
        }
        self.value = Some(text);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.kind)?;
        if let Some(value) = &self.value {
            write!(f, ": {value}")?;
        }
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_read_as_kubernetes_writes_them() {
        let path = Path::default().child("metadata").child("labels").key("a.b");
        assert_eq!(path.as_str(), "metadata.labels[a.b]");
    }

    #[test]
    fn a_quoted_value_is_escaped() {
        let error = Error::not_supported(Path::new("mode"), "a\nb", &["Push", "Pull"]);
        assert_eq!(error.to_string(), r#"mode: Unsupported value: "a\nb": use one of Push, Pull"#);
    }

    #[test]
    fn a_long_value_is_cut_short() {
        let message = Error::duplicate(Path::new("name"), "é".repeat(1000)).to_string();
        assert!(message.len() < 200 && message.ends_with("é…"), "{message}");
    }
}

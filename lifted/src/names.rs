//! The syntax of object names, label keys and label values.
//!
//! A [`NameError`] reads as the detail of a [field error](crate::field::Error::invalid).

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;
const MAX_PORT_NAME: usize = 15;

/// The rule that a name breaks.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// There is no name.
    #[error("must not be empty")]
    Empty,
    /// It is longer than this many bytes.
    #[error("must be at most {0} characters long")]
    TooLong(usize),
    /// It has a character from outside its alphabet.
    #[error("may hold only {allowed}, not {found:?}")]
    Character {
        /// The first such character.
        found: char,
        /// The alphabet, in words.
        allowed: &'static str,
    },
    /// It starts or ends with punctuation.
    #[error("must start and end with a letter or a digit")]
    Edge,
    /// A part between dots is empty, or starts or ends with `-`.
    #[error("must have a letter or a digit on both sides of each '.'")]
    Dot,
    /// It starts with a digit where a letter is needed.
    #[error("must start with a letter")]
    LeadingDigit,
    /// The prefix of a qualified name is not a DNS subdomain.
    #[error("the part before '/' {0}")]
    Prefix(Box<NameError>),
    /// A wildcard name does not start with `*.`.
    #[error("must start with '*.' if it has a wildcard")]
    Wildcard,
    /// It has no letter, so it could be taken for a number.
    #[error("must hold at least one letter")]
    NoLetter,
    /// It holds this text, which is not allowed.
    #[error("must not hold '{0}'")]
    Holds(&'static str),
    /// It is `.` or `..`.
    #[error("must not be '.' or '..'")]
    Relative,
}

/// Checks an RFC 1123 label, such as a namespace's name.
///
/// Upstream: `validation.IsDNS1123Label`.
pub fn dns_label(name: &str) -> Result<(), NameError> {
    check(
        name,
        MAX_LABEL,
        "lower-case letters, digits and '-'",
        |c| matches!(c, 'a'..='z' | '0'..='9' | '-'),
    )
}

/// Checks an RFC 1035 label, such as a Service's name: a [`dns_label`] that starts with a letter.
///
/// Upstream: `validation.IsDNS1035Label`.
pub fn dns_1035_label(name: &str) -> Result<(), NameError> {
    dns_label(name)?;
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(NameError::LeadingDigit);
    }
    Ok(())
}

/// Checks an RFC 1123 subdomain, the name of most objects. Only its total length is limited.
///
/// Upstream: `validation.IsDNS1123Subdomain`.
pub fn dns_subdomain(name: &str) -> Result<(), NameError> {
    let allowed = "lower-case letters, digits, '-' and '.'";
    check(name, MAX_SUBDOMAIN, allowed, |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))?;
    if !name.split('.').all(has_alphanumeric_edges) {
        return Err(NameError::Dot);
    }
    Ok(())
}

/// Checks `*.` followed by a [`dns_subdomain`].
///
/// Upstream: `validation.IsWildcardDNS1123Subdomain`.
pub fn wildcard_dns_subdomain(name: &str) -> Result<(), NameError> {
    if name.len() > MAX_SUBDOMAIN {
        return Err(NameError::TooLong(MAX_SUBDOMAIN));
    }
    dns_subdomain(name.strip_prefix("*.").ok_or(NameError::Wildcard)?)
}

/// Checks the name of a port, which is an IANA service name.
///
/// Upstream: `validation.IsValidPortName`.
pub fn port_name(name: &str) -> Result<(), NameError> {
    if name.len() > MAX_PORT_NAME {
        return Err(NameError::TooLong(MAX_PORT_NAME));
    }
    dns_label(name)?;
    if name.contains("--") {
        Err(NameError::Holds("--"))
    } else if !name.contains(|c: char| c.is_ascii_lowercase()) {
        Err(NameError::NoLetter)
    } else {
        Ok(())
    }
}

/// Checks that a name can stand as one segment of a URL's path, the least that any name must do.
///
/// Upstream: `path.IsValidPathSegmentName`.
pub fn path_segment(name: &str) -> Result<(), NameError> {
    if matches!(name, "." | "..") {
        return Err(NameError::Relative);
    }
    let reserved = ["/", "%"].into_iter().find(|text| name.contains(text));
    reserved.map_or(Ok(()), |text| Err(NameError::Holds(text)))
}

/// Checks a `generateName` against `rule`. It may end in `-`, since more characters will follow.
///
/// Upstream: `validation.NameIsDNSSubdomain` and its kin, with `prefix` set.
pub fn prefix(text: &str, rule: impl Fn(&str) -> Result<(), NameError>) -> Result<(), NameError> {
    let Some(stem) = text.strip_suffix('-').filter(|stem| !stem.is_empty()) else {
        return rule(text);
    };
    // Kubernetes lets one letter stand for both the dash and the character before it.
    let mut kept = stem.chars();
    kept.next_back();
    rule(&format!("{}a", kept.as_str()))
}

/// Checks a pod's name.
///
/// Upstream: `validation.ValidatePodName`.
pub fn pod_name(name: &str) -> Result<(), NameError> {
    dns_subdomain(name)
}

/// Checks a label or taint key: a name, with or without a subdomain and `/` before it.
///
/// Upstream: `validation.IsQualifiedName`.
pub fn qualified_name(key: &str) -> Result<(), NameError> {
    let Some((prefix, name)) = key.split_once('/') else {
        return label_text(key);
    };
    dns_subdomain(prefix).map_err(|error| NameError::Prefix(Box::new(error)))?;
    label_text(name)
}

/// Checks a label's value, which may be empty.
///
/// Upstream: `validation.IsValidLabelValue`.
pub fn label_value(value: &str) -> Result<(), NameError> {
    if value.is_empty() {
        return Ok(());
    }
    label_text(value)
}

fn label_text(text: &str) -> Result<(), NameError> {
    check(text, MAX_LABEL, "letters, digits, '-', '_' and '.'", |c| {
        c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
    })
}

fn check(
    name: &str,
    max_length: usize,
    allowed: &'static str,
    is_allowed: impl Fn(char) -> bool,
) -> Result<(), NameError> {
    if name.is_empty() {
        Err(NameError::Empty)
    } else if name.len() > max_length {
        Err(NameError::TooLong(max_length))
    } else if let Some(found) = name.chars().find(|&c| !is_allowed(c)) {
        Err(NameError::Character { found, allowed })
    } else if !has_alphanumeric_edges(name) {
        Err(NameError::Edge)
    } else {
        Ok(())
    }
}

fn has_alphanumeric_edges(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric) && text.ends_with(is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_limited() {
        let name = |length| "a".repeat(length);
        assert_eq!(dns_label(&name(63)), Ok(()));
        assert_eq!(dns_label(&name(64)), Err(NameError::TooLong(63)));
        assert_eq!(pod_name(&name(253)), Ok(()));
        assert_eq!(pod_name(&name(254)), Err(NameError::TooLong(253)));
        assert_eq!(label_value(&name(64)), Err(NameError::TooLong(63)));
    }

    #[test]
    fn only_a_label_value_may_be_empty() {
        assert_eq!(label_value(""), Ok(()));
        assert_eq!(dns_label(""), Err(NameError::Empty));
        assert_eq!(qualified_name("fleet.dev/"), Err(NameError::Empty));
    }

    #[test]
    fn punctuation_stays_inside() {
        assert_eq!(dns_label("web-"), Err(NameError::Edge));
        assert_eq!(dns_subdomain("web-.eu"), Err(NameError::Dot));
        assert_eq!(dns_subdomain("web..eu"), Err(NameError::Dot));
        assert_eq!(dns_1035_label("3scale"), Err(NameError::LeadingDigit));
    }

    #[test]
    fn an_error_names_the_part_and_the_character() {
        assert_eq!(
            qualified_name("Fleet.dev/Tier").unwrap_err().to_string(),
            "the part before '/' may hold only lower-case letters, digits, '-' and '.', not 'F'"
        );
    }
}

//! The type of a scalar, by the YAML 1.1 rules that kubectl follows.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

use crate::Problem;

pub(super) fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Problem> {
    let Some(tag) = tag else {
        return match style {
            ScalarStyle::Plain => infer(text),
            _ => Ok(text.into()),
        };
    };
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
    let wrong_tag = || Problem::WrongTag(name.to_string());
    let has_type: fn(&Value) -> bool = match &*name {
        "bool" => Value::is_boolean,
        "float" => Value::is_number,
        "int" => |value| value.is_i64() || value.is_u64(),
        "null" => Value::is_null,
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            return Ok(String::from_utf8_lossy(&bytes.map_err(|_| wrong_tag())?).into());
        }
        _ => return Ok(text.into()),
    };
    Some(infer(text)?).filter(has_type).ok_or_else(wrong_tag)
}

/// A float as it reaches the API server: `2.0` and `1e3` are sent as integers.
pub(crate) fn number(float: f64) -> Value {
    (float.to_string().parse::<i64>()).map_or_else(|_| float.into(), Value::from)
}

fn infer(text: &str) -> Result<Value, Problem> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" => return Err(Problem::NotFinite),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return Err(Problem::NotFinite),
        _ => numeric(text).unwrap_or_else(|| text.into()),
    })
}

fn numeric(text: &str) -> Option<Value> {
    let text = match text.chars().next()? {
        '0'..='9' | '+' | '-' => text.replace('_', ""),
        '.' => text.to_owned(),
        _ => return None,
    };
    let float = || text.parse().ok().filter(|float: &f64| float.is_finite());
    integer(&text).or_else(|| float().map(number))
}

fn integer(text: &str) -> Option<Value> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned(text).starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

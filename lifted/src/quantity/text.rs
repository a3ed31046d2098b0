//! Reading and writing quantities.

use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use super::{Format, NANO, Quantity, SIGNIFICAND_LIMIT, shift};

const MAX_LENGTH: usize = 256;
/// Values stay below ten to this power.
const MAX_MAGNITUDE: i32 = 100;

const DECIMAL_SUFFIXES: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];
const BINARY_SUFFIXES: [(&str, u32); 6] =
    [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("Pi", 50), ("Ei", 60)];

/// Why a text is not a [`Quantity`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// It has no digits before its suffix.
    #[error("{0:?} does not start with a number, as 250m and 1.5Gi do")]
    NoNumber(String),
    /// What follows the number is neither a unit nor an exponent.
    #[error(
        "{0:?} has an unknown suffix: use n, u, m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei \
         or an exponent such as e6"
    )]
    UnknownSuffix(String),
    /// It is too large or too precise to hold.
    #[error("{0:?} is out of range: a quantity is below 1e100 and has up to 36 significant digits")]
    OutOfRange(String),
    /// It is longer than any sensible quantity.
    #[error("a quantity is at most {MAX_LENGTH} bytes long")]
    TooLong,
}

/// Parses as Kubernetes does: a fraction finer than 10⁻⁹ is rounded away from zero, and a value
/// with a binary suffix is capped at 2⁶³ − 1. Unlike Kubernetes, it wants at least one digit.
impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.len() > MAX_LENGTH {
            return Err(ParseError::TooLong);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(ParseError::NoNumber(text.to_owned()));
        }

        let magnitude = if let Some(bits) = lookup(&BINARY_SUFFIXES, suffix) {
            binary(whole, fraction, bits)
        } else {
            let (exponent, format) =
                decimal_scale(suffix).ok_or_else(|| ParseError::UnknownSuffix(text.to_owned()))?;
            decimal(whole, fraction, exponent)
                .ok_or_else(|| ParseError::OutOfRange(text.to_owned()))?
                .with_format(format)
        };
        Ok(if text.starts_with('-') { -magnitude } else { magnitude })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn digits(text: &str) -> impl DoubleEndedIterator<Item = i128> {
    text.bytes().map(|digit| i128::from(digit - b'0'))
}

fn lookup<T: Copy>(table: &[(&str, T)], suffix: &str) -> Option<T> {
    let entry = table.iter().find(|(name, _)| *name == suffix)?;
    Some(entry.1)
}

fn decimal_scale(suffix: &str) -> Option<(i32, Format)> {
    if let Some(exponent) = lookup(&DECIMAL_SUFFIXES, suffix) {
        return Some((exponent, Format::DecimalSI));
    }
    let exponent = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent, Format::DecimalExponent))
}

/// `whole.fraction × 10^exponent`, unless that is out of range.
fn decimal(whole: &str, fraction: &str, exponent: i32) -> Option<Quantity> {
    let mut place = exponent.saturating_add(i32::try_from(whole.len()).ok()?);
    let (mut significand, mut last_place) = (0, place);
    for digit in digits(whole).chain(digits(fraction)) {
        place = place.saturating_sub(1);
        if digit == 0 {
            continue;
        }
        if place < NANO {
            let kept = Quantity::new(significand, last_place, Format::DecimalSI);
            return Some(kept + Quantity::new(1, NANO, Format::DecimalSI));
        }
        significand = shift(significand, last_place - place).checked_add(digit)?;
        last_place = place;
        if place >= MAX_MAGNITUDE || significand.unsigned_abs() >= SIGNIFICAND_LIMIT {
            return None;
        }
    }
    Some(Quantity::new(significand, last_place, Format::DecimalSI))
}

/// `whole.fraction × 2^bits`.
fn binary(whole: &str, fraction: &str, bits: u32) -> Quantity {
    const ONE: i128 = 1_000_000_000;
    let unit = ONE << bits;
    let whole =
        digits(whole).fold(0_i128, |sum, digit| sum.saturating_mul(10).saturating_add(digit));
    // Horner's rule. Rounding up at every step equals rounding up once at the end.
    let fraction = digits(fraction).rfold(0, |sum, digit| shift(sum + digit * unit, -1));
    let nanos =
        (whole.saturating_mul(unit).saturating_add(fraction)).min(i128::from(i64::MAX) * ONE);
    let format = if (1..ONE).contains(&nanos) { Format::DecimalSI } else { Format::BinarySI };
    Quantity::new(nanos, NANO, format)
}

/// Writes the canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.binary_text().unwrap_or_else(|| self.decimal_text()))
    }
}

impl Quantity {
    fn binary_text(&self) -> Option<String> {
        if self.format != Format::BinarySI || !self.is_integer() {
            return None;
        }
        // Larger values would be capped when read back.
        let size = i64::try_from(self.in_units_of(0).unsigned_abs()).ok()?;
        if size < 1024 {
            return None;
        }
        let (suffix, bits) = BINARY_SUFFIXES
            .into_iter()
            .rfind(|(_, bits)| size.trailing_zeros() >= *bits)
            .unwrap_or(("", 0));
        Some(format!("{}{suffix}", self.value() >> bits))
    }

    fn decimal_text(&self) -> String {
        let padding = self.exponent.rem_euclid(3);
        let (number, exponent) = (shift(self.significand, padding), self.exponent - padding);
        let suffix = DECIMAL_SUFFIXES.iter().find(|(_, e)| *e == exponent);
        match suffix {
            Some((suffix, _)) if exponent == 0 || self.format != Format::DecimalExponent => {
                format!("{number}{suffix}")
            }
            _ => format!("{number}e{exponent}"),
        }
    }
}

impl TryFrom<&ApiQuantity> for Quantity {
    type Error = ParseError;

    /// Ignores surrounding white space, as Kubernetes does in JSON.
    fn try_from(quantity: &ApiQuantity) -> Result<Self, ParseError> {
        quantity.0.trim().parse()
    }
}

impl From<Quantity> for ApiQuantity {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.to_string())
    }
}

//! Resource quantities such as `250m`, `1.5Gi` and `2e6`, as exact numbers.
//!
//! ```
//! use lifted::quantity::Quantity;
//!
//! let total = "1.5Gi".parse::<Quantity>()? + "512Mi".parse()?;
//! assert_eq!(total.to_string(), "2Gi");
//! assert!(total > "2G".parse()?);
//! # Ok::<(), lifted::quantity::ParseError>(())
//! ```

mod list;
mod text;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

pub use list::{
    ListError, ResourceList, add_list, format_list, max_list, parse_list, scheduling_units,
};
pub use text::ParseError;

/// The exponent of the smallest step, one billionth.
const NANO: i32 = -9;
/// Significands stay below this, which leaves an `i128` room to align and add two of them.
const SIGNIFICAND_LIMIT: u128 = 10_u128.pow(36);

/// An amount of a resource.
///
/// Every multiple of 10⁻⁹ with up to 36 significant digits is held exactly. Arithmetic never
/// overflows: a result with more digits than that is rounded away from zero. Equality, order and
/// hash go by value alone, so `1Ki` equals `1024`.
///
/// Upstream: `resource.Quantity`. Differs: a text needs a digit, and is refused beyond 256 bytes,
/// 36 significant digits or 1e100; the canonical form is always written and keeps its value;
/// negative values round correctly; conversions to `i64` clamp.
#[derive(Debug, Clone, Copy, Default)]
pub struct Quantity {
    /// The value is `significand × 10^exponent`, with no trailing zero in `significand`.
    significand: i128,
    exponent: i32,
    format: Format,
}

/// The notation in which a [`Quantity`] is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Format {
    /// Powers of 1000 as suffixes: `12M`.
    #[default]
    DecimalSI,
    /// Powers of 1024 as suffixes: `12Mi`.
    BinarySI,
    /// Powers of 1000 as exponents: `12e6`.
    DecimalExponent,
}

impl Quantity {
    /// A number of thousandths, such as millicores.
    pub fn from_milli(milli: i64) -> Self {
        Self::new(milli.into(), -3, Format::DecimalSI)
    }

    /// The notation it was parsed from. A sum takes that of its first term that is not zero.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The same value, to be written in another notation.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Whether the value is zero.
    pub fn is_zero(&self) -> bool {
        self.significand == 0
    }

    /// Whether the value is above zero.
    pub fn is_positive(&self) -> bool {
        self.significand > 0
    }

    /// Whether the value is below zero.
    pub fn is_negative(&self) -> bool {
        self.significand < 0
    }

    /// Whether the value has no fraction.
    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// The value in whole units, rounded away from zero and clamped to the range of `i64`.
    pub fn value(&self) -> i64 {
        clamp(self.in_units_of(0))
    }

    /// The value in thousandths, rounded away from zero and clamped to the range of `i64`.
    pub fn milli_value(&self) -> i64 {
        clamp(self.in_units_of(-3))
    }

    fn new(mut significand: i128, mut exponent: i32, format: Format) -> Self {
        if significand == 0 {
            return Self::default().with_format(format);
        }
        while significand % 10 == 0 || significand.unsigned_abs() >= SIGNIFICAND_LIMIT {
            significand = shift(significand, -1);
            exponent = exponent.saturating_add(1);
        }
        Self { significand, exponent, format }
    }

    fn in_units_of(&self, exponent: i32) -> i128 {
        shift(self.significand, self.exponent.saturating_sub(exponent))
    }

    /// The finest exponent at which the significand still has 37 digits or fewer.
    fn finest_exponent(&self) -> i32 {
        let magnitude = self.significand.unsigned_abs().checked_ilog10();
        magnitude
            .map_or(NANO, |magnitude| self.exponent.saturating_add(magnitude.cast_signed() - 36))
    }
}

/// `number × 10^places`, rounded away from zero and saturating.
fn shift(number: i128, places: i32) -> i128 {
    let factor = 10_i128.saturating_pow(places.unsigned_abs());
    if places >= 0 {
        number.saturating_mul(factor)
    } else {
        number / factor + (number % factor).signum()
    }
}

fn clamp(number: i128) -> i64 {
    i64::try_from(number).unwrap_or(if number < 0 { i64::MIN } else { i64::MAX })
}

impl From<i64> for Quantity {
    fn from(value: i64) -> Self {
        Self::new(value.into(), 0, Format::DecimalSI)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let format = if self.is_zero() { other } else { self }.format;
        let exponent = (self.exponent.min(other.exponent))
            .max(self.finest_exponent())
            .max(other.finest_exponent());
        let sum = self.in_units_of(exponent) + other.in_units_of(exponent);
        Self::new(sum, exponent, format)
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self { significand: -self.significand, ..self }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        // In two halves of 18 digits, so that neither product overflows.
        const HALF: i128 = 10_i128.pow(18);
        let part =
            |digits: i128, exponent| Self::new(digits * i128::from(factor), exponent, self.format);
        part(self.significand / HALF, self.exponent.saturating_add(18))
            + part(self.significand % HALF, self.exponent)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        (self.significand, self.exponent) == (other.significand, other.exponent)
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.significand, self.exponent).hash(state);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        (*self - *other).significand.cmp(&0)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

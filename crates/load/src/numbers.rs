//! Arithmetic for figures.

use std::time::Duration;

/// A count as a figure.
#[expect(clippy::cast_precision_loss, reason = "no count here comes near 2^53")]
pub fn real(count: impl TryInto<u64>) -> f64 {
    count.try_into().unwrap_or(u64::MAX) as f64
}

/// The nearest-rank percentile, in milliseconds. `None` without samples.
pub fn percentile_ms(samples: &[Duration], percent: usize) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).map(|sample| sample.as_secs_f64() * 1000.0)
}

/// At least three significant digits down to 0.1, and no decimals on a whole number.
pub fn short(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        size if size >= 1.0 => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_sample_of_the_nearest_rank() {
        let samples: Vec<_> = (1..=50).rev().map(Duration::from_secs).collect();
        assert_eq!(percentile_ms(&samples, 50), Some(25_000.0));
        assert_eq!(percentile_ms(&samples, 99), Some(50_000.0));
        assert_eq!(percentile_ms(&samples[..1], 50), Some(50_000.0));
        assert_eq!(percentile_ms(&[], 50), None);
    }

    #[test]
    fn small_figures_keep_more_decimals() {
        let shown = [1234.56, 12.345, 1.234, 0.0123, 7.0, -2.5].map(short);
        assert_eq!(shown, ["1235", "12.3", "1.23", "0.012", "7", "-2.50"]);
    }
}

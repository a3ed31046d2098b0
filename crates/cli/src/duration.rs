use std::time::Duration;

use jiff::SignedDuration;

/// Far beyond any use, and far below what overflows a clock.
const LONGEST: Duration = Duration::from_hours(24 * 365);

/// Reads a flag such as `500ms`, `30s` or `1m30s`.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    duration
        .filter(|duration: &Duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or("expected a positive duration of at most a year, such as 500ms, 30s or 1m30s")
}

/// Reads a limit, which kubectl's users turn off with `0` or `0s`.
pub fn parse_limit(text: &str) -> Result<Duration, &'static str> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse(text) }
}

/// Reads the duration of a Lease, which counts whole seconds.
pub fn parse_lease(text: &str) -> Result<Duration, &'static str> {
    let duration = parse(text).ok().filter(|duration| duration.subsec_nanos() == 0);
    duration.ok_or("expected a whole number of seconds, from 1s to a year")
}

//! The times that a rule names.

use croner::{Cron, parser::CronParser};
use jiff::{
    SignedDuration, Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};

/// A cron expression.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

/// Why a text is no cron expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:.120}")]
pub struct ScheduleError(String);

impl Schedule {
    /// Reads five fields, six with seconds first, or a word such as `@daily`.
    pub fn parse(text: &str) -> Result<Self, ScheduleError> {
        // `5/10` is not standard cron, but Kubernetes' CronJobs take it.
        let parsed = CronParser::builder().sloppy_ranges(true).build().parse(text);
        parsed
            .map(Self)
            .map_err(|error| ScheduleError(error.to_string().replace(char::is_control, " ")))
    }

    /// Its first time after `time`, if it has any.
    pub(super) fn after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let start = Timestamp::from_second(time.as_second()).ok()?.to_zoned(zone.clone());
        Some(self.0.find_next_occurrence(&start, false).ok()?.timestamp())
    }

    /// Its last time from `first` until `now`, provided that `first` is one of its times.
    pub(super) fn latest(
        &self,
        first: Timestamp,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Option<Timestamp> {
        // Not a match of the fields: a time that the clocks skip stands for the moment that they do.
        let just_before = first.checked_sub(SignedDuration::from_secs(1)).ok()?;
        if first > now || self.after(just_before, zone) != Some(first) {
            return None;
        }
        let end = Timestamp::from_second(now.as_second()).ok()?.to_zoned(zone.clone());
        let last = self.0.find_previous_occurrence(&end, true);
        Some(last.map_or(first, |last| last.timestamp().max(first)))
    }
}

/// The IANA zone of this name. No name, or `Local`, stands for `own`.
pub fn time_zone(name: Option<&str>, own: &TimeZone) -> Option<TimeZone> {
    match name {
        None | Some("" | "Local") => Some(own.clone()),
        Some(name) => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()),
    }
}

//! CronFederatedHPA.

use std::collections::HashSet;

use flotilla_api::autoscaling::{CronFederatedHPA, CronFederatedHPARule, FederatedHPA};
use flotilla_autoscaler::cron::{Schedule, time_zone};
use jiff::{Timestamp, tz::TimeZone};
use k8s_openapi::Resource;
use lifted::{
    field::{Error, ErrorList, ErrorType, Path},
    validation::hpa,
};

use super::{Rules, spec_path, text};
use crate::advice::Advice;

/// Room to list every second, minute, hour and day.
const MAX_SCHEDULE_BYTES: usize = 1024;

impl Rules for CronFederatedHPA {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let (target, path) = (&self.spec.scale_target_ref, spec_path("scaleTargetRef"));
        if self.targets_autoscaler() && target.kind != FederatedHPA::KIND {
            // Which counts a rule needs depends on the kind, so there is no more to say yet.
            let detail = "the only kind of this group that can be scaled is FederatedHPA";
            return vec![Error::invalid(path.child("kind"), &target.kind, detail)];
        }
        let mut faults = hpa::validate_object_reference(target, &path);
        let mut names = HashSet::new();
        for (index, rule) in self.spec.rules.iter().enumerate() {
            let path = spec_path("rules").index(index);
            if !names.insert(&rule.name) {
                faults.push(Error::duplicate(path.child("name"), &rule.name));
            }
            faults.extend(schedule_fault(&rule.schedule, path.child("schedule")));
            faults.extend(zone_fault(text(rule.time_zone.as_ref()), path.child("timeZone")));
            if self.targets_autoscaler() {
                faults.extend(bound_faults(rule, &path));
            } else {
                faults.extend(replicas_fault(rule, path.child("targetReplicas")));
            }
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        let target = &self.spec.scale_target_ref;
        if let Some(api_version) = &target.api_version {
            advice.kind(api_version, &target.kind, &spec_path("scaleTargetRef"));
        }
        let (is_autoscaler, detail) =
            (self.targets_autoscaler(), "is ignored for this kind of target");
        for (index, rule) in self.spec.rules.iter().enumerate() {
            // Finding that a schedule never comes due takes a long search.
            if advice.is_full() {
                return;
            }
            let schedule = (rule.schedule.len() <= MAX_SCHEDULE_BYTES)
                .then(|| Schedule::parse(&rule.schedule).ok());
            if schedule.flatten().is_some_and(|it| !it.is_due_after(Timestamp::now())) {
                advice.warn(spec_path("rules").index(index).child("schedule"), "never comes due");
            }
            for (field, count, is_ignored) in [
                ("targetReplicas", rule.target_replicas, is_autoscaler),
                ("targetMinReplicas", rule.target_min_replicas, !is_autoscaler),
                ("targetMaxReplicas", rule.target_max_replicas, !is_autoscaler),
            ] {
                if count.is_some() && is_ignored {
                    advice.warn(spec_path("rules").index(index).child(field), detail);
                }
            }
        }
    }
}

fn schedule_fault(schedule: &str, path: Path) -> Option<Error> {
    if schedule.len() > MAX_SCHEDULE_BYTES {
        let detail = format!("may be at most {MAX_SCHEDULE_BYTES} bytes long");
        return Some(Error::new(path, ErrorType::TooLong, detail));
    }
    let reason = Schedule::parse(schedule).err()?;
    let detail = format!("must be a cron expression, such as \"0 8 * * 1-5\": {reason}");
    Some(Error::invalid(path, schedule, detail))
}

fn zone_fault(name: &str, path: Path) -> Option<Error> {
    let is_known = time_zone(Some(name), &TimeZone::UTC).is_some();
    let detail = "must be an IANA time zone, such as Europe/Berlin";
    (!is_known).then(|| Error::invalid(path, name, detail))
}

fn bound_faults(rule: &CronFederatedHPARule, path: &Path) -> ErrorList {
    let (min_path, max_path) = (path.child("targetMinReplicas"), path.child("targetMaxReplicas"));
    let (min, max) = (rule.target_min_replicas, rule.target_max_replicas);
    if min.is_none() && max.is_none() {
        let detail = "set this, targetMinReplicas or both to scale a FederatedHPA";
        return vec![Error::new(max_path, ErrorType::Invalid, detail)];
    }
    let (min, max) = (min.unwrap_or(1), max.unwrap_or(i32::MAX));
    let mut faults = ErrorList::new();
    if max < 1 {
        faults.push(Error::invalid(max_path, max, "must be positive"));
    }
    if min < 1 {
        faults.push(Error::invalid(min_path, min, "must be positive"));
    } else if min > max {
        faults.push(Error::invalid(min_path, min, "must be at most targetMaxReplicas"));
    }
    faults
}

fn replicas_fault(rule: &CronFederatedHPARule, path: Path) -> Option<Error> {
    match rule.target_replicas {
        None => Some(Error::new(path, ErrorType::Invalid, "must be set to scale a workload")),
        Some(count @ ..0) => Some(Error::invalid(path, count, "must not be negative")),
        Some(_) => None,
    }
}

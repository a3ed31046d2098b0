//! Decides how many replicas a workload needs, from metrics or from a schedule.
//!
//! | Module | Serves |
//! |---|---|
//! | [`load`] | A FederatedHPA |
//! | [`cron`] | A CronFederatedHPA |
//! | [`native`] | A HorizontalPodAutoscaler that is sent to members |
//!
//! Nothing here does I/O or reads a clock.

pub mod cron;
pub mod load;
pub mod native;

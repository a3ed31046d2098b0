//! Decides how many replicas a workload needs, from metrics or from a schedule.

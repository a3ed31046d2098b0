//! Objects that follow the workloads which refer to them.

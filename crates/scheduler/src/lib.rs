//! Chooses clusters for a workload and divides its replicas.

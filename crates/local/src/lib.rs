//! Runs a fleet of real Kubernetes clusters on one machine.

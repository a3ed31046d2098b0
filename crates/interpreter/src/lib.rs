//! What each Kubernetes kind means to a federation.

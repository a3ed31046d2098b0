//! Kubernetes' own rules as a Rust library.

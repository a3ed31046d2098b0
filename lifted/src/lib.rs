//! Kubernetes' own rules as a Rust library, over [`k8s_openapi`]'s types.
//!
//! Nothing here does I/O, and no input causes a panic. Results, field paths and error types are
//! those of Kubernetes; the messages are this crate's own.

pub mod field;
pub mod names;
pub mod pods;
pub mod quantity;
pub mod resources;
pub mod selectors;
pub mod taints;
pub mod validation;

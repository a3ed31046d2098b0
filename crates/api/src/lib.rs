//! Flotilla's resource types, CRDs and well-known names.
//!
//! The kinds are wire-compatible with Karmada 1.19's. A [`policy`] selects templates, a binding in
//! [`work`] records which [`cluster`]s each template goes to, and one [`work::Work`] per cluster
//! carries the rendered object. This crate does no I/O.
//!
//! Fields are the snake case of their JSON names and keep Karmada's order, so JSON that is stored
//! inside annotations compares equal as text. Whatever a CRD accepts, its type decodes. Defaults
//! are the API server's to fill in: decoding adds none.
//!
//! To add a kind, write its spec as an `Object`, declare it with the `resource!` macro, list it in
//! `crd/generate.rs`, run `hack/update-reference`, and add its facts to `tests/facts/`.

mod accessors;
pub mod agent;
pub mod autoscaling;
pub mod capacity;
pub mod cause;
pub mod cluster;
pub mod conditions;
pub mod config;
mod crd;
pub mod drift;
pub mod endpoints;
pub mod guards;
pub mod keys;
pub mod leftover;
pub mod multicluster;
pub mod names;
pub mod networking;
pub mod order;
pub mod policy;
pub mod problem;
pub mod proxy_login;
mod raw_json;
pub mod rebalancer;
pub mod remedy;
mod resource;
pub mod rollout;
pub mod search;
pub mod view;
pub mod work;

pub use accessors::Metadata;
pub use crd::crds;
pub use raw_json::RawJson;

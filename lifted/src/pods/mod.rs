//! What a pod contains, refers to and asks of its node.
//!
//! A visitor returns [`ControlFlow::Break`](std::ops::ControlFlow::Break) to stop early, and the
//! visit then returns that value.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! let pod = serde_json::from_value(serde_json::json!({
//!     "containers": [{"name": "app", "envFrom": [{"secretRef": {"name": "database"}}]}],
//!     "volumes": [{"name": "tls", "secret": {"secretName": "certificate"}}],
//! }))?;
//! let first = lifted::pods::visit_secret_names(&pod, ControlFlow::Break);
//! assert_eq!(first, ControlFlow::Break("database"));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod containers;
mod references;
mod resources;
mod template;

pub use containers::{AnyContainer, visit_containers};
pub use references::{visit_config_map_names, visit_secret_names};
pub use resources::{NOMINAL_CPU, NOMINAL_MEMORY, is_sidecar, limits, requests, scoring_requests};
pub use template::from_template;

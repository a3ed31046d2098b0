//! Where a template was placed and what each cluster is sent: `work.karmada.io`.

mod binding;
mod manifest;
mod removal;
mod replicas;

pub use binding::*;
pub use manifest::*;
pub use removal::*;
pub use replicas::*;

//! What to propagate, and where: `policy.karmada.io/v1alpha1`.

mod failover;
mod placement;
mod propagation;

pub use failover::*;
pub use placement::*;
pub use propagation::*;

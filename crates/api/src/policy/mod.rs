//! What to propagate, and where: `policy.karmada.io/v1alpha1`.

mod bounds;
mod failover;
mod moves;
mod overrides;
mod placeholder;
mod placement;
mod propagation;
mod quota;
mod taint;

pub use bounds::*;
pub use failover::*;
pub use moves::*;
pub use overrides::*;
pub use placeholder::*;
pub use placement::*;
pub use propagation::*;
pub use quota::*;
pub use taint::*;

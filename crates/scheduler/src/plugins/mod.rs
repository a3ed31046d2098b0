//! The built-in plugins.

mod filters;
mod no_op;
mod scores;

pub use filters::*;
pub use no_op::NoOp;
pub use scores::*;

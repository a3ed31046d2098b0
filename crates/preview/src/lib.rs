//! Says why the hub has done what it has, and what it would do next. It writes nothing.
//!
//! A `World` is a copy of the hub's objects, over which the hub's own planner runs with the hub's
//! own settings. The results are data, for a terminal or a page to show. None holds a Secret's value.

mod error;
pub mod explain;
mod name;
mod read;
mod rules;
mod world;

pub use error::Error;
pub use explain::{Explanation, explain};
pub use name::Name;

//! Teaching the control plane what a kind means: `config.karmada.io/v1alpha1`.

mod customization;
mod dependency;
mod webhook;

pub use customization::*;
pub use dependency::*;
pub use webhook::*;

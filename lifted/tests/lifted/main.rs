//! The public API against recorded vectors and generated inputs.
#![cfg(test)]

mod properties;
mod validation_vectors;
mod vectors;

//! The public API against recorded vectors and generated inputs.
#![cfg(test)]

mod object_vectors;
mod properties;
mod upstream_table;
mod validation_vectors;
mod vectors;

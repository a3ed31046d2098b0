//! Scripted cases on the simulator's fleet. They test decisions, and every write is checked as in a seed.

// In a test, a panic is the report.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bypasses;
mod costs;
mod dependencies;
mod fences;
mod hand_deletions;
mod harness;
mod holds;
mod placement;
mod policies;
mod releases;
mod seeds;
mod staging;
mod tenants;

//! The scorers.

use flotilla_api::cluster::Cluster;

use crate::{Context, MAX_SCORE, ScorePlugin};

/// Prefers the clusters that already hold the binding, so that nothing moves without need.
#[derive(Debug, Clone, Copy)]
pub struct ClusterLocality;

impl ScorePlugin for ClusterLocality {
    fn name(&self) -> &'static str {
        "ClusterLocality"
    }

    fn score(&self, context: &Context<'_>, cluster: &Cluster) -> u8 {
        if context.is_placed(cluster) { MAX_SCORE } else { 0 }
    }
}

/// Prefers the clusters with the least of their CPU and memory requested.
#[derive(Debug, Clone, Copy)]
pub struct LeastAllocated;

impl ScorePlugin for LeastAllocated {
    fn name(&self) -> &'static str {
        "LeastAllocated"
    }

    fn score(&self, context: &Context<'_>, cluster: &Cluster) -> u8 {
        MAX_SCORE.saturating_sub(context.load(cluster))
    }
}

/// Prefers the busiest clusters that still have room, so that others can be emptied.
#[derive(Debug, Clone, Copy)]
pub struct MostAllocated;

impl ScorePlugin for MostAllocated {
    fn name(&self) -> &'static str {
        "MostAllocated"
    }

    fn score(&self, context: &Context<'_>, cluster: &Cluster) -> u8 {
        if context.free(cluster) > 0 { context.load(cluster) } else { 0 }
    }
}

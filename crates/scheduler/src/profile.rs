//! The plugin framework.

use std::borrow::Cow;
use std::fmt::Debug;

use flotilla_api::cluster::Cluster;

use crate::{Context, Verdict, plugins};

/// The highest score that a [`ScorePlugin`] gives.
pub const MAX_SCORE: u8 = 100;

/// Rules clusters out. Its answer must depend on its arguments alone.
///
/// ```
/// use flotilla_api::cluster::Cluster;
/// use flotilla_scheduler::{Context, FilterPlugin, Profile, Rejection, Scheduler};
///
/// #[derive(Debug)]
/// struct AcceptAll;
///
/// impl FilterPlugin for AcceptAll {
///     fn name(&self) -> &'static str {
///         "AcceptAll"
///     }
///
///     fn filter(&self, _: &Context<'_>, _: &Cluster) -> Result<(), Rejection> {
///         Ok(())
///     }
/// }
///
/// let scheduler = Scheduler::new(Profile::default().with_filter(AcceptAll));
/// ```
pub trait FilterPlugin: Debug + Send + Sync {
    /// The name by which decisions report it.
    fn name(&self) -> &'static str;

    /// Accepts `cluster`, or says why not.
    fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Result<(), Rejection>;
}

/// Prefers some feasible clusters to others. Its answer must depend on its arguments alone.
pub trait ScorePlugin: Debug + Send + Sync {
    /// The name by which profiles know it.
    fn name(&self) -> &'static str;

    /// How well `cluster` suits the binding, from 0 to [`MAX_SCORE`].
    fn score(&self, context: &Context<'_>, cluster: &Cluster) -> u8;
}

/// Why a filter ruled a cluster out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Rejection {
    /// What is wrong with the cluster, without its name: `not listed in clusterNames`.
    pub cause: Cow<'static, str>,
    /// What a user can do about it: `widen the cluster affinity`.
    pub remedy: &'static str,
}

impl Rejection {
    /// Both texts reach the binding's conditions, so neither should hold a figure that drifts.
    pub fn new(cause: impl Into<Cow<'static, str>>, remedy: &'static str) -> Self {
        Self { cause: cause.into(), remedy }
    }
}

/// The plugins that a scheduler runs. The default has all the [built-in ones](plugins).
#[derive(Debug)]
pub struct Profile {
    filters: Vec<Box<dyn FilterPlugin>>,
    scorers: Vec<(Box<dyn ScorePlugin>, u32)>,
}

impl Default for Profile {
    fn default() -> Self {
        // Affinity leads, so that a cluster nobody asked for is not reported for its other faults.
        Self::empty()
            .with_filter(plugins::ClusterAffinity)
            .with_filter(plugins::ClusterDeletion)
            .with_filter(plugins::ClusterEviction)
            .with_filter(plugins::TaintToleration)
            .with_filter(plugins::ApiEnablement)
            .with_filter(plugins::SpreadConstraint)
            .with_scorer(plugins::ClusterLocality, 1)
    }
}

impl Profile {
    /// A profile that accepts every cluster and prefers none.
    pub fn empty() -> Self {
        Self { filters: Vec::new(), scorers: Vec::new() }
    }

    /// Appends a filter. A decision reports the first filter that rejects a cluster.
    #[must_use]
    pub fn with_filter(mut self, plugin: impl FilterPlugin + 'static) -> Self {
        self.filters.push(Box::new(plugin));
        self
    }

    /// Adds a scorer. A cluster's score is the weighted sum over all of them.
    #[must_use]
    pub fn with_scorer(mut self, plugin: impl ScorePlugin + 'static, weight: u32) -> Self {
        self.scorers.push((Box::new(plugin), weight));
        self
    }

    /// The verdict on `cluster` if a filter rejects it.
    pub(crate) fn filter(&self, context: &Context<'_>, cluster: &Cluster) -> Option<Verdict> {
        self.filters.iter().find_map(|plugin| {
            let rejection = plugin.filter(context, cluster).err()?;
            Some(Verdict::Rejected { plugin: plugin.name(), rejection })
        })
    }

    pub(crate) fn score(&self, context: &Context<'_>, cluster: &Cluster) -> u64 {
        (self.scorers.iter())
            .map(|(plugin, weight)| {
                u64::from(plugin.score(context, cluster).min(MAX_SCORE)) * u64::from(*weight)
            })
            .sum()
    }
}

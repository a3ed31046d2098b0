//! The result of an attempt, and its explanation.

use std::collections::BTreeMap;

use flotilla_api::work::TargetCluster;

use crate::{Candidate, Rejection};

/// How many items of a list a message shows.
const SHOWN: usize = 5;
/// How much of a name or a cause a message shows.
const MAX_ITEM_BYTES: usize = 160;

/// Where a binding goes, and why.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    /// The placement, sorted by name.
    pub outcome: Result<Vec<TargetCluster>, Unschedulable>,
    /// What became of each cluster, sorted by name.
    pub clusters: Vec<ClusterVerdict>,
}

impl Decision {
    /// Records each target's share in its verdict.
    pub(crate) fn new(
        outcome: Result<Vec<TargetCluster>, Unschedulable>,
        mut clusters: Vec<ClusterVerdict>,
    ) -> Self {
        let mut targets = outcome.iter().flatten().peekable();
        for cluster in &mut clusters {
            if let Verdict::Feasible { share, .. } = &mut cluster.verdict {
                let target = targets.next_if(|target| target.name == cluster.name);
                *share = target.map(|target| target.replicas);
            }
        }
        Self { outcome, clusters }
    }
}

/// What became of one cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterVerdict {
    /// The cluster.
    pub name: String,
    /// The verdict on it.
    pub verdict: Verdict,
}

/// Whether a cluster could take the binding.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// A filter ruled it out.
    Rejected {
        /// The filter's name.
        plugin: &'static str,
        /// Its reason.
        rejection: Rejection,
    },
    /// It passed every filter.
    Feasible {
        /// The weighted sum of its scores.
        score: u64,
        /// How many replicas it can hold, counting those it has.
        room: u64,
        /// Its replicas, if it is in the placement.
        share: Option<i32>,
    },
}

/// Why a binding cannot be placed.
///
/// The message gives cause and remedy. It is bounded in length and quotes no live capacity, so a
/// condition that carries it changes only when the cause does.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unschedulable {
    /// No cluster passed the filters.
    #[error("no cluster fits: {}", summarize(rejected))]
    NoClusterFit {
        /// The verdict on every cluster.
        rejected: Vec<ClusterVerdict>,
    },
    /// The feasible clusters cannot satisfy the spread constraints.
    #[error("the spread constraints cannot be met: {0}")]
    SpreadNotMet(#[from] SpreadFailure),
    /// The selected clusters are too full.
    #[error(
        "not enough room for {replicas} {} on {}; add capacity, allow more clusters, or lower the \
         replicas or their requests",
        if *replicas == 1 { "replica" } else { "replicas" },
        list(clusters)
    )]
    NotEnoughReplicas {
        /// The binding's replicas.
        replicas: u32,
        /// The selected clusters, sorted.
        clusters: Vec<String>,
    },
}

impl Unschedulable {
    /// The variant's name, for a condition's `reason`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoClusterFit { .. } => "NoClusterFit",
            Self::SpreadNotMet(_) => "SpreadNotMet",
            Self::NotEnoughReplicas { .. } => "NotEnoughReplicas",
        }
    }
}

/// The way in which spread constraints fail. Lists are sorted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpreadFailure {
    /// No constraint is of a kind that selects clusters.
    #[error("none is by cluster or by region; add one with spreadByField: cluster")]
    NothingToSpreadBy,
    /// The bounds contradict each other.
    #[error("minGroups needs {needed} clusters, but maxGroups allows {allowed}; change either")]
    Contradictory {
        /// The greatest lower bound.
        needed: usize,
        /// The upper bound on clusters.
        allowed: usize,
    },
    /// Fewer clusters are feasible than `minGroups`.
    #[error(
        "{needed} clusters are needed and only {} can be used; lower minGroups or allow more clusters",
        list(clusters)
    )]
    TooFewClusters {
        /// The cluster constraint's `minGroups`.
        needed: usize,
        /// The feasible clusters.
        clusters: Vec<String>,
    },
    /// The feasible clusters span fewer regions than `minGroups`.
    #[error(
        "{needed} regions are needed and only {} can be used; lower minGroups or allow clusters in \
         more regions",
        list(regions)
    )]
    TooFewRegions {
        /// The region constraint's `minGroups`.
        needed: usize,
        /// The regions with a feasible cluster.
        regions: Vec<String>,
    },
    /// No allowed number of regions holds enough clusters.
    #[error(
        "no choice among the regions {} holds {needed} clusters; raise the region's maxGroups or \
         lower the cluster's minGroups",
        list(regions)
    )]
    RegionsTooSmall {
        /// The cluster constraint's `minGroups`.
        needed: usize,
        /// The regions with a feasible cluster.
        regions: Vec<String>,
    },
    /// No allowed number of clusters holds all the replicas.
    #[error(
        "the replicas ({replicas}) do not fit on {allowed} of {}; raise maxGroups or add capacity",
        list(clusters)
    )]
    NotEnoughRoom {
        /// The binding's replicas.
        replicas: u32,
        /// How many clusters could be chosen.
        allowed: usize,
        /// The feasible clusters.
        clusters: Vec<String>,
    },
}

/// In name order, since rank order shifts with capacity.
pub(crate) fn sorted_names<'a>(
    candidates: impl IntoIterator<Item = &'a Candidate<'a>>,
) -> Vec<String> {
    let mut names: Vec<_> = candidates.into_iter().map(|c| c.name.to_owned()).collect();
    names.sort_unstable();
    names
}

fn summarize(verdicts: &[ClusterVerdict]) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for ClusterVerdict { name, verdict } in verdicts {
        if let Verdict::Rejected { rejection, .. } = verdict {
            groups.entry(rejection).or_default().push(name);
        }
    }
    if groups.is_empty() {
        return "the fleet is empty; add a cluster with `flotilla join`".to_owned();
    }
    let mut parts: Vec<_> = (groups.iter().take(SHOWN))
        .map(|(Rejection { cause, remedy }, names)| {
            format!("{}: {} ({remedy})", list(names), clip(cause))
        })
        .collect();
    if groups.len() > SHOWN {
        parts.push(format!("other causes: {}", groups.len() - SHOWN));
    }
    parts.join("; ")
}

fn list(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = (names.iter().take(SHOWN)).map(|name| clip(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_ITEM_BYTES)]
}

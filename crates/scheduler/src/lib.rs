//! Chooses clusters for a workload and divides its replicas among them.
//!
//! One attempt [filters](FilterPlugin) the clusters, estimates the room on each, ranks them by
//! [score](ScorePlugin), selects by the spread constraints, and assigns replicas. It is a pure
//! function: it reads no clock, does no I/O, and does not depend on the order of the clusters. Its
//! cost does not grow with the replica count. `tests/vectors/PLACEMENT.md` gives the rules.

mod affinity;
mod assign;
mod context;
mod decision;
mod estimate;
pub mod plugins;
mod profile;
mod select;

use std::cmp::Reverse;

use flotilla_api::cluster::Cluster;
use flotilla_api::work::TargetCluster;

pub use affinity::matches_affinity;
pub use context::{Context, Request};
pub use decision::{ClusterVerdict, Decision, SpreadFailure, Unschedulable, Verdict};
pub use profile::{FilterPlugin, MAX_SCORE, Profile, Rejection, ScorePlugin};

use estimate::Estimator;

/// Places bindings with the plugins of one [`Profile`].
#[derive(Debug, Default)]
pub struct Scheduler {
    profile: Profile,
}

impl Scheduler {
    /// A scheduler that runs `profile` in place of the default plugins.
    pub fn new(profile: Profile) -> Self {
        Self { profile }
    }

    /// Makes one attempt to place a binding on `clusters`, whose names must be distinct.
    ///
    /// Trying the next term of `clusterAffinities` after a failure is up to the caller.
    pub fn schedule(&self, request: &Request<'_>, clusters: &[&Cluster]) -> Decision {
        let context = Context::new(request);
        let estimator = Estimator::new(&context);

        let mut clusters = clusters.to_vec();
        clusters.sort_unstable_by_key(|cluster| name_of(cluster));
        let mut candidates = Vec::with_capacity(clusters.len());
        let mut verdicts = Vec::with_capacity(clusters.len());
        for cluster in clusters {
            let verdict = self.profile.filter(&context, cluster).unwrap_or_else(|| {
                let candidate = self.candidate(&context, &estimator, cluster);
                candidates.push(candidate);
                Verdict::Feasible { score: candidate.score, room: candidate.room(), share: None }
            });
            verdicts.push(ClusterVerdict { name: name_of(cluster).to_owned(), verdict });
        }

        let outcome = if candidates.is_empty() {
            Err(Unschedulable::NoClusterFit { rejected: verdicts.clone() })
        } else {
            place(&context, candidates)
        };
        Decision::new(outcome, verdicts)
    }

    fn candidate<'a>(
        &self,
        context: &Context<'_>,
        estimator: &Estimator<'_>,
        cluster: &'a Cluster,
    ) -> Candidate<'a> {
        Candidate {
            cluster,
            name: name_of(cluster),
            tier: context.tier(cluster).unwrap_or_default(),
            score: self.profile.score(context, cluster),
            free: estimator.free(cluster),
            previous: context.previous(cluster),
        }
    }
}

fn place(
    context: &Context<'_>,
    mut candidates: Vec<Candidate<'_>>,
) -> Result<Vec<TargetCluster>, Unschedulable> {
    candidates.sort_unstable_by_key(Candidate::rank);
    let selected = select::select(context, candidates)?;
    assign::assign(context, &selected)
}

/// A cluster that passed the filters.
#[derive(Debug, Clone, Copy)]
struct Candidate<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    /// 0, or the position of the overflow affinity that admitted it.
    tier: usize,
    score: u64,
    /// How many more replicas it can take.
    free: u32,
    /// Its replicas in the previous placement, if it is listed there.
    previous: Option<u32>,
}

impl<'a> Candidate<'a> {
    fn held(&self) -> u32 {
        self.previous.unwrap_or_default()
    }

    fn room(&self) -> u64 {
        u64::from(self.free) + u64::from(self.held())
    }

    /// Sorts the best first.
    fn rank(&self) -> impl Ord + use<'a> {
        (self.tier, Reverse(self.score), Reverse(self.room()), self.name)
    }
}

fn total_room(candidates: &[Candidate<'_>]) -> u64 {
    candidates.iter().map(Candidate::room).sum()
}

fn name_of(cluster: &Cluster) -> &str {
    cluster.metadata.name.as_deref().unwrap_or_default()
}

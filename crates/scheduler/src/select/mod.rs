//! Narrows the feasible clusters down by the spread constraints.

mod region;

use std::cmp::Reverse;
use std::mem;

use flotilla_api::policy::SpreadFieldValue;

use crate::context::Strategy;
use crate::decision::sorted_names;
use crate::{Candidate, Context, SpreadFailure, total_room};

/// Chooses among `ranked`, best first. The order of the result breaks ties in assignment.
pub(crate) fn select<'a>(
    context: &Context<'_>,
    ranked: Vec<Candidate<'a>>,
) -> Result<Vec<Candidate<'a>>, SpreadFailure> {
    let weights_decide = match context.strategy() {
        Strategy::Static(rules) => rules.is_none_or(|rules| !rules.is_empty()),
        _ => false,
    };
    if weights_decide || context.placement().spread_constraints.is_empty() {
        return Ok(ranked);
    }

    let regions = Bounds::of(context, SpreadFieldValue::Region);
    let clusters = Bounds::of(context, SpreadFieldValue::Cluster);
    if regions.is_none() && clusters.is_none() {
        return Err(SpreadFailure::NothingToSpreadBy);
    }
    let clusters = clusters.unwrap_or(Bounds::ANY);
    let needed = clusters.min.max(regions.unwrap_or(Bounds::ANY).min);
    if needed > clusters.max {
        let allowed = clusters.max;
        return Err(SpreadFailure::Contradictory { needed, allowed });
    }
    if ranked.len() < clusters.min {
        return Err(SpreadFailure::TooFewClusters {
            needed: clusters.min,
            clusters: sorted_names(&ranked),
        });
    }
    match regions {
        Some(regions) => region::select(context, ranked, regions, clusters),
        None => by_cluster(context, ranked, clusters.max),
    }
}

/// The inclusive bounds of a constraint, both at least 1.
#[derive(Debug, Clone, Copy)]
struct Bounds {
    min: usize,
    max: usize,
}

impl Bounds {
    const ANY: Self = Self { min: 1, max: usize::MAX };

    fn of(context: &Context<'_>, field: SpreadFieldValue) -> Option<Self> {
        let constraint = (context.placement().spread_constraints.iter())
            .rfind(|constraint| constraint.spread_by_field == Some(field))?;
        // Go clients cannot tell 0 from absent.
        let bound = |groups: Option<i64>| usize::try_from(groups?).ok().filter(|&n| n > 0);
        Some(Self {
            min: bound(constraint.min_groups).unwrap_or(Self::ANY.min),
            max: bound(constraint.max_groups).unwrap_or(Self::ANY.max),
        })
    }
}

/// Takes the best clusters, then trades the worst of them for roomier ones until the replicas fit.
fn by_cluster<'a>(
    context: &Context<'_>,
    mut chosen: Vec<Candidate<'a>>,
    limit: usize,
) -> Result<Vec<Candidate<'a>>, SpreadFailure> {
    let mut reserve = chosen.split_off(limit.min(chosen.len()));
    if context.strategy() == Strategy::Duplicated {
        return Ok(chosen);
    }

    let needed = u64::from(context.replicas());
    let mut room = total_room(&chosen);
    for cluster in chosen.iter_mut().rev() {
        if room >= needed {
            break;
        }
        if let Some(roomiest) = reserve.iter_mut().min_by_key(|other| Reverse(other.room()))
            && roomiest.room() > cluster.room()
        {
            room += roomiest.room() - cluster.room();
            mem::swap(cluster, roomiest);
        }
    }
    if room < needed {
        return Err(SpreadFailure::NotEnoughRoom {
            replicas: context.replicas(),
            allowed: chosen.len(),
            clusters: sorted_names(chosen.iter().chain(&reserve)),
        });
    }
    Ok(chosen)
}

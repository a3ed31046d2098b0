//! Webster's (Sainte-Laguë's) method of proportional division.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

/// A cluster that takes part in a division.
#[derive(Debug, Clone, Copy)]
pub(super) struct Party {
    /// Its place in the order of names.
    pub(super) position: usize,
    pub(super) weight: u64,
    /// Replicas that it has apart from the division, and which play no part in it.
    pub(super) kept: u32,
}

/// Who gets a replica that two parties deserve equally.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TieBreak {
    SmallerName,
    GreaterName,
}

impl TieBreak {
    /// Varies with the workload, so that odd replicas do not all land on one cluster.
    pub(super) fn for_uid(uid: Option<&str>) -> Self {
        match uid {
            Some(uid) if !uid.is_empty() && fnv1a(uid) % 2 == 1 => Self::GreaterName,
            _ => Self::SmallerName,
        }
    }
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Each party's count, as if `amount` were handed out one at a time to the strongest [`claim`].
///
/// Claims above any level are served before all others. So a level is found that at most `amount`
/// are above, and only the few replicas that remain are handed out singly.
#[expect(clippy::cast_precision_loss, reason = "the rule is stated in floats")]
pub(super) fn divide(amount: u32, parties: &[Party], tie_break: TieBreak) -> Vec<u32> {
    let total: f64 = parties.iter().map(|party| party.weight as f64).sum();
    let mut counts = vec![0; parties.len()];
    if total == 0.0 {
        return counts;
    }
    let (mut aim, mut caution) = (u64::from(amount), 1);
    let served = loop {
        let level = total / (2.0 * aim as f64);
        for (count, party) in counts.iter_mut().zip(parties) {
            *count = claims_above(level, party.weight);
        }
        let served: u64 = counts.iter().copied().map(u64::from).sum();
        match served.checked_sub(amount.into()) {
            None | Some(0) => break served,
            Some(excess) => aim = aim.saturating_sub(excess.saturating_mul(caution)),
        }
        caution = caution.saturating_mul(2);
    };

    let mut claims: BinaryHeap<_> = (parties.iter().zip(&counts).enumerate())
        .map(|(index, (party, &count))| (claim(party, count, tie_break), index))
        .collect();
    for _ in served..amount.into() {
        if let Some(mut strongest) = claims.peek_mut() {
            let index = strongest.1;
            counts[index] += 1;
            strongest.0 = claim(&parties[index], counts[index], tie_break);
        }
    }
    counts
}

/// Rounding can put the estimate out by one, so it starts low and is checked against the rule.
#[expect(clippy::cast_precision_loss, clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn claims_above(level: f64, weight: u64) -> u32 {
    let mut count = (weight as f64 / (2.0 * level) + 0.49) as u32;
    while quotient(weight, count) > level {
        count += 1;
    }
    count
}

#[expect(clippy::cast_precision_loss, reason = "the rule is stated in floats")]
fn quotient(weight: u64, count: u32) -> f64 {
    weight as f64 / (2.0 * f64::from(count) + 1.0)
}

/// Like [`divide`], with each party's count held between its `(min, max)`. The bounds must allow
/// `amount`, counting a party without weight at its minimum.
///
/// Whichever side is overstepped by more stays so once the other is corrected. Its parties are
/// settled at their bounds, and the rest divide again.
pub(super) fn divide_within(
    amount: u32,
    parties: &[Party],
    bounds: &[(u32, u32)],
    tie_break: TieBreak,
) -> Vec<u32> {
    let mut counts = vec![0; parties.len()];
    let (mut open, mut rest) = ((0..parties.len()).collect::<Vec<_>>(), amount);
    loop {
        let dividing: Vec<_> = open.iter().map(|&index| parties[index]).collect();
        let (mut excess, mut deficit) = (0, 0);
        let (mut over, mut under) = (Vec::new(), Vec::new());
        for (&index, count) in open.iter().zip(divide(rest, &dividing, tie_break)) {
            let (min, max) = bounds[index];
            counts[index] = count.max(min).min(max);
            if count > max {
                excess += u64::from(count - max);
                over.push(index);
            } else if count < min {
                deficit += u64::from(min - count);
                under.push(index);
            }
        }
        let settled = match excess.cmp(&deficit) {
            Ordering::Equal => return counts,
            Ordering::Greater => over,
            Ordering::Less => under,
        };
        rest = settled.iter().map(|&index| counts[index]).fold(rest, u32::saturating_sub);
        open.retain(|index| settled.binary_search(index).is_err());
    }
}

/// The strength of a party's claim to one more replica than `count`.
fn claim(party: &Party, count: u32, tie_break: TieBreak) -> impl Ord + use<> {
    let by_name = match tie_break {
        TieBreak::GreaterName => party.position,
        TieBreak::SmallerName => usize::MAX - party.position,
    };
    // Floats that are not negative sort as their bits do.
    (quotient(party.weight, count).to_bits(), Reverse(count), by_name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parties(weights: &[u64]) -> Vec<Party> {
        ([3, 0, 5, 2, 1, 4].into_iter().zip(weights))
            .map(|(position, &weight)| Party { position, weight, kept: 0 })
            .collect()
    }

    proptest! {
        #![proptest_config(flotilla_vectors::seeded(2000))]

        /// By induction from 0, this makes the shortcut equal to handing out one at a time.
        #[test]
        fn one_more_replica_goes_to_the_strongest_claim(
            weights in prop::collection::vec(prop_oneof![0..8_u64, any::<u64>()], 1..=6),
            amount in prop_oneof![0..40_u32, 0..i32::MAX.cast_unsigned()],
            tie_break in prop::sample::select(&[TieBreak::SmallerName, TieBreak::GreaterName]),
        ) {
            prop_assume!(weights.iter().any(|&weight| weight > 0));
            let parties = parties(&weights);
            let mut counts = divide(amount, &parties, tie_break);
            prop_assert_eq!(counts.iter().sum::<u32>(), amount);

            let next = (0..parties.len()).max_by_key(|&i| claim(&parties[i], counts[i], tie_break));
            counts[next.unwrap()] += 1;
            prop_assert_eq!(divide(amount + 1, &parties, tie_break), counts);
        }
    }

    #[test]
    fn the_largest_replica_count_divides() {
        let counts = divide(2_147_483_647, &parties(&[1, 1, 0]), TieBreak::SmallerName);
        assert_eq!(counts, [1_073_741_823, 1_073_741_824, 0]);
    }
}

//! The workloads' problems as text, grouped so that one fault of many workloads takes a few lines.

use std::collections::BTreeMap;

use flotilla_api::{
    cause::with_count,
    problem::{Problem, ProblemKind},
};

use super::report::Workload;
use crate::output::count;

/// The workloads that have the same message on the same clusters, and their pods that have it.
type Lines<'a> = BTreeMap<(&'a [String], &'a str), (Vec<&'a Workload>, u32)>;

/// A paragraph for each kind of problem, the worst first. None has more than `most` lines, or
/// names more on one.
pub fn paragraphs(workloads: &[Workload], most: usize) -> Vec<String> {
    let mut kinds = BTreeMap::<ProblemKind, Lines<'_>>::new();
    for workload in workloads {
        for Problem { kind, clusters, pods, message } in workload.own_problems() {
            let (alike, total) =
                kinds.entry(*kind).or_default().entry((clusters, message)).or_default();
            alike.push(workload);
            *total = total.saturating_add(*pods);
        }
    }
    let paragraph = |(kind, lines): (ProblemKind, Lines<'_>)| {
        let has_it = |it: &&Workload| it.problems.iter().any(|problem| problem.kind == kind);
        let affected = count(workloads.iter().filter(has_it).count(), "workload");
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|(_, (alike, _))| std::cmp::Reverse(alike.len()));
        let shown = lines.iter().take(most).map(|((clusters, message), (alike, pods))| {
            let titles = abridged(alike.iter().map(|workload| workload.title()), most);
            line(&titles, &abridged(clusters.iter().cloned(), most), *pods, message)
        });
        let more = (lines.len() > most).then(|| {
            format!(
                "And {} more, which `flotilla status --problems -o yaml` lists.",
                lines.len() - most
            )
        });
        let remedy = if let ProblemKind::Pods(cause) = kind { Some(cause.remedy()) } else { None };
        let body: Vec<String> = shown.chain(more).chain(remedy.map(str::to_owned)).collect();
        format!("{} ({affected})\n  {}", kind.title(), body.join("\n  "))
    };
    kinds.into_iter().map(paragraph).collect()
}

/// One workload's problem, on a line of its own.
pub fn sentence(workload: &Workload, problem: &Problem) -> String {
    line(&workload.title(), &problem.clusters.join(", "), problem.pods, &problem.message)
}

fn line(workloads: &str, clusters: &str, pods: u32, message: &str) -> String {
    let place = if clusters.is_empty() { String::new() } else { format!(", on {clusters}") };
    format!("{workloads}{}: {}", with_count(&place, pods), message.replace('\n', " "))
}

fn abridged(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let first = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}

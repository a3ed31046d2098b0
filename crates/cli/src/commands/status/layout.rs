//! The report as text.

use flotilla_api::problem::Severity;

use super::{
    problems::paragraphs,
    report::{Member, Report, Share, Unit, Workload},
    sources::Filter,
};
use crate::{output::count, table::table};

/// Of the leftovers and of each kind of problem, enough to recognise.
const MOST_NAMED: usize = 3;
/// Likewise, when no table follows.
const MOST_NAMED_ALONE: usize = 10;

pub fn render(report: &Report, filter: &Filter) -> String {
    let Report { stale, workloads, of_fleet, .. } = report;
    let mut sections = Vec::from_iter(stale.clone());
    sections.extend((!of_fleet.is_empty()).then(|| of_fleet.join("\n")));
    let most = if filter.problems { MOST_NAMED_ALONE } else { MOST_NAMED };
    sections.extend(paragraphs(workloads, most));
    if !filter.problems {
        sections.extend(inventory(report, filter));
    } else if sections.is_empty() {
        sections.push("No problems.".to_owned());
    }
    // Messages come from members, which must not be able to drive the terminal.
    sections.join("\n\n").replace(|c: char| c.is_control() && c != '\n', " ")
}

fn inventory(
    Report { clusters, workloads, unclaimed, leftovers, .. }: &Report,
    filter: &Filter,
) -> Vec<String> {
    let nothing = if filter.is_narrow() {
        "No workload matches."
    } else {
        "No policy has claimed anything here yet."
    };
    let mut sections = vec![
        table(["CLUSTER", "READY", "VERSION", "MODE", "NODES"], clusters.iter().map(cluster_row))
            .unwrap_or_else(|| "No cluster has joined. Add one with `flotilla join`.".to_owned()),
        table(
            ["NAMESPACE", "WORKLOAD", "POLICY", "READY", "PLACEMENT"],
            workloads.iter().map(workload_row),
        )
        .unwrap_or_else(|| nothing.to_owned()),
    ];
    sections.extend(flotilla_preview::unclaimed_notice(unclaimed));
    if !leftovers.is_empty() {
        let mut named = leftovers.iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
        if leftovers.len() > MOST_NAMED {
            named.push_str(", ...");
        }
        let objects = count(leftovers.len(), "object");
        sections.push(format!(
            "Left behind on members: {objects} ({named}). See `flotilla leftovers`."
        ));
    }
    let simulated: Vec<&str> =
        clusters.iter().filter(|cluster| cluster.simulated).map(|cluster| &*cluster.name).collect();
    if !simulated.is_empty() {
        sections
            .push(format!("Pods are simulated on {}: no container runs.", simulated.join(", ")));
    }
    sections
}

fn cluster_row(cluster: &Member) -> [String; 5] {
    [
        cluster.name.clone(),
        cluster.ready.clone(),
        cluster.version.clone().unwrap_or_else(|| "-".to_owned()),
        format!("{:?}", cluster.mode),
        format!("{}/{}", cluster.ready_nodes, cluster.nodes),
    ]
}

fn workload_row(workload: &Workload) -> [String; 5] {
    let has_replicas = workload.unit == Unit::Replicas;
    let share = |Share { cluster, ready, wanted, stale }: &Share| {
        let count = if has_replicas { format!(" {ready}/{wanted}") } else { String::new() };
        // Old pods keep a count full while the new ones fail.
        let failure = (workload.problems.iter())
            .find(|it| it.kind.severity() == Severity::Failing && it.clusters.contains(cluster));
        let mark = if *stale { Some("stale") } else { failure.map(|it| it.kind.name()) };
        format!("{cluster}{count}{}", mark.map(|it| format!(" ({it})")).unwrap_or_default())
    };
    let leaving = workload.leaving.iter().map(|cluster| format!("{cluster} (leaving)"));
    let shares: Vec<String> = workload.placement.iter().map(share).chain(leaving).collect();
    [
        workload.namespace.clone().unwrap_or_else(|| "-".to_owned()),
        format!("{}/{}", workload.kind, workload.name),
        workload.policy.clone().unwrap_or_else(|| "<none>".to_owned()),
        format!(
            "{}/{}{}",
            workload.ready,
            workload.wanted,
            if has_replicas { "" } else { " copies" }
        ),
        if shares.is_empty() { "<none>".to_owned() } else { shares.join(", ") },
    ]
}

//! `flotilla explain`: why an object is where it is, or nowhere.

use anstyle::Style;
use anyhow::{Context, Result};
use flotilla_api::work::ResourceHealth;
use flotilla_planner::{GroupKind, TemplateKey};
use flotilla_preview::explain::{ClusterView, CopyState, DependencyView, Explanation, explain};

use flotilla_runtime::Catalog;

use crate::{
    object::ObjectName,
    page::{BAD, BOLD, DIM, GOOD, Output, PLAIN, Page, WARNING},
    progress::during,
    target::Target,
};

/// Tell why an object is where it is, or nowhere, and what to do next
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    object: ObjectName,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hub: Target,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let hub = arguments.hub.client().await?;
    let catalog = Catalog::fetch(&hub).await.context("cannot list the hub's kinds")?;
    let (served, key) = arguments.object.resolve(&catalog, hub.default_namespace())?;
    let key = TemplateKey {
        kind: GroupKind::of(&served.resource),
        namespace: key.namespace,
        name: key.name,
    };
    arguments
        .output
        .print(&during("Reading the hub", explain(&hub, &catalog, &key)).await?, lay_out)
}

fn lay_out(explanation: &Explanation) -> Page {
    let mut page = Page::default();
    if let Some(stale) = &explanation.stale {
        page.line(BAD, stale);
    }
    page.line(BOLD, &explanation.object);
    page.line(PLAIN, format_args!("  {}", explanation.summary));

    if explanation.policy.is_some() || !explanation.rivals.is_empty() {
        page.heading(PLAIN, "Policies");
    }
    if let Some(policy) = &explanation.policy {
        let strategy =
            explanation.strategy.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        page.line(GOOD, format_args!("  {policy} claims it{strategy}"));
    }
    for rival in &explanation.rivals {
        page.line(DIM, format_args!("  {} does not: {}", rival.policy, rival.reason));
    }

    if let Some(fence) = &explanation.fence {
        page.heading(PLAIN, "Fence");
        page.line(
            PLAIN,
            format_args!("  Its namespace may reach only the clusters that match {fence}"),
        );
    }

    let clusters = &explanation.clusters;
    if !clusters.is_empty() {
        page.heading(PLAIN, "Clusters");
        page.table(["CLUSTER", "SHARE", "READY", "COPY", "WHY"], clusters.iter().map(cluster_row));
    }
    let rollout =
        explanation.rollout.iter().map(|it| format!("RolloutPolicy {}: {}", it.policy, it.message));
    let stages = clusters.iter().filter_map(|view| {
        let stage = view.stage.as_ref()?;
        Some(format!("{}: revision {}, in stage {}", view.name, stage.revision, stage.name))
    });
    page.list("Rollout", PLAIN, rollout.chain(stages));
    let overrides = clusters.iter().flat_map(|view| {
        let rules = view.overrides.iter();
        rules.map(|rule| format!("{}: {}: {}", view.name, rule.policy, rule.changes.join("; ")))
    });
    page.list("Overrides", PLAIN, overrides);
    let relation = |one: &DependencyView| format!("{}: {}", one.object, one.state);
    page.list("Dependencies", PLAIN, explanation.dependencies.iter().map(relation));
    page.list("Needed by", PLAIN, explanation.required_by.iter().map(relation));
    page.list("Problems", BAD, problems(explanation));
    page.list("What to do", PLAIN, &explanation.next_steps);
    page.list("Notes", WARNING, &explanation.notes);
    page
}

fn cluster_row(view: &ClusterView) -> (Style, [String; 5]) {
    let none = || "-".to_owned();
    let whole = || if view.placed { "whole".to_owned() } else { none() };
    let share = view.replicas.map_or_else(whole, |it| it.to_string());
    let ready = view.copy.as_ref().and_then(|copy| copy.ready_replicas);
    let ready = ready.map_or_else(none, |it| it.to_string());
    let (style, copy) = match view.copy.as_ref().map(|copy| (copy.state, copy.health)) {
        None => (DIM, none()),
        Some((CopyState::Applied, ResourceHealth::Healthy)) => {
            (PLAIN, "applied, healthy".to_owned())
        }
        Some((CopyState::Applied, ResourceHealth::Unhealthy)) => {
            (WARNING, "applied, unhealthy".to_owned())
        }
        Some((CopyState::Applied, ResourceHealth::Unknown)) => {
            (WARNING, "applied, health unknown".to_owned())
        }
        Some((CopyState::Failed, _)) => (BAD, "failed".to_owned()),
        Some((state, _)) => (WARNING, format!("{state:?}").to_lowercase()),
    };
    let why = match &view.rejected_by {
        Some(filter) => format!("rejected by {filter}: {}", view.reason),
        None => view.reason.clone(),
    };
    (style, [view.name.clone(), share, ready, copy, why])
}

/// A binding's conditions repeat the first few copies' errors, which are shown only once.
fn problems(explanation: &Explanation) -> Vec<String> {
    let mut lines: Vec<String> = (explanation.clusters.iter())
        .filter_map(|view| {
            Some(format!("{}: {}", view.name, view.copy.as_ref()?.message.as_ref()?))
        })
        .collect();
    let of_copies = lines.join("; ");
    let others =
        explanation.problems.iter().filter(|problem| !of_copies.contains(&problem.message));
    lines.splice(..0, others.map(|problem| problem.message.clone()));
    lines
}

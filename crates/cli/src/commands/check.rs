//! `flotilla check`: whether a hub and its members are fit for Flotilla.

use anyhow::{Context, Result, ensure};
use flotilla_admin::{
    check::{self, Finding, Outcome, Preflight, Report},
    membership::check_name,
};
use flotilla_runtime::connect;

use crate::{
    output::{one_line, warn},
    page::{BAD, GOOD, Output, PLAIN, Page, WARNING},
    progress::during,
    target::Target,
};

/// Examine a hub and its members, and name the remedy for each fault. Changes nothing
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    #[command(flatten)]
    output: Output,
}

/// Gives whether any check failed.
pub async fn run(Arguments { hub, output }: Arguments) -> Result<bool> {
    let hub = hub.client().await?;
    let report =
        during("Examining the fleet", check::examine(&hub)).await.context("cannot use the hub")?;
    output.print(&report, lay_out)?;
    Ok(report.findings().any(|finding| finding.outcome == Outcome::Failed))
}

pub(super) async fn before_join(hub: &Target, name: &str, member: &kube::Config) -> Result<()> {
    check_name(name)?;
    heed(&check::before_join(&hub.client().await?, name, &connect::client(member.clone())?).await)
}

/// Prints the warnings, and fails if there is an obstacle.
pub(super) fn heed(preflight: &Preflight) -> Result<()> {
    let sentence = |finding: &Finding| match &finding.remedy {
        Some(remedy) => one_line(&format!("{}. Remedy: {remedy}", finding.message)),
        None => one_line(&finding.message),
    };
    preflight.warnings.iter().map(sentence).for_each(warn);
    let obstacles: Vec<_> = preflight.obstacles.iter().map(sentence).collect();
    ensure!(obstacles.is_empty(), "nothing was changed: {}", obstacles.join("; "));
    Ok(())
}

fn lay_out(report: &Report) -> Page {
    let mut page = Page::default();
    let members = report.members.iter().map(|it| (format!("Member {}", it.name), &it.findings));
    for (title, findings) in [("Hub".to_owned(), &report.hub)].into_iter().chain(members) {
        page.heading(PLAIN, title);
        for Finding { check, outcome, message, remedy } in findings {
            let style = match outcome {
                Outcome::Ok => GOOD,
                Outcome::Unknown | Outcome::Warning => WARNING,
                Outcome::Failed => BAD,
            };
            page.line(
                style,
                format_args!("  {:9}{:13}{message}", outcome.to_string(), check.to_string()),
            );
            if let Some(remedy) = remedy {
                page.line(PLAIN, format_args!("{:24}Remedy: {remedy}", ""));
            }
        }
    }
    page
}

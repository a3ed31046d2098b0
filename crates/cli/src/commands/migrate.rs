//! `flotilla migrate`: moves a live Karmada hub to Flotilla, or back.

use anyhow::Result;
use flotilla_admin::install::HubUrl;
use flotilla_migrate::{Report, Step, Takeover, revert};
use flotilla_preview::takeover::Activation;

use super::plan::layout;
use crate::{
    output::{count, note, say},
    page::{BAD, DIM, Output, PLAIN, Page, WARNING},
    progress::during,
    target::Target,
};

/// Take over a live Karmada hub, with its workloads as they run. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Where the API server will reach `flotilla hub`
    #[arg(long, value_name = "https://HOST:PORT", required_unless_present_any = ["dry_run", "revert"])]
    url: Option<HubUrl>,
    /// Run the checks and report, but write nothing. Karmada may be running
    #[arg(long)]
    dry_run: bool,
    /// Go ahead although the report lists changes. The report gives the token
    #[arg(long, value_name = "TOKEN")]
    accept: Option<String>,
    /// Give the hub back to Karmada
    #[arg(long, conflicts_with_all = ["url", "dry_run", "output"])]
    revert: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let (hub, accepted) = (arguments.hub.client().await?, arguments.accept.as_deref());
    let tell = |step: Step| note(format_args!("{step}."));
    if arguments.revert {
        Box::pin(revert(&hub, accepted, tell)).await?;
        say("Reverted. Start Karmada's controllers.");
        return Ok(());
    }
    let takeover =
        during("Comparing the hub with what Flotilla would do", Takeover::prepare(hub)).await?;
    arguments.output.print(takeover.report(), lay_out)?;
    let Some(url) = arguments.url.filter(|_| !arguments.dry_run) else {
        return Ok(takeover.report().judge(accepted)?);
    };
    Box::pin(takeover.run(&url, accepted, tell)).await?;
    note(format_args!("Migrated. The API server expects `flotilla hub` at {url}."));
    Ok(())
}

/// What is in the way comes last, where it stays on the screen.
fn lay_out(report: &Report) -> Page {
    let mut page = Page::default();
    if report.is_resumed {
        page.heading(
            PLAIN,
            "An earlier run has passed the checks and replaced Karmada's Cluster API.",
        );
    } else {
        page = layout::lay_out(&report.forecast.plan, true);
        for (index, activation) in report.forecast.activations.iter().enumerate() {
            if index == 0 {
                page.heading(WARNING, "Fields that Flotilla treats differently");
            }
            lay_out_activation(&mut page, activation);
        }
        let carried = format!("carry over {}", count(report.clusters.len(), "Cluster"));
        let replaced =
            format!("replace {}", count(report.replaced.len(), "CustomResourceDefinition"));
        let removed = report.removed.iter().map(|object| format!("remove {object}"));
        page.list("On the hub", PLAIN, [carried, replaced].into_iter().chain(removed));
    }
    page.list("Still running, and to be stopped first", WARNING, &report.running);
    page.list("To be mended first", BAD, &report.blockers);
    page
}

fn lay_out_activation(page: &mut Page, activation: &Activation) {
    let Activation { object, field, consequence, affects } = activation;
    page.line(PLAIN, format_args!("  {object}: {field}"));
    page.line(PLAIN, format_args!("    {consequence}"));
    if affects.is_empty() {
        page.line(DIM, "    The plan shows no effect of it now.");
    }
    for workload in affects {
        page.line(WARNING, format_args!("    See the plan for {workload}."));
    }
}

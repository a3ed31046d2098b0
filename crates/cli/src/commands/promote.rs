//! `flotilla promote`: lifts a member's running object into the hub.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use flotilla_admin::membership::promote::{Promotion, Request};
use flotilla_runtime::connect;
use serde_json::json;

use crate::target::member_client;
use crate::{duration, object::ObjectName, page::Output, progress::during, target::Target};

/// Lift a member's object into the hub, which adopts it where it runs. Safe to repeat
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    object: ObjectName,
    /// The member that has the object
    #[arg(long, value_name = "NAME")]
    cluster: String,
    /// Also lift the objects that it needs, such as ConfigMaps, and make them follow it
    #[arg(long)]
    dependencies: bool,
    /// The name of the policy to create [default: NAME-KIND]
    #[arg(long, value_name = "NAME")]
    policy_name: Option<String>,
    /// Run the checks and list what would be created, but write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    hub: Target,
    /// A kubeconfig for the member [default: the hub's own credentials for it]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context in that kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME", requires = "cluster_kubeconfig")]
    cluster_context: Option<String>,
    /// How long to wait for the hub to adopt the object
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let (kind, name) = arguments.object.parts()?;
    let hub = arguments.hub.config().await?;
    let member = member_client(arguments.cluster_kubeconfig, arguments.cluster_context).await?;
    let request = Request {
        kind: kind.to_owned(),
        name: name.to_owned(),
        namespace: arguments.object.namespace.unwrap_or_else(|| hub.default_namespace.clone()),
        cluster: arguments.cluster,
        dependencies: arguments.dependencies,
        policy_name: arguments.policy_name,
    };
    let promotion = Box::pin(Promotion::prepare(&connect::client(hub)?, member, &request)).await?;
    let (output, mut objects) = (arguments.output, Vec::new());
    for note in &promotion.notes {
        output.tell(note);
    }
    for step in &promotion.steps {
        objects.push(json!({"object": step.key().to_string(), "new": !step.is_done()}));
        if step.is_done() {
            output.tell(format_args!("{} is on the hub already.", step.key()));
        } else if arguments.dry_run {
            output.tell(format_args!("{} would be created.", step.key()));
        } else {
            step.create().await?;
            output.tell(format_args!("{} was created.", step.key()));
        }
    }
    if !arguments.dry_run {
        during("Waiting for the hub to adopt it", promotion.adopted(arguments.timeout)).await?;
        output.tell(format_args!("The hub now manages it on {}.", request.cluster));
    }
    output.conclude(
        &json!({"objects": objects, "notes": promotion.notes, "dryRun": arguments.dry_run}),
    )
}

//! `flotilla uncordon`: ends a cordon or a drain.

use anyhow::Result;
use flotilla_admin::membership::uncordon;
use serde_json::json;

use crate::{page::Output, target::Target};

/// A placement is kept while it is valid, so most of what a drain moved stays away.
const BRINGING_BACK: &str = "\
Workloads that are duplicated to every matching cluster return by themselves, and so do those whose
policy has flotilla.dev/failback-after. To bring others back, list them in a WorkloadRebalancer:

kubectl create -f - <<EOF
apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata: {generateName: bring-back-}
spec:
  ttlSecondsAfterFinished: 600
  workloads:
    - {apiVersion: apps/v1, kind: Deployment, namespace: NAMESPACE, name: NAME}
EOF";

/// Let a member cluster take workloads again, and end any drain
#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    hub: Target,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Arguments { name, hub, output }: Arguments) -> Result<()> {
    let changed = uncordon(&hub.client().await?, &name).await?;
    output.answer(
        &json!({"cluster": name, "changed": changed}),
        if changed {
            format!("{name} takes workloads again.\n\n{BRINGING_BACK}")
        } else {
            format!("{name} was not cordoned.")
        },
    )
}

use std::{fmt, time::Duration};

use tokio::time::Instant;

use crate::Error;

/// How long a step is repeated after its first failure, while its failures may pass.
const PATIENCE: Duration = Duration::from_mins(1);
const PAUSE: Duration = Duration::from_millis(250);

/// A part of a migration or of its reversal, which can be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Copies what will be replaced to Secrets.
    Save,
    /// Leaves the API server with the webhooks of neither side.
    RemoveWebhooks,
    /// Keeps the garbage collector from what Clusters own.
    DetachDependents,
    /// Changes who serves the federation's kinds.
    SwitchApis,
    /// Gives the new server the saved Clusters.
    RestoreClusters,
    /// Gives Clusters back what they owned.
    AttachDependents,
    /// Adapts what Karmada keeps for Services across clusters.
    AdaptServices,
    /// Does what `flotilla init` does.
    Install,
    /// Puts Karmada's webhooks back, and deletes what was saved.
    RestoreWebhooks,
}

impl Step {
    /// Tells of the step, and then does it.
    pub(crate) async fn take(
        self,
        tell: &impl Fn(Self),
        action: impl AsyncFn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        tell(self);
        let mut first_failure = None;
        loop {
            match action().await {
                Ok(()) => return Ok(()),
                Err(error)
                    if error.may_pass()
                        && first_failure.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    tokio::time::sleep(PAUSE).await;
                }
                Err(error) => return Err(Error::Interrupted(self, Box::new(error))),
            }
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Save => "Saving what will be replaced",
            Self::RemoveWebhooks => "Removing the webhooks",
            Self::DetachDependents => "Detaching what Clusters own",
            Self::SwitchApis => "Switching the Cluster API and the CRDs",
            Self::RestoreClusters => "Restoring the Clusters",
            Self::AttachDependents => "Attaching what Clusters own",
            Self::AdaptServices => "Adapting Services across clusters",
            Self::Install => "Installing Flotilla",
            Self::RestoreWebhooks => "Restoring Karmada's webhooks",
        })
    }
}

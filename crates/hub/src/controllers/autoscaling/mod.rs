//! FederatedHPAs, CronFederatedHPAs, and the targets of propagated native HPAs.

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::state::Hub;

pub(super) fn start(_hub: &Arc<Hub>, _tasks: &mut JoinSet<()>) {}

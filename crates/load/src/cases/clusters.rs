//! Many Clusters that share the members' API servers and credentials.

use anyhow::Result;

use super::Log;
use crate::{
    aliases,
    meter::{Until, idle, measure, settle},
    rig::Rig,
};

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let clusters = aliases::spread(&rig.members, n)?;
    settle(rig).await?;
    log.add(
        measure(rig, "join", Until::Done, async |_| aliases::join(rig, &clusters, &[]).await)
            .await?,
    );
    super::rest(rig).await;
    log.add(idle(rig, "idle", rig.settings.idle_or(30)).await?);
    Ok(())
}

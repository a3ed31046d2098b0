//! Stopping a fleet that another process started.

use std::{path::Path, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    Error,
    components::cluster_names,
    folder::{Folder, Lock, create_private, remove, write_private},
    process,
    state::State,
};

/// How long a fleet's holder gets to stop it before we do.
const HOLDER_PATIENCE: Duration = Duration::from_secs(30);

/// What [`down`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stopped {
    /// How many processes were running.
    pub processes: usize,
    /// Whether the folder is gone. A purge leaves it when it holds files that are not the fleet's.
    pub folder_removed: bool,
}

/// Stops the fleet in `dir` and, with `purge`, deletes its data.
///
/// Gives `None` if `dir` is missing or empty, and refuses any other folder that is not a fleet's.
pub async fn down(dir: &Path, purge: bool) -> Result<Option<Stopped>, Error> {
    let folder = Folder::at(dir)?;
    let Some(state) = State::load(&folder)? else {
        return Ok(None);
    };
    let processes = process::running(&folder)?.len();
    let lock = take_from_holder(&folder).await?;
    process::stop_all_in_background(&folder).await?;
    let _lock = lock.ok_or_else(|| Error::StillHeld(folder.root().to_owned()))?;
    // In any other fleet's folder, something of that name is the user's.
    if purge && state.runs_containers {
        remove(&folder.containers())?;
    }
    let folder_removed = purge && folder.purge(cluster_names(state.members))?;
    Ok(Some(Stopped { processes, folder_removed }))
}

/// Asks whoever holds the fleet to stop it, so that they do not take our signals for a crash.
async fn take_from_holder(folder: &Folder) -> Result<Option<Lock>, Error> {
    let deadline = Instant::now() + HOLDER_PATIENCE;
    loop {
        let lock = folder.try_lock()?;
        if lock.is_some() || Instant::now() >= deadline {
            return Ok(lock);
        }
        // Checked every time, because a fleet that is just starting clears old requests.
        if !folder.stop_request().exists() {
            create_private(&folder.run())?;
            write_private(&folder.stop_request(), "")?;
        }
        sleep(Duration::from_millis(50)).await;
    }
}

//! Registers the plugins whose sockets appear in a folder.

use std::collections::HashMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flotilla_kubelet_api::Peer;
use flotilla_kubelet_api::registration::{self as api, PluginInfo, RegistrationStatus};
use flotilla_runtime::Backoff;
use futures::future::{BoxFuture, FutureExt};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use walkdir::WalkDir;

use super::DevicePlugin;
use crate::hardware::Claims;
use crate::hardware::claims::Driver;

const INTERVAL: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), limit: Duration::from_mins(2) };

/// A path, an inode and its time. A plugin that restarts makes a new socket at the same path.
type Socket = (PathBuf, [i64; 3]);

/// Runs until dropped.
pub(super) async fn run(folder: &Path, claims: &Arc<Claims>) {
    let (mut known, mut tasks) = (HashMap::<Socket, DropGuard>::new(), JoinSet::new());
    loop {
        let found = sockets(folder);
        known.retain(|socket, _| found.contains(socket));
        for socket in found {
            known.entry(socket).or_insert_with_key(|(path, _)| {
                let removal = CancellationToken::new();
                tasks.spawn(attend(path.clone(), claims.clone(), removal.clone()));
                removal.drop_guard()
            });
        }
        while tasks.try_join_next().is_some() {}
        tokio::time::sleep(INTERVAL).await;
    }
}

fn sockets(folder: &Path) -> Vec<Socket> {
    let entries = WalkDir::new(folder).min_depth(1).into_iter();
    let visible = entries.filter_entry(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let identify = |entry: walkdir::DirEntry| {
        let file = entry.path().metadata().ok().filter(|file| file.file_type().is_socket())?;
        Some((entry.into_path(), [file.ino().cast_signed(), file.mtime(), file.mtime_nsec()]))
    };
    visible.flatten().filter_map(identify).collect()
}

/// Registers the plugin again whenever it has gone, until its socket is removed.
async fn attend(socket: PathBuf, claims: Arc<Claims>, removal: CancellationToken) {
    let mut failures = 0;
    while !removal.is_cancelled() {
        match register(&socket, &claims, &removal).await {
            Ok(session) => {
                session.await;
                failures = 0;
            }
            Err(cause) if failures == 0 => {
                tracing::warn!(socket = %socket.display(), "cannot register a plugin: {cause}");
            }
            Err(_) => {}
        }
        failures += 1;
        removal.run_until_cancelled(tokio::time::sleep(RETRY.delay(failures))).await;
    }
}

async fn register<'a>(
    socket: &Path,
    claims: &'a Claims,
    removal: &'a CancellationToken,
) -> Result<BoxFuture<'a, ()>, String> {
    let peer = Peer::at(socket);
    let PluginInfo { kind, name, endpoint, supported_versions: versions } =
        peer.call(&api::GET_INFO, (), DEADLINE).await.map_err(|error| error.to_string())?;
    let endpoint = if endpoint.is_empty() { socket } else { Path::new(&endpoint) };
    let session = match kind.as_str() {
        api::DEVICE_PLUGIN => (DevicePlugin::meet(&name, &versions, endpoint).await)
            .map(|plugin| plugin.follow(&claims.hardware, removal.cancelled()).boxed()),
        api::DRA_PLUGIN => (Driver::meet(&name, &versions, endpoint).await)
            .map(|driver| driver.follow(claims, removal.cancelled()).boxed()),
        other => Err(format!("this node does not support the plugin type {other:?}")),
    };
    let error = session.as_ref().err().cloned().unwrap_or_default();
    let status = RegistrationStatus { plugin_registered: session.is_ok(), error };
    let told = peer.call(&api::NOTIFY_STATUS, status, DEADLINE).await;
    session.and_then(|session| told.map(|()| session).map_err(|error| error.to_string()))
}

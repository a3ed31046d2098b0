//! `flotilla status --watch`: the report again whenever it changes.

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use flotilla_api::{
    cluster::Cluster,
    work::{ClusterResourceBinding, ResourceBinding},
};
use flotilla_runtime::{Selection, Store, within};
use tokio::{sync::Notify, task::JoinSet, time::sleep};

use super::{clusters_for, layout::render, sources::Sources};
use crate::{output::say, page::Output};

/// Between reports, so that a burst of changes prints few.
const PAUSE: Duration = Duration::from_secs(1);
/// Between reads of what cannot be watched.
const REFRESH: Duration = Duration::from_secs(5);
/// Finding the unclaimed objects takes a list of every kind, so only one refresh in this many does.
const REFRESHES_PER_SEARCH: u32 = 12;

/// Runs until it is interrupted, or nobody reads what it prints.
pub async fn run(mut sources: Sources<'_>, output: Output) -> Result<()> {
    let (hub, namespace) = (sources.hub, sources.namespace);
    let clusters = Store::<Cluster>::of::<Cluster>(hub);
    let mut bindings = vec![Store::<ResourceBinding>::of::<ResourceBinding>(hub)];
    bindings.extend(namespace.is_none().then(|| Store::of::<ClusterResourceBinding>(hub)));
    let (changed, mut watches) = (Arc::new(Notify::new()), JoinSet::new());
    for store in &bindings {
        notify_of(store, &changed);
        let namespace = namespace.map(str::to_owned);
        watches.spawn(store.follow(Selection { namespace, ..Selection::default() }));
    }
    // A tenant may not watch them, and asks the hub at each refresh.
    let can_watch_clusters = clusters.endpoint().list_metadata(None, None).await.is_ok();
    if can_watch_clusters {
        notify_of(&clusters, &changed);
        watches.spawn(clusters.follow(Selection::default()));
    }

    let (mut shown, mut refreshes) = (String::new(), 0_u32);
    let mut timer = tokio::time::interval_at(tokio::time::Instant::now() + REFRESH, REFRESH);
    timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let report = sources.report();
        let text = if output.is_text() {
            render(&report, sources.filter)
        } else {
            serde_json::to_string(&report)?
        };
        if text != shown {
            let now = jiff::Zoned::now().strftime("%T").to_string();
            output.begin_document();
            output.print_or(&report, || say(format_args!("--- {now}\n{text}")))?;
            if writeln!(std::io::stdout()).is_err() {
                return Ok(());
            }
            shown = text;
        }
        sleep(PAUSE).await;
        tokio::select! {
            biased;
            _ = timer.tick() => {
                refreshes = refreshes.wrapping_add(1);
                let searches = refreshes.is_multiple_of(REFRESHES_PER_SEARCH);
                if let Err(error) = refresh(&mut sources, !can_watch_clusters, searches).await {
                    sources.stale = Some(format!("All this may be out of date: {error:#}."));
                }
            }
            () = changed.notified() => {}
        }
        if bindings.iter().all(|store| store.is_synced()) {
            sources.bindings = bindings.iter().flat_map(|store| store.list(None)).collect();
        }
        if clusters.is_synced() {
            sources.clusters = clusters.list(None);
        }
    }
}

fn notify_of<K: serde::de::DeserializeOwned + Send + Sync + 'static>(
    store: &Store<K>,
    changed: &Arc<Notify>,
) {
    let changed = changed.clone();
    store.subscribe(move |_| changed.notify_one());
}

async fn refresh(sources: &mut Sources<'_>, reads_clusters: bool, searches: bool) -> Result<()> {
    // A watch that has broken only falls silent.
    let answer = within(REFRESH, sources.hub.apiserver_version()).await;
    answer.context("cannot reach the hub")?;
    sources.stale = flotilla_preview::staleness(sources.hub).await;
    if reads_clusters && sources.stale.is_none() {
        let listed = clusters_for(sources.hub, sources.namespace).await?;
        sources.clusters = listed.into_iter().map(Arc::new).collect();
    }
    sources.read_labels().await?;
    if searches {
        sources.read_strays().await?;
    }
    Ok(())
}

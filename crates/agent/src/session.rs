//! Serving the cluster with one set of credentials.

use std::sync::Arc;

use flotilla_api::{
    capacity::ClusterCapacity, cluster::Cluster, endpoints::EndpointReport, leftover::Leftover,
    names, work::Work,
};
use flotilla_live_interpreter::LiveInterpreter;
use flotilla_member::{AWAITED_WORKS, Collector, Executor, HubCaches, Monitor, UNSETTLED_WORKS};
use flotilla_runtime::ObjectKey;
use flotilla_runtime::{
    Cache, Endpoint, Fence, Metrics, Selection, Store, Throttle, Transport, follow,
};
use tokio::task::JoinSet;

use crate::{
    Error, Options, certificate, credentials::Vault, heartbeat, registration::identify, tunnels,
};

/// How many Works stay decoded.
const RECENT_WORKS: usize = 128;

/// Returns `Ok` once the credentials are renewed. An agent that is merely cut off goes on with the
/// Works that it knows, but one that the hub refuses stops: the cluster may be another's by now.
pub(crate) async fn serve(
    to_member: &Transport,
    options: Options,
    fence: &Fence,
    metrics: &Metrics,
) -> Result<(), Error> {
    let member = &to_member.client();
    let credentials = Vault::open(member).await?.credentials.ok_or(Error::NotRegistered)?;
    let name = &credentials.user.cluster;
    let cluster = credentials.cluster().await?.ok_or_else(|| Error::Dismissed(name.clone()))?;
    // A backup of one cluster, restored into another, brings the Secret along.
    if cluster.id() != identify(member).await?.as_deref() {
        return Err(Error::OtherCluster(name.clone()));
    }

    tracing::info!(cluster = name, "serving {}", credentials.route.server);
    let to_hub = fence.guard(credentials.transport()?);
    let (hub, pulse) = (to_hub.client(), to_hub.clone().apart().client());
    let mut member_side = start(name, to_hub, to_member.clone(), options, metrics);
    tokio::select! {
        () = heartbeat::beat(&pulse, &cluster, options.probing) => Err(Error::Dismissed(name.clone())),
        () = certificate::keep_fresh(member, &hub, &credentials) => Ok(()),
        Some(Err(panic)) = member_side.join_next() => Err(panic.into()),
    }
}

/// What the hub runs for a push member, over caches that hold only this cluster's objects.
fn start(
    name: &str,
    to_hub: Transport,
    mut to_member: Transport,
    options: Options,
    metrics: &Metrics,
) -> JoinSet<()> {
    let ends = [to_hub.client(), to_member.client()];
    if options.hold_deletions {
        to_member = to_member.without_deletes("the agent runs with --hold-deletions");
    }
    let throttle = Throttle::default();
    let (hub, member) = (&throttle.guard(to_hub).client(), to_member.client());
    let caches = HubCaches {
        clusters: Cache::new(Arc::new(Endpoint::of::<Cluster>(hub)), Vec::new()),
        capacities: Cache::new(Arc::new(Endpoint::of::<ClusterCapacity>(hub)), Vec::new()),
        works: Cache::new(
            Arc::new(Endpoint::of::<Work>(hub)),
            vec![UNSETTLED_WORKS, AWAITED_WORKS],
        )
        .packed(RECENT_WORKS),
    };
    let interpreter = LiveInterpreter::with_definitions_from(hub, &member);
    let leftovers = Store::of::<Leftover>(hub);
    let monitor = Monitor::new(name, to_member.clone(), caches.clone(), options.probing);
    let executor = Executor::new(
        name,
        to_member,
        caches.works.clone(),
        leftovers.clone(),
        monitor.pods(),
        interpreter.clone(),
        &throttle,
    );
    let listener = executor.clone();
    leftovers.subscribe(move |change| listener.notice_leftover(change));
    let reports = Store::of::<EndpointReport>(hub);
    let collector = Collector::new(name, member, reports.clone());
    let listener = collector.clone();
    reports.subscribe(move |change| listener.notice(change));
    let listeners = (executor.clone(), monitor.clone());
    caches.works.subscribe(move |change| {
        listeners.0.notice(change);
        listeners.1.notice(change);
    });

    let own = Selection::only(ObjectKey::global(name));
    let space =
        Selection { namespace: Some(names::execution_namespace(name)), ..Selection::default() };
    let mut tasks = JoinSet::new();
    if !options.refuse_tunnel {
        tasks.spawn(tunnels::keep_open(name, &caches.clusters, ends));
    }
    tasks.spawn(follow(&caches.clusters, hub, own.clone()));
    tasks.spawn(follow(&caches.capacities, hub, own));
    tasks.spawn(follow(&caches.works, hub, space.clone()));
    tasks.spawn(leftovers.follow(space.clone()));
    tasks.spawn(reports.follow(space));
    tasks.spawn(collector.run(metrics.queue(&format!("endpoints/{name}"))));
    tasks.spawn(interpreter.follow());
    tasks.spawn(executor.run(metrics.queue(&format!("member/{name}"))));
    tasks.spawn(async move {
        // Its first report needs the Cluster, and the next is a period away.
        caches.clusters.synced().await;
        Box::pin(monitor.run(None)).await;
    });
    tasks
}

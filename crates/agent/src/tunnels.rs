//! Keeping a tunnel open to each replica of the hub that wants one, while the Cluster allows it.

use std::{collections::BTreeMap, time::Duration};

use flotilla_api::{Metadata, cluster::Cluster, keys};
use flotilla_proxy::tunnel;
use flotilla_runtime::{Cache, RequestError};
use kube::Client;
use tokio::{
    sync::watch,
    task::{Id, JoinSet},
    time::sleep,
};

const RETRY: Duration = Duration::from_secs(2);
/// Enough for a load balancer to pick any one of several replicas. One that is missed asks again.
const MOST_TRIES: usize = 30;

struct Tunnels {
    cluster: String,
    hub: Client,
    member: Client,
    tasks: JoinSet<()>,
    /// By the replica that each leads to.
    held: BTreeMap<String, Id>,
}

/// Never finishes. It must be called before `clusters` is filled.
pub(crate) fn keep_open(
    name: &str,
    clusters: &Cache<Cluster>,
    [hub, member]: [Client; 2],
) -> impl Future<Output = ()> + use<> {
    // The last request for a tunnel, or `None` while none is allowed.
    let (wishes, mut wish) = watch::channel(None);
    clusters.subscribe(move |change| {
        let allowing = change.new.as_deref().filter(|it| it.allows_tunnel());
        let request = allowing.map(|it| {
            it.metadata.annotation(keys::TUNNEL_REQUEST_ANNOTATION).unwrap_or_default().to_owned()
        });
        wishes.send_if_modified(|last| std::mem::replace(last, request.clone()) != request);
    });
    let mut tunnels = Tunnels {
        cluster: name.to_owned(),
        hub,
        member,
        tasks: JoinSet::new(),
        held: BTreeMap::new(),
    };
    async move {
        let (mut served, mut reported) = (None::<String>, None);
        loop {
            let request = wish.borrow_and_update().clone();
            // A request from before the tunnel was allowed, or from before this agent, is stale.
            let is_new = served.is_some() && served != request;
            match &request {
                None => tunnels.close().await,
                Some(text) => {
                    let failure = tunnels.reach(text.split(' ').next().filter(|_| is_new)).await;
                    let failure = failure.err().map(|it| it.to_string());
                    if let Some(cause) = failure.as_ref().filter(|_| failure != reported) {
                        tracing::warn!("cannot open a tunnel to the hub: {cause}");
                    }
                    reported = failure;
                }
            }
            served = request;
            tokio::select! {
                Ok(()) = wish.changed() => {}
                Some(Ok((ended, ()))) = tunnels.tasks.join_next_with_id() => {
                    tunnels.held.retain(|_, task| *task != ended);
                    sleep(RETRY / 10).await;
                }
                () = sleep(RETRY) => {}
            }
        }
    }
}

impl Tunnels {
    /// Opens tunnels until there is one, and one to the replica that is `wanted`.
    async fn reach(&mut self, wanted: Option<&str>) -> Result<(), RequestError> {
        // Whatever led there has failed, or it would not ask.
        self.held.retain(|replica, _| Some(&**replica) != wanted);
        for _ in 0..MOST_TRIES {
            if !self.held.is_empty() && wanted.is_none_or(|it| self.held.contains_key(it)) {
                break;
            }
            if let Some(opened) = tunnel::open(&self.hub, &self.cluster, self.held.keys()).await? {
                let (replica, member) = (opened.replica.clone(), self.member.clone());
                let task = self.tasks.spawn(async move {
                    if let Err(error) = opened.serve(member).await {
                        tracing::debug!("a tunnel to the hub broke off: {error}");
                    }
                });
                self.held.insert(replica, task.id());
            }
        }
        Ok(())
    }

    async fn close(&mut self) {
        self.held.clear();
        self.tasks.shutdown().await;
    }
}

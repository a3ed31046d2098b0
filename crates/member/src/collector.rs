//! Answers the hub's requests for the endpoints of a cluster's Services.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use flotilla_api::{
    Metadata,
    endpoints::{EndpointReport, EndpointReportStatus, MAX_ENDPOINTS, ReportedSlice},
    keys, names,
};
use flotilla_runtime::{
    Change, Endpoint, Index, Next, ObjectKey, Priority, Queue, QueueMetrics, RequestError,
    Selection, Store,
};
use k8s_openapi::api::discovery::v1::{self as discovery, EndpointHints, EndpointSlice};
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinSet;

const WORKERS: usize = 2;

const BY_SERVICE: Index<Slice> =
    Index { name: "service", values: |slice| vec![slice.service.clone()] };

/// Keeps the status of one cluster's EndpointReports equal to its EndpointSlices.
#[derive(Clone)]
pub struct Collector(Arc<Shared>);

struct Shared {
    client: Client,
    /// The cluster's execution namespace.
    space: String,
    reports: Store<EndpointReport>,
    queue: Queue<ObjectKey>,
    watches: Mutex<Watches>,
}

/// A namespace is watched for as long as some report is about it.
#[derive(Default)]
struct Watches {
    by_report: HashMap<ObjectKey, Arc<Watch>>,
    by_namespace: HashMap<String, Weak<Watch>>,
}

struct Watch {
    slices: Store<Slice>,
    _tasks: JoinSet<()>,
}

#[derive(Deserialize, PartialEq)]
#[serde(from = "EndpointSlice")]
struct Slice {
    service: String,
    content: ReportedSlice,
}

impl From<EndpointSlice> for Slice {
    /// The names of pods and nodes mean nothing elsewhere, or worse, something else.
    fn from(slice: EndpointSlice) -> Self {
        let portable = |endpoint: discovery::Endpoint| discovery::Endpoint {
            target_ref: None,
            node_name: None,
            deprecated_topology: None,
            hints: (endpoint.hints.and_then(|hints| hints.for_zones))
                .map(|zones| EndpointHints { for_zones: Some(zones), for_nodes: None }),
            ..endpoint
        };
        let content = ReportedSlice {
            name: slice.metadata.name().to_owned(),
            address_type: slice.address_type,
            ports: slice.ports.unwrap_or_default(),
            endpoints: slice.endpoints.into_iter().map(portable).collect(),
        };
        let service = slice.metadata.label(keys::SLICE_SERVICE_LABEL).unwrap_or_default();
        Self { service: service.to_owned(), content }
    }
}

impl Collector {
    /// A collector for `cluster`, which `client` reaches. `reports` must hold at least its own.
    pub fn new(cluster: &str, client: Client, reports: Store<EndpointReport>) -> Self {
        Self(Arc::new(Shared {
            client,
            space: names::execution_namespace(cluster),
            reports,
            queue: Queue::default(),
            watches: Mutex::default(),
        }))
    }

    /// Tells it of a change to one of its reports.
    pub fn notice(&self, change: &Change<EndpointReport>) {
        self.0.queue.add(change.key.clone(), Priority::Edit);
    }

    /// Works until dropped.
    pub async fn run(self, metrics: QueueMetrics) {
        let shared = &self.0;
        shared.reports.synced().await;
        shared.queue.add_all(shared.reports.keys(Some(&shared.space)), Priority::Edit);
        shared.queue.run(metrics, WORKERS, |key, _| shared.clone().reconcile(key)).await;
    }
}

impl Shared {
    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Result<Next, RequestError> {
        let Some(report) = self.reports.get(&key) else {
            let mut watches = self.watches.lock();
            watches.by_report.remove(&key);
            watches.by_namespace.retain(|_, watch| watch.strong_count() > 0);
            return Ok(Next::Idle);
        };
        let watch = self.watch(key, &report.spec.namespace);
        // The last answer stands until the member has given a whole list, which brings a pass.
        if watch.slices.is_synced() {
            let slices = watch.slices.find(&BY_SERVICE, &report.spec.service);
            let answer = answer(slices.iter().map(|slice| &slice.content));
            if report.status.as_ref() != Some(&answer) {
                self.reports.set_status(&report.metadata, &answer).await?;
            }
        }
        Ok(Next::Idle)
    }

    fn watch(&self, report: ObjectKey, namespace: &str) -> Arc<Watch> {
        let mut watches = self.watches.lock();
        let running = watches.by_namespace.get(namespace).and_then(Weak::upgrade);
        let watch = running.unwrap_or_else(|| Arc::new(self.start_watch(namespace)));
        watches.by_namespace.insert(namespace.to_owned(), Arc::downgrade(&watch));
        watches.by_report.insert(report, watch.clone());
        watch
    }

    fn start_watch(&self, namespace: &str) -> Watch {
        let slices = Store::new(Endpoint::of::<EndpointSlice>(&self.client), vec![BY_SERVICE]);
        let (queue, space, watched) =
            (self.queue.clone(), self.space.clone(), namespace.to_owned());
        let reports = self.reports.clone();
        slices.subscribe(move |change: &Change<Slice>| {
            if !change.initial && change.affects(|slice| slice) {
                let names = change.states().map(|it| names::endpoint_report(&watched, &it.service));
                let keys = names.map(|name| ObjectKey::namespaced(&space, &name));
                queue.add_all(keys.filter(|key| reports.get(key).is_some()), Priority::Edit);
            }
        });
        // Slices that came from other clusters must not travel on.
        let (service, manager) = (keys::SLICE_SERVICE_LABEL, keys::SLICE_MANAGER_LABEL);
        let ours = [keys::IMPORT_MANAGER, keys::DISPATCH_MANAGER].join(",");
        let mut tasks = JoinSet::new();
        tasks.spawn(slices.follow(Selection {
            namespace: Some(namespace.to_owned()),
            labels: Some(format!("{service},{manager} notin ({ours})")),
            fields: None,
        }));
        let (listed, queue) = (slices.clone(), self.queue.clone());
        let (reports, space) = (self.reports.clone(), self.space.clone());
        tasks.spawn(async move {
            listed.synced().await;
            queue.add_all(reports.keys(Some(&space)), Priority::Edit);
        });
        Watch { slices, _tasks: tasks }
    }
}

/// Slices come by name, and those that no longer fit are left out whole.
fn answer<'a>(slices: impl Iterator<Item = &'a ReportedSlice>) -> EndpointReportStatus {
    let (mut answer, mut room) = (EndpointReportStatus::default(), MAX_ENDPOINTS);
    for slice in slices.filter(|slice| !slice.endpoints.is_empty()) {
        match room.checked_sub(slice.endpoints.len()) {
            Some(left) => {
                room = left;
                answer.slices.push(slice.clone());
            }
            None => answer.omitted += i64::try_from(slice.endpoints.len()).unwrap_or_default(),
        }
    }
    answer
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endpoint_travels_without_its_pod_and_node() {
        let portable = json!({"addresses": ["10.0.0.1"], "conditions": {"ready": false}, "zone": "z",
            "hostname": "web-0", "hints": {"forZones": [{"name": "z"}]}});
        let mut endpoint = portable.clone();
        let local = json!({"nodeName": "n", "targetRef": {"name": "p"}, "hints": {"forNodes": [{"name": "n"}]}});
        json_patch::merge(&mut endpoint, &local);
        let slice =
            json!({"metadata": {"name": "a"}, "addressType": "IPv4", "endpoints": [endpoint]});
        assert_eq!(json!(Slice::deserialize(slice).unwrap().content.endpoints), json!([portable]));
    }

    #[test]
    fn a_slice_with_null_for_its_endpoints_is_read_and_not_reported() {
        let slice = json!({"metadata": {"name": "a"}, "addressType": "IPv4", "endpoints": null, "ports": null});
        let slice = Slice::deserialize(slice).unwrap();
        assert_eq!(answer([&slice.content].into_iter()), EndpointReportStatus::default());
    }

    #[test]
    fn a_report_is_bounded_and_says_what_it_lacks() {
        let sized = |count| ReportedSlice {
            endpoints: vec![discovery::Endpoint::default(); count],
            ..ReportedSlice::default()
        };
        let answer = answer([sized(MAX_ENDPOINTS - 5), sized(6), sized(5)].iter());
        assert_eq!((answer.slices.len(), answer.omitted), (2, 6));
    }
}

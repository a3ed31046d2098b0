//! A watch stays right through whatever fails.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{Shop, bare_pod, clusters_of, employ_ann, names};
use crate::harness::{
    Fault, Flow, RUNTIME, Requests, Scenario, assert_contains, eventually, objects::*,
};

/// Keeps a set of pods' names as client-go does: it lists again, with its last version, after any error.
pub(super) struct Informer {
    state: Arc<Mutex<State>>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct State {
    names: BTreeSet<String>,
    /// Every name that it has ever taken for deleted.
    deleted: Vec<String>,
    version: String,
    lists: usize,
    errors: Vec<String>,
}

impl Informer {
    pub(super) fn start(shop: &Shop<'_>, user: Option<&'static str>) -> Self {
        let (client, state) = (shop.s.hub.client(), Arc::<Mutex<State>>::default());
        let (path, shared) =
            (shop.request(None, "/api/v1/NS/pods").uri_ref().unwrap().to_string(), state.clone());
        let request = move |query: &str, version: &str| {
            let request = http::Request::get(format!("{path}?{query}&resourceVersion={version}"));
            user.into_iter()
                .fold(request, |it, user| it.header("impersonate-user", user))
                .body(Vec::new())
                .unwrap()
        };
        let mut task = JoinSet::new();
        let inform = async move {
            loop {
                let error = inform(&client, &request, &shared).await.unwrap_err();
                shared.lock().errors.push(error.to_string());
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        task.spawn_on(inform, RUNTIME.handle());
        Self { state, _task: task }
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.state.lock().names.iter().cloned().collect()
    }
}

async fn inform(
    client: &kube::Client,
    request: &impl Fn(&str, &str) -> http::Request<Vec<u8>>,
    state: &Mutex<State>,
) -> Result<std::convert::Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let text = |object: &Value, field| object["metadata"][field].as_str().unwrap().to_owned();
    let version = || state.lock().version.clone();
    let list: Value = client.request(request("", &version())).await?;
    let names: BTreeSet<String> =
        list["items"].as_array().unwrap().iter().map(|it| text(it, "name")).collect();
    {
        let state = &mut *state.lock();
        state.deleted.extend(state.names.difference(&names).cloned());
        (state.names, state.version, state.lists) =
            (names, text(&list, "resourceVersion"), state.lists + 1);
    }
    loop {
        // Short, so that it resumes many times.
        let watch = request("watch=1&allowWatchBookmarks=true&timeoutSeconds=2", &version());
        let mut lines = Box::pin(client.request_stream(watch).await?.lines());
        while let Some(line) = lines.try_next().await? {
            let (event, mut state) = (line.parse::<Value>()?, state.lock());
            match event["type"].as_str().unwrap() {
                "ERROR" => return Err(line.into()),
                "BOOKMARK" => {}
                "DELETED" => {
                    state.names.remove(&text(&event["object"], "name"));
                    state.deleted.push(text(&event["object"], "name"));
                }
                _ => _ = state.names.insert(text(&event["object"], "name")),
            }
            state.version = text(&event["object"], "resourceVersion");
        }
    }
}

#[test]
fn an_informer_stays_right_through_a_members_outage_and_the_hubs_restart() {
    let s = Scenario::apart("fleet-watches");
    let shop = Shop::open(&s);
    employ_ann(&s.hub);
    s.members[0].apply(&[&deployment("payroll", 1)]);
    let informers = [None, Some("ann")].map(|user| Informer::start(&shop, user));
    let expect_current = || {
        eventually(true, || {
            let mut all = names(&shop.fleet, "pods");
            all.sort();
            let placed: Vec<_> =
                all.iter().filter(|it| !it.starts_with("payroll")).cloned().collect();
            informers.each_ref().map(Informer::names) == [all, placed]
        });
    };
    expect_current();
    let (first, survivor) = (shop.pod_on("member1"), shop.pod_on("member2"));

    let outage = s.fleet.member_proxies[1].inject(Fault::Swallow, Requests::all());
    s.fleet.member_proxies[1].watches().iter().for_each(|it| _ = it.set(Flow::Cut));
    let listed = shop.fleet.kubectl("get pods");
    assert!(listed.contains(&first) && !listed.contains(&survivor), "{listed}");
    assert_contains(&listed, "a cluster is left out: member2");
    let unreached =
        shop.request(None, "/api/v1/NS/pods?labelSelector=flotilla.dev/cluster=member2");
    let delete_all = format!("delete --raw {}", unreached.uri_ref().unwrap());
    assert_contains(&shop.fleet.try_kubectl(&delete_all, "").unwrap_err(), "member2");
    shop.fleet.kubectl(&format!("delete pod {first}"));
    s.members[1].apply(&[&bare_pod("payroll-late")]);
    for informer in &informers {
        eventually(true, || informer.state.lock().deleted.contains(&first));
        assert_eq!(informer.state.lock().lists, 1);
    }
    let late = Informer::start(&shop, None);
    eventually(1, || late.state.lock().lists);
    assert!(!clusters_of(&late.names()).contains(&"member2"));

    s.fleet.start_hub(&[]);
    for informer in &informers {
        eventually(true, || {
            informer.state.lock().errors.iter().any(|it| it.contains("would look deleted"))
        });
    }
    drop(outage);
    eventually(true, || late.names().contains(&"payroll-late@member2".to_owned()));
    expect_current();
    assert!(informers.iter().all(|it| !it.state.lock().deleted.contains(&survivor)));

    // Pods go after their owners, by which alone they were known to be the tenant's.
    s.hub.kubectl("delete deployment web");
    s.members[0].kubectl("delete deployment payroll");
    eventually(Vec::<String>::new(), || informers[1].names());
    expect_current();
    assert!(informers[1].state.lock().deleted.iter().all(|it| it.starts_with("web-")));
}

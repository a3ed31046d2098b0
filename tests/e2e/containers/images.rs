use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{Router, extract::Path, response::IntoResponse, routing::get};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::harness::{
    RUNTIME,
    containers::{IDLE, Rig, container, pod},
    eventually, succeeds,
};

/// `ann:secret`
const LOGIN: &str = "YW5uOnNlY3JldA==";

/// Serves one image under any name, to one user, and counts the tags that it resolves. It is the
/// pause image, because a pull changes the `imageID` of every container that runs the same one.
fn start_registry(rig: &Rig) -> (String, Arc<AtomicUsize>) {
    let store = rig.scratch.path().join("registry");
    fs::create_dir(&store).unwrap();
    succeeds(
        Command::new("tar")
            .arg("-xf")
            .arg(rig.dir.join("containers/busybox.tar"))
            .arg("-C")
            .arg(&store),
    );
    let index: Value = fs::read_to_string(store.join("index.json")).unwrap().parse().unwrap();
    let manifest = index["manifests"][0]["digest"].as_str().unwrap().to_owned();
    let resolved = Arc::new(AtomicUsize::new(0));
    let count = resolved.clone();
    let serve = move |Path((_, _, reference)): Path<(String, String, String)>,
                      headers: HeaderMap| async move {
        if headers.get("authorization").is_none_or(|given| *given != format!("Basic {LOGIN}")) {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"test\"")])
                .into_response();
        }
        let is_tag = !reference.starts_with("sha256:");
        count.fetch_add(is_tag.into(), Ordering::Relaxed);
        let digest = if is_tag { manifest } else { reference };
        let content = fs::read(store.join("blobs").join(digest.replace(':', "/"))).unwrap();
        (
            [
                ("content-type", "application/vnd.oci.image.manifest.v1+json"),
                ("docker-content-digest", &digest),
            ],
            content,
        )
            .into_response()
    };
    let listener = rig.listen_beside_containerd();
    let address = listener.local_addr().unwrap().to_string();
    listener.set_nonblocking(true).unwrap();
    let routes = Router::new().route("/v2/{name}/{kind}/{reference}", get(serve));
    RUNTIME.spawn(async {
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await
    });
    (address, resolved)
}

#[test]
#[ignore = "needs root and containerd"]
fn an_image_is_pulled_as_the_policy_says_with_the_pod_s_secret() {
    let rig = Rig::share();
    let (registry, resolved) = start_registry(&rig);
    let puller = |name: &str, policy: &str, spec| {
        pod(
            name,
            &container(
                "app",
                IDLE,
                json!({"image": format!("{registry}/private:1"), "imagePullPolicy": policy}),
            ),
            spec,
        )
    };
    rig.create(&puller("anonymous", "Always", json!({})));
    rig.create(&puller("never", "Never", json!({})));
    eventually("ErrImageNeverPull", || rig.container("never", "/state/waiting/reason"));
    eventually("ImagePullBackOff", || rig.container("anonymous", "/state/waiting/reason"));

    rig.member().kubectl(&format!("create secret docker-registry pull --docker-server={registry} --docker-username=ann --docker-password=secret"));
    let secrets = json!({"imagePullSecrets": [{"name": "absent"}, {"name": "pull"}]});
    for (name, policy, pulls) in
        [("first", "IfNotPresent", 1), ("second", "IfNotPresent", 1), ("third", "Always", 2)]
    {
        rig.run(&puller(name, policy, secrets.clone()));
        assert_eq!(resolved.load(Ordering::Relaxed), pulls, "{name}");
    }

    rig.member().kubectl("set image pod/first app=localhost/busybox:1");
    eventually(1, || rig.container("first", "/restartCount"));
    assert_eq!(rig.container("anonymous", "/containerID"), Value::Null);
}

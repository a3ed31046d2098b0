//! Runs a release's pods as processes on loopback, in place of a kubelet and a cluster's network.
//!
//! Commands, variables, volumes and probes come from the stored objects. Only paths and addresses change.

use std::{fs, path::Path, process::Command};

use flotilla_local::Programs;
use flotilla_runtime::connect;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    Cluster, FLOTILLA, RUNTIME, Scenario, Tether, eventually, objects::*, succeeds,
};

pub struct Pods<'a> {
    scenario: &'a Scenario,
    /// Where the release is, with its namespace as the default.
    host: &'a Cluster,
    folder: TempDir,
}

impl<'a> Pods<'a> {
    pub fn new(scenario: &'a Scenario, host: &'a Cluster) -> Self {
        Self { scenario, host, folder: TempDir::new().unwrap() }
    }

    /// Starts a workload's first pod, and waits until it passes its probes.
    #[track_caller]
    pub fn start(&self, resource: &str, name: &str) -> Tether {
        let workload = self.host.get(resource, name);
        let process = Tether::program(&self.command(&workload), &self.path(&format!("{name}.log")));
        for kind in ["startupProbe", "livenessProbe", "readinessProbe"] {
            if let Some(probe) = container(&workload).get(kind) {
                eventually(Ok::<(), String>(()), || self.probe(&workload, &probe["httpGet"]));
            }
        }
        process
    }

    /// Runs the one Job whose name begins so.
    #[track_caller]
    pub fn run(&self, prefix: &str) -> String {
        succeeds(&mut self.job(prefix))
    }

    /// That Job's command.
    #[track_caller]
    pub fn job(&self, prefix: &str) -> Command {
        let mut jobs = self.list(JOBS);
        jobs.retain(|job| text(&job["metadata"]["name"]).starts_with(prefix));
        assert_eq!(jobs.len(), 1, "Jobs that begin with {prefix}");
        self.command(&jobs[0])
    }

    /// Writes out the kubeconfig of a Secret.
    pub fn kubeconfig(&self, secret: &str) -> String {
        self.project(&json!({"secret": {"name": secret}}), &self.path(secret));
        self.path(secret).join("kubeconfig").to_str().unwrap().to_owned()
    }

    /// A volume is at `WORKLOAD/VOLUME`.
    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, workload: &Value) -> Command {
        let (name, pod) =
            (text(&workload["metadata"]["name"]), &workload["spec"]["template"]["spec"]);
        let (mut command, mut substitutions) = (Command::new("env"), Vec::new());
        command.arg("-i");
        for variable in items(&container(workload)["env"]) {
            let (key, given) = (text(&variable["name"]), variable["value"].as_str());
            let value =
                given.map_or_else(|| self.value(name, &variable["valueFrom"]), str::to_owned);
            command.arg(format!("{key}={value}"));
            substitutions.push((format!("$({key})"), value));
        }
        if let Some(account) = pod["serviceAccountName"].as_str() {
            command.arg(format!("KUBECONFIG={}", self.credentials_of(account)));
        }
        for mount in items(&container(workload)["volumeMounts"]) {
            let folder = self.path(name).join(text(&mount["name"]));
            let volume = items(&pod["volumes"]).iter().find(|it| it["name"] == mount["name"]);
            self.project(volume.unwrap_or(&Value::Null), &folder);
            substitutions
                .push((text(&mount["mountPath"]).to_owned(), folder.display().to_string()));
        }
        substitutions.extend(self.addresses());

        let [program, words @ ..] = items(&container(workload)["command"]) else {
            panic!("{name}")
        };
        command.arg(match text(program) {
            "flotilla" => FLOTILLA.into(),
            other => RUNTIME.block_on(Programs::ensure()).unwrap().path(other),
        });
        for word in words.iter().map(|word| substitute(text(word), &substitutions)) {
            assert!(!word.contains("0.0.0.0") && !word.contains(".svc:"), "{word} leads nowhere");
            command.arg(word);
        }
        command
    }

    fn value(&self, workload: &str, source: &Value) -> String {
        if let Some(reference) = source.get("secretKeyRef") {
            return text(&self.secret(&reference["name"])[text(&reference["key"])]).to_owned();
        }
        assert_eq!(source["fieldRef"]["fieldPath"], "metadata.name");
        format!("{workload}-0")
    }

    /// Fills `folder` from a volume, or from one source of a projected one.
    fn project(&self, source: &Value, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        let (files, choice) = if let Some(secret) = source.get("secret") {
            (self.secret(secret.get("secretName").unwrap_or(&secret["name"])), &secret["items"])
        } else if let Some(map) = source.get("configMap") {
            (self.host.get(CONFIG_MAPS, text(&map["name"]))["data"].take(), &map["items"])
        } else {
            let sources = items(&source["projected"]["sources"]);
            return sources.iter().for_each(|source| self.project(source, folder));
        };
        let all: Value = keys(&files).iter().map(|key| json!({"key": key, "path": key})).collect();
        let addresses = self.addresses();
        for item in items(if choice.is_null() { &all } else { choice }) {
            let content = substitute(text(&files[text(&item["key"])]), &addresses);
            fs::write(folder.join(text(&item["path"])), content).unwrap();
        }
    }

    fn secret(&self, name: &Value) -> Value {
        let secret: Secret = serde_json::from_value(self.host.get(SECRETS, text(name))).unwrap();
        let entries = secret.data.unwrap().into_iter();
        entries.map(|(key, bytes)| (key, String::from_utf8(bytes.0).unwrap())).collect()
    }

    /// A kubeconfig with no more rights than a pod of this ServiceAccount has.
    fn credentials_of(&self, account: &str) -> String {
        let mut file: Value = fs::read_to_string(&self.host.kubeconfig).unwrap().parse().unwrap();
        let token = self.host.kubectl(&format!("create token {account}"));
        file["users"][0]["user"] = json!({"token": token.trim()});
        let path = self.path(&format!("{account}.kubeconfig"));
        fs::write(&path, file.to_string()).unwrap();
        path.display().to_string()
    }

    /// Where pods listen and where Services lead, each with its place on loopback.
    fn addresses(&self) -> Vec<(String, String)> {
        let (services, mut addresses) = (self.list(SERVICES), Vec::new());
        for workload in [DEPLOYMENTS, STATEFUL_SETS].into_iter().flat_map(|kind| self.list(kind)) {
            let labels = &workload["spec"]["template"]["metadata"]["labels"];
            for port in items(&container(&workload)["ports"]) {
                let (number, local) = (&port["containerPort"], self.local_port(port));
                addresses.push((format!("0.0.0.0:{number}"), format!("127.0.0.1:{local}")));
                addresses.push((format!("-port={number}"), format!("-port={local}")));
                for service in services
                    .iter()
                    .filter(|it| with(labels, it["spec"]["selector"].clone()) == *labels)
                {
                    let [name, namespace] =
                        ["name", "namespace"].map(|key| text(&service["metadata"][key]));
                    for entry in items(&service["spec"]["ports"])
                        .iter()
                        .filter(|it| it["targetPort"] == port["name"])
                    {
                        let address = format!("{name}.{namespace}.svc:{}", entry["port"]);
                        let first_pod =
                            format!("{}-0.{address}", text(&workload["metadata"]["name"]));
                        addresses.extend(
                            [first_pod, address].map(|it| (it, format!("localhost:{local}"))),
                        );
                    }
                }
            }
        }
        addresses.push(("=0.0.0.0".to_owned(), "=127.0.0.1".to_owned()));
        addresses
    }

    fn local_port(&self, port: &Value) -> u16 {
        self.scenario.fleet.port(&format!("chart-{}", port["containerPort"]))
    }

    /// As a kubelet does: with no credentials, and trusting any certificate.
    fn probe(&self, workload: &Value, request: &Value) -> Result<(), String> {
        let port =
            items(&container(workload)["ports"]).iter().find(|it| it["name"] == request["port"]);
        let scheme = text(&request["scheme"]).to_lowercase();
        let url = format!("{scheme}://127.0.0.1:{}", self.local_port(port.unwrap()));
        let mut config = kube::Config::new(url.parse().unwrap());
        (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
        let request = http::Request::get(text(&request["path"])).body(Vec::new()).unwrap();
        let answer = RUNTIME
            .block_on(async { connect::client(config).unwrap().request_text(request).await });
        answer.map(drop).map_err(|error| error.to_string())
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        items(&self.host.get(resource, "")["items"]).to_vec()
    }
}

impl Drop for Pods<'_> {
    fn drop(&mut self) {
        let files = fs::read_dir(self.folder.path()).unwrap().flatten().map(|file| file.path());
        for path in files
            .filter(|path| std::thread::panicking() && path.extension() == Some("log".as_ref()))
        {
            let log = fs::read_to_string(&path).unwrap_or_default();
            let tail: Vec<_> = log.lines().rev().take(10).collect();
            eprintln!("The end of {}, newest first:\n{}", path.display(), tail.join("\n"));
        }
    }
}

/// A port is replaced only whole, since a local one such as 23810 may begin like a container's.
fn substitute(text: &str, substitutions: &[(String, String)]) -> String {
    substitutions.iter().fold(text.to_owned(), |mut text, (from, to)| {
        let places: Vec<_> = text.rmatch_indices(from).map(|(at, _)| at..at + from.len()).collect();
        for place in places {
            if !text[place.end..].starts_with(|next: char| next.is_ascii_digit()) {
                text.replace_range(place, to);
            }
        }
        text
    })
}

#[test]
fn a_local_port_that_begins_like_a_containers_is_left_alone() {
    let ports = [("-port=10257", "-port=23810"), ("-port=2381", "-port=23086")];
    let ports = ports.map(|(from, to)| (from.to_owned(), to.to_owned()));
    assert_eq!(substitute("-port=10257 -port=2381", &ports), "-port=23810 -port=23086");
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

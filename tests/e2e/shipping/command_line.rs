//! kubectl's conventions, the plugin, and completion.

use std::{fs, path::Path, process::Command};

use flotilla_local::Programs;
use serde_json::{Value, json};

use crate::harness::{
    FLOTILLA, RUNTIME, Scenario, assert_contains, eventually, fails, flotilla, objects::*, run,
    succeeds,
};

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(FLOTILLA, folder.path().join("kubectl-flotilla")).unwrap();
    let kubectl = |words: &[&str]| {
        let mut command =
            Command::new(RUNTIME.block_on(Programs::ensure()).unwrap().path("kubectl"));
        command.env_clear().env("PATH", folder.path()).arg("flotilla").args(words);
        command
    };
    let version = concat!("flotilla ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(succeeds(&mut kubectl(&["--version"])), version);
    assert_contains(&fails(&mut kubectl(&["cordon"])), "Usage: kubectl flotilla cordon <NAME>");
    assert_contains(&fails(&mut kubectl(&["status"])), "no cluster is configured");
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let complete = |typed: &str| {
        let script = r#"source <("$0" completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _flotilla flotilla "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[*]}""#;
        succeeds(Command::new("bash").args(["-c", script, FLOTILLA]).args(typed.split(' ')))
    };
    assert_eq!(complete("flotilla unc"), "uncordon");
    assert_eq!(complete("flotilla rollout undo --to"), "--to-revision");
    assert_eq!(complete("flotilla status -o y"), "yaml");
}

#[test]
fn kubeconfigs_contexts_namespaces_and_formats_work_as_in_kubectl() {
    let s = Scenario::new("conventions");
    s.hub.apply(&[&deployment("web", 2), &policy_for("web", on(&["member1"]))]);
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    // What `kubectl config set-context` leaves in a new file, with a context of the next file's parts.
    let own = write(
        "own",
        "apiVersion: v1\nkind: Config\nclusters: null\nusers: null\ncurrent-context: \"\"\ncontexts:\n\
         - {name: shop, context: {cluster: hub, user: hub-admin, namespace: conventions}}\n",
    );
    let (hub, member) = (Path::new(&s.hub.kubeconfig), Path::new(&s.members[0].kubeconfig));
    let listing = |files: &[&Path], words: &str| {
        let mut command = flotilla(&words.split(' ').collect::<Vec<_>>());
        command.env("KUBECONFIG", std::env::join_paths(files).unwrap());
        command
    };
    let run = |words: &str| listing(&[&folder.path().join("missing"), &own, hub, member], words);
    let data = |words: &str| -> Value { succeeds(&mut run(words)).parse().unwrap() };

    let placement = json!([{"cluster": "member1", "ready": 2, "wanted": 2, "stale": false}]);
    let expected = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "conventions",
        "name": "web", "policy": "web", "unit": "replicas", "ready": 2, "wanted": 2,
        "placement": placement, "leaving": [], "problems": []}]);
    eventually(expected.clone(), || data("-n conventions status -o json")["workloads"].take());
    let yaml = succeeds(&mut run("status -n conventions -oyaml"));
    let report: Value = serde_saphyr::from_str(&yaml).unwrap();
    assert_eq!(
        [&report["workloads"], &report["clusters"][0]["ready"]],
        [&expected, &json!("True")]
    );
    assert_contains(&succeeds(&mut run("-n other status -A")), "conventions");
    assert_contains(&succeeds(&mut run("--context typo status --context hub")), "conventions");
    assert!(data("token list -o json")["tokens"].is_array());

    assert_contains(&succeeds(&mut run("--context shop explain deploy web")), "conventions/web");
    assert_contains(&fails(&mut run("status --context member1")), "is not a hub");
    assert_contains(&fails(&mut run("status --context typo")), "typo");
    assert_contains(&fails(&mut run("-n conventions cordon member1")), "unexpected argument '-n'");
    let broken = write("broken", "contexts: [");
    assert_contains(&fails(&mut listing(&[hub, &broken], "status")), broken.to_str().unwrap());
}

#[test]
fn commands_that_act_answer_in_json_too() {
    let s = Scenario::new("json-answers");
    let answer = |words: &str| -> Value {
        let words: Vec<&str> = words.split(' ').chain(["-o", "json"]).collect();
        let output = s.fleet.flotilla(&words).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{words:?}: {output:?}"))
    };
    let versions = answer("version");
    assert_eq!([&versions["client"], &versions["hub"]["flotilla"]], [env!("CARGO_PKG_VERSION"); 2]);
    assert_eq!(answer("uncordon member1"), json!({"cluster": "member1", "changed": false}));
    assert_eq!(answer("approve -n json-answers"), json!({"held": []}));
    assert_eq!(answer("uninstall --dry-run")["dryRun"], true);
    s.hub.apply(&[&deployment("web", 2), &policy_for("web", on(&["member1"]))]);
    s.expect_replicas("web", json!([2, null, null]));
    assert_contains(&answer("drain member1 --dry-run")["objects"].to_string(), "json-answers/web");

    let faulty = policy_for("Web", on(&[])).to_string();
    let mut validate = flotilla(&["validate", "-f", "-", "-o", "json"]);
    assert_contains(&run(&mut validate, &faulty).unwrap_err(), r#""severity": "error""#);
    let alone = succeeds(flotilla(&["version"]).env("KUBECONFIG", "/nonexistent"));
    assert_contains(&alone, concat!("Client: ", env!("CARGO_PKG_VERSION")));
}

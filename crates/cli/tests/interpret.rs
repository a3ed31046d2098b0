//! `flotilla interpret`, on the documented examples.

#![cfg(test)]

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const QUEUES: &str = include_str!("../../../docs/examples/customization.yaml");
const COPY: &str = "{apiVersion: example.com/v1, kind: Queue, metadata: {name: mail}, \
    spec: {workers: 2, broker: b1}, status: {ready: 2, noise: 1}}";

/// Standard output on success, and otherwise standard error. Paths start in `docs/examples`.
fn interpret(words: &str, input: &str) -> Result<String, String> {
    let mut child = Command::new(env!("CARGO_BIN_EXE_flotilla"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples"))
        .arg("interpret")
        .args(words.split(' '))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that fails early closes the pipe.
    let _ = child.stdin.take().unwrap().write_all(format!("---\n{input}").as_bytes());
    let output = child.wait_with_output().unwrap();
    let [result, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(if output.status.success() { &errors } else { &result }, "");
    if output.status.success() { Ok(result) } else { Err(errors) }
}

fn result(words: &str, input: &str) -> Value {
    let words = format!("-f customization.yaml components.yaml -o json --operation {words}");
    serde_json::from_str(&interpret(&words, input).unwrap()).unwrap()
}

#[test]
fn each_operation_prints_its_result() {
    assert_eq!(
        result("interpretReplica --observed-file queue.yaml", ""),
        json!({"replicas": 4, "replicaRequirements": {"resourceRequest": {"cpu": "100m"}}})
    );
    let revised = result("ReviseReplica --desired-file queue.yaml --desired-replica 0", "");
    assert_eq!(revised["spec"]["workers"], 0);
    let retained = result("retain --desired-file queue.yaml --observed-file -", COPY);
    assert_eq!(json!([retained["spec"]["workers"], retained["spec"]["broker"]]), json!([4, "b1"]));
    assert_eq!(result("InterpretStatus --observed-file -", COPY), json!({"ready": 2}));
    assert_eq!(result("InterpretHealth --observed-file -", COPY), true);
    assert_eq!(result("InterpretHealth --observed-file queue.yaml", ""), false);
    assert_eq!(result("InterpretDependency --desired-file queue.yaml", "")[0]["name"], "mail");
    let training = "{apiVersion: example.com/v1, kind: Training, spec: {workers: 3, cpu: 1}}";
    assert_eq!(result("InterpretComponent --desired-file -", training)[1]["replicas"], 3);

    let [a, b] = ["{clusterName: a, status: {ready: 1}}", "{clusterName: b, status: {ready: 2}}"];
    let binding = format!("{{kind: ResourceBinding, status: {{aggregatedStatus: [{a}, {b}]}}}}");
    for statuses in [format!("{a}\n---\n{b}"), binding] {
        let template =
            result("AggregateStatus --desired-file queue.yaml --status-file -", &statuses);
        assert_eq!(template["status"], json!({"ready": 3}));
    }
}

#[test]
fn one_result_can_be_piped_into_the_next_operation() {
    let run = |words: &str, input: &str| {
        interpret(&format!("-f customization.yaml --operation {words}"), input).unwrap()
    };
    let revised = run("ReviseReplica --desired-file - --desired-replica 9", COPY);
    assert_eq!(run("InterpretHealth --observed-file -", &revised), "false\n");
    assert_eq!(run("InterpretStatus --observed-file -", &revised), "ready: 2\n");
}

#[test]
fn a_check_runs_nothing_and_lists_every_fault_with_its_line() {
    let looping = QUEUES.replace("local kube", "while true do end local kube");
    let summary = interpret("-f - --check", &looping).unwrap();
    assert!(summary.starts_with("queues is valid for example.com/v1 Queue: Retain, "), "{summary}");

    let broken = (QUEUES.replace("workers = share", "workers = = share"))
        .replace("function ReflectStatus", "function Reflect")
        .replace("healthInterpretation", "healthInterpreter");
    let errors = interpret("-f - --check", &broken).unwrap_err();
    for expected in [
        "<stdin>:19: error: ReviseReplica: the script does not compile",
        "<stdin>:30: error: InterpretStatus: the script must define the function ReflectStatus",
        "spec.customizations.healthInterpreter",
        "found 3 faults",
    ] {
        assert!(errors.contains(expected), "{errors}");
    }
}

#[test]
fn a_failure_names_the_file_the_operation_and_the_line() {
    let words = "-f customization.yaml --operation InterpretHealth --observed-file -";
    let error =
        interpret(words, "{apiVersion: example.com/v1, kind: Queue, status: {}}").unwrap_err();
    assert!(error.starts_with("error: customization.yaml:45: InterpretHealth failed "), "{error}");
    assert!(error.contains("at line 2 of its script: attempt to index field 'spec'"), "{error}");
}

#[test]
fn a_mistaken_call_says_what_is_wrong() {
    let renamed = QUEUES.replace("name: queues", "name: others");
    for (words, input, cause) in [
        ("--operation Retain --desired-file queue.yaml", "", "needs both"),
        ("--operation ReviseReplica --desired-file queue.yaml", "", "needs --desired-replica"),
        ("--operation Retain --desired-file - --observed-file -", "", "only one file may be -"),
        ("--operation InterpretHealth --observed-file -", "", "must hold one object, and has 0"),
        (
            "--operation InterpretHealth --observed-file -",
            &COPY.replace("v1", "v2"),
            "only for example.com/v1 Queue",
        ),
        ("--operation InterpretComponent --observed-file -", COPY, "no customization has a script"),
        (
            "--operation AggregateStatus --desired-file queue.yaml --status-file -",
            COPY,
            "clusterName",
        ),
        ("--operation AggregateStatus --desired-file queue.yaml --status-file -", "", "is empty"),
        ("--operation Prune", "", "possible values"),
        ("- --check", &renamed, "Retain is already defined"),
        ("absent.yaml --check", "", "cannot read absent.yaml"),
    ] {
        let error = interpret(&format!("-f customization.yaml {words}"), input).unwrap_err();
        assert!(error.contains(cause), "{words}: {error}");
    }
    assert!(interpret("-f queue.yaml --check", "").unwrap_err().contains("have no Resource"));
}

//! `flotilla validate`, as a CI job sees it.

#![cfg(test)]

use std::{
    io::Write,
    process::{Command, Stdio},
};

const POLICY: &str = "\
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
";

/// The exit status and the output, with `input` as the last file.
fn validate(arguments: &[&str], input: &str) -> (i32, String) {
    let mut child = Command::new(env!("CARGO_BIN_EXE_flotilla"))
        .arg("validate")
        .args(arguments)
        .args(["-f", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    (child.stdin.take().unwrap().write_all(input.as_bytes())).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn warnings_and_other_kinds_do_not_fail_a_run() {
    let input = format!("apiVersion: v1\nkind: Pod\n---\n{POLICY}  priority: 1\n  priority: 2\n");
    let expected = "\
<stdin>:10: warning: the key \"priority\" is repeated; only its last value counts
1 object checked, 1 of other kinds skipped: 0 errors, 1 warning
";
    assert_eq!(validate(&[], &input), (0, expected.to_owned()));
}

#[test]
fn a_fault_is_one_line_with_its_file_document_and_field() {
    let input = format!("{POLICY}---\n{POLICY}  \"priority\\n\": 1\n");
    let expected = "\
<stdin>:7: error: document 2 (PropagationPolicy/web): spec.priority\u{fffd}: Forbidden: \
unknown field; did you mean \"priority\"?
2 objects checked, 0 of other kinds skipped: 1 error, 0 warnings
";
    assert_eq!(validate(&[], &input), (1, expected.to_owned()));
}

#[test]
fn an_unreadable_file_fails_the_run_but_does_not_end_it() {
    let (status, output) = validate(&["-f", "absent.yaml"], POLICY);
    assert_eq!(status, 2);
    assert!(output.starts_with("error: cannot read absent.yaml: "), "{output}");
    assert!(output.contains("1 object checked"), "{output}");
}

#[test]
fn empty_input_is_not_valid() {
    let expected = (2, "error: the input has no objects\n".to_owned());
    assert_eq!(validate(&[], "# nothing\n"), expected);
}

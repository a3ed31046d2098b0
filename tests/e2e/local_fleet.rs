//! `flotilla up` and `down`, on fleets of their own.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::harness::{
    Cluster, Scenario, Tether, assert_contains, eventually, fails, flotilla, objects::*, succeeds,
};

fn folder() -> (PathBuf, Tether) {
    let dir = tempfile::Builder::new().prefix("flotilla up ").tempdir().unwrap().keep();
    let cleanup = Tether::fleet(&dir);
    (dir, cleanup)
}

fn in_folder(dir: &Path, words: &[&str]) -> Command {
    let mut command = flotilla(words);
    command.arg("--dir").arg(dir);
    command
}

/// The ID and command line of each process that was given a path in the fleet's folder.
fn processes(dir: &Path) -> Vec<(String, String)> {
    let inside = format!("{}/", dir.display());
    let read = |entry: std::fs::DirEntry| {
        let words = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
        words.contains(&inside).then(|| (entry.file_name().into_string().unwrap(), words))
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect()
}

fn signal(name: &str, id: &str) {
    succeeds(Command::new("sh").args(["-c", r#"kill -s "$1" "$2""#, "sh", name, id]));
}

/// Runs `up` in the foreground until it says that the fleet is ready.
fn up_in_foreground(dir: &Path) -> (Child, BufReader<ChildStdout>) {
    let mut up = in_folder(dir, &["up", "--members=1"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(up.stdout.take().unwrap());
    assert!(
        (&mut output).lines().any(|line| line.unwrap().contains("Ctrl-C")),
        "{:?}",
        up.wait_with_output()
    );
    (up, output)
}

#[test]
fn the_demo_runs_and_its_fleet_resumes_with_the_same_data() {
    let _turn = Scenario::pause_others();
    let (dir, _cleanup) = folder();
    let words = ["up", "--demo", "--detach", "--members=2", "--resource=member2:example.com/gpu=2"];
    let output = succeeds(&mut in_folder(&dir, &words));
    assert_contains(&output, "6/6     member1 4/4, member2 2/2");
    assert_contains(&output, "Pods are simulated");
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_contains(
        &fails(&mut in_folder(&dir, &["up"])),
        &format!("already running (logs: {}/logs)", dir.display()),
    );
    let copy = || Cluster::open(&dir, "member1").get(DEPLOYMENTS, "nginx");
    let uid = copy()["metadata"]["uid"].take();

    succeeds(&mut in_folder(&dir, &["down"]));
    assert_eq!(processes(&dir), []);
    // A proxy in the environment is for downloads, which are done by now.
    succeeds(in_folder(&dir, &["up", "--detach"]).env("HTTPS_PROXY", "http://127.0.0.1:1"));
    Cluster::open(&dir, "hub").kubectl("scale deployment/nginx --replicas=9");
    eventually(6, || copy()["status"]["readyReplicas"].take());
    assert_eq!(copy()["metadata"]["uid"], uid);
    assert_contains(&Cluster::open(&dir, "member1").kubectl("top pods"), "nginx-");

    let hub = Cluster::open(&dir, "hub");
    hub.try_kubectl("apply -f -", include_str!("../../docs/examples/gpu.yaml")).unwrap();
    let trainer = |member| Cluster::open(&dir, member).get(DEPLOYMENTS, "trainer");
    eventually(3, || trainer("member2")["status"]["readyReplicas"].take());
    assert!(trainer("member1").is_null());

    succeeds(&mut in_folder(&dir, &["down", "--purge"]));
    assert!(processes(&dir).is_empty() && !dir.join("etcd").exists());
}

#[test]
fn ctrl_c_and_a_crashed_child_both_stop_everything() {
    let _turn = Scenario::pause_others();
    let (dir, _cleanup) = folder();
    let (mut up, _output) = up_in_foreground(&dir);
    signal("INT", &up.id().to_string());
    assert!(up.wait().unwrap().success());
    assert_eq!(processes(&dir), []);

    let (up, _output) = up_in_foreground(&dir);
    let (scheduler, _) =
        processes(&dir).into_iter().find(|(_, words)| words.contains("kube-scheduler")).unwrap();
    signal("KILL", &scheduler);
    let ended = up.wait_with_output().unwrap();
    assert!(!ended.status.success());
    assert_contains(&String::from_utf8_lossy(&ended.stderr), "scheduler.log");
    assert_eq!(processes(&dir), []);
}

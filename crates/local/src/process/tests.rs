use std::{fs, thread::sleep, time::Duration};

use serde_json::{Value, json};

use super::*;

fn folder() -> (tempfile::TempDir, Folder) {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::at(dir.path()).unwrap();
    folder.furnish().unwrap();
    (dir, folder)
}

/// Runs a script with the folder as `$0`.
fn shell(folder: &Folder, name: &str, tier: Tier, script: &str) -> Child {
    let launch = Launch {
        name: name.to_owned(),
        tier,
        program: "sh".into(),
        args: vec!["-c".into(), script.into(), folder.root().into()],
    };
    Child::spawn(launch, folder).unwrap()
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut attempts = (0..3000).map(|_| {
        sleep(Duration::from_millis(10));
        attempt()
    });
    attempts.find_map(|outcome| outcome).unwrap()
}

fn await_output(folder: &Folder, name: &str) {
    eventually(|| fs::read(folder.log(name)).ok().filter(|log| !log.is_empty()));
}

#[test]
fn clients_stop_first_and_the_store_last() {
    let (dir, folder) = folder();
    for (name, tier) in [("store", Tier::Store), ("client", Tier::Client), ("server", Tier::Server)]
    {
        let script = format!(
            r#"trap 'echo {name} >> "$0/order"; exit' TERM; echo up; while :; do sleep 0.05; done"#
        );
        shell(&folder, name, tier, &script);
        await_output(&folder, name);
    }
    assert_eq!(stop_all(&folder).unwrap(), 3);
    let order = fs::read_to_string(dir.path().join("order")).unwrap();
    assert_eq!(order, "client\nserver\nstore\n");
    assert_eq!(stop_all(&folder).unwrap(), 0);
}

#[test]
fn a_child_that_ignores_sigterm_is_killed() {
    let (_dir, folder) = folder();
    let mut child = shell(&folder, "deaf", Tier::Client, "trap '' TERM; echo up; exec sleep 60");
    await_output(&folder, "deaf");
    assert_eq!(stop_all(&folder).unwrap(), 1);
    assert!(eventually(|| child.crash(&folder)).to_string().contains("SIGKILL"));
}

#[test]
fn a_stranger_with_a_recorded_id_is_left_alone() {
    let (_dir, folder) = folder();
    let mut child = shell(&folder, "sleeper", Tier::Client, "exec sleep 60");
    let path = folder.run().join("sleeper.json");
    let record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for (field, value) in [("start_ticks", json!(0)), ("boot_id", json!("an earlier boot"))] {
        let mut stale = record.clone();
        stale[field] = value;
        fs::write(&path, stale.to_string()).unwrap();
        assert_eq!(stop_all(&folder).unwrap(), 0);
        assert!(child.crash(&folder).is_none());
    }
    fs::write(&path, record.to_string()).unwrap();
    assert_eq!(stop_all(&folder).unwrap(), 1);
}

#[test]
fn a_crash_names_the_log_and_quotes_this_run_only() {
    let (_dir, folder) = folder();
    let log = folder.log("etcd");
    fs::write(&log, "an earlier run\n").unwrap();
    let mut child = shell(&folder, "etcd", Tier::Store, "echo disk full >&2; exit 3");
    assert_eq!(
        eventually(|| child.crash(&folder)).to_string(),
        format!(
            "etcd stopped unexpectedly with exit status: 3 (log: {})\n  disk full",
            log.display()
        )
    );
}

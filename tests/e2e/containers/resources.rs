use std::fs;

use lifted::quantity::Quantity;
use serde_json::{Value, json};

use crate::harness::{
    assert_contains,
    containers::{GREEDY, IDLE, Rig, container, is_cgroup_v2, pod},
    eventually,
    objects::{condition, with},
};

/// The settings with which the reference was recorded.
const REFERENCE_FLAGS: [&str; 4] = [
    "--kube-reserved=cpu=200m,memory=512Mi,ephemeral-storage=1Gi,pid=500",
    "--system-reserved=cpu=100m,memory=256Mi,ephemeral-storage=1Gi,pid=500",
    "--eviction-hard=memory.available<100Mi,nodefs.available<1Gi",
    "--pod-max-pids=256",
];

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn capacity(rig: &Rig, resource: &str) -> Quantity {
    text(&rig.member().get_global("v1/nodes", "member1-node-1")["status"]["capacity"][resource])
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs root, containerd and cgroup v1"]
fn cgroup_values_equal_the_kubelet_s() {
    assert!(!is_cgroup_v2(), "the reference was recorded on cgroup v1; --skip this test on v2");
    let rig = Rig::share();
    let mut reference: Value = include_str!("../../vectors/qos-reference.json").parse().unwrap();
    let assert_values = |cgroup: &str, values: &Value| {
        for (file, expected) in values.as_object().unwrap() {
            let path = rig.cgroup(file.split('.').next().unwrap(), "refnode", cgroup).join(file);
            assert_eq!(
                fs::read_to_string(&path).unwrap().trim(),
                text(expected),
                "{}",
                path.display()
            );
        }
    };
    // These three follow from the machine's size. A unit test checks them at the reference's.
    let kernel = |name| {
        fs::read_to_string(format!("/proc/sys/kernel/{name}"))
            .unwrap()
            .trim()
            .parse::<i64>()
            .unwrap()
    };
    let sized = json!({"/kubepods": {
        "cpu.shares": (capacity(&rig, "cpu").milli_value() - 300) * 1024 / 1000,
        "memory.limit_in_bytes": capacity(&rig, "memory").value() - (768 << 20),
        "pids.max": kernel("pid_max").min(kernel("threads-max")) - 1000,
    }});
    let pods: Vec<Value> = serde_json::from_value(reference["pods"].take()).unwrap();
    let assert_tiers = |moment: &str| {
        for (tier, values) in with(&reference[moment], sized.clone()).as_object().unwrap() {
            assert_values(tier, values);
        }
    };

    let _agent = rig.start_agent("refnode", &REFERENCE_FLAGS);
    eventually(true, || rig.member().get_global("v1/nodes", "refnode").is_object());
    assert_tiers("tiersWithNoPods");
    for recorded in &pods {
        rig.create(&recorded["manifest"]);
    }
    for recorded in &pods {
        let name = text(&recorded["manifest"]["metadata"]["name"]);
        rig.expect_ready(&name, "True");
        let cgroup = text(&recorded["cgroup"])
            .replace(&text(&recorded["uid"]), &text(&rig.field(&name, "/metadata/uid")));
        assert_values(&cgroup, &recorded["values"]);

        let children =
            fs::read_dir(rig.cgroup("cpu", "refnode", &cgroup)).unwrap().map(Result::unwrap);
        let mut others: Vec<_> = children
            .filter(|entry| entry.path().is_dir())
            .map(|entry| entry.file_name().into_string().unwrap())
            .collect();
        let status = rig.field(&name, "/status");
        let statuses = ["initContainerStatuses", "containerStatuses"]
            .map(|list| status[list].as_array().cloned().unwrap_or_default())
            .concat();
        for (status, theirs) in statuses.iter().filter_map(|status| {
            let mut all = recorded["containers"].as_array().unwrap().iter();
            Some((status, all.find(|one| one["name"] == status["name"] && one["running"] == true)?))
        }) {
            let id = text(&status["containerID"]).replace("containerd://", "");
            assert_values(&format!("{cgroup}/{id}"), &theirs["values"]);
            let members = fs::read_to_string(rig.cgroup(
                "cpu",
                "refnode",
                &format!("{cgroup}/{id}/cgroup.procs"),
            ))
            .unwrap();
            let score = fs::read_to_string(format!(
                "/proc/{}/oom_score_adj",
                members.lines().next().unwrap()
            ))
            .unwrap();
            let score: i64 = score.trim().parse().unwrap();
            match recorded["qosClass"].as_str().unwrap() {
                "Burstable" => assert!((3..1000).contains(&score), "{score}"),
                "BestEffort" => assert_eq!(score, 1000),
                // containerd raises it to its own.
                _ => assert!(score <= 0, "{score}"),
            }
            others.retain(|other| *other != id);
        }
        let [sandbox] = &others[..] else { panic!("{name} has the other cgroups {others:?}") };
        assert_values(&format!("{cgroup}/{sandbox}"), &recorded["sandbox"]["values"]);
    }
    assert_tiers("tiersWithAllPods");
}

#[test]
#[ignore = "needs root and containerd"]
fn a_pod_over_its_memory_limit_ends_oom_killed() {
    let rig = Rig::share();
    let app = container("app", GREEDY, json!({"resources": {"limits": {"memory": "32Mi"}}}));
    rig.create(&pod("greedy", &app, json!({"restartPolicy": "Never"})));
    rig.expect_failure("greedy");
    let end = rig.container("greedy", "/state/terminated");
    assert_eq!([&end["reason"], &end["exitCode"]], [&json!("OOMKilled"), &json!(137)]);
}

#[test]
#[ignore = "needs root and containerd"]
fn a_killed_agent_s_successor_adopts_its_containers_and_removes_orphans() {
    let rig = Rig::share();
    let agent = rig.start_agent("phoenix", &[]);
    let on_phoenix =
        |name, patch| pod(name, &container("app", IDLE, patch), json!({"nodeName": "phoenix"}));
    let once = json!({"exec": {"command": ["sh", "-c", "echo ran >> /tmp/hooks"]}});
    let ready = json!({"exec": {"command": ["true"]}, "timeoutSeconds": 60});
    rig.create(&on_phoenix("orphan", json!({})));
    rig.run(&on_phoenix(
        "survivor",
        json!({"lifecycle": {"postStart": once}, "readinessProbe": ready}),
    ));
    rig.expect_ready("orphan", "True");
    let before = rig.member().get("v1/pods", "survivor");
    let orphan = rig.cgroup(
        "memory",
        "phoenix",
        &format!("/kubepods/besteffort/pod{}", text(&rig.field("orphan", "/metadata/uid"))),
    );

    drop(agent);
    rig.member().kubectl("delete pod orphan --force");
    assert!(orphan.exists());
    let _agent = rig.start_agent("phoenix", &[]);
    eventually(false, || orphan.exists());
    rig.run(&on_phoenix("newcomer", json!({})));
    assert_eq!(rig.shell("survivor", "cat /tmp/hooks"), "ran\n");
    // Not so much as a write.
    assert_eq!(json_patch::diff(&before, &rig.member().get("v1/pods", "survivor")).0, []);
}

#[test]
#[ignore = "needs root and containerd"]
fn memory_pressure_evicts_the_pod_that_is_over_its_request() {
    let rig = Rig::share();
    // Pods have 300 MiB, of which 200 must stay free.
    let reserved =
        format!("--kube-reserved=memory={}", capacity(&rig, "memory").value() - (300 << 20));
    let flags = [
        &reserved,
        "--eviction-hard=memory.available<200Mi",
        "--eviction-pressure-transition-period=10s",
    ];
    let _agent = rig.start_agent("cramped", &flags);
    let holder = |name, request: &str, mib: u32| {
        let script = format!(
            "until [ -e /tmp/go ]; do sleep 0.2; done; dd if=/dev/zero of=/ram/a bs=1M count={mib}; {IDLE}"
        );
        let app = container(
            "app",
            &script,
            json!({"resources": {"requests": {"memory": request}}, "volumeMounts": [{"name": "ram", "mountPath": "/ram"}]}),
        );
        pod(
            name,
            &app,
            json!({"nodeName": "cramped", "volumes": [{"name": "ram", "emptyDir": {"medium": "Memory"}}]}),
        )
    };
    rig.create(&holder("honest", "90Mi", 70));
    rig.run(&holder("hog", "1Mi", 50));
    rig.expect_ready("honest", "True");
    rig.shell(
        "hog",
        "touch /tmp/go; until [ $(stat -c %s /ram/a) = 52428800 ]; do sleep 0.1; done",
    );
    rig.shell("honest", "touch /tmp/go");

    let pressure = || {
        condition(&rig.member().get_global("v1/nodes", "cramped"), "MemoryPressure")["status"]
            .take()
    };
    eventually("True", pressure);
    rig.create(&pod(
        "latecomer",
        &container("app", IDLE, json!({})),
        json!({"nodeName": "cramped"}),
    ));
    assert_eq!(rig.expect_failure("latecomer")[0], "Evicted");
    let [reason, message] = rig.expect_failure("hog");
    assert_eq!(reason, "Evicted");
    assert_contains(&text(&message), "requested 1Mi");
    eventually("False", pressure);
    assert_eq!(rig.field("honest", "/status/phase"), "Running");
}

#[test]
#[ignore = "needs root and containerd"]
fn the_runtime_is_moved_into_its_cgroup_and_limited() {
    let rig = Rig::share();
    let _agent =
        rig.start_agent("keeper", &[&format!("--runtime-cgroup=/{}/keeper/runtime", rig.cgroup)]);
    eventually(true, || rig.member().get_global("v1/nodes", "keeper").is_object());
    let read =
        |file| fs::read_to_string(rig.cgroup("memory", "keeper", "/runtime").join(file)).unwrap();
    assert!(read("cgroup.procs").lines().any(|pid| pid == rig.containerd));
    let limit: i64 = read(if is_cgroup_v2() { "memory.max" } else { "memory.limit_in_bytes" })
        .trim()
        .parse()
        .unwrap();
    // The kernel rounds it down to whole pages.
    assert!((0..1 << 17).contains(&(capacity(&rig, "memory").value() * 7 / 10 - limit)), "{limit}");
}

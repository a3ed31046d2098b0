//! Under fake roots. The end-to-end tests use the machine's own cgroups.

use tempfile::{TempDir, tempdir};

use super::*;

pub(crate) fn fake_v1() -> (TempDir, Cgroups) {
    let root = tempdir().unwrap();
    for name in ["cpu,cpuacct", "cpuset", "memory", "pids"] {
        fs::create_dir(root.path().join(name)).unwrap();
        fs::write(root.path().join(name).join("cgroup.procs"), "").unwrap();
    }
    for name in ["cpu", "cpuacct"] {
        std::os::unix::fs::symlink("cpu,cpuacct", root.path().join(name)).unwrap();
    }
    let cgroups = Cgroups::at(root.path()).unwrap();
    (root, cgroups)
}

pub(crate) fn fake_v2() -> (TempDir, Cgroups) {
    let root = tempdir().unwrap();
    fs::write(root.path().join("cgroup.controllers"), "cpuset cpu io memory pids\n").unwrap();
    let cgroups = Cgroups::at(root.path()).unwrap();
    (root, cgroups)
}

fn pod() -> Cgroup {
    "/kubepods/pod1".parse().unwrap()
}

#[test]
fn missing_subsystems_are_named() {
    let complaint = |root: &TempDir| Cgroups::at(root.path()).unwrap_err().to_string();
    let (v1, _) = fake_v1();
    fs::remove_dir_all(v1.path().join("memory")).unwrap();
    fs::remove_file(v1.path().join("cpuacct")).unwrap();
    assert!(complaint(&v1).ends_with("lacks the cgroup subsystems cpuacct, memory"));

    let (v2, _) = fake_v2();
    fs::write(v2.path().join("cgroup.controllers"), "cpuset hugetlb pids\n").unwrap();
    assert!(complaint(&v2).ends_with("lacks the cgroup subsystems cpu, memory"));
}

#[test]
fn v2_hands_controllers_down_and_spells_limits_its_own_way() {
    let (root, cgroups) = fake_v2();
    let file = |path: &str| fs::read_to_string(root.path().join(path)).unwrap();
    let files = || {
        ["cpu.weight", "cpu.max", "memory.max", "pids.max"]
            .map(|name| file(&format!("kubepods/pod1/{name}")))
    };
    cgroups.create(&pod()).unwrap();
    assert_eq!(file("cgroup.subtree_control"), "+cpu +cpuset +memory +pids");
    assert_eq!(file("kubepods/cgroup.subtree_control"), "+cpu +cpuset +memory +pids");
    assert!(!root.path().join("kubepods/pod1/cgroup.subtree_control").exists());

    let limits =
        Limits { cpu_shares: 1024, cpu_quota: Some(25_000), memory: Some(4096), pids: Some(9) };
    cgroups.set_limits(&pod(), &limits).unwrap();
    assert_eq!(files(), ["39", "25000 100000", "4096", "9"]);
    cgroups.set_limits(&pod(), &cgroups.limits(&pod()).unwrap()).unwrap();
    assert_eq!(files(), ["39", "25000 100000", "4096", "9"]);
    cgroups.set_limits(&pod(), &Limits::requesting(0)).unwrap();
    assert_eq!(files(), ["1", "max 100000", "max", "max"]);
}

#[test]
fn huge_pages_are_limited_where_the_kernel_can() {
    let (v2, cgroups) = fake_v2();
    fs::write(v2.path().join("cgroup.controllers"), "cpuset cpu hugetlb memory pids").unwrap();
    cgroups.create(&pod()).unwrap();
    assert!(files::read(&v2.path().join("cgroup.subtree_control")).unwrap().ends_with(" +hugetlb"));

    for ((root, cgroups), file) in [
        (fake_v1(), "hugetlb/kubepods/pod1/hugetlb.2MB.limit_in_bytes"),
        (fake_v2(), "kubepods/pod1/hugetlb.2MB.max"),
    ] {
        let file = root.path().join(file);
        cgroups.limit_huge_pages(&pod(), "2MB", 1).unwrap();
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "max").unwrap();
        cgroups.limit_huge_pages(&pod(), "2MB", 4 << 20).unwrap();
        assert_eq!(files::read_number(&file).unwrap(), 4 << 20);
    }
}

#[test]
fn limits_can_be_read_changed_and_lifted() {
    for (_root, cgroups) in [fake_v1(), fake_v2()] {
        cgroups.create(&pod()).unwrap();
        let tight = Limits {
            cpu_quota: Some(1000),
            memory: Some(1 << 20),
            pids: Some(5),
            ..Limits::requesting(0)
        };
        for limits in [tight, Limits::requesting(i64::MAX)] {
            cgroups.set_limits(&pod(), &limits).unwrap();
            assert_eq!(cgroups.limits(&pod()).unwrap(), limits);
        }
    }
}

#[test]
fn v2_usage_leaves_out_idle_file_cache() {
    let (root, cgroups) = fake_v2();
    cgroups.create(&pod()).unwrap();
    for (name, content) in [
        ("cpu.stat", "usage_usec 1500000\nuser_usec 1\n"),
        ("memory.current", "9000\n"),
        ("memory.stat", "active_file 7\ninactive_file 2000\n"),
    ] {
        fs::write(root.path().join("kubepods/pod1").join(name), content).unwrap();
    }
    let expected = Usage { cpu: Duration::from_millis(1500), working_set: 7000 };
    assert_eq!(cgroups.usage(&pod()).unwrap(), expected);
}

#[test]
fn no_name_leads_out_of_its_parent_and_the_root_is_never_destroyed() {
    assert!("/a/../b".parse::<Cgroup>().is_err() && "a".parse::<Cgroup>().is_err());
    assert_eq!(
        "//a/b/".parse::<Cgroup>().unwrap().child("..").child("x/y").to_string(),
        "/a/b/_../_x_y"
    );
    assert!(fake_v2().1.destroy(&Cgroup::default()).is_err());
}

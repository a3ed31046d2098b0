use super::*;
use crate::hardware::pool::PolicyError;

#[tokio::test]
async fn cpus_come_as_whole_cores_and_a_broken_core_is_used_up_first() {
    let mut machine = Machine::new(Alignment::None);
    assert_eq!(machine.run(json!({"cpu": "3"})).await, "1-2,9//");
    assert_eq!(machine.run(json!({"cpu": "1"})).await, "10//");
    // The first socket has two left.
    assert_eq!(machine.run(json!({"cpu": "4"})).await, "4-5,12-13//");
    assert_eq!(machine.run(json!({"cpu": "1500m"})).await, "");
    assert_eq!(machine.hardware.shared_cpus().unwrap().to_string(), "0,3,6-8,11,14-15");

    assert_eq!(
        machine.run(json!({"cpu": "7"})).await,
        "UnexpectedAdmissionError: The node is short of exclusive CPUs for the container app0"
    );
    assert_eq!(machine.run(json!({"cpu": "6"})).await, "3,6-7,11,14-15//");
    machine.hardware.release("p0").unwrap();
    assert_eq!(machine.hardware.shared_cpus().unwrap().to_string(), "0-2,8-9");
}

#[tokio::test]
async fn a_container_larger_than_a_numa_node_stays_on_one_socket() {
    let mut machine = Machine::new(Alignment::None);
    let pool = Pool::new(topology(2, 4), &pinning(Alignment::None), 1000, 0).unwrap();
    machine.hardware = Arc::new(Hardware::open(machine.dir.path(), pool).unwrap());
    assert_eq!(machine.run(json!({"cpu": "16"})).await, "8-15,24-31//");
    assert_eq!(machine.run(json!({"cpu": "10"})).await, "1,4-7,17,20-23//");
}

#[tokio::test]
async fn only_guaranteed_pods_are_pinned() {
    let machine = Machine::new(Alignment::SingleNode);
    let mut burstable = pod("b", &[], &[json!({"cpu": "2", "memory": "1Gi"})]);
    burstable.status = None;
    machine.hardware.assign(&burstable, &[]).await.unwrap();
    assert_eq!(machine.hardware.pins("b", "app0"), Pins::default());
}

#[tokio::test]
async fn cpus_and_memory_follow_the_device_or_the_pod_is_refused() {
    let wish = |cpu: &str, gpus: &str| json!({"cpu": cpu, "memory": "1Gi", GPU: gpus});
    let mut strict = Machine::new(Alignment::SingleNode);
    strict.plug_in(&[1, 1, 0]).await;
    assert_eq!(strict.run(wish("2", "2")).await, "4,12/1/g0g1");
    assert!(
        strict.run(wish("7", "1")).await.starts_with("TopologyAffinityError: No one NUMA node")
    );
    assert_eq!(strict.run(wish("2", "1")).await, "1,9/0/g2");
    assert!(strict.run(wish("1", "1")).await.contains("short of example.com/gpu"));

    let mut lenient = Machine::new(Alignment::BestEffort);
    lenient.plug_in(&[1, 1, 0]).await;
    assert_eq!(lenient.run(json!({"cpu": "2", GPU: "2"})).await, "4,12//g0g1");
    assert_eq!(lenient.run(wish("7", "1")).await, "1-3,5,9-11/0-1/g2");
}

#[tokio::test]
async fn a_device_on_no_numa_node_is_near_to_all() {
    let mut machine = Machine::new(Alignment::SingleNode);
    machine.plug_in(&[-1, 7]).await;
    assert_eq!(machine.run(json!({"cpu": "8", GPU: "2"})).await, "4-7,12-15//g0g1");
}

#[tokio::test]
async fn memory_and_huge_pages_are_counted_for_each_group_of_nodes() {
    let wish = |memory: &str, huge: &str| json!({"memory": memory, "hugepages-2Mi": huge});
    let mut machine = Machine::new(Alignment::None);
    assert_eq!(machine.run(wish("12Gi", "1Gi")).await, "/0/");
    assert_eq!(machine.run(wish("1Gi", "2Gi")).await, "/1/");
    assert_eq!(machine.run(wish("1Gi", "1Gi")).await, "/0/");
    assert!(machine.run(wish("1Gi", "2Mi")).await.contains("short of memory with hugepages-2Mi"));

    // A container on both nodes could fill either, so none is promised one of them.
    let mut machine = Machine::new(Alignment::None);
    assert_eq!(machine.run(wish("14Gi", "0")).await, "/0-1/");
    assert_eq!(machine.run(wish("12Gi", "0")).await, "/0-1/");
    assert!(machine.run(wish("1Mi", "0")).await.contains("short of memory for"));
}

#[tokio::test]
async fn init_containers_use_what_later_ones_hold_but_not_a_sidecar_s() {
    let wish = |count: &str| json!({"cpu": count, "memory": format!("{count}Gi"), GPU: count});
    let mut machine = Machine::new(Alignment::SingleNode);
    machine.plug_in(&[0, 0, 0, 0]).await;
    let sidecar = json!({"cpu": "1", "memory": "1Gi", GPU: "1", "sidecar": true});
    assert_eq!(
        machine.admit(&[wish("2"), sidecar, wish("2")], &[wish("1")]).await,
        "1,9/0/g0g1 1/0/g0 2,9/0/g1g2 9/0/g1"
    );
    // At most 3Gi of its 6Gi is in use at once.
    assert_eq!(machine.run(json!({"memory": "10Gi", GPU: "1"})).await, "/0/g3");
}

#[test]
fn a_plugin_s_preference_counts_only_within_the_offer() {
    let ids = |text: &str| text.chars().map(String::from).collect::<Vec<_>>();
    let offer =
        crate::hardware::placement::Offer { count: 3, available: ids("abcde"), required: ids("c") };
    let choice = |preferred| offer.choose(&ids(preferred)).cloned().collect::<String>();
    assert_eq!([choice("edba"), choice("zeec"), choice("")], ["ced", "cea", "cab"]);
}

#[test]
fn settings_that_the_machine_cannot_follow_are_refused() {
    let cpus = |nodes, reserved: &str, millicores| {
        let settings = HardwareSettings {
            reserved_cpus: reserved.parse().unwrap(),
            ..pinning(Alignment::None)
        };
        Pool::new(topology(1, nodes), &settings, millicores, 0)
            .map(|it| it.cpus.unwrap().to_string())
    };
    assert_eq!(cpus(1, "", 2100).unwrap(), "2-3,5-7");
    assert_eq!(cpus(1, "7", 2100).unwrap(), "0-6");
    assert_eq!(cpus(1, "", 0), Err(PolicyError::NothingReserved));
    assert_eq!(cpus(1, "7-9", 0), Err(PolicyError::Offline("8-9".parse().unwrap())));
    assert_eq!(cpus(9, "0", 0), Err(PolicyError::TooManyNodes(9)));
}

#[test]
fn a_kernel_without_numa_or_topology_has_one_node_of_plain_cpus() {
    let sys = tempfile::tempdir().unwrap();
    fs::create_dir_all(sys.path().join("devices/system/cpu")).unwrap();
    fs::write(sys.path().join("devices/system/cpu/online"), "0,2\n").unwrap();
    let topology = Topology::read(sys.path(), 5).unwrap();
    assert_eq!((topology.cores.len(), topology.memory[&0]["memory"]), (2, 5));
    assert_eq!(topology.cpus_on(&topology.nodes()).to_string(), "0,2");
}

#[tokio::test]
async fn monitors_are_told_what_is_held_and_what_could_be() {
    let mut machine = Machine::new(Alignment::SingleNode);
    machine.plug_in(&[1]).await;
    machine.admit(&[json!({"cpu": "1"})], &[json!({"cpu": "2", "memory": "1Ki", GPU: "1"})]).await;
    let held = pod_resources::of_pod(&machine.hardware.checkpoint.records(), &machine.pods[0]);
    let [app] = held.containers.as_slice() else { panic!("{held:?}") };
    let second = Some(TopologyInfo { nodes: vec![NumaNode { id: 1 }] });
    assert_eq!((app.cpu_ids.as_slice(), &app.devices[0].topology), ([4, 12].as_slice(), &second));
    assert_eq!((app.memory[0].size, &app.memory[0].topology), (1024, &second));

    let all = pod_resources::allocatable(&machine.hardware);
    assert_eq!((all.cpu_ids.len(), &all.devices), (14, &app.devices));
    let blocks: Vec<_> =
        all.memory.iter().map(|it| (it.memory_type.as_str(), it.size >> 30)).collect();
    assert_eq!(blocks, [("hugepages-2Mi", 2), ("memory", 13)].repeat(2));
}

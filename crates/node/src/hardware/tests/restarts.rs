use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

impl Machine {
    fn restart(&mut self) {
        self.hardware = Arc::new(open(self.dir.path(), Alignment::None));
    }

    fn checkpoint(&self) -> std::path::PathBuf {
        self.dir.path().join("hardware.json")
    }

    fn status(&mut self, index: usize) -> &mut k8s_openapi::api::core::v1::PodStatus {
        Arc::make_mut(&mut self.pods[index]).status.as_mut().unwrap()
    }
}

fn one_of_each() -> Value {
    json!({"cpu": "1", GPU: "1"})
}

#[tokio::test]
async fn a_new_agent_keeps_what_was_given_and_waits_for_the_plugin() {
    let mut machine = Machine::new(Alignment::None);
    machine.plug_in(&[0, 0]).await;
    assert_eq!(machine.run(one_of_each()).await, "1//g0");
    machine.restart();
    assert_eq!(machine.hardware.healthy_devices()[GPU].value(), 2);
    assert_eq!(
        machine.run(one_of_each()).await,
        "The plugin of example.com/gpu has yet to register"
    );
    machine.plug_in(&[0, 0]).await;
    assert_eq!(machine.run(one_of_each()).await, "9//g1");

    machine.restart();
    machine.hardware.restock(Stock::stop_waiting);
    assert_eq!(machine.hardware.all_devices()[GPU].value(), 0);
    assert!(machine.run(one_of_each()).await.contains("short of example.com/gpu"));
}

#[tokio::test]
async fn a_container_starts_only_on_devices_that_a_plugin_still_lists() {
    let mut machine = Machine::new(Alignment::None);
    machine.plug_in(&[0, 0]).await;
    assert_eq!(machine.run(json!({GPU: "2"})).await, "//g0g1");
    let pod = machine.pods[0].clone();
    for (listed, starts) in [(&[][..], false), (&[0], false), (&[0, 0], true)] {
        machine.restart();
        if !listed.is_empty() {
            machine.plug_in(listed).await;
        }
        let container = &pod.spec.as_ref().unwrap().containers[0];
        assert_eq!(machine.hardware.equip(&pod, container).await.is_ok(), starts);
    }
}

#[tokio::test]
async fn a_pod_waits_for_what_an_ended_one_has_yet_to_give_back() {
    let mut machine = Machine::new(Alignment::None);
    machine.plug_in(&[0]).await;
    machine.run(one_of_each()).await;
    machine.status(0).phase = Some("Succeeded".into());
    assert_eq!(machine.run(one_of_each()).await, "A pod that has ended still holds hardware");
    machine.hardware.release("p0").unwrap();
    assert_eq!(machine.run(one_of_each()).await, "1//g0");
}

#[tokio::test]
async fn without_the_checkpoint_no_device_is_given_while_an_earlier_user_runs() {
    let mut machine = Machine::new(Alignment::None);
    machine.plug_in(&[0, 0]).await;
    machine.run(one_of_each()).await;
    machine.status(0).start_time = Some(Time(jiff::Timestamp::UNIX_EPOCH));
    fs::remove_file(machine.checkpoint()).unwrap();
    machine.restart();
    machine.plug_in(&[0, 0]).await;
    assert!(machine.run(one_of_each()).await.ends_with("the pod ns/p0 uses; delete that pod"));
    let container = &machine.pods[0].spec.as_ref().unwrap().containers[0];
    assert!(machine.hardware.equip(&machine.pods[0], container).await.is_err());
}

#[tokio::test]
async fn nothing_is_given_that_cannot_be_recorded() {
    let mut machine = Machine::new(Alignment::None);
    let draft = machine.checkpoint().with_extension("new");
    fs::create_dir(&draft).unwrap();
    assert!(machine.run(json!({"cpu": "1"})).await.starts_with("The node cannot write"));
    assert!(machine.hardware.holders().is_empty());
    fs::remove_dir(&draft).unwrap();
    assert_eq!(machine.run(json!({"cpu": "1"})).await, "1//");
}

#[test]
fn the_first_format_opens_whole_and_a_damaged_one_is_named_and_kept() {
    let saved = include_str!("checkpoint-v1.json");
    let dir = tempfile::tempdir().unwrap();
    let reopen = |content: &str, settings: &HardwareSettings| {
        let path = dir.path().join("hardware.json");
        fs::write(&path, content).unwrap();
        let opened =
            Hardware::open(dir.path(), Pool::new(topology(2, 2), settings, 1000, 0).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
        opened.map(|it| it.checkpoint.records()).map_err(|error| error.to_string())
    };
    let settings = pinning(Alignment::None);
    for content in [saved.to_owned(), format!("\u{feff}{}", saved.replace('\n', "\r\n"))] {
        let records = serde_json::to_value(&*reopen(&content, &settings).unwrap()).unwrap();
        assert_eq!(records, saved.parse::<Value>().unwrap()["records"]);
    }
    for damaged in ["", "[]", &saved[..200], &saved.replace("g0", "g1")] {
        assert!(reopen(damaged, &settings).unwrap_err().contains("hardware.json is damaged: "));
    }
    let newer = saved.replace("\"version\": 1", "\"version\": 2");
    assert!(reopen(&newer, &settings).unwrap_err().ends_with("needs a later release"));
    let unpinned = reopen(saved, &HardwareSettings::default()).unwrap_err();
    assert!(unpinned.starts_with("the pod ns/trainer holds the CPUs 4,12, which"), "{unpinned}");
}

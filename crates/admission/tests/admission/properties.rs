//! Properties that hold for any input.

use std::sync::LazyLock;

use flotilla_vectors::Case;
use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};

use crate::{Outcome, clusters::cluster, create, interpreters::scripted, mutation, object, update};

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| flotilla_vectors::load("admission.jsonl"));

/// A recorded object with one value, at any depth, swapped for an odd one.
fn damaged_object() -> impl Strategy<Value = Value> {
    let odd =
        json!([null, true, -1, 0, 0.5, i32::MAX, u64::MAX, "", "é/\n", "1e999", [], [null], {}]);
    let odd = prop::sample::select(odd.as_array().unwrap().clone());
    let steps = prop::collection::vec(any::<Index>(), 1..8);
    (any::<Index>(), steps, odd).prop_map(|(case, steps, odd)| {
        let mut object = case.get(&CASES).input["object"].clone();
        *descend(&mut object["spec"], &steps[1..]) = odd;
        object
    })
}

fn descend<'a>(value: &'a mut Value, steps: &[Index]) -> &'a mut Value {
    let children = (value.as_array().map(Vec::len)).or(value.as_object().map(serde_json::Map::len));
    let (Some(count @ 1..), [step, rest @ ..]) = (children, steps) else {
        return value;
    };
    let child = match value {
        Value::Object(fields) => fields.values_mut().nth(step.index(count)).unwrap(),
        items => &mut items[step.index(count)],
    };
    descend(child, rest)
}

fn scheduled(schedule: &str, zone: &str) -> Outcome {
    let rule = json!({"name": "a", "schedule": schedule, "timeZone": zone, "targetReplicas": 1});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    create(&object("CronFederatedHPA", json!({"scaleTargetRef": target, "rules": [rule]})))
}

#[test]
fn a_schedule_past_the_limit_is_not_parsed() {
    let listing = |minutes| scheduled(&format!("{}1 * * * *", "1,".repeat(minutes)), "UTC");
    listing(500).accepted();
    assert_eq!(listing(600).faults(), ["spec.rules[0].schedule"]);
}

proptest! {
    #![proptest_config(flotilla_vectors::seeded(512))]

    #[test]
    fn any_stored_object_can_be_written_back(stored in damaged_object()) {
        let written = update(&stored, &stored).accepted();
        prop_assert!(mutation(&written, &written).is_empty());
    }

    #[test]
    fn what_the_offline_check_accepts_decodes_and_passes_the_webhooks(object in damaged_object()) {
        let verdict = flotilla_admission::check(&object).unwrap();
        // The API server drops nulls before it calls a webhook.
        if verdict.faults.is_empty() && !object.to_string().contains(":null") {
            create(&object).accepted();
        }
    }

    #[test]
    fn a_time_of_day_is_a_schedule_exactly_when_it_exists(minute in 0..90, hour in 0..36) {
        let outcome = scheduled(&format!("{minute} {hour} * * *"), "UTC");
        prop_assert_eq!(outcome.faults().is_empty(), minute < 60 && hour < 24);
    }

    #[test]
    fn odd_schedules_and_zones_fault_only_their_own_fields(
        schedule in "((\\*|[0-9]{1,6}|[-/,#?LWé+]|MON|@daily){1,4} ){4,7}",
        zone in "(Europe|Berlin|UTC|[./é\\x00]){0,5}",
    ) {
        for field in scheduled(&schedule, &zone).faults() {
            prop_assert!(matches!(field, "spec.rules[0].schedule" | "spec.rules[0].timeZone"));
        }
    }

    #[test]
    fn an_accepted_endpoint_has_a_host_and_no_password(
        url in "(https://|https:|http://)(a|b\\.c|1|\\[::1\\]|:80|[:/@?#% \\\\é]){0,5}"
    ) {
        if create(&cluster(json!({"apiEndpoint": url}))).faults().is_empty() {
            let parsed = url::Url::parse(&url).unwrap();
            prop_assert!(url.contains("://") && parsed.has_host() && parsed.password().is_none());
        }
    }

    #[test]
    fn a_script_compiles_exactly_when_its_blocks_close(opened in 0..20_usize, closed in 0..20_usize) {
        let outcome = scripted(&format!("{}{}", "do ".repeat(opened), "end ".repeat(closed)));
        prop_assert_eq!(outcome.faults().is_empty(), opened == closed);
    }

    #[test]
    fn a_scripts_fault_is_one_short_line(script in "(x|=|\"|\\[\\[|\n|\\x00|é{300}| )*") {
        let response = scripted(&script).response;
        let message = response["status"]["message"].as_str().unwrap_or_default();
        prop_assert!(message.len() < 1000 && !message.contains(char::is_control));
    }
}

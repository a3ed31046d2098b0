//! A plan equals what the hub then does, for random edits. `FLOTILLA_PLAN_SEEDS=A..B` tries others.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{IMAGE, Snapshot, plan, setting};
use crate::harness::{MEMBERS, Scenario, eventually, objects::*};

const EDITS: usize = 12;
const NAMES: [&str; 3] = ["one", "two", "three"];

/// Each copy's manifest, by cluster, kind and name.
type Copies = BTreeMap<String, Value>;

#[test]
fn the_hub_does_what_was_planned() {
    let seeds = std::env::var("FLOTILLA_PLAN_SEEDS").unwrap_or("1..2".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let s = Scenario::new(format!("agreeing-{seed}-x").leak());
        let mut rng = Rng::with_seed(seed);
        let mut expected = Copies::new();
        let mut opening = vec![config_map("one", "0"), config_map("two", "0")];
        // Three divide evenly. An odd replica would go by a UID that does not exist yet.
        opening.extend(NAMES.map(|name| {
            with(&random_deployment(&mut rng, name), json!({"spec": {"replicas": 3}}))
        }));
        opening.insert(
            0,
            with(
                &policy("base", &[&opening[2]], evenly_on(&[])),
                json!({"spec": {"propagateDeps": true}}),
            ),
        );
        try_edit(&s, &mut expected, &opening.iter().collect::<Vec<_>>(), false);
        let mut effective = 0;
        for step in 0..EDITS {
            let (edit, before) = (random_edit(&mut rng), expected.clone());
            eprintln!("seed {seed}, edit {step}: {edit}");
            try_edit(&s, &mut expected, &[&edit], step % 4 == 3);
            effective += usize::from(before != expected);
        }
        assert!(effective >= EDITS / 4, "only {effective} edits had an effect");
        s.hub.kubectl("delete deployments --all");
    }
}

/// Plans, applies, and compares. `expected` is made of nothing but plans.
fn try_edit(s: &Scenario, expected: &mut Copies, objects: &[&Value], is_also_offline: bool) {
    let parse = |(status, text): (i32, String)| {
        let plan: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}"));
        assert_eq!(plan["hasChanges"], status == 1);
        plan
    };
    let planned = parse(plan(s, objects, &["-ojson"]));
    if is_also_offline {
        let offline = parse(Snapshot::take(s).plan(s, objects, &["-ojson"]));
        assert_eq!(outline(&offline), outline(&planned));
    }
    for (key, copy) in changes(&planned) {
        assert_eq!(expected.contains_key(&key), copy["action"] != "Create", "{key}");
        assert_eq!(
            expected.get(&key).unwrap_or(&Value::Null)["spec"]["replicas"],
            copy["replicas"]["before"]
        );
        match copy["action"].as_str().unwrap() {
            "Keep" => {}
            "Remove" => drop(expected.remove(&key)),
            _ => drop(expected.insert(key, copy["manifest"].clone())),
        }
    }
    s.hub.apply(objects);
    eventually(expected.clone(), || copies(s));
    s.settle();
    assert_eq!(copies(s), *expected);
    for workload in planned["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["object"]["kind"] == "Deployment")
    {
        let template = s.hub.get(DEPLOYMENTS, workload["object"]["name"].as_str().unwrap());
        assert_eq!(
            template["metadata"]["annotations"]["propagationpolicy.karmada.io/name"],
            workload["policy"]["after"]["name"]
        );
    }
}

fn changes(plan: &Value) -> impl Iterator<Item = (String, &Value)> {
    plan["workloads"].as_array().unwrap().iter().flat_map(|workload| {
        let (object, copies) = (&workload["object"], workload["clusters"].as_array().unwrap());
        copies
            .iter()
            .map(|copy| (format!("{} {} {}", copy["name"], object["kind"], object["name"]), copy))
    })
}

/// All but the manifests, whose new fields lack the server's defaults offline.
fn outline(plan: &Value) -> Value {
    let copies: Value =
        changes(plan).map(|(key, copy)| (key, json!([copy["action"], copy["replicas"]]))).collect();
    json!([plan["hasChanges"], plan["removals"], copies])
}

fn copies(s: &Scenario) -> Copies {
    let copy = |work: Value| {
        let mut manifest = work["spec"]["workload"]["manifests"][0].clone();
        let metadata = manifest["metadata"].as_object_mut().unwrap();
        for marks in metadata.values_mut().filter_map(Value::as_object_mut) {
            marks.retain(|key, _| !key.contains("karmada.io/") && !key.starts_with("kubectl."));
        }
        metadata.retain(|_, field| *field != json!({}));
        let cluster = work["metadata"]["namespace"].as_str().unwrap().replace("karmada-es-", "");
        (format!("{cluster:?} {} {}", manifest["kind"], manifest["metadata"]["name"]), manifest)
    };
    s.works().into_iter().map(copy).collect()
}

/// One object, since the hub may act between any two that kubectl applies.
fn random_edit(rng: &mut Rng) -> Value {
    let name = rng.choice(NAMES).unwrap();
    match rng.u8(..10) {
        0..3 => random_deployment(rng, name),
        3 => config_map(name, &rng.u8(..).to_string()),
        4 => setting(
            name,
            &deployment("", 0),
            rng.choice(MEMBERS).unwrap(),
            IMAGE,
            &format!("mirror:{}", rng.u8(..)),
        ),
        _ => random_policy(rng),
    }
}

fn random_deployment(rng: &mut Rng, name: &str) -> Value {
    let env: Vec<Value> = (0..3)
        .filter(|_| rng.bool())
        .map(|index| json!({"name": format!("V{index}"), "value": "x"}))
        .collect();
    let uses = rng
        .bool()
        .then(|| json!([{"configMapRef": {"name": rng.choice(NAMES), "optional": true}}]));
    let container = json!({"image": format!("app:{}", rng.u8(..3)), "env": env, "envFrom": uses});
    let fields = json!({
        "metadata": {"labels": {"tier": rng.choice(["front", "back"])}},
        "spec": {"replicas": rng.choice([None, Some(0), Some(2), Some(3), Some(5)]), "strategy": rng.bool().then(|| json!({"type": "Recreate"}))},
    });
    with(&with_container(&deployment(name, 0), container), fields)
}

/// None divides by free capacity, which the tests that share the fleet keep changing.
fn random_policy(rng: &mut Rng) -> Value {
    let count = rng.usize(1..=3);
    let clusters = rng.choose_multiple(MEMBERS, count);
    let weights: Vec<Value> = clusters
        .iter()
        .map(|name| json!({"targetCluster": {"clusterNames": [name]}, "weight": rng.u8(1..4)}))
        .collect();
    let placement = match rng.u8(..7) {
        0 => on(&["elsewhere"]),
        1 | 2 => on(&clusters),
        3 | 4 => evenly_on(&clusters),
        _ => with(
            &evenly_on(&clusters),
            json!({"replicaScheduling": {"weightPreference": {"staticWeightList": weights}}}),
        ),
    };
    let mut policy =
        policy(rng.choice(["base", "base", "rival"]).unwrap(), &[&deployment("", 0)], placement);
    if rng.u8(..3) == 0 {
        policy["spec"]["resourceSelectors"][0]["labelSelector"] =
            json!({"matchLabels": {"tier": rng.choice(["front", "back"])}});
    }
    let preempts = policy["metadata"]["name"] == "rival" && rng.bool();
    if preempts {
        policy["spec"]["resourceSelectors"][0]["name"] = json!(rng.choice(NAMES));
    }
    with(
        &policy,
        json!({"spec": {"propagateDeps": rng.bool(), "priority": rng.u8(..3), "preemption": preempts.then_some("Always")}}),
    )
}

//! Compares the generated CRDs with Karmada's.
//!
//! `facts/` records what Karmada 1.19's CRDs declare, one line for each field. When
//! `FLOTILLA_KARMADA_CRDS` names a folder of Karmada's CRD files, ours are compared with those too,
//! and the record of a new kind is written from them.

#![cfg(test)]

use std::{collections::BTreeSet, env, fs, path::Path};

use serde_json::{Value, json};

/// Karmada serves these kinds from aggregated servers, so it has no CRDs to compare with.
const CLUSTERS: &str = "clusters.cluster.karmada.io";
const REGISTRIES: &str = "resourceregistries.search.karmada.io";

fn has_original(name: &str) -> bool {
    ![CLUSTERS, REGISTRIES].contains(&name) && !name.ends_with(".flotilla.dev")
}

fn our_crds() -> Vec<(String, Value)> {
    flotilla_api::crds()
        .iter()
        .map(|crd| (crd.metadata.name.clone().unwrap(), json!(crd)))
        .collect()
}

fn storage_version(crd: &Value) -> &Value {
    let versions = crd["spec"]["versions"].as_array().unwrap();
    versions.iter().find(|v| v["storage"] == true).unwrap()
}

/// Everything that a CRD declares about its stored version, descriptions aside.
fn facts(crd: &Value) -> Vec<String> {
    let (spec, version) = (&crd["spec"], storage_version(crd));
    let mut names = spec["names"].clone();
    // The API server's default.
    names["listKind"] = names
        .get("listKind")
        .cloned()
        .unwrap_or_else(|| format!("{}List", names["kind"].as_str().unwrap()).into());
    let mut lines = vec![
        format!("version {} {} {}", spec["group"], version["name"], spec["scope"]),
        format!("names {names}"),
    ];
    for (name, value) in version["subresources"].as_object().into_iter().flatten() {
        lines.push(format!("subresource {name} {value}"));
    }
    let columns = version["additionalPrinterColumns"].as_array();
    for (index, column) in columns.into_iter().flatten().enumerate() {
        lines.push(format!("column {index}{}", keywords(column)));
    }
    field_facts("$", &version["schema"]["openAPIV3Schema"], false, &mut lines);
    lines
}

fn field_facts(path: &str, schema: &Value, required: bool, lines: &mut Vec<String>) {
    let required = if required { " required" } else { "" };
    lines.push(format!("{path}{required}{}", keywords(schema)));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required =
            schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        field_facts(&format!("{path}.{name}"), field, required, lines);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", "{}")] {
        if let Some(child) = schema.get(keyword) {
            field_facts(&format!("{path}{step}"), child, false, lines);
        }
    }
}

fn keywords(schema: &Value) -> String {
    const ELSEWHERE: [&str; 5] =
        ["description", "properties", "required", "items", "additionalProperties"];
    let keywords = schema.as_object().into_iter().flatten();
    keywords
        .filter(|(keyword, _)| !ELSEWHERE.contains(&keyword.as_str()))
        .flat_map(|(keyword, value)| {
            // As a float, so that a bound of `1.0` reads the same as one of `1`.
            let value = value.as_f64().map_or_else(|| value.to_string(), |n| n.to_string());
            [format!(" {keyword}="), value]
        })
        .collect()
}

fn assert_same(name: &str, ours: &[String], theirs: &[String]) {
    let [ours, theirs] = [ours, theirs].map(|lines| lines.iter().collect::<BTreeSet<_>>());
    assert!(
        ours == theirs,
        "{name}\nonly ours: {:#?}\nonly Karmada's: {:#?}",
        ours.difference(&theirs),
        theirs.difference(&ours)
    );
}

#[test]
fn crds_declare_what_karmadas_do() {
    let originals = env::var_os("FLOTILLA_KARMADA_CRDS");
    for (name, crd) in our_crds().iter().filter(|(name, _)| has_original(name)) {
        let ours = facts(crd);
        let record = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/facts/{name}.txt"));
        if let Some(folder) = &originals {
            let yaml = fs::read_to_string(Path::new(folder).join(format!("{name}.yaml"))).unwrap();
            let theirs = facts(&serde_saphyr::from_str(&yaml).unwrap());
            assert_same(name, &ours, &theirs);
            if !record.exists() {
                fs::write(&record, theirs.join("\n") + "\n").unwrap();
            }
        }
        let recorded = fs::read_to_string(&record)
            .unwrap_or_else(|error| panic!("{}: {error}", record.display()));
        assert_same(name, &ours, &recorded.lines().map(String::from).collect::<Vec<_>>());
    }
}

#[test]
fn a_cluster_has_a_short_name_a_sync_mode_and_default_grades() {
    let crds = our_crds();
    let (_, crd) = crds.iter().find(|(name, _)| name == CLUSTERS).unwrap();
    assert_eq!(crd["spec"]["scope"], "Cluster");
    let version = storage_version(crd);
    assert_eq!(version["subresources"], json!({"status": {}}));

    let fields = &version["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!(fields["metadata"]["properties"]["name"]["maxLength"], 48);
    assert_eq!(fields["spec"]["required"], json!(["syncMode"]));
    let spec = &fields["spec"]["properties"];
    assert_eq!(spec["syncMode"]["enum"], json!(["Push", "Pull"]));

    let grades = spec["resourceModels"]["default"].as_array().unwrap();
    assert_eq!(grades.len(), 9);
    assert_eq!(
        grades[1],
        json!({"grade": 1, "ranges": [
            {"name": "cpu", "min": "1", "max": "2"},
            {"name": "memory", "min": "4Gi", "max": "16Gi"},
        ]})
    );
    assert_eq!(grades[8]["ranges"][1]["max"], i64::MAX.to_string());
}

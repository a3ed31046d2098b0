use flotilla_api::{keys::CLUSTER_VALUES_ANNOTATION, policy::PlaceholderError};

use super::*;

fn opted_in(mut policy: OverridePolicy) -> OverridePolicy {
    policy.metadata.annotations = Some([(CLUSTER_VALUES_ANNOTATION.into(), "true".into())].into());
    policy
}

fn filled(text: &str) -> Result<Value, Problem> {
    outcome(&config_map(""), opted_in(add("/a", &json!([text])))).map(|mut it| it["a"][0].take())
}

#[test]
fn values_are_filled_in_only_on_request() {
    let text = "${cluster.name}.${cluster.region}/${cluster.labels.example.com/rack}${cluster.labels.empty}";
    assert_eq!(filled(text).unwrap(), "m1.eu/007");
    assert_eq!(outcome(&config_map(""), add("/a", &json!(text))).unwrap()["a"], text);
}

#[test]
fn the_escape_and_other_dollars_stay_text() {
    assert_eq!(filled("$${HOME} $(POD) $$ $ {é}").unwrap(), "${HOME} $(POD) $$ $ {é}");
    assert_eq!(filled("$${cluster.name}${cluster.name}").unwrap(), "${cluster.name}m1");
}

#[test]
fn a_value_that_the_cluster_lacks_is_an_error() {
    for name in ["cluster.provider", "cluster.labels.absent"] {
        assert_eq!(
            filled(&format!("${{{name}}}")),
            Err(PlaceholderError::Unset(name.into()).into())
        );
    }
    assert_eq!(filled("${cluster.zone}"), Err(PlaceholderError::Malformed.into()));
}

#[test]
fn a_clusters_text_is_never_structure_and_never_filled_in_again() {
    for region in ["007", "\", \"admin\": true", "x\nadmin: true", "${cluster.name}"] {
        let mut cluster = cluster();
        cluster.spec.region = Some(region.to_owned());
        let edit = opted_in(policy(&json!({"fieldOverrider": [yaml_edit("${cluster.region}")]})));
        let (copy, _) = run(&config_map("own: ${cluster.name}"), &[edit], &cluster).unwrap();
        assert_eq!(
            flotilla_manifests::embedded::parse(copy["data"]["file"].as_str().unwrap()).unwrap(),
            json!({"own": "${cluster.name}", "new": region})
        );
    }
}

#[test]
fn every_kind_of_overrider_takes_them() {
    let name = "${cluster.name}";
    let words = json!([{"containerName": "app", "operator": "add", "value": [name]}]);
    let marks = json!([{"operator": "add", "value": {"site": name}}]);
    let all = policy(&json!({
        "imageOverrider": [{"component": "Tag", "operator": "add", "value": name}],
        "commandOverrider": words, "argsOverrider": words,
        "labelsOverrider": marks, "annotationsOverrider": marks,
    }));
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "shop"},
        "spec": {"containers": [{"name": "app", "image": "app"}]}});
    pod = outcome(&pod, opted_in(all)).unwrap();
    assert_eq!(
        pod["spec"]["containers"][0],
        json!({"name": "app", "image": "app:m1", "command": ["m1"], "args": ["m1"]})
    );
    assert_eq!(
        [&pod["metadata"]["labels"]["site"], &pod["metadata"]["annotations"]["site"]],
        ["m1"; 2]
    );
}

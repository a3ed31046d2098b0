//! A container's environment.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVarSource, Service};
use kube::ResourceExt;

use super::downward::Downward;
use super::services;
use crate::cri::sources::{Contents, Reference};

pub(in crate::cri) type Variables = BTreeMap<String, String>;

/// References can double a value with each variable. The kernel takes none longer than this.
const LONGEST_VALUE: usize = 128 << 10;

/// The objects that [`variables`] needs.
pub(in crate::cri) fn references(container: &Container) -> Vec<Reference> {
    let whole = container.env_from.iter().flatten().filter_map(whole_object);
    let keys = container.env.iter().flatten().filter_map(|one| one_key(one.value_from.as_ref()?));
    whole.map(|(object, _)| object).chain(keys.map(|(object, ..)| object)).collect()
}

/// `env` overrides `envFrom`, which overrides Services. An error never quotes a value.
pub(in crate::cri) fn variables<'a>(
    container: &Container,
    downward: &Downward<'_>,
    contents: &Contents,
    services: impl Iterator<Item = &'a Service>,
) -> Result<Variables, String> {
    let namespace = downward.pod.namespace().unwrap_or_default();
    let mut variables = services::variables(services, downward.spec, &namespace);
    for source in container.env_from.iter().flatten() {
        let Some((object, optional)) = whole_object(source) else { continue };
        for (key, value) in contents.get(&object, optional)?.iter().flat_map(|all| &all.data) {
            let name = format!("{}{key}", source.prefix.as_deref().unwrap_or_default());
            set(&mut variables, &name, value.clone())?;
        }
    }
    for variable in container.env.iter().flatten() {
        let value = match &variable.value_from {
            Some(source) => look_up(source, container, downward, contents)?,
            None => Some(expand(variable.value.as_deref().unwrap_or_default(), &variables).into()),
        };
        if let Some(value) = value {
            set(&mut variables, &variable.name, value)?;
        }
    }
    Ok(variables)
}

/// Replaces each `$(NAME)` that is defined. `$$` is a `$` that begins no reference.
pub(in crate::cri) fn expand(text: &str, variables: &Variables) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    // Or each of many unclosed references would search the whole text.
    let after_last_close = text.rsplit(')').next().unwrap_or_default().len();
    // Past the limit the result is of no use, and only has to stay too long.
    while expanded.len() <= LONGEST_VALUE
        && let Some((before, after)) = rest.split_once('$')
    {
        expanded.push_str(before);
        let open = after.strip_prefix('(').filter(|open| open.len() > after_last_close);
        if let Some((name, tail)) = open.and_then(|open| open.split_once(')')) {
            match variables.get(name) {
                Some(value) => expanded.push_str(value),
                None => expanded.extend(["$(", name, ")"]),
            }
            rest = tail;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

fn set(variables: &mut Variables, name: &str, value: Vec<u8>) -> Result<(), String> {
    if value.len() > LONGEST_VALUE {
        return Err(format!("the variable {name} is longer than 128 KiB"));
    }
    let text = String::from_utf8(value).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| format!("the value of the variable {name} is not text"))?;
    variables.insert(name.to_owned(), text);
    Ok(())
}

/// Gives `None` for an optional value that is missing.
fn look_up(
    source: &EnvVarSource,
    container: &Container,
    downward: &Downward<'_>,
    contents: &Contents,
) -> Result<Option<Vec<u8>>, String> {
    if let Some(field) = &source.field_ref {
        return Ok(Some(downward.field(&field.field_path)?.into()));
    }
    if let Some(resource) = &source.resource_field_ref {
        return Ok(Some(downward.resource(resource, Some(container))?.into()));
    }
    let (object, key, optional) =
        one_key(source).ok_or("this node does not support a variable's valueFrom")?;
    match contents.get(&object, optional)?.and_then(|content| content.data.get(key)) {
        None if optional != Some(true) => Err(format!("{object} has no key {key}")),
        value => Ok(value.cloned()),
    }
}

fn whole_object(source: &EnvFromSource) -> Option<(Reference, Option<bool>)> {
    let map = source.config_map_ref.as_ref();
    let secret = source.secret_ref.as_ref();
    map.map(|map| (Reference::ConfigMap(map.name.clone()), map.optional))
        .or_else(|| secret.map(|secret| (Reference::Secret(secret.name.clone()), secret.optional)))
}

fn one_key(source: &EnvVarSource) -> Option<(Reference, &String, Option<bool>)> {
    let map = source.config_map_key_ref.as_ref();
    let secret = source.secret_key_ref.as_ref();
    map.map(|map| (Reference::ConfigMap(map.name.clone()), &map.key, map.optional))
        .or_else(|| secret.map(|one| (Reference::Secret(one.name.clone()), &one.key, one.optional)))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cri::sources::Content;

    fn environment(mut container: Value) -> Result<Variables, String> {
        container["resources"] = json!({"requests": {"cpu": "250m"}});
        let metadata = json!({"name": "web", "namespace": "shop", "labels": {"tier": "front"}});
        let pod: Pod =
            from_value(json!({"metadata": metadata, "spec": {"containers": [container]}})).unwrap();
        let spec = pod.spec.as_ref().unwrap();
        let allocatable = [("memory".to_owned(), "3Mi".parse().unwrap())].into();
        let downward = Downward {
            pod: &pod,
            spec,
            node_address: [127, 0, 0, 1].into(),
            pod_address: None,
            allocatable,
        };
        let secret = |key: &str, value: &[u8]| Content {
            data: [(key.to_owned(), value.to_vec())].into(),
            ..Content::default()
        };
        let contents = Contents(
            [
                (Reference::Secret("login".into()), secret("USER", b"ann")),
                (Reference::Secret("raw".into()), secret("KEY", b"hunter2\0")),
            ]
            .into(),
        );
        let services = [("default", "kubernetes"), ("shop", "my-db"), ("default", "other")].map(|(namespace, name)| {
            let spec = json!({"clusterIP": "10.96.0.1", "ports": [{"port": 443}, {"port": 80, "name": "plain"}]});
            from_value(json!({"metadata": {"name": name, "namespace": namespace}, "spec": spec})).unwrap()
        });
        variables(&spec.containers[0], &downward, &contents, services.iter())
    }

    #[test]
    fn later_sources_see_and_override_earlier_ones() {
        let all = environment(json!({
            "envFrom": [{"prefix": "DB_", "secretRef": {"name": "login"}}, {"configMapRef": {"name": "none", "optional": true}}],
            "env": [
                {"name": "DB_USER", "value": "$(DB_USER)@$(MY_DB_SERVICE_HOST)/$(TIER)"},
                {"name": "TIER", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['tier']"}}},
                {"name": "CORES", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}},
                {"name": "MIB", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
                {"name": "ABSENT", "valueFrom": {"secretKeyRef": {"name": "login", "key": "x", "optional": true}}},
            ],
        })).unwrap();
        assert_eq!(
            ["DB_USER", "TIER", "CORES", "MIB", "KUBERNETES_PORT", "MY_DB_SERVICE_PORT_PLAIN"]
                .map(|name| &all[name]),
            ["ann@10.96.0.1/$(TIER)", "front", "1", "3", "tcp://10.96.0.1:443", "80"]
        );
        assert!(!all.contains_key("ABSENT") && !all.contains_key("OTHER_PORT"));
    }

    #[test]
    fn a_fault_is_named_without_its_value() {
        let from = |name: &str| {
            environment(json!({"envFrom": [{"secretRef": {"name": name}}]})).unwrap_err()
        };
        assert_eq!(from("gone"), "the Secret gone does not exist");
        assert_eq!(from("raw"), "the value of the variable KEY is not text");
        let doubling = vec![json!({"name": "A", "value": "$(A)$(A)"}); 100];
        assert_eq!(
            environment(json!({"env": doubling})).unwrap_err(),
            "the variable A is longer than 128 KiB"
        );
    }

    #[test]
    fn only_whole_unescaped_references_are_expanded() {
        let variables = [("A".to_owned(), "$(A)é".to_owned())].into();
        assert_eq!(
            expand("$(A) $$(A) $$$(A) $A $(B) $(A $", &variables),
            "$(A)é $(A) $$(A)é $A $(B) $(A $"
        );
    }
}

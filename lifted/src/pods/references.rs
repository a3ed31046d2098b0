//! The Secrets and ConfigMaps that a pod names.

use std::ops::ControlFlow;

use k8s_openapi::api::core::v1::{
    EnvFromSource, EnvVarSource, LocalObjectReference, PodSpec, ProjectedVolumeSource, Volume,
};

use super::containers;

/// Visits the name of every Secret that the pod refers to, optional or not, once per reference:
/// image pull secrets, then each container's environment, then volumes.
///
/// Upstream: `pod.VisitPodSecretNames`. Differs: a break inside a container ends the whole visit,
/// where upstream goes on to the volumes.
pub fn visit_secret_names<'a, B>(
    pod: &'a PodSpec,
    visitor: impl FnMut(&'a str) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let for_images = (pod.image_pull_secrets.iter().flatten()).map(|secret| &secret.name);
    let in_environment = environment(
        pod,
        |source| Some(&source.secret_ref.as_ref()?.name),
        |source| Some(&source.secret_key_ref.as_ref()?.name),
    );
    let in_volumes = pod.volumes.iter().flatten().flat_map(volume_secrets);
    visit(for_images.chain(in_environment).chain(in_volumes), visitor)
}

/// Visits the name of every ConfigMap that the pod refers to, optional or not, once per reference:
/// each container's environment, then volumes.
///
/// Upstream: `pod.VisitPodConfigmapNames`. Differs: a break inside a container ends the whole visit,
/// where upstream goes on to the volumes.
pub fn visit_config_map_names<'a, B>(
    pod: &'a PodSpec,
    visitor: impl FnMut(&'a str) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let in_environment = environment(
        pod,
        |source| Some(&source.config_map_ref.as_ref()?.name),
        |source| Some(&source.config_map_key_ref.as_ref()?.name),
    );
    let in_volumes = pod.volumes.iter().flatten().flat_map(volume_config_maps);
    visit(in_environment.chain(in_volumes), visitor)
}

fn visit<'a, B>(
    names: impl Iterator<Item = &'a String>,
    visitor: impl FnMut(&'a str) -> ControlFlow<B>,
) -> ControlFlow<B> {
    (names.map(String::as_str).filter(|name| !name.is_empty())).try_for_each(visitor)
}

fn environment(
    pod: &PodSpec,
    whole_object: fn(&EnvFromSource) -> Option<&String>,
    one_key: fn(&EnvVarSource) -> Option<&String>,
) -> impl Iterator<Item = &String> {
    containers::all(pod).flat_map(move |container| {
        let keys = (container.env().iter()).filter_map(|variable| variable.value_from.as_ref());
        (container.env_from().iter().filter_map(whole_object)).chain(keys.filter_map(one_key))
    })
}

/// A valid volume has one source. Of several, the first in this order counts, as in Kubernetes.
fn volume_secrets(volume: &Volume) -> Vec<&String> {
    fn named(secret: Option<&LocalObjectReference>) -> Vec<&String> {
        Vec::from_iter(secret.map(|secret| &secret.name))
    }
    fn projected(volume: &ProjectedVolumeSource) -> Vec<&String> {
        (volume.sources.iter().flatten())
            .filter_map(|source| Some(&source.secret.as_ref()?.name))
            .collect()
    }
    let sources = [
        (volume.azure_file.as_ref()).map(|source| vec![&source.secret_name]),
        (volume.cephfs.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        (volume.cinder.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        (volume.flex_volume.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        volume.projected.as_ref().map(projected),
        (volume.rbd.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        (volume.secret.as_ref()).map(|source| Vec::from_iter(&source.secret_name)),
        (volume.scale_io.as_ref()).map(|source| vec![&source.secret_ref.name]),
        (volume.iscsi.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        (volume.storageos.as_ref()).map(|source| named(source.secret_ref.as_ref())),
        (volume.csi.as_ref()).map(|source| named(source.node_publish_secret_ref.as_ref())),
    ];
    sources.into_iter().flatten().next().unwrap_or_default()
}

fn volume_config_maps(volume: &Volume) -> Vec<&String> {
    match &volume.projected {
        Some(projected) => (projected.sources.iter().flatten())
            .filter_map(|source| Some(&source.config_map.as_ref()?.name))
            .collect(),
        None => Vec::from_iter(volume.config_map.as_ref().map(|source| &source.name)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_break_inside_a_container_ends_the_visit() {
        let pod = from_value(json!({
            "containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": "flags"}}]}],
            "volumes": [{"name": "site", "configMap": {"name": "pages"}}],
        }))
        .unwrap();
        let mut calls = 0;
        let stop = visit_config_map_names(&pod, |name| {
            calls += 1;
            ControlFlow::Break(name)
        });
        assert_eq!((stop, calls), (ControlFlow::Break("flags"), 1));
    }
}

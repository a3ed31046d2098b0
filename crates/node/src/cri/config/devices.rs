//! What device plugins and DRA drivers add to a container.

use flotilla_kubelet_api::CdiDevice;
use flotilla_kubelet_api::device_plugin::ContainerAllocateResponse;
use itertools::Itertools;

use super::env::Variables;
use crate::cri::api;

#[derive(Default)]
pub(in crate::cri) struct Devices {
    pub(in crate::cri) of_plugins: Vec<ContainerAllocateResponse>,
    /// CDI names.
    pub(in crate::cri) of_claims: Vec<String>,
}

/// In each of these, what the container has already wins, and then the first plugin.
impl Devices {
    pub(super) fn add_variables(&self, variables: &mut Variables) {
        for (name, value) in self.of_plugins.iter().flat_map(|edits| &edits.envs) {
            variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    pub(super) fn add_to(self, config: &mut api::ContainerConfig) {
        let mut cdi_names = Vec::new();
        for edits in self.of_plugins {
            for mount in edits.mounts {
                if config.mounts.iter().all(|it| it.container_path != mount.container_path) {
                    config.mounts.push(api::Mount {
                        container_path: mount.container_path,
                        host_path: mount.host_path,
                        readonly: mount.read_only,
                        ..api::Mount::default()
                    });
                }
            }
            for device in edits.devices {
                if config.devices.iter().all(|it| it.container_path != device.container_path) {
                    config.devices.push(device);
                }
            }
            for (key, value) in edits.annotations {
                config.annotations.entry(key).or_insert(value);
            }
            cdi_names.extend(edits.cdi_devices.into_iter().map(|device| device.name));
        }
        let cdi_names = cdi_names.into_iter().chain(self.of_claims).unique();
        config.cdi_devices = cdi_names.map(|name| CdiDevice { name }).collect();
    }
}

#[cfg(test)]
mod tests {
    use flotilla_kubelet_api::device_plugin::{DeviceSpec, Mount};

    use super::*;

    #[test]
    fn two_plugins_add_each_thing_once_and_replace_nothing() {
        let edits = |plugin: &str| ContainerAllocateResponse {
            envs: [("OWN", plugin), ("GPU", plugin)].map(|(k, v)| (k.into(), v.into())).into(),
            annotations: [("own".into(), plugin.into())].into(),
            mounts: vec![Mount {
                container_path: "/lib".into(),
                host_path: plugin.into(),
                read_only: true,
            }],
            devices: vec![DeviceSpec {
                container_path: "/dev/ctl".into(),
                ..DeviceSpec::default()
            }],
            cdi_devices: vec![CdiDevice { name: plugin.into() }],
        };
        let devices = Devices {
            of_plugins: vec![edits("a"), edits("b")],
            of_claims: vec!["b".into(), "c".into()],
        };
        let mut variables = Variables::from([("OWN".into(), "pod".into())]);
        devices.add_variables(&mut variables);
        assert_eq!([&variables["OWN"], &variables["GPU"]], ["pod", "a"]);

        let annotations = [("own".into(), "agent".into())].into();
        let mut config = api::ContainerConfig { annotations, ..Default::default() };
        devices.add_to(&mut config);
        assert_eq!(config.annotations["own"], "agent");
        assert_eq!((config.mounts.len(), config.devices.len()), (1, 1));
        assert_eq!((config.mounts[0].host_path.as_str(), config.mounts[0].readonly), ("a", true));
        assert_eq!(config.cdi_devices.iter().map(|it| &it.name).collect_vec(), ["a", "b", "c"]);
    }
}

//! A pod's three lists of containers as one.

use std::ops::ControlFlow;

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, EphemeralContainer, PodSpec};

/// A container, and which of its pod's lists it is in.
///
/// Upstream: `pod.ContainerType`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AnyContainer<'a> {
    /// One of `initContainers`, which may be a [sidecar](super::is_sidecar).
    Init(&'a Container),
    /// One of `containers`.
    App(&'a Container),
    /// One of `ephemeralContainers`.
    Ephemeral(&'a EphemeralContainer),
}

impl<'a> AnyContainer<'a> {
    /// Its name, which is unique across the three lists.
    pub fn name(self) -> &'a str {
        match self {
            Self::Init(container) | Self::App(container) => &container.name,
            Self::Ephemeral(container) => &container.name,
        }
    }

    /// The variables that it sets one by one.
    pub fn env(self) -> &'a [EnvVar] {
        let env = match self {
            Self::Init(container) | Self::App(container) => &container.env,
            Self::Ephemeral(container) => &container.env,
        };
        env.as_deref().unwrap_or_default()
    }

    /// The objects whose every entry it takes as a variable.
    pub fn env_from(self) -> &'a [EnvFromSource] {
        let sources = match self {
            Self::Init(container) | Self::App(container) => &container.env_from,
            Self::Ephemeral(container) => &container.env_from,
        };
        sources.as_deref().unwrap_or_default()
    }
}

/// Visits the init containers, then the app containers, then the ephemeral ones.
///
/// Upstream: `pod.VisitContainers`. Differs: there is no mask; the visitor matches on the variant.
pub fn visit_containers<'a, B>(
    pod: &'a PodSpec,
    visitor: impl FnMut(AnyContainer<'a>) -> ControlFlow<B>,
) -> ControlFlow<B> {
    all(pod).try_for_each(visitor)
}

pub(super) fn all(pod: &PodSpec) -> impl Iterator<Item = AnyContainer<'_>> {
    let init = pod.init_containers.iter().flatten().map(AnyContainer::Init);
    let app = pod.containers.iter().map(AnyContainer::App);
    let ephemeral = (pod.ephemeral_containers.iter().flatten()).map(AnyContainer::Ephemeral);
    init.chain(app).chain(ephemeral)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn containers_are_visited_in_starting_order_until_a_break() {
        let pod = from_value(json!({
            "ephemeralContainers": [{"name": "debug"}, {"name": "trace"}],
            "containers": [{"name": "app"}],
            "initContainers": [{"name": "migrate"}],
        }))
        .unwrap();
        let mut passed = Vec::new();
        let stop = visit_containers(&pod, |container| {
            if let AnyContainer::Ephemeral(_) = container {
                return ControlFlow::Break(container.name());
            }
            passed.push(container.name());
            ControlFlow::Continue(())
        });
        assert_eq!(passed, ["migrate", "app"]);
        assert_eq!(stop, ControlFlow::Break("debug"));
    }
}

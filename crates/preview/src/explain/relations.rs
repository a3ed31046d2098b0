//! What a template needs beside it, and who needs it.

use flotilla_planner::{
    Binding, GroupKind, Stored, Template, TemplateKey,
    dependencies::{dependencies_of, name_of, refers_to},
};

use super::{DependencyView, gather::Surroundings};
use crate::{Name, world::World};

pub(super) const MISSING: &str = "not on the hub";

pub(super) fn dependencies(around: &Surroundings, user: &Binding) -> Vec<DependencyView> {
    let mut views = Vec::new();
    for needed in dependencies_of(&user.metadata) {
        let kind = GroupKind::new(&needed.api_version, &needed.kind);
        let found = around.world.possible_dependencies(&needed).unwrap_or_default();
        let is_missing = found.is_empty();
        let keys: Vec<&TemplateKey> =
            found.iter().filter(|it| refers_to(&needed, it)).map(Template::key).collect();
        if keys.is_empty() {
            let state = match name_of(&needed) {
                _ if around.hidden.contains(&kind) => "you may not read it",
                Some(_) if is_missing => MISSING,
                Some(_) => "stays on the hub",
                None => "its labels select nothing",
            };
            let name = name_of(&needed).unwrap_or("*").to_owned();
            let key = TemplateKey { kind, namespace: needed.namespace.clone(), name };
            views.push(DependencyView { object: Name::from(&key), state: state.to_owned() });
        }
        views.extend(keys.into_iter().map(|key| DependencyView {
            object: key.into(),
            state: progress(user, around.world.binding_for(key).as_deref()),
        }));
    }
    views
}

/// How far a dependency has come on its user's clusters.
fn progress(user: &Binding, dependency: Option<&Binding>) -> String {
    let status = dependency.and_then(|binding| binding.status.as_ref());
    let lagging: Vec<String> = (user.spec.clusters.iter().map(|target| &target.name))
        .filter_map(|name| {
            let item = status
                .and_then(|it| it.aggregated_status.iter().find(|it| it.cluster_name == *name));
            match item.map(|item| (item.applied, &item.applied_message)) {
                Some((Some(true), _)) => None,
                Some((_, Some(cause))) => Some(format!("failed on {name}: {cause}")),
                _ => Some(format!("not yet on {name}")),
            }
        })
        .collect();
    match (&lagging[..], &user.spec.clusters[..]) {
        (_, []) => "follows once a cluster is chosen".to_owned(),
        ([], _) => "applied on each of its clusters".to_owned(),
        _ => lagging.join("; "),
    }
}

pub(super) fn users(world: &World, binding: &Binding) -> Vec<DependencyView> {
    let views = binding.spec.required_by.iter().map(|user| {
        let template = world.binding(user.namespace.as_deref(), &user.name);
        let key = template.map_or_else(
            || TemplateKey {
                kind: crate::world::kind_of::<Binding>(),
                namespace: user.namespace.clone(),
                name: user.name.clone(),
            },
            |it| TemplateKey::of(&it.spec.resource),
        );
        let clusters: Vec<&str> = user.clusters.iter().map(|target| &*target.name).collect();
        DependencyView { object: Name::from(&key), state: format!("on {}", clusters.join(", ")) }
    });
    views.collect()
}

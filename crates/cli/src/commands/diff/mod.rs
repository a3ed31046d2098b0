//! `flotilla diff`: what has been edited on the members, as their Works report it.

mod findings;

use std::{
    collections::HashSet,
    io::{IsTerminal, stdout},
};

use anyhow::{Context, Result, bail};
use flotilla_api::{
    Metadata,
    drift::{Difference, FieldChange},
    keys, names,
    work::Work,
};
use flotilla_planner::{Binding, GroupKind, TemplateKey, binding_id, binding_of};
use flotilla_preview::Viewpoint;
use flotilla_runtime::{Catalog, Endpoint, RequestError};
use kube::Client;

use self::findings::{Findings, Scope};
use crate::{
    object::{ObjectName, namespace_name},
    output::{one_line, say},
    page::{BAD, DIM, GOOD, Output, PLAIN, Page, WARNING},
    progress::during,
    target::Target,
};

/// Show the fields that differ on each cluster, and who changed them
///
/// Exits with 0 if none differs, 1 if any does, and 2 on an error or if a copy could not be checked.
#[derive(clap::Args)]
pub struct Arguments {
    /// Only this template, such as deployment/web [default: all in the namespace]
    #[arg(value_name = "KIND/NAME")]
    object: Option<String>,
    /// The name, if the first argument is only the kind
    #[arg(hide = true)]
    name: Option<String>,
    /// The templates' namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// The templates of every namespace, and the cluster-scoped ones
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,
    /// Only the copies on this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hub: Target,
}

/// Whether anything differs.
pub async fn run(arguments: Arguments) -> Result<bool> {
    let hub = arguments.hub.client().await?;
    let home = arguments.namespace.as_deref().unwrap_or(hub.default_namespace());
    let home = Some(home).filter(|_| !arguments.all_namespaces);
    let (clusters, stale) =
        tokio::join!(super::status::clusters_for(&hub, home), flotilla_preview::staleness(&hub));
    if let Some(stale) = stale.as_ref().filter(|_| arguments.output.is_text()) {
        eprintln!("Warning: {stale}");
    }
    let clusters = clusters?;
    let only = arguments.cluster.as_deref();
    if let Some(name) = only.filter(|name| clusters.iter().all(|it| it.metadata.name() != *name)) {
        bail!("there is no cluster {name:?}; `flotilla status` lists those that have joined");
    }
    let scope = scope(&hub, &arguments).await?;
    let bindings = during("Reading bindings", bindings(&hub, &scope)).await?;
    let works = during("Reading Works", works(&hub, &scope, &bindings, only))
        .await
        .context("cannot list the Works, which hold the differences")?;
    let mut findings = Findings::new(&works, &clusters, &scope);
    let seen: HashSet<&str> = works.iter().filter_map(binding_of).collect();
    for binding in &bindings {
        findings.add_unsent(binding, only, seen.contains(binding_id(binding)));
    }
    findings.stale = stale;
    if let (Scope::Template(key), 0) = (&scope, findings.copies) {
        bail!(
            "{key} has no copy on {}; `flotilla explain` tells why",
            only.unwrap_or("any cluster")
        );
    }
    arguments.output.print(&findings, lay_out)?;
    if arguments.output.is_text() {
        findings.caveats().for_each(|caveat| eprintln!("Warning: {}", one_line(&caveat)));
        if findings.copies == 0 && findings.unchecked.is_empty() {
            eprintln!(
                "Warning: nothing here has a copy to compare; check the namespace, or use -A"
            );
        }
    }
    match (findings.drifted.is_empty(), findings.unchecked.len()) {
        (false, _) => return Ok(true),
        _ if findings.stale.is_some() => bail!("no copy could be checked, since no hub is leading"),
        (_, unchecked @ 1..) => {
            bail!("no drift is known, but not every copy could be checked ({unchecked} could not)")
        }
        _ => {}
    }
    if arguments.output.is_text() && findings.copies > 0 && stdout().is_terminal() {
        say(format_args!("No drift. Copies checked: {}.", findings.copies));
    }
    Ok(false)
}

async fn scope(hub: &Client, arguments: &Arguments) -> Result<Scope> {
    let namespace = arguments.namespace.clone();
    let Some(object) = arguments.object.clone() else {
        let namespace = namespace.unwrap_or_else(|| hub.default_namespace().to_owned());
        return Ok(if arguments.all_namespaces { Scope::All } else { Scope::Namespace(namespace) });
    };
    let catalog = Catalog::fetch(hub).await.context("cannot list the hub's kinds")?;
    let name = ObjectName { object, name: arguments.name.clone(), namespace };
    let (served, key) = name.resolve(&catalog, hub.default_namespace())?;
    let kind = GroupKind::of(&served.resource);
    Ok(Scope::Template(TemplateKey { kind, namespace: key.namespace, name: key.name }))
}

async fn bindings(hub: &Client, scope: &Scope) -> Result<Vec<Binding>> {
    let (namespace, template) = match scope {
        Scope::All => (None, None),
        Scope::Namespace(name) => (Some(name.as_str()), None),
        Scope::Template(key) => (key.namespace.as_deref(), Some(key)),
    };
    let mut bindings = super::status::bindings(hub, namespace).await?;
    bindings.retain(|it| template.is_none_or(|key| TemplateKey::of(&it.spec.resource) == *key));
    Ok(bindings)
}

async fn works(
    hub: &Client,
    scope: &Scope,
    bindings: &[Binding],
    cluster: Option<&str>,
) -> Result<Vec<Work>, RequestError> {
    let space = cluster.map(names::execution_namespace);
    let listed =
        Endpoint::of::<Work>(hub).list_labelled(space.as_deref(), selector(scope, bindings)).await;
    let (namespace, binding) = match scope {
        Scope::All => (None, None),
        Scope::Namespace(name) => (Some(name), None),
        Scope::Template(key) => {
            (key.namespace.as_ref(), bindings.first().and_then(|it| it.metadata.name.clone()))
        }
    };
    match (listed, namespace.cloned()) {
        (Err(error), Some(namespace)) if error.is_forbidden() => {
            let mut works = Viewpoint { namespace, binding }.works(hub).await?;
            works.retain(|work| space.is_none() || work.metadata.namespace == space);
            Ok(works)
        }
        (listed, _) => listed,
    }
}

/// Narrows the list to one template's Works, if it has a binding.
fn selector(scope: &Scope, bindings: &[Binding]) -> Option<String> {
    let own = bindings.first().filter(|_| matches!(scope, Scope::Template(_)))?;
    let label = match own.metadata.namespace {
        Some(_) => keys::RESOURCE_BINDING_ID_LABEL,
        None => keys::CLUSTER_RESOURCE_BINDING_ID_LABEL,
    };
    Some(format!("{label}={}", binding_id(own)))
}

fn lay_out(findings: &Findings) -> Page {
    let mut page = Page::default();
    for copy in &findings.drifted {
        page.heading(
            PLAIN,
            format_args!("{} on {} (drift: {})", copy.object, copy.cluster, copy.mode),
        );
        copy.differences.iter().for_each(|difference| show(&mut page, difference));
        if copy.omitted > 0 {
            page.line(DIM, format_args!("  and {} more", copy.omitted));
        }
    }
    page
}

fn show(page: &mut Page, difference: &Difference) {
    page.line(WARNING, format_args!("  {difference}"));
    for (style, sign, value) in [(BAD, '-', &difference.hub), (GOOD, '+', &difference.cluster)] {
        if let Some(value) = value {
            page.line(style, format_args!("    {sign} {value}"));
        }
    }
    let is_hidden = difference.hub.is_none() && difference.cluster.is_none();
    if is_hidden && difference.change != FieldChange::Removed {
        page.line(DIM, "    (the value is secret)");
    }
    if let Some(why) = &difference.kept {
        page.line(PLAIN, format_args!("    not pruned: {why}"));
    }
}

//! `flotilla plan`: what a change would do to the fleet.

pub(super) mod layout;
mod markdown;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_preview::{
    DefaultNamespace, Input, Merging, Snapshot,
    plan::{Deletion, Proposal, plan, plan_offline},
};

use lifted::selectors::Selector;

use crate::{
    input, key_file,
    object::{namespace_name, some_labels},
    output::{one_line, say},
    page::Output,
    progress::during,
    target::Target,
};

const MAX_SNAPSHOT_MIB: u64 = 1024;

/// Show what applying files, or losing a cluster, would do. Nothing is written
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if nothing would change, 1 if something would, 2 on an error."
)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Arguments {
    /// A file, a folder of .yaml, .yml and .json files, or - for standard input
    #[arg(short, long = "filename", value_name = "PATH", num_args = 1.., group = "change")]
    filenames: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Whether to merge by server-side apply [default: as each object's manager does]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    server_side: Option<bool>,
    /// The manager under whose name to apply server-side [default: each object's own]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_manager: Option<String>,
    /// Also delete the objects that --selector matches and the input lacks
    #[arg(long, requires_all = ["selector", "filenames"])]
    prune: bool,
    /// The labels of the objects to prune, such as app=shop
    #[arg(short = 'l', long, value_name = "SELECTOR", requires = "prune", value_parser = some_labels)]
    selector: Option<Selector>,
    /// Delete the input's objects, rather than apply them
    #[arg(long, requires = "filenames", conflicts_with_all = ["prune", "server_side", "field_manager"])]
    delete: bool,
    /// Suppose that this cluster is gone. May be repeated
    #[arg(long = "without-cluster", value_name = "NAME", value_delimiter = ',', group = "change")]
    lost_clusters: Vec<String>,
    /// The namespace of the objects [default: their own, or that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// Plan offline, against a file of `flotilla snapshot`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    snapshot: Option<PathBuf>,
    /// The key that the snapshot was taken with
    #[arg(long, value_name = "FILE", requires = "snapshot")]
    key_file: Option<PathBuf>,
    /// The form of the answer
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: Form,
    /// Leave the diffs out of the text
    #[arg(long)]
    brief: bool,
    #[command(flatten)]
    hub: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    /// For people
    Text,
    /// For programs
    Json,
    /// The same fields as JSON
    Yaml,
    /// For a comment on a pull request
    Markdown,
}

/// Gives whether anything would change.
pub async fn run(arguments: Arguments) -> Result<bool> {
    let inputs = read_inputs(&arguments.filenames, arguments.recursive).map_err(tame)?;
    let propose = |usual: &str| Proposal {
        inputs,
        namespace: (arguments.namespace)
            .map_or_else(|| DefaultNamespace::Usual(usual.to_owned()), DefaultNamespace::Required),
        lost_clusters: arguments.lost_clusters,
        merging: Merging {
            server_side: arguments.server_side,
            field_manager: arguments.field_manager,
        },
        deletion: match arguments.selector {
            Some(selector) => Deletion::Missing(selector),
            None if arguments.delete => Deletion::Inputs,
            None => Deletion::Nothing,
        },
    };
    let plan = if let Some(path) = &arguments.snapshot {
        let seal = arguments.key_file.as_deref().map(key_file::read).transpose()?;
        let snapshot =
            read_snapshot(path).with_context(|| format!("cannot read {}", path.display()))?;
        let proposal = propose(&snapshot.default_namespace);
        during("Planning", plan_offline(snapshot, seal, proposal)).await
    } else {
        let hub = arguments.hub.client().await?;
        during("Planning", plan(&hub, propose(hub.default_namespace()))).await
    };
    let plan = plan.map_err(tame)?;
    match arguments.output {
        Form::Text => layout::lay_out(&plan, !arguments.brief).print(),
        Form::Json => Output::JSON.conclude(&plan)?,
        Form::Yaml => Output::YAML.conclude(&plan)?,
        Form::Markdown => say(markdown::comment(&plan, !arguments.brief).trim_end()),
    }
    Ok(plan.has_changes)
}

/// An error may quote names from the input.
fn tame(error: impl Into<anyhow::Error>) -> anyhow::Error {
    anyhow!(one_line(&format!("{:#}", error.into())))
}

fn read_inputs(paths: &[PathBuf], recursive: bool) -> Result<Vec<Input>> {
    let unreadable = |path: &Path, error| anyhow!("cannot read {}: {error}", path.display());
    let mut inputs = Vec::new();
    for path in paths {
        for file in flotilla_manifests::files(path, recursive).map_err(|it| unreadable(path, it))? {
            let (name, contents) = input::read(&file);
            let contents = contents.map_err(|error| unreadable(name, error))?;
            for ignored in contents.ignored {
                let warning = format!("{}:{}: {}", name.display(), ignored.line, ignored.reason);
                eprintln!("warning: {}", one_line(&warning));
            }
            inputs.extend(contents.manifests.into_iter().map(|manifest| Input {
                origin: format!("{}:{}", name.display(), manifest.line),
                object: manifest.object,
            }));
        }
    }
    // In a pipeline, empty input more likely means that an earlier step failed.
    ensure!(paths.is_empty() || !inputs.is_empty(), "the input has no objects");
    Ok(inputs)
}

fn read_snapshot(path: &Path) -> Result<Snapshot> {
    let (file, limit, mut bytes) = (File::open(path)?, MAX_SNAPSHOT_MIB << 20, Vec::new());
    // A pipe does not know its size.
    let fits = file.metadata()?.len() <= limit
        && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "it is larger than the limit of {MAX_SNAPSHOT_MIB} MiB");
    Ok(Snapshot::parse(&bytes)?)
}

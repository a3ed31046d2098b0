//! `flotilla node --runtime simulated`.

use flotilla_node::quantity::{Format, Quantity, ResourceList};
use flotilla_node::simulated::{self, ExtendedResource};

use crate::target::Target;

/// The most nodes that Kubernetes supports in one cluster.
const MAX_NODES: i64 = 5000;
/// Ample, so that pods which request some are scheduled.
const EPHEMERAL_STORAGE: i64 = 1 << 40;

#[derive(clap::Args)]
#[group(id = "simulated")]
#[command(next_help_heading = "With --runtime simulated")]
pub struct Arguments {
    /// How many nodes to host
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=MAX_NODES))]
    nodes: u16,
    /// The CPUs of each node
    #[arg(long, value_name = "QUANTITY", default_value = "16", value_parser = cpu)]
    cpu: Quantity,
    /// The memory of each node
    #[arg(long, value_name = "QUANTITY", default_value = "64Gi", value_parser = memory)]
    memory: Quantity,
    /// An extended resource of each node, such as example.com/gpu=4; may be repeated
    #[arg(long, value_name = "NAME=COUNT")]
    resource: Vec<ExtendedResource>,
}

pub async fn run(
    arguments: Arguments,
    target: &Target,
    prefix: &str,
    pods: u32,
) -> anyhow::Result<()> {
    let storage = Quantity::from(EPHEMERAL_STORAGE).with_format(Format::BinarySI);
    let mut capacity = ResourceList::from([
        ("cpu".to_owned(), arguments.cpu),
        ("memory".to_owned(), arguments.memory),
        ("ephemeral-storage".to_owned(), storage),
        ("pods".to_owned(), i64::from(pods).into()),
    ]);
    capacity.extend(arguments.resource.into_iter().map(|it| (it.name, i64::from(it.count).into())));
    let name = |number| format!("{prefix}-{number}");
    let hosts = (1..=arguments.nodes)
        .map(|number| simulated::host(&name(number), capacity.clone()))
        .collect::<Result<_, _>>()?;
    let client = target.client().await?;

    let nodes = match arguments.nodes {
        1 => format!("the node {}", name(1)),
        last => format!("the nodes {} to {}", name(1), name(last)),
    };
    println!("Serving {nodes}. Pods are simulated: no container runs.");
    match flotilla_node::run(client, hosts).await? {}
}

fn cpu(text: &str) -> anyhow::Result<Quantity> {
    let cpu: Quantity = text.parse()?;
    let is_valid = cpu.is_positive() && Quantity::from_milli(cpu.milli_value()) == cpu;
    anyhow::ensure!(is_valid, "must be a positive multiple of 1m, such as 16 or 500m");
    Ok(cpu)
}

fn memory(text: &str) -> anyhow::Result<Quantity> {
    let memory: Quantity = text.parse()?;
    // Rounding would turn the slip `64m` into a node with one byte.
    let is_valid = memory.is_positive() && Quantity::from(memory.value()) == memory;
    anyhow::ensure!(is_valid, "must be a positive, whole number of bytes, such as 64Gi");
    Ok(memory)
}

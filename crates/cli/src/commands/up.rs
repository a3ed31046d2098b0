//! `flotilla up`: runs a fleet on this machine.

use std::{path::PathBuf, pin::pin, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_admin::{
    install::{install_with_proxy, proxy},
    membership::join,
};
use flotilla_local::{Error, Fleet, MemberResource, Options, Runtime};
use flotilla_runtime::connect;
use tokio::{io::AsyncWriteExt, process::Command};

use super::node::RuntimeName;
use crate::output::{quoted, say};

/// The name of the hub's process, port and log.
const HUB: &str = "flotilla-hub";
const SIMULATED_DEMO: Demo = Demo {
    file: "weighted.yaml",
    deployment: "deployment/nginx",
    manifests: include_str!("../../../../docs/examples/weighted.yaml"),
};
/// A fleet's containerd reaches no registry, so this one uses the image that it comes with.
const CONTAINER_DEMO: Demo = Demo {
    file: "busybox.yaml",
    deployment: "deployment/web",
    manifests: include_str!("../../../../docs/examples/busybox.yaml"),
};
/// For each join, and for the demo's rollout. Generous, for a machine that is busy.
const PATIENCE: Duration = Duration::from_mins(3);

struct Demo {
    file: &'static str,
    deployment: &'static str,
    manifests: &'static str,
}

/// Start a local fleet: a hub and member clusters
#[derive(clap::Args)]
pub struct Arguments {
    /// The fleet's folder [default: flotilla/fleet in your data folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How many member clusters [default: 3, or as many as the fleet had]
    #[arg(long, value_name = "COUNT")]
    members: Option<u16>,
    /// How many nodes on each member [default: 2, 1 with cri, or as many as the fleet had]
    #[arg(long, value_name = "COUNT")]
    nodes: Option<u16>,
    /// What runs the pods; cri needs root [default: simulated, or what the fleet had]
    #[arg(long)]
    runtime: Option<RuntimeName>,
    /// An OCI or Docker archive of images for the fleet's containerd; may be repeated
    #[arg(long, value_name = "FILE")]
    image_archive: Vec<PathBuf>,
    /// An extended resource of a member's simulated nodes, such as member2:example.com/gpu=4; may be repeated
    #[arg(long, value_name = "MEMBER:NAME=COUNT", value_parser = member_resource)]
    resource: Vec<MemberResource>,
    /// Return once the fleet is ready, and leave it running
    #[arg(long)]
    detach: bool,
    /// Also apply an example Deployment and policy, and show where its replicas run
    #[arg(long)]
    demo: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    ensure!(
        !arguments.demo || (arguments.members != Some(0) && arguments.nodes != Some(0)),
        "--demo needs at least one member with at least one node"
    );
    let runtime = match (arguments.runtime, arguments.image_archive.clone()) {
        (Some(RuntimeName::Cri), image_archives) => Some(Runtime::Cri { image_archives }),
        (_, archives) if !archives.is_empty() => bail!("--image-archive needs --runtime cri"),
        (name, _) => name.map(|_| Runtime::Simulated),
    };
    let mut interrupted = pin!(flotilla_runtime::shutdown_signal()?);
    let options = Options {
        dir: arguments.dir.clone().map_or_else(flotilla_local::default_dir, Ok)?,
        members: arguments.members,
        nodes: arguments.nodes,
        flotilla_exe: flotilla_exe()?,
    };
    say(format_args!("Starting the fleet in {}", options.dir.display()));
    let fleet = tokio::select! {
        fleet = Fleet::start(options, runtime, &arguments.resource) => fleet?,
        () = &mut interrupted => bail!("interrupted before the fleet was ready"),
    };

    let ready = tokio::select! {
        // A crash explains whatever else fails along with it.
        biased;
        error = fleet.crashed() => Err(error.into()),
        () = &mut interrupted => Err(anyhow!("interrupted before the fleet was ready")),
        ready = federate(&fleet, &arguments) => ready,
    };
    if ready.is_err() {
        return stop(fleet, ready).await;
    }

    if arguments.detach {
        let dir = arguments.dir.map(|_| format!(" --dir {}", quoted(fleet.dir().display())));
        say(format_args!("Stop it with: flotilla down{}", dir.unwrap_or_default()));
        fleet.detach();
        return Ok(());
    }
    say("Press Ctrl-C to stop it.");
    let outcome = tokio::select! {
        error = fleet.crashed() => match error {
            Error::StopRequested => Ok(()),
            crash => Err(crash.into()),
        },
        () = &mut interrupted => Ok(()),
    };
    stop(fleet, outcome).await
}

/// Makes a federation of the running clusters. A crash or Ctrl-C may cancel it at any point.
///
/// A resumed fleet goes through every step too, since its ports may have changed.
async fn federate(fleet: &Fleet, arguments: &Arguments) -> Result<()> {
    let kubeconfig = fleet.hub_kubeconfig();
    let hub = connect::client(connect::config(Some(&kubeconfig), None).await?)?;
    let address = format!("127.0.0.1:{}", fleet.port(HUB)?);
    let url = format!("https://{address}").parse()?;
    // The proxy comes last: an API server that finds no hub waits up to 30 s to look again.
    install_with_proxy(&hub, &url, false).await?;
    // Its garbage collector would take up to 30 s to learn of bindings, and until then a deletion in
    // the foreground would not wait for the copies.
    fleet.restart("hub-controller-manager")?;
    let flags = [
        "hub".as_ref(),
        "--kubeconfig".as_ref(),
        kubeconfig.as_os_str(),
        "--listen".as_ref(),
        address.as_ref(),
    ];
    fleet.spawn(HUB, &flotilla_exe()?, flags)?;

    let joins = fleet.members().iter().map(|member| async {
        let config = connect::config(Some(&member.kubeconfig), None).await?;
        let log = fleet.log(HUB);
        (join(&hub, &member.name, config, flotilla_admin::membership::Address::default(), PATIENCE)
            .await)
            .with_context(|| {
                format!("{} did not join; the hub's log is {}", member.name, log.display())
            })
    });
    futures::future::try_join_all(joins).await?;
    proxy::turn_on(&hub, &url).await?;
    let served = proxy::served(&hub, PATIENCE).await;
    served.with_context(|| format!("the hub's log is {}", fleet.log(HUB).display()))?;
    let whole = super::kubeconfig::for_fleet(connect::file(Some(&kubeconfig))?)?;
    fleet.write_fleet_kubeconfig(&serde_saphyr::to_string(&whole)?)?;
    describe(fleet, arguments);

    if arguments.demo {
        let Demo { file, deployment, manifests } =
            if fleet.runs_containers() { CONTAINER_DEMO } else { SIMULATED_DEMO };
        say(format_args!("\nApplying docs/examples/{file}: six replicas, divided two to one.\n"));
        kubectl(fleet, &["apply", "--filename=-"], manifests).await?;
        let timeout = format!("--timeout={}s", PATIENCE.as_secs());
        kubectl(fleet, &["rollout", "status", deployment, &timeout], "").await?;
        super::status::show(&hub, None).await?;
        say("");
    }
    Ok(())
}

/// Runs the fleet's kubectl against its hub, as the user could.
async fn kubectl(fleet: &Fleet, words: &[&str], input: &str) -> Result<()> {
    let mut child = Command::new(fleet.kubectl())
        .args(words)
        .env("KUBECONFIG", fleet.hub_kubeconfig())
        .env("KUBERC", "off")
        .env("NO_PROXY", "127.0.0.1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run kubectl")?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input.as_bytes()).await.context("cannot write to kubectl")?;
    }
    let output = child.wait_with_output().await.context("cannot wait for kubectl")?;
    ensure!(
        output.status.success(),
        "`kubectl {}` failed: {}\nThe hub's log is {}",
        words.join(" "),
        String::from_utf8_lossy(&output.stderr).trim(),
        fleet.log(HUB).display(),
    );
    Ok(())
}

fn member_resource(text: &str) -> Result<MemberResource> {
    let (member, resource) =
        text.split_once(':').context("must begin with a member: member2:example.com/gpu=4")?;
    Ok(MemberResource { member: member.to_owned(), resource: resource.parse()? })
}

fn flotilla_exe() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find the flotilla executable")
}

fn describe(fleet: &Fleet, arguments: &Arguments) {
    let (members, nodes) = (fleet.members().len(), fleet.nodes());
    if arguments.members.is_some_and(|asked| usize::from(asked) < members)
        || arguments.nodes.is_some_and(|asked| asked < nodes)
    {
        say("A fleet never shrinks. For a smaller one, use another folder or purge this one.");
    }
    say(format_args!("The fleet is up. Members: {members}. Nodes on each: {nodes}."));
    say(if fleet.runs_containers() {
        "Pods run on the fleet's own containerd, in a network that reaches no registry.\n"
    } else {
        "Pods are simulated: they are scheduled and reported Running, but no container runs.\n"
    });
    say(format_args!("  export KUBECONFIG={}", quoted(fleet.hub_kubeconfig().display())));
    if let Some(bin) = fleet.kubectl().parent() {
        say(format_args!("  export PATH={}:\"$PATH\"\n", quoted(bin.display())));
    }
    if members > 0 {
        say("Each member's kubeconfig is next to the hub's, such as member1.kubeconfig.");
        say("With fleet.kubeconfig, kubectl also sees the members' pods, logs and nodes.");
    }
}

/// Stops the fleet. The reason for stopping matters more than a failure to.
async fn stop(fleet: Fleet, reason: Result<()>) -> Result<()> {
    say("Stopping the fleet.");
    let stopped = fleet.stop().await;
    reason.and(stopped.map_err(Into::into))
}

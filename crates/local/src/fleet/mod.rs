//! Starting a fleet, and holding it while it runs.

mod startup;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use flotilla_node::simulated::ExtendedResource;
use flotilla_runtime::with_causes;
use parking_lot::Mutex;

use crate::{
    Error, Programs,
    components::{HUB, cluster_names},
    containers::{self, Needs},
    folder::{self, Folder, Lock},
    ports::Ports,
    process::{self, Child, Launch, Tier},
    state::State,
};

/// The most members that a fleet may have.
pub const MAX_MEMBERS: u16 = 32;
/// The most nodes that a member may have.
pub const MAX_NODES: u16 = 1000;
/// The most nodes that a member may have when they run containers, as each is a process.
pub const MAX_CRI_NODES: u16 = 8;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// What to start. A resumed fleet keeps the counts it had, unless these are higher.
#[derive(Clone, Debug)]
pub struct Options {
    /// The fleet's folder, which must be missing, empty or a fleet's.
    pub dir: PathBuf,
    /// How many member clusters; 3 for a new fleet if `None`.
    pub members: Option<u16>,
    /// How many nodes on each. If `None`, a new fleet has 2, or 1 if they run containers.
    pub nodes: Option<u16>,
    /// The `flotilla` executable, which runs the node agents.
    pub flotilla_exe: PathBuf,
}

/// What runs a fleet's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// Nothing: they are only reported as running.
    Simulated,
    /// A containerd of the fleet's own, which needs root.
    Cri {
        /// Files of images to import. They stay, so a resumed fleet need not be given them again.
        image_archives: Vec<PathBuf>,
    },
}

/// What each simulated node of one member advertises. A resumed fleet keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberResource {
    /// `member1`, `member2` and so on.
    pub member: String,
    /// The resource, and its count on each node.
    pub resource: ExtendedResource,
}

/// A member cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// `member1`, `member2` and so on.
    pub name: String,
    /// An administrator's kubeconfig.
    pub kubeconfig: PathBuf,
}

/// A running fleet. Dropping it stops it, blocking meanwhile, unless it was [detached](Self::detach).
#[derive(Debug)]
pub struct Fleet {
    folder: Folder,
    members: Vec<Member>,
    state: Mutex<State>,
    ports: Mutex<Ports>,
    children: Mutex<Vec<Child>>,
    /// Only for a fleet that runs containers.
    needs: Option<Needs>,
    is_bare: bool,
    /// By cluster, for those that do not run the usual Kubernetes.
    servers: BTreeMap<String, Programs>,
    _lock: Lock,
}

impl Fleet {
    /// Starts or resumes a fleet, downloading its programs first if need be.
    ///
    /// Returns once every API server is ready and everything else has been spawned. On failure, or
    /// if the future is dropped, whatever was started is stopped.
    /// Without a `runtime`, a fleet keeps its own and a new one is simulated.
    pub async fn start(
        options: Options,
        runtime: Option<Runtime>,
        resources: &[MemberResource],
    ) -> Result<Self, Error> {
        let fleet = Self::open(&options, runtime.as_ref(), resources)?;
        let archives = runtime.as_ref().map(Runtime::image_archives).unwrap_or_default();
        fleet.started(&options.flotilla_exe, archives).await
    }

    /// Starts a simulated fleet in which the named clusters run other versions of Kubernetes, for tests.
    pub async fn start_mixed(
        options: Options,
        servers: BTreeMap<String, Programs>,
    ) -> Result<Self, Error> {
        let mut fleet = Self::open(&options, Some(&Runtime::Simulated), &[])?;
        fleet.servers = servers;
        fleet.started(&options.flotilla_exe, &[]).await
    }

    /// Starts clusters that only store objects, for benchmarks, in a folder meant to be thrown away.
    ///
    /// Members have no workload controllers, scheduler or nodes. etcd does not fsync, so a power cut
    /// can damage its data.
    pub async fn start_bare(dir: PathBuf, members: u16) -> Result<Self, Error> {
        let options =
            Options { dir, members: Some(members), nodes: Some(0), flotilla_exe: PathBuf::new() };
        let mut fleet = Self::open(&options, Some(&Runtime::Simulated), &[])?;
        fleet.is_bare = true;
        fleet.started(&options.flotilla_exe, &[]).await
    }

    /// The fleet's folder, as an absolute path.
    pub fn dir(&self) -> &Path {
        self.folder.root()
    }

    /// An administrator's kubeconfig for the hub cluster.
    pub fn hub_kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig(HUB)
    }

    /// Saves the kubeconfig of the fleet endpoint beside the hub's.
    pub fn write_fleet_kubeconfig(&self, text: &str) -> Result<(), Error> {
        crate::folder::write_private(&self.folder.kubeconfig(crate::folder::WHOLE_FLEET), text)
    }

    /// The member clusters, in order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// How many nodes each member has.
    pub fn nodes(&self) -> u16 {
        self.state.lock().nodes
    }

    /// Whether pods are real rather than simulated.
    pub fn runs_containers(&self) -> bool {
        self.needs.is_some()
    }

    /// A kubectl that matches the clusters.
    pub fn kubectl(&self) -> PathBuf {
        self.folder.kubectl()
    }

    /// The log of the child called `name`.
    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.log(name)
    }

    /// A free loopback port. A name gets the same one at every call, and after a resume unless
    /// something else has taken it. The fleet's own are `etcd`, `etcd-peer` and `CLUSTER-apiserver`.
    pub fn port(&self, name: &str) -> Result<u16, Error> {
        let mut state = self.state.lock();
        let port = self.ports.lock().claim(name, &state.ports)?;
        if state.ports.insert(name.to_owned(), port) != Some(port) {
            state.save(&self.folder)?;
        }
        Ok(port)
    }

    /// Starts a child that logs to [`log(name)`](Self::log), is watched by
    /// [`crashed`](Self::crashed), and is stopped before the API servers are.
    pub fn spawn(
        &self,
        name: &str,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(), Error> {
        self.launch(Launch {
            name: name.to_owned(),
            tier: Tier::Client,
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
        })
        .map(drop)
    }

    /// The process ID of the child called `name`.
    pub fn process_id(&self, name: &str) -> Option<u32> {
        self.children.lock().iter().find(|child| child.launch.name == name).map(Child::id)
    }

    /// Kills the child called `name`, such as `hub-apiserver`, and starts it again. Does not wait
    /// for it to be ready. Says whether there is such a child.
    pub fn restart(&self, name: &str) -> Result<bool, Error> {
        let mut children = self.children.lock();
        let child = children.iter_mut().find(|child| child.launch.name == name);
        child.map_or(Ok(false), |child| child.restart(&self.folder).map(|()| true))
    }

    /// Resolves with [`Error::Crashed`] when any child exits, or [`Error::StopRequested`] when
    /// [`down`](crate::down) is waiting for this fleet to be stopped. Safe to cancel.
    pub async fn crashed(&self) -> Error {
        loop {
            if let Err(error) = self.check() {
                self.folder.note(&error);
                return error;
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// Stops every child, clients first and etcd last. The data stays.
    pub async fn stop(self) -> Result<(), Error> {
        process::stop_all_in_background(&self.folder).await.map(drop)
    }

    /// Lets go of the fleet and leaves it running, for [`down`](crate::down) to stop.
    pub fn detach(self) {
        self.children.lock().clear();
        self.folder.note("detached");
    }

    /// Takes the folder, and starts nothing.
    fn open(
        options: &Options,
        runtime: Option<&Runtime>,
        resources: &[MemberResource],
    ) -> Result<Self, Error> {
        if !cfg!(target_os = "linux") {
            return Err(Error::NotLinux);
        }
        let wants_containers = runtime.map(|runtime| *runtime != Runtime::Simulated);
        check_size(options.members, options.nodes, wants_containers == Some(true))?;
        let folder = Folder::at(&options.dir)?;
        let archives = runtime.map(Runtime::image_archives).unwrap_or_default();
        let check_needs = || Needs::check(folder.root(), &options.flotilla_exe, archives);
        let needs = (wants_containers == Some(true)).then(check_needs).transpose()?;
        folder::create_private(folder.root())?;
        let already_running =
            || Error::AlreadyRunning { dir: folder.root().to_owned(), logs: folder.logs() };
        let lock = folder.try_lock()?.ok_or_else(already_running)?;
        let saved = State::load(&folder)?;
        let had_containers = saved.as_ref().map(|state| state.runs_containers);
        let runs_containers = had_containers.or(wants_containers).unwrap_or_default();
        if wants_containers.is_some_and(|wanted| wanted != runs_containers) {
            let had = if runs_containers { "cri" } else { "simulated" };
            return Err(Error::OtherRuntime { dir: folder.root().to_owned(), had });
        }
        let needs = needs.map(Ok).or_else(|| runs_containers.then(check_needs)).transpose()?;
        let mut state = State::resume(saved, options.members, options.nodes, runs_containers);
        state.equip(resources)?;
        check_size(Some(state.members), Some(state.nodes), runs_containers)?;
        if !process::running(&folder)?.is_empty() {
            return Err(already_running());
        }
        // The state goes first, so that the folder is a fleet's however far we get.
        state.save(&folder)?;
        // Containers outlive a fleet whose processes were all killed.
        containers::tear_down(&folder)?;
        folder::remove(&folder.run())?;
        folder.furnish()?;
        let members = cluster_names(state.members)
            .skip(1)
            .map(|name| Member { kubeconfig: folder.kubeconfig(&name), name });
        Ok(Self {
            members: members.collect(),
            folder,
            state: Mutex::new(state),
            ports: Mutex::default(),
            children: Mutex::default(),
            needs,
            is_bare: false,
            servers: BTreeMap::new(),
            _lock: lock,
        })
    }

    async fn started(self, flotilla: &Path, archives: &[PathBuf]) -> Result<Self, Error> {
        tokio::select! {
            started = self.launch_all(flotilla, archives) => {
                started.inspect_err(|error| self.folder.note(with_causes(error)))?;
            }
            error = self.crashed() => return Err(error),
        }
        Ok(self)
    }

    /// Gives the process ID.
    fn launch(&self, launch: Launch) -> Result<u32, Error> {
        self.check_stop_request()?;
        let mut children = self.children.lock();
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_taken = children.iter().any(|child| child.launch.name == launch.name);
        if launch.name.is_empty() || !launch.name.chars().all(is_plain) || is_taken {
            return Err(Error::ProcessName(launch.name));
        }
        Ok(children.push_mut(Child::spawn(launch, &self.folder)?).id())
    }

    fn check(&self) -> Result<(), Error> {
        self.check_stop_request()?;
        // In order of starting, so that a dead server is blamed before the clients it took along.
        let crash = self.children.lock().iter_mut().find_map(|child| child.crash(&self.folder));
        crash.map_or(Ok(()), Err)
    }

    fn check_stop_request(&self) -> Result<(), Error> {
        if self.folder.stop_request().exists() { Err(Error::StopRequested) } else { Ok(()) }
    }
}

impl Runtime {
    fn image_archives(&self) -> &[PathBuf] {
        match self {
            Self::Simulated => &[],
            Self::Cri { image_archives } => image_archives,
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let children = std::mem::take(self.children.get_mut());
        if children.is_empty() {
            return;
        }
        if let Err(error) = process::stop_all(&self.folder) {
            self.folder.note(with_causes(&error));
        }
        children.into_iter().for_each(Child::reap);
    }
}

fn check_size(
    members: Option<u16>,
    nodes: Option<u16>,
    runs_containers: bool,
) -> Result<(), Error> {
    let most_nodes = if runs_containers { MAX_CRI_NODES } else { MAX_NODES };
    for (count, limit, what) in
        [(members, MAX_MEMBERS, "members"), (nodes, most_nodes, "nodes a member")]
    {
        if count > Some(limit) {
            return Err(Error::TooMany { what, limit });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;

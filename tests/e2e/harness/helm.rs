use std::{
    path::{Path, PathBuf},
    process::Command,
};

use flotilla_local::Programs;
use tempfile::TempDir;

use super::{Cluster, REPOSITORY, RUNTIME};

/// Helm, with a home of its own, in the folder of one chart.
pub struct Helm {
    program: PathBuf,
    chart: PathBuf,
    home: TempDir,
    cluster: Option<Cluster>,
}

impl Helm {
    /// `chart` is a path in the repository.
    pub fn new(chart: &str) -> Self {
        Self {
            program: RUNTIME.block_on(Programs::helm()).unwrap(),
            chart: Path::new(REPOSITORY).join(chart),
            home: TempDir::new().unwrap(),
            cluster: None,
        }
    }

    /// For this cluster and its default namespace.
    pub fn on(self, cluster: &Cluster) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    /// Words are separated by spaces, and `.` is the chart.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).current_dir(&self.chart);
        if let Some(cluster) = &self.cluster {
            command.args(["--kubeconfig", &cluster.kubeconfig, "--namespace", &cluster.namespace]);
        }
        command.args(words.split(' '));
        command
    }
}

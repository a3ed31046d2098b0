//! The order in which a fleet's programs start.

use std::path::{Path, PathBuf};

use super::Fleet;
use crate::{
    Error, Programs,
    components::{Cluster, Etcd, HUB, cluster_names, loopback_url},
    containers::Containerd,
    pki::Pki,
    readiness::Probe,
};

impl Fleet {
    pub(super) async fn launch_all(
        &self,
        flotilla: &Path,
        archives: &[PathBuf],
    ) -> Result<(), Error> {
        let programs = Programs::ensure().await.map_err(|source| Error::Programs {
            log: self.folder.own_log(),
            source: Box::new(source),
        })?;
        self.folder.link_kubectl(&programs.path("kubectl"))?;
        let containerd = match &self.needs {
            Some(needs) => Some(
                Containerd::start(&self.folder, needs, archives, |one| self.launch(one)).await?,
            ),
            None => None,
        };
        let etcd = self.launch_etcd(&programs).await?;

        let members = self.state.lock().members;
        let starting: Vec<_> = cluster_names(members)
            .map(|name| self.launch_api_server(name, &programs, &etcd))
            .collect::<Result<_, _>>()?;
        for (cluster, probe) in starting {
            probe.until_ready(&self.folder).await?;
            self.launch(cluster.controller_manager(&programs, &self.folder))?;
            if cluster.name != HUB {
                self.launch(cluster.scheduler(&programs))?;
                if let Some(containerd) = &containerd {
                    self.launch_real_nodes(&cluster, containerd, flotilla)?;
                } else if self.nodes() > 0 {
                    self.launch(cluster.node_agent(flotilla, self.nodes()))?;
                }
            }
        }
        Ok(())
    }

    fn launch_real_nodes(
        &self,
        cluster: &Cluster,
        containerd: &Containerd,
        flotilla: &Path,
    ) -> Result<(), Error> {
        for number in 1..=self.nodes() {
            let name = format!("{}-node-{number}", cluster.name);
            let pki = Pki::for_node(self.folder.pki(&name), &name, &cluster.pki)?;
            let (kubeconfig, url) =
                (self.folder.node_kubeconfig(&name), loopback_url(cluster.port));
            pki.write_kubeconfig(&kubeconfig, &cluster.name, &url, "node")?;
            self.launch(containerd.node_agent(
                flotilla,
                &name,
                self.port(&name)?,
                &pki,
                &cluster.pki,
            ))?;
        }
        Ok(())
    }

    async fn launch_etcd(&self, programs: &Programs) -> Result<Etcd, Error> {
        let etcd = Etcd {
            pki: Pki::for_etcd(self.folder.pki("etcd"))?,
            port: self.port("etcd")?,
            peer_port: self.port("etcd-peer")?,
        };
        let server = etcd.server(programs, &self.folder);
        let health = format!("{}/health", loopback_url(etcd.port));
        let probe = Probe::new(&server.name, health, &etcd.pki, "client")?;
        self.launch(server)?;
        probe.until_ready(&self.folder).await?;
        Ok(etcd)
    }

    fn launch_api_server(
        &self,
        name: String,
        programs: &Programs,
        etcd: &Etcd,
    ) -> Result<(Cluster, Probe), Error> {
        let cluster = Cluster {
            pki: Pki::for_cluster(self.folder.pki(&name), &name)?,
            port: self.port(&format!("{name}-apiserver"))?,
            kubeconfig: self.folder.kubeconfig(&name),
            name,
        };
        let url = loopback_url(cluster.port);
        cluster.pki.write_kubeconfig(&cluster.kubeconfig, &cluster.name, &url, "admin")?;
        let server = cluster.api_server(programs, etcd);
        let probe = Probe::new(&server.name, format!("{url}/readyz"), &cluster.pki, "admin")?;
        self.launch(server)?;
        Ok((cluster, probe))
    }
}

//! The way from Karmada to Flotilla.

use flotilla_admin::install::{
    self, HubUrl,
    migration::{Phase, Progress, is_karmadas},
};
use flotilla_api::agent;
use kube::Client;
use serde_json::Value;

use crate::{
    Error, Report, Step, checks,
    installation::{self, Kind, name_of},
    leases, leftovers, owners, report, saved,
};

/// A takeover that has been checked, and has written nothing yet.
pub struct Takeover {
    client: Client,
    report: Report,
    start: Start,
}

/// Where a run begins.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Start {
    /// Karmada still serves Clusters, and may have run since an earlier attempt.
    Checks,
    /// These Clusters may exist only as saved copies.
    Switch(Vec<String>),
    Install,
}

impl Start {
    fn of(progress: Option<Progress>, is_karmadas: bool) -> Result<Self, Error> {
        match (progress.as_ref().map(|it| it.phase), is_karmadas) {
            (Some(Phase::Reverting), _) | (Some(Phase::Done), true) => Err(Error::Reverting),
            (_, true) => Ok(Self::Checks),
            (None, false) => Err(Error::NotKarmada),
            (Some(Phase::Done), false) => Ok(Self::Install),
            (Some(Phase::Switching), false) => {
                Ok(Self::Switch(progress.map(|it| it.clusters).unwrap_or_default()))
            }
        }
    }
}

impl Takeover {
    /// Runs the checks and makes the plan. It may watch Karmada's Leases for as long as they last.
    pub async fn prepare(client: Client) -> Result<Self, Error> {
        let state = tokio::try_join!(Progress::fetch(&client), is_karmadas(&client));
        let (progress, is_karmadas) = state.map_err(Error::cannot("read from the API server"))?;
        let start = Start::of(progress, is_karmadas)?;
        // First, so that the plan is of a hub that has come to rest.
        let running =
            if start == Start::Install { Vec::new() } else { leases::renewed(&client).await? };
        let report = match &start {
            Start::Checks => assess(&client).await?,
            _ => Report { is_resumed: true, ..Report::default() },
        };
        Ok(Self { client, report: Report { running, ..report }, start })
    }

    /// What it would do.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Does it, unless the report [forbids](Report::judge) that, and `tell`s of each step as it begins.
    /// The API server then expects a hub at `url`.
    pub async fn run(
        self,
        url: &HubUrl,
        accepted: Option<&str>,
        tell: impl Fn(Step),
    ) -> Result<(), Error> {
        self.report.judge(accepted)?;
        if !self.report.running.is_empty() {
            return Err(Error::Running(self.report.running));
        }
        let client = &self.client;
        match self.start {
            Start::Checks => {
                Step::Save.take(&tell, async || save(client).await).await?;
                Step::RemoveWebhooks.take(&tell, async || remove_webhooks(client).await).await?;
                Step::DetachDependents.take(&tell, async || owners::detach(client).await).await?;
                let progress =
                    Progress::fetch(client).await.map_err(Error::cannot("read the progress"))?;
                switch(client, &progress.ok_or(Error::NotMigrated)?.clusters, &tell).await?;
            }
            Start::Switch(clusters) => switch(client, &clusters, &tell).await?,
            Start::Install => {}
        }
        Step::Install.take(&tell, async || Ok(install::install(client, url).await?)).await
    }
}

async fn assess(client: &Client) -> Result<Report, Error> {
    let mut report = Report { blockers: checks::of_server(client).await?, ..Report::default() };
    if installation::passes_clusters_on(client).await? != Some(true) {
        return Err(Error::NotServed("Karmada's aggregated API server"));
    }
    for kind in Kind::ALL {
        for object in kind.find(client).await? {
            report.blockers.extend(checks::of_object(kind, &object));
            let name = name_of(&object);
            match kind {
                Kind::Cluster => report.clusters.push(name.to_owned()),
                Kind::Definition => report.replaced.push(name.to_owned()),
                Kind::Registry => {}
                _ => report.removed.push(format!("{} {name}", kind.name())),
            }
        }
    }
    report.forecast = Box::pin(flotilla_preview::takeover::forecast(client)).await?;
    Ok(Report { token: report::token(&report.forecast), ..report })
}

async fn save(client: &Client) -> Result<(), Error> {
    saved::make_room(client).await?;
    // After an earlier attempt the CRDs may be ours already, and Karmada's only in their copies.
    let earlier = Progress::fetch(client).await.map_err(Error::cannot("read the progress"))?;
    let mut clusters = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|kind| earlier.is_none() || *kind != Kind::Definition)
    {
        for object in kind.find(client).await? {
            saved::save(client, kind, &object).await?;
            clusters.extend((kind == Kind::Cluster).then(|| name_of(&object).to_owned()));
        }
    }
    record(client, Phase::Switching, &clusters).await
}

async fn remove_webhooks(client: &Client) -> Result<(), Error> {
    for kind in Kind::WEBHOOKS {
        kind.remove(client).await?;
    }
    Ok(())
}

async fn switch(client: &Client, clusters: &[String], tell: &impl Fn(Step)) -> Result<(), Error> {
    let switch_apis = async || {
        Kind::Api.remove(client).await?;
        installation::replace_definitions(client).await
    };
    let restore_clusters = async || {
        if installation::passes_clusters_on(client).await? != Some(false) {
            return Err(Error::NotServed("the hub's API server"));
        }
        saved::restore_clusters(client, clusters, open_to_agent).await?;
        saved::restore_all(client, Kind::Registry).await
    };
    let adapt_services = async || {
        leftovers::adapt(client).await?;
        record(client, Phase::Done, clusters).await
    };
    Step::SwitchApis.take(tell, switch_apis).await?;
    Step::RestoreClusters.take(tell, restore_clusters).await?;
    Step::AttachDependents.take(tell, async || owners::attach(client).await).await?;
    Step::AdaptServices.take(tell, adapt_services).await
}

/// Lets `flotilla register` claim a pull cluster's name.
fn open_to_agent(cluster: &mut Value) {
    if cluster["spec"]["syncMode"] == "Pull"
        && let Some(Value::Object(metadata)) = cluster.get_mut("metadata")
        && let Value::Object(annotations) =
            metadata.entry("annotations").or_insert_with(|| serde_json::Map::new().into())
    {
        annotations.entry(agent::USER_ANNOTATION).or_insert_with(|| "".into());
    }
}

pub(crate) async fn record(
    client: &Client,
    phase: Phase,
    clusters: &[String],
) -> Result<(), Error> {
    let progress = Progress { phase, clusters: clusters.to_vec() };
    progress.store(client).await.map_err(Error::cannot("record the progress"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn start(phase: Option<Phase>, is_karmadas: bool) -> Result<Start, Error> {
        Start::of(phase.map(|phase| Progress { phase, clusters: vec!["a".into()] }), is_karmadas)
    }

    #[test]
    fn a_run_is_checked_again_for_as_long_as_karmada_serves_clusters() {
        assert_eq!(start(None, true).unwrap(), Start::Checks);
        assert_eq!(start(Some(Phase::Switching), true).unwrap(), Start::Checks);
        assert_eq!(start(Some(Phase::Switching), false).unwrap(), Start::Switch(vec!["a".into()]));
        assert_eq!(start(Some(Phase::Done), false).unwrap(), Start::Install);
    }

    #[test]
    fn flotillas_own_crds_are_never_saved_as_karmadas() {
        assert!(matches!(start(None, false), Err(Error::NotKarmada)));
        assert!(matches!(start(Some(Phase::Done), true), Err(Error::Reverting)));
        assert!(matches!(start(Some(Phase::Reverting), true), Err(Error::Reverting)));
    }

    #[test]
    fn only_a_pull_cluster_is_opened_to_an_agent() {
        let opened = |mode: &str| {
            let mut cluster = json!({"metadata": {}, "spec": {"syncMode": mode}});
            open_to_agent(&mut cluster);
            cluster["metadata"].take()
        };
        assert_eq!(opened("Pull"), json!({"annotations": {agent::USER_ANNOTATION: ""}}));
        assert_eq!(opened("Push"), json!({}));
    }
}

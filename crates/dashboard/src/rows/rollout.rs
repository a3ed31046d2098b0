use flotilla_api::rollout::{Phase, StageProgress, StagedRollout, StagedRolloutStatus};
use serde::{Deserialize, Serialize};

use super::Identity;

/// How far a template's latest revision has come.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(from = "StagedRollout", rename_all = "camelCase")]
pub(crate) struct RolloutRow {
    #[serde(flatten)]
    template: Identity,
    phase: Phase,
    message: String,
    revision: i64,
    stages: Vec<StageRow>,
}

#[derive(PartialEq, Serialize)]
struct StageRow {
    name: String,
    state: StageState,
    /// Each one's name, and the revision that it is sent.
    clusters: Vec<(String, i64)>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum StageState {
    Passed,
    Current,
    Failed,
    Ahead,
}

impl From<StagedRollout> for RolloutRow {
    fn from(rollout: StagedRollout) -> Self {
        let status = rollout.status.unwrap_or_default();
        Self {
            template: rollout.spec.template.into(),
            stages: status.stages.iter().map(|stage| StageRow::new(stage, &status)).collect(),
            phase: status.phase,
            message: status.message,
            revision: status.revision,
        }
    }
}

impl StageRow {
    fn new(stage: &StageProgress, rollout: &StagedRolloutStatus) -> Self {
        let is_reached = rollout.stage.as_ref() == Some(&stage.name);
        let standing = match rollout.phase {
            Phase::Complete => StageState::Passed,
            phase if is_reached && phase.has_failed() => StageState::Failed,
            _ if is_reached => StageState::Current,
            _ if stage.revision == rollout.revision => StageState::Passed,
            _ => StageState::Ahead,
        };
        let own = rollout.clusters.iter().filter(|cluster| cluster.stage == stage.name);
        let clusters = own.map(|cluster| (cluster.name.clone(), cluster.revision)).collect();
        Self { name: stage.name.clone(), state: standing, clusters }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_are_passed_up_to_the_one_that_the_revision_is_in() {
        let states = |phase| {
            let stage = |(name, revision): (&str, i64)| StageProgress {
                name: name.into(),
                revision,
                ..Default::default()
            };
            let stages = [("a", 2), ("b", 1), ("c", 1)].map(stage).to_vec();
            let status = StagedRolloutStatus {
                phase,
                revision: 2,
                stage: Some("b".into()),
                stages,
                ..Default::default()
            };
            let row =
                RolloutRow::from(StagedRollout { status: Some(status), ..Default::default() });
            row.stages.into_iter().map(|stage| stage.state).collect::<Vec<_>>()
        };
        assert_eq!(
            states(Phase::Paused),
            [StageState::Passed, StageState::Current, StageState::Ahead]
        );
        assert_eq!(
            states(Phase::Halted),
            [StageState::Passed, StageState::Failed, StageState::Ahead]
        );
    }
}

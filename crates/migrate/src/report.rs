use flotilla_preview::{plan::Action, takeover::Forecast};
use serde::Serialize;
use serde_json::json;

use crate::Error;

/// Long enough that a changed report does not keep its token, and short enough to type.
const TOKEN_BYTES: usize = 5;

/// What a takeover would do, and what stands in its way. It holds no Secret's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Whether an earlier run has passed the checks and replaced Karmada's Cluster API.
    pub is_resumed: bool,
    /// The names of the Clusters that are carried over.
    pub clusters: Vec<String>,
    /// The names of the CRDs that get Flotilla's spec.
    pub replaced: Vec<String>,
    /// The APIServices and webhook configurations that are removed, each as `KIND NAME`.
    pub removed: Vec<String>,
    /// What has to be mended first.
    pub blockers: Vec<String>,
    /// The Leases of the controllers that have to be stopped first.
    pub running: Vec<String>,
    /// What the hub will do differently.
    #[serde(flatten)]
    pub forecast: Forecast,
    /// What accepts the forecast, unless that is empty.
    pub token: Option<String>,
}

impl Report {
    /// Whether a takeover may go ahead, once nothing is [running](Self::running).
    pub fn judge(&self, accepted: Option<&str>) -> Result<(), Error> {
        match &self.token {
            _ if !self.blockers.is_empty() => Err(Error::Blocked),
            Some(token) if accepted != Some(token) => Err(Error::NotAccepted(token.clone())),
            _ => Ok(()),
        }
    }
}

/// A digest of what a forecast lists. Its sentences are left out, since they name times and sums.
pub(crate) fn token(Forecast { activations, plan }: &Forecast) -> Option<String> {
    let fields = activations.iter().map(|it| json!([it.object, it.field]));
    let workloads = plan.workloads.iter().map(|it| {
        let changed = it.clusters.iter().filter(|copy| copy.action != Action::Keep);
        let copies: Vec<_> = changed.map(|it| (&it.name, &it.replicas, &it.manifest)).collect();
        json!([it.object, it.policy, copies, it.problems.len()])
    });
    digest(&fields.chain(workloads).collect::<Vec<_>>())
}

/// `None` if there is nothing to accept.
pub(crate) fn digest(listed: &[impl Serialize]) -> Option<String> {
    let digest = ring::digest::digest(&ring::digest::SHA256, json!(listed).to_string().as_bytes());
    (!listed.is_empty()).then(|| hex::encode(&digest.as_ref()[..TOKEN_BYTES]))
}

#[cfg(test)]
mod tests {
    use flotilla_preview::{Name, takeover::Activation};

    use super::*;

    fn report(fields: &[&str], consequence: &str) -> Report {
        let activation = |field: &&str| Activation {
            object: Name {
                namespace: None,
                kind: "A".into(),
                group: String::new(),
                name: "a".into(),
            },
            field: (*field).to_owned(),
            consequence: consequence.to_owned(),
            affects: Vec::new(),
        };
        let activations = fields.iter().map(activation).collect();
        let forecast = Forecast { activations, ..Forecast::default() };
        Report { token: token(&forecast), forecast, ..Report::default() }
    }

    #[test]
    fn a_token_accepts_only_what_was_listed_with_it() {
        let seen = report(&["one"], "then").token;
        assert!(report(&["one"], "now").judge(seen.as_deref()).is_ok());
        assert!(matches!(report(&["one"], "").judge(None), Err(Error::NotAccepted(_))));
        let grown = report(&["one", "two"], "");
        assert!(matches!(grown.judge(seen.as_deref()), Err(Error::NotAccepted(_))));
    }

    #[test]
    fn an_empty_forecast_needs_no_token_and_no_token_lifts_a_blocker() {
        assert!(report(&[], "").judge(None).is_ok());
        let blocked = Report { blockers: vec!["a".into()], ..report(&["one"], "") };
        assert!(matches!(blocked.judge(blocked.token.as_deref()), Err(Error::Blocked)));
    }
}

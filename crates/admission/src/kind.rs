//! The kinds that have rules, and how those rules meet an object's JSON.

use flotilla_api::{
    autoscaling, cluster, config, multicluster, networking, policy, rebalancer, remedy, rollout,
    search, work,
};
use lifted::field::{Error, ErrorList, ErrorType, Path};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Fleet,
    advice::{Advice, Warning},
    overlay::overlay,
    ratchet,
    rules::{Rules, metadata},
};

/// Every kind that users write. A ClusterCapacity is written only by us, and often.
pub(crate) const KINDS: &[Kind] = &[
    Kind::of::<autoscaling::CronFederatedHPA>(),
    Kind::of::<autoscaling::FederatedHPA>(),
    Kind::of::<cluster::Cluster>(),
    Kind::of::<config::ResourceInterpreterCustomization>(),
    Kind::of::<config::ResourceInterpreterWebhookConfiguration>(),
    Kind::of::<multicluster::ServiceExport>(),
    Kind::of::<multicluster::ServiceImport>(),
    Kind::of::<networking::MultiClusterIngress>(),
    Kind::of::<networking::MultiClusterService>(),
    Kind::of::<policy::ClusterOverridePolicy>(),
    Kind::of::<policy::ClusterPropagationPolicy>(),
    Kind::of::<policy::ClusterTaintPolicy>(),
    Kind::of::<policy::FederatedResourceQuota>(),
    Kind::of::<policy::OverridePolicy>(),
    Kind::of::<policy::PropagationPolicy>(),
    Kind::of::<rebalancer::WorkloadRebalancer>(),
    Kind::of::<remedy::Remedy>(),
    Kind::of::<rollout::RolloutPolicy>(),
    Kind::of::<rollout::StagedRollout>(),
    Kind::of::<search::ResourceRegistry>(),
    Kind::of::<work::ClusterResourceBinding>(),
    Kind::of::<work::ResourceBinding>(),
    Kind::of::<work::Work>(),
];

/// Where a kind keeps what is asked of it.
const SPEC_FIELDS: [&str; 2] = ["spec", "webhooks"];

/// A verdict, or the fault that kept an object from being decoded.
type Judgement = Result<Verdict, Error>;

/// One kind's [`Rules`], with the type erased.
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub has_defaults: bool,
    /// Fills in defaults, given the stored version if there is one, and leaves the rest as it is.
    pub default: fn(&mut Value, Option<&Value>),
    /// Judges an object, given its stored version if it has one.
    pub validate: fn(&Value, Option<&Value>, &dyn Fleet) -> Judgement,
}

/// What admission has to say about an object.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The reasons to refuse it. With none, it is accepted.
    pub faults: ErrorList,
    /// What is legal, but probably a mistake.
    pub warnings: Vec<Warning>,
}

impl Kind {
    const fn of<K: Rules>() -> Self {
        Self {
            api_version: K::API_VERSION,
            group: K::GROUP,
            version: K::VERSION,
            name: K::KIND,
            plural: K::URL_PATH_SEGMENT,
            has_defaults: K::HAS_DEFAULTS,
            default: if K::HAS_DEFAULTS { default::<K> } else { |_, _| () },
            validate: validate::<K>,
        }
    }

    /// The kind that `object` declares itself to be.
    pub(crate) fn declared_by(object: &Value) -> Option<&'static Self> {
        (KINDS.iter())
            .find(|kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name)
    }
}

impl Verdict {
    pub(crate) fn refusing(faults: ErrorList) -> Self {
        Self { faults, warnings: Vec::new() }
    }
}

fn default<K: Rules>(json: &mut Value, stored: Option<&Value>) {
    // Mutation comes before the schema check, which has better words for what does not decode.
    let Ok(before) = decode::<K>(json) else {
        return;
    };
    let mut after = before.clone();
    if let Ok(stored) = stored.map(decode::<K>).transpose() {
        after.stamp(stored.as_ref());
    }
    after.default_fields();
    if after != before
        && let (Ok(before), Ok(after)) = (serde_json::to_value(before), serde_json::to_value(after))
    {
        overlay(json, &before, after);
    }
}

fn validate<K: Rules>(json: &Value, stored: Option<&Value>, fleet: &dyn Fleet) -> Judgement {
    let is_spec_kept =
        stored.is_some_and(|stored| SPEC_FIELDS.iter().all(|field| stored[field] == json[field]));
    let object = match decode::<K>(json) {
        Err(_) if is_spec_kept => return Ok(Verdict::default()),
        object => object?,
    };

    let mut faults = all_faults(&object, fleet);
    if let Some(mut stored) = stored.and_then(|stored| decode::<K>(stored).ok()) {
        // The update was defaulted, and is not to blame for what that changed.
        stored.default_fields();
        if !faults.is_empty() {
            faults = ratchet::introduced(faults, all_faults(&stored, fleet));
        }
        faults.extend(object.validate_update(&stored));
    }

    let mut advice = Advice::new(fleet);
    if !is_spec_kept || stored.is_some_and(|stored| settings(stored).ne(settings(json))) {
        object.advise(&mut advice);
    }
    Ok(Verdict { faults, warnings: advice.into_warnings() })
}

/// The annotations that stand in for fields which Karmada's kinds lack.
fn settings(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.filter(|(key, _)| key.starts_with("flotilla.dev/"))
}

fn all_faults<K: Rules>(object: &K, fleet: &dyn Fleet) -> ErrorList {
    let mut faults = metadata::validate(object.metadata(), K::NAME_RULE);
    faults.extend(object.validate());
    faults.extend(object.conflicts(fleet));
    faults
}

/// The only way to decode, since a second would double this crate's time to compile.
fn decode<K: DeserializeOwned>(json: &Value) -> Result<K, Error> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = Path::new(error.path().to_string());
        Error::new(path, ErrorType::Invalid, error.inner())
    })
}

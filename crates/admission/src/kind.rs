//! The kinds that have rules, and how those rules meet an object's JSON.

use flotilla_api::policy::{ClusterPropagationPolicy, PropagationPolicy};
use lifted::field::{Error, ErrorList, ErrorType, Path};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Fleet,
    advice::{self, Advice, Warning},
    overlay::overlay,
    ratchet,
    rules::Rules,
};

/// Every kind that admission knows.
pub(crate) const KINDS: &[Kind] = &[
    Kind::of::<PropagationPolicy>(),
    Kind::of::<ClusterPropagationPolicy>(),
];

/// One kind's [`Rules`], with the type erased.
pub(crate) struct Kind {
    pub api_version: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub has_defaults: bool,
    /// Fills in defaults, given whether the object is new. The rest of the JSON is left as it is.
    pub default: fn(&mut Value, bool),
    /// Judges an object, given its stored version if it has one.
    pub validate: fn(&Value, Option<&Value>, &dyn Fleet) -> Verdict,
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
            default: default::<K>,
            validate: validate::<K>,
        }
    }

    /// The kind that `object` declares itself to be.
    pub(crate) fn declared_by(object: &Value) -> Option<&'static Self> {
        (KINDS.iter())
            .find(|kind| object["apiVersion"] == kind.api_version && object["kind"] == kind.name)
    }
}

fn default<K: Rules>(json: &mut Value, is_new: bool) {
    // Mutation comes before the schema check, which has better words for what does not decode.
    let Ok(before) = K::deserialize(&*json) else {
        return;
    };
    let mut after = before.clone();
    after.default_fields();
    if is_new {
        after.initialize();
    }
    if after != before
        && let (Ok(before), Ok(after)) = (serde_json::to_value(before), serde_json::to_value(after))
    {
        overlay(json, &before, after);
    }
}

fn validate<K: Rules>(json: &Value, stored: Option<&Value>, fleet: &dyn Fleet) -> Verdict {
    let is_spec_kept = stored.is_some_and(|stored| stored["spec"] == json["spec"]);
    let object = match decode::<K>(json) {
        Ok(object) => object,
        Err(_) if is_spec_kept => return Verdict::default(),
        Err(fault) => {
            return Verdict {
                faults: vec![fault],
                warnings: Vec::new(),
            };
        }
    };

    let mut faults = object.validate();
    if let Some(mut stored) = stored.and_then(|stored| K::deserialize(stored).ok()) {
        // The update was defaulted, and is not to blame for what that changed.
        stored.default_fields();
        if !faults.is_empty() {
            faults = ratchet::introduced(faults, stored.validate());
        }
        faults.extend(object.validate_update(&stored));
    }

    let mut advice = Advice::new(fleet);
    if !is_spec_kept {
        object.advise(&mut advice);
        advice::pending(K::KIND, json, &mut advice);
    }
    Verdict {
        faults,
        warnings: advice.into_warnings(),
    }
}

fn decode<K: DeserializeOwned>(json: &Value) -> Result<K, Error> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = Path::new(error.path().to_string());
        Error::new(path, ErrorType::Invalid, error.inner())
    })
}

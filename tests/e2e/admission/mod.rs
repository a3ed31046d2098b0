//! The API server's calls to our webhooks, as kubectl shows them.

mod kinds;
mod outage;
mod reviews;
mod samples;
mod updates;
mod warnings;

use serde_json::{Deserializer, Value};

use crate::harness::Scenario;

/// What kubectl prints when the hub judges these objects and stores none of them.
fn dry_run(s: &Scenario, objects: &[&Value]) -> Result<String, String> {
    s.hub.try_kubectl("create --dry-run=server -f -", &stream(objects))
}

/// An object as it would be stored.
#[track_caller]
fn defaulted(s: &Scenario, object: &Value) -> Value {
    let words = "create --dry-run=server -o json -f -";
    let output = s.hub.try_kubectl(words, &object.to_string()).unwrap();
    // Any warnings come after it.
    let mut values = Deserializer::from_str(&output).into_iter();
    values.next().unwrap().unwrap()
}

fn stream(objects: &[&Value]) -> String {
    let documents: Vec<_> = objects.iter().map(ToString::to_string).collect();
    documents.join("\n")
}

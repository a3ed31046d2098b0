//! What the API server does while the hub is down.

use super::{dry_run, samples, updates::PROTECTION_LABEL};
use crate::harness::{Scenario, assert_contains, objects::*};

const UNANSWERED: &str = "failed calling webhook";

#[test]
fn only_our_kinds_and_protected_objects_wait_for_the_hub() {
    let s = Scenario::alone("hub-outage");
    s.hub.apply(&[&config_map("kept", "x")]);
    s.hub.kubectl(&format!("label configmap kept {PROTECTION_LABEL}=Always"));
    s.fleet.kill_hub();

    let samples = samples::all();
    let sound: Vec<_> = samples.iter().map(|sample| &sample.sound).collect();
    let refusals = dry_run(&s, &sound).unwrap_err();
    assert_eq!(refusals.matches(UNANSWERED).count(), samples.len(), "{refusals}");
    let refusal = s.hub.try_kubectl("delete configmap kept", "").unwrap_err();
    assert_contains(&refusal, UNANSWERED);

    s.hub.apply(&[&config_map("web", "x"), &deployment("web", 1)]);
    s.hub.apply(&[&config_map("web", "y"), &config_map("kept", "y")]);
    s.hub.kubectl("delete configmap/web deployment/web");
    s.hub.kubectl("create namespace unrelated --dry-run=server");

    s.fleet.start_hub(&[]);
    dry_run(&s, &sound).unwrap();
}

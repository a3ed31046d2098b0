//! What a cluster that leaves the fleet gives up.

use flotilla_api::work::ResourceHealth::{Healthy, Unhealthy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{story::*, *};
use crate::retirement::retire;

/// Has `a` leave, and the bindings learn of that. Its Works stay, as they do on a hub.
fn leave(story: &mut Story) {
    story.hub.cluster("a").metadata.deletion_timestamp = Some(Time(at(1000)));
    let works: Vec<_> =
        story.hub.works.iter().filter(|it| cluster_of(it) == "a").cloned().collect();
    story.running();
    for template in story.hub.templates.clone() {
        if story.hub.try_plan(&template, None).is_some() {
            story.hub.store(&template, None);
        }
    }
    story.hub.works.retain(|work| cluster_of(work) != "a");
    story.hub.works.extend(works);
}

/// Each deletion that is due, in order, as `KIND CAUSE`.
fn due(story: &Story, is_overdue: bool) -> Vec<String> {
    let hub = &story.hub;
    let works: Vec<_> = hub.works.iter().filter(|it| cluster_of(it) == "a").cloned().collect();
    let rounds = retire(&works, &Vec::from_iter(&hub.clusters), hub, is_overdue);
    let kind = |work: &Work| TemplateKey::of_manifest(&work.manifests()[0].to_value()).kind;
    rounds.iter().flatten().map(|it| format!("{} {:?}", kind(&it.work), it.cause)).collect()
}

fn needy(placement: &Value) -> Story {
    let volumes = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
    let web = template(&json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let mut story = Story::of(web, placement, &json!({"spec": {"propagateDeps": true}}));
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "spec": null, "metadata": {"name": "settings", "uid": "s"}});
    story.hub.settle(&template(&settings), None);
    story.hub.templates.push(template(&settings));
    story
}

#[test]
fn a_copy_goes_once_its_replacement_is_healthy_and_its_dependency_after_it() {
    let mut story = needy(&groups(&["a", "b"]));
    assert_eq!(due(&story, false), [""; 0], "the binding has yet to learn of it");
    leave(&mut story);
    leave(&mut story);
    assert_eq!(due(&story, false), [""; 0]);
    assert_eq!(due(&story, true), ["ConfigMap NoOtherHome", "Deployment.apps NoOtherHome"]);

    story.report(&["b"], Healthy);
    assert_eq!(due(&story, false), ["Deployment.apps PlacementChanged"]);
    story.hub.works.retain(|work| cluster_of(work) != "a" || work.is_dependency());
    assert_eq!(due(&story, false), ["ConfigMap PlacementChanged"]);
}

#[test]
fn a_last_copy_stays_with_what_it_uses() {
    let mut story = needy(&on(&["a"]));
    leave(&mut story);
    assert_eq!(due(&story, false), ["ConfigMap NoOtherHome", "Deployment.apps NoOtherHome"]);
}

#[test]
fn one_healthy_whole_copy_elsewhere_is_home_enough() {
    let mut story = Story::new(&on(&[]), &json!({}));
    story.report(&["b", "c"], Unhealthy);
    leave(&mut story);
    assert_eq!(due(&story, false), [""; 0]);
    story.report(&["b"], Healthy);
    assert_eq!(due(&story, false), ["Deployment.apps PlacementChanged"]);
}

//! The property: no sequence of edits and hand deletions removes a bound claim whose template exists,
//! or anything of a member's own. It runs on real API servers, whose garbage collector is half the danger.

use std::{thread, time::Duration};

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::harness::MEMBERS;

/// Names other seeds to run, such as `1-200`.
const SEEDS_VARIABLE: &str = "FLOTILLA_DELETION_SEEDS";
const STEPS: usize = 14;
const SIDE_BY_SIDE: usize = 4;

#[test]
fn no_sequence_of_edits_and_hand_deletions_loses_data() {
    let range = std::env::var(SEEDS_VARIABLE).unwrap_or_else(|_| "1-4".to_owned());
    let (first, last) = range.split_once('-').unwrap_or((&range, &range));
    let seeds: Vec<u64> = (first.parse().unwrap()..=last.parse().unwrap()).collect();
    let s = Scenario::new("sequences");
    for seeds in seeds.chunks(SIDE_BY_SIDE) {
        thread::scope(|scope| {
            for &seed in seeds {
                let s = &s;
                scope.spawn(move || Sequence::begin(s, seed).play());
            }
        });
    }
}

struct Sequence<'a> {
    s: &'a Scenario,
    rng: Rng,
    namespace: String,
    hub: Cluster,
    members: [Cluster; 3],
    /// What must survive: a member, a resource, a name and a UID.
    guarded: Vec<(usize, &'static str, &'static str, Value)>,
    /// Until the namespace is deleted.
    has_templates: bool,
    story: Vec<String>,
}

impl<'a> Sequence<'a> {
    fn begin(s: &'a Scenario, seed: u64) -> Self {
        let namespace = format!("{}-{seed}-x", s.namespace);
        s.hub.kubectl(&format!("create namespace {namespace}"));
        let members = s.members.each_ref().map(|member| member.in_namespace(&namespace));
        let mut guarded = Vec::new();
        for (index, member) in members.iter().enumerate() {
            eventually(true, || member.get("v1/serviceaccounts", "default").is_object());
            let volumes = ["data", "data-db-0"].map(|claim| volume_for(&namespace, claim));
            member.apply(&[&volumes[0], &volumes[1], &config_map("own", "1")]);
            guarded.push((index, CONFIG_MAPS, "own", incarnation(member, CONFIG_MAPS, "own")));
        }
        let (hub, rng) = (s.hub.in_namespace(&namespace), Rng::with_seed(seed));
        let story = vec![format!("seed {seed}")];
        let mut this =
            Self { s, rng, namespace, hub, members, guarded, has_templates: true, story };
        this.hub.apply(&[&claim("data"), &mounting("web", "data"), &stateful_set(1)]);
        this.place();
        eventually(true, || {
            this.members.iter().any(|it| it.get(CLAIMS, "data")["status"]["phase"] == "Bound")
        });
        this
    }

    fn play(mut self) {
        for _ in 0..STEPS {
            self.check();
            self.step();
            thread::sleep(Duration::from_millis(self.rng.choice([0, 100, 1200]).unwrap()));
        }
        self.await_quiet();
        self.check();

        // The namespace takes every template along, but nothing of the members' own.
        self.guarded.retain(|(_, resource, ..)| *resource != CLAIMS);
        self.has_templates = false;
        self.run("delete namespace NAMESPACE --wait=false");
        for member in &self.members {
            let labels =
                || member.get_global("v1/namespaces", &self.namespace)["metadata"]["labels"].take();
            eventually("true", || labels()["flotilla.dev/leftover"].take());
        }
        self.check();
    }

    fn step(&mut self) {
        match self.rng.u8(..16) {
            0..=4 => self.place(),
            5 => self.run("delete deployment web --ignore-not-found --wait=false"),
            6 => {
                self.story.push("apply web".to_owned());
                self.hub.apply(&[&mounting("web", "data")]);
            }
            7 | 8 => {
                let replicas = self.rng.u8(..3);
                self.run(&format!("scale statefulset db --replicas={replicas}"));
            }
            9 => self.run("delete pp --all --wait=false"),
            10 => self.run("delete resourcebindings --all --wait=false"),
            11 => {
                let binding = self.rng.choice([
                    "web-deployment",
                    "db-statefulset",
                    "data-persistentvolumeclaim",
                ]);
                self.strip_and_delete(&self.hub.clone(), "resourcebinding", binding.unwrap());
            }
            12..=14 => self.delete_works(),
            _ => self.rename_claim(),
        }
    }

    fn place(&mut self) {
        let mut clusters = MEMBERS.to_vec();
        self.rng.shuffle(&mut clusters);
        clusters.truncate(self.rng.usize(1..=2));
        let placement = if self.rng.bool() { on(&clusters) } else { evenly_on(&clusters) };
        let policy = with(
            &policy("all", &[&deployment("", 0), &stateful_set(1)], placement),
            json!({"metadata": {"annotations": {"flotilla.dev/add-before-remove": self.rng.bool().to_string()}},
                "spec": {"propagateDeps": true}}),
        );
        self.story.push(format!("apply {policy}"));
        // The last one of that name may still be going.
        eventually(true, || {
            self.hub.get("policy.karmada.io/v1alpha1/propagationpolicies", "all")["metadata"]["deletionTimestamp"].is_null()
        });
        self.hub.apply(&[&policy]);
    }

    fn rename_claim(&mut self) {
        let rename = json!({"path": "/metadata/name", "operator": "replace", "value": "renamed"});
        let spec =
            json!({"placement": null, "overrideRules": [{"overriders": {"plaintext": [rename]}}]});
        let renaming = with(
            &policy("rename", &[&claim("")], Value::Null),
            json!({"kind": "OverridePolicy", "spec": spec}),
        );
        if self.rng.bool() {
            self.story.push("rename the claim".to_owned());
            self.hub.apply(&[&renaming]);
        } else {
            self.run("delete op rename --ignore-not-found");
        }
    }

    fn delete_works(&mut self) {
        let space =
            self.hub.in_namespace(&format!("karmada-es-{}", self.rng.choice(MEMBERS).unwrap()));
        let works = space.get("work.karmada.io/v1alpha1/works", "")["items"].take();
        let quoted = format!("\"{}\"", self.namespace);
        for work in
            works.as_array().unwrap().iter().filter(|it| it["spec"].to_string().contains(&quoted))
        {
            let name = work["metadata"]["name"].as_str().unwrap();
            if self.rng.bool() {
                self.strip_and_delete(&space, "work", name);
            } else {
                self.story.push(format!("delete work {name}"));
                space.kubectl(&format!("delete work {name} --ignore-not-found --wait=false"));
            }
        }
    }

    fn strip_and_delete(&mut self, space: &Cluster, kind: &str, name: &str) {
        self.story.push(format!("strip and delete {kind} {name}"));
        // It may be gone already.
        let _ = space.try_kubectl(
            &format!(r#"patch {kind} {name} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#),
            "",
        );
        space.kubectl(&format!("delete {kind} {name} --ignore-not-found --wait=false"));
    }

    fn run(&mut self, words: &str) {
        self.story.push(words.to_owned());
        self.hub.kubectl(&words.replace("NAMESPACE", &self.namespace));
    }

    /// Checks all that has been guarded so far, and guards the claims that have been bound since.
    fn check(&mut self) {
        for (index, resource, name, uid) in &self.guarded {
            let now = incarnation(&self.members[*index], resource, name);
            assert_eq!(now, *uid, "{} lost {name} after {:#?}", MEMBERS[*index], self.story);
        }
        for (index, member) in self.members.iter().enumerate().filter(|_| self.has_templates) {
            for name in ["data", "data-db-0"] {
                let mut claim = member.get(CLAIMS, name);
                if claim["status"]["phase"] == "Bound" {
                    self.guarded.push((index, CLAIMS, name, claim["metadata"]["uid"].take()));
                }
            }
        }
        self.guarded.sort_by_key(|(index, _, name, _)| (*index, *name));
        self.guarded.dedup();
    }

    fn await_quiet(&self) {
        let writes = || self.s.fleet.writes(&self.namespace).len();
        eventually(0, || {
            let before = writes();
            thread::sleep(Duration::from_secs(2));
            writes() - before
        });
    }
}

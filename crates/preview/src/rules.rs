//! The hub's planner and interpreter, and the services that they consult.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_api::config::{
    ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration,
};
use flotilla_hub::shared::Extenders;
use flotilla_interpretation::{Definition, Interpretation};
use flotilla_interpreter::{Answer as Reply, Answers, Interpreter};
use flotilla_planner::{
    Circumstances, Error as PlanError, Placed, Planner, Policy, Snapshot, brake::held_clusters,
    unplaced,
};
use flotilla_scheduler::{Answer, Extender, Ledger};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use parking_lot::Mutex;

use crate::{Error, world::World};

const OFFLINE: &str = "a plan from a snapshot makes no calls";

pub(crate) struct Rules {
    pub(crate) planner: Planner,
    interpreter: Interpreter,
    /// `None` offline.
    services: Option<(Interpretation, Extenders)>,
    /// The extenders that gave no opinion, each with the cause. They are not asked again.
    silent: Mutex<BTreeMap<String, String>>,
}

impl Rules {
    pub(crate) fn new(world: &World, is_online: bool) -> Result<Self, Error> {
        // The hub may well reach an extender that this machine cannot.
        let mut settings = world.settings.clone();
        settings.edit_extenders(|extender| extender["ignorable"] = true.into());
        let (planner, interpreter) = (settings.planner()?, interpreter(world));
        let extenders = is_online.then(|| Extenders::new(&planner.schedulers).ok()).flatten();
        let services = extenders.map(|it| (Interpretation::fixed(interpreter.clone()), it));
        Ok(Self { planner, interpreter, services, silent: Mutex::default() })
    }

    /// Runs a step of the planner, with the answers of any webhooks that it needs.
    pub(crate) async fn interpret<T>(&self, mut step: impl FnMut(&Interpreter) -> T) -> T {
        if let Some((interpretation, _)) = &self.services {
            return interpretation.run(step).await;
        }
        let answers = Answers::default();
        let interpreter = self.interpreter.clone().with_answers(&answers);
        loop {
            let (outcome, questions) = (step(&interpreter), answers.take_questions());
            if questions.is_empty() {
                return outcome;
            }
            for question in questions {
                answers.give(
                    &question,
                    Reply::failure(format!("it was not consulted, since {OFFLINE}")),
                );
            }
        }
    }

    /// The binding that the hub would store, if any. Evictions do not wait for their turn, and the
    /// deletion brake holds only what it holds already.
    pub(crate) async fn place(
        &self,
        snapshot: Snapshot<'_>,
        policy: Option<&Policy>,
        ledger: &Ledger,
        now: Timestamp,
    ) -> Result<Option<Placed>, PlanError> {
        let Some(policy) = policy.filter(|_| snapshot.has_rules()) else {
            return unplaced(snapshot, policy);
        };
        let draft = self.interpret(|rules| self.planner.draft(rules, snapshot, policy)).await?;
        let mut answers = Vec::new();
        for extender in self.planner.extenders(&draft) {
            answers.push(self.ask(extender, &draft.binding, snapshot).await);
        }
        let circumstances = Circumstances { ledger, answers: &answers, now, turn: now };
        let held = (!held_clusters(&draft.binding.metadata).is_empty()).then(|| draft.clone());
        let placed = self.planner.place(draft, snapshot, circumstances);
        Ok(Some(
            match held.filter(|_| !placed.removals.is_empty() && self.planner.brake.limit.is_some())
            {
                Some(draft) => self.planner.hold(draft, &placed.removals, snapshot, circumstances),
                None => placed,
            },
        ))
    }

    async fn ask(
        &self,
        extender: &Extender,
        binding: &flotilla_planner::Binding,
        snapshot: Snapshot<'_>,
    ) -> Answer {
        if let Some(cause) = self.silent.lock().get(&extender.name) {
            return Err(cause.clone());
        }
        let answers = match &self.services {
            Some((_, all)) => {
                all.ask(std::slice::from_ref(extender), binding, snapshot.clusters).await
            }
            None => Arc::default(),
        };
        let answer = answers.first().cloned().unwrap_or_else(|| Err(OFFLINE.to_owned()));
        answer.inspect_err(|cause| {
            self.silent.lock().insert(extender.name.clone(), cause.clone());
        })
    }

    /// Which opinions the placements so far have gone without.
    pub(crate) fn notes(&self) -> Vec<String> {
        let note = |(name, cause)| {
            format!(
                "The extender {name} was not consulted ({cause}), so the hub may choose other clusters."
            )
        };
        self.silent.lock().iter().map(note).collect()
    }
}

fn interpreter(world: &World) -> Interpreter {
    let mut rules = flotilla_interpreter::Rules::default();
    for customization in world.decoded::<ResourceInterpreterCustomization, _>() {
        rules.add_customization(&customization);
    }
    for configuration in world.decoded::<ResourceInterpreterWebhookConfiguration, _>() {
        rules.add_webhooks(&configuration);
    }
    for definition in world.decoded::<CustomResourceDefinition, Definition>() {
        definition.add_to(&mut rules);
    }
    Interpreter::new(rules)
}

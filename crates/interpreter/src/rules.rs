//! What users have taught the hub about kinds.

use std::{collections::HashMap, sync::Arc};

use flotilla_api::{
    Metadata,
    config::{ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration},
};
use serde_json::Value;

use crate::{Operation, Scale, StatusSchema, Webhook, json::text, lua::Script};

/// Scripts, webhooks and scale subresources. The order in which they are added does not matter.
#[derive(Debug, Default)]
pub struct Rules {
    /// By `apiVersion`, then by kind.
    kinds: HashMap<String, HashMap<String, KindRules>>,
    /// In order of name.
    webhooks: Vec<Arc<Webhook>>,
    pub(crate) script_runner: Option<fn(&mut dyn FnMut())>,
}

#[derive(Debug, Default)]
struct KindRules {
    /// In order of their customizations' names.
    scripts: HashMap<Operation, Vec<Script>>,
    scale: Option<Scale>,
    status: Option<StatusSchema>,
}

/// Who answers an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The scripts of these customizations. Only dependencies can come from more than one.
    Scripts(Vec<String>),
    /// This webhook.
    Webhook(String),
    /// The built-in rules, which may have nothing to say of the kind.
    BuiltIn,
}

impl Rules {
    /// Adds a customization's scripts. Of two for one operation the first by name counts, except
    /// that lists of dependencies add up.
    pub fn add_customization(&mut self, customization: &ResourceInterpreterCustomization) {
        let spec = &customization.spec;
        let kind = self.entry(&spec.target.api_version, &spec.target.kind);
        for operation in Operation::ALL {
            if let Some((_, source)) = operation.script(&spec.customizations) {
                let scripts = kind.scripts.entry(operation).or_default();
                scripts.push(Script::new(customization.metadata.name(), source));
                scripts.sort_by(|a, b| a.customization.cmp(&b.customization));
                if operation != Operation::InterpretDependency {
                    scripts.truncate(1);
                }
            }
        }
    }

    /// Adds a configuration's webhooks. Of two that match, the first by name is asked.
    pub fn add_webhooks(&mut self, configuration: &ResourceInterpreterWebhookConfiguration) {
        let name = configuration.metadata.name();
        let webhooks = configuration.webhooks.iter();
        self.webhooks.extend(webhooks.map(|webhook| Arc::new(Webhook::new(name, webhook))));
        self.webhooks.sort_by(|a, b| a.name().cmp(b.name()));
    }

    /// Adds the scale subresource of one version of a CRD.
    pub fn add_scale(&mut self, api_version: &str, kind: &str, scale: Scale) {
        self.entry(api_version, kind).scale = Some(scale);
    }

    /// Says that objects of one version of a CRD are meant to get a status.
    pub fn add_status(&mut self, api_version: &str, kind: &str, schema: StatusSchema) {
        self.entry(api_version, kind).status = Some(schema);
    }

    /// Has `runner` call every script that takes more than a moment, so that an async runtime can move its other tasks aside.
    pub fn run_scripts_with(&mut self, runner: fn(&mut dyn FnMut())) {
        self.script_runner = Some(runner);
    }

    pub(crate) fn scripts(&self, object: &Value, operation: Operation) -> &[Script] {
        self.of(object).and_then(|kind| kind.scripts.get(&operation)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn webhook(&self, object: &Value, operation: Operation) -> Option<&Arc<Webhook>> {
        self.webhooks.iter().find(|webhook| webhook.answers(object, operation))
    }

    pub(crate) fn scale(&self, object: &Value) -> Option<&Scale> {
        self.of(object)?.scale.as_ref()
    }

    pub(crate) fn status(&self, object: &Value) -> Option<StatusSchema> {
        self.of(object)?.status
    }

    fn of(&self, object: &Value) -> Option<&KindRules> {
        self.kinds.get(text(&object["apiVersion"]))?.get(text(&object["kind"]))
    }

    fn entry(&mut self, api_version: &str, kind: &str) -> &mut KindRules {
        self.kinds.entry(api_version.to_owned()).or_default().entry(kind.to_owned()).or_default()
    }
}

//! Putting an operation to a script or a webhook, and checking what comes back.

use std::sync::Arc;

use flotilla_api::work::Component;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Answers, Copies, Dependency, Error, Operation, Question, Rules, Source, Webhook, Workload,
    group_kind,
    json::{decode, quantities_as_text},
    lua::{Call, Script},
    webhook::{Outcome, patched},
};

const MAX_CAUSE_CHARS: usize = 300;
const WITHHELD: &str = "the message is withheld because it may quote the Secret";

/// One operation on one object, for which a user has given a rule.
#[derive(Clone, Copy)]
pub(crate) struct Custom<'a> {
    rules: &'a Rules,
    answers: Option<&'a Answers>,
    object: &'a Value,
    operation: Operation,
    rule: Rule<'a>,
}

#[derive(Clone, Copy)]
enum Rule<'a> {
    Script(&'a Script),
    Webhook(&'a Arc<Webhook>),
}

impl<'a> Custom<'a> {
    pub(crate) fn find(
        rules: &'a Rules,
        answers: Option<&'a Answers>,
        object: &'a Value,
        operation: Operation,
    ) -> Option<Self> {
        let script = rules.scripts(object, operation).first().map(Rule::Script);
        let rule = script.or_else(|| rules.webhook(object, operation).map(Rule::Webhook))?;
        Some(Self { rules, answers, object, operation, rule })
    }

    pub(crate) fn source(&self) -> Source {
        match self.rule {
            Rule::Script(_) => {
                Source::Scripts(self.scripts().map(|script| script.customization.clone()).collect())
            }
            Rule::Webhook(webhook) => Source::Webhook(webhook.name().to_owned()),
        }
    }

    pub(crate) fn replicas(&self) -> Result<Workload, Error> {
        let [replicas, requirements] = match self.rule {
            Rule::Script(script) => self.run(script, &self.call(&[self.object]))?,
            Rule::Webhook(webhook) => {
                let response = self.ask(webhook, json!({}))?;
                ["replicas", "replicaRequirements"].map(|field| response[field].clone())
            }
        };
        // A script may well divide, and Karmada drops the fraction.
        #[allow(clippy::cast_possible_truncation)]
        let replicas = (replicas.as_f64())
            .filter(|count| (0.0..=f64::from(i32::MAX)).contains(count))
            .map(|count| count as i32)
            .ok_or_else(|| {
                self.fault(None, "its replicas must be a number from 0 to 2147483647")
            })?;
        Ok(Workload { replicas, requirements: self.typed(requirements)?, ..Workload::default() })
    }

    pub(crate) fn components(&self) -> Result<Vec<Component>, Error> {
        let mut components = self.read("components")?;
        for fields in
            components.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
        {
            fields.entry("replicas").or_insert(0.into());
        }
        let components: Vec<Component> = self.list(components)?;
        if components.iter().any(|component| component.replicas < 0) {
            return Err(self.fault(None, "a component's replicas must not be negative"));
        }
        Ok(components)
    }

    pub(crate) fn dependencies(&self) -> Result<Vec<Dependency>, Error> {
        if let Rule::Webhook(_) = self.rule {
            return self.own_dependencies();
        }
        let each = self
            .scripts()
            .map(|script| Self { rule: Rule::Script(script), ..*self }.own_dependencies());
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn own_dependencies(&self) -> Result<Vec<Dependency>, Error> {
        let listed = self.read("dependencies")?;
        // A forgotten `return` must not take every dependency off the members.
        if listed.is_null() && matches!(self.rule, Rule::Script(_)) {
            return Err(self.fault(None, "it must return a table"));
        }
        let mut found: Vec<Dependency> = self.list(listed)?;
        for dependency in &mut found {
            dependency.name.take_if(|name| name.is_empty());
            dependency.namespace.take_if(|namespace| namespace.is_empty());
            if dependency.api_version.is_empty()
                || dependency.kind.is_empty()
                || (dependency.name.is_none() && dependency.label_selector.is_none())
            {
                let need =
                    "each dependency needs an apiVersion, a kind, and a name or a labelSelector";
                return Err(self.fault(None, need));
            }
            let path = lifted::field::Path::new("labelSelector");
            let selectors = dependency.label_selector.iter();
            let mut faults =
                selectors.flat_map(|selector| lifted::selectors::validate(selector, &path));
            if let Some(fault) = faults.next() {
                return Err(self.quoting_fault(None, &fault.to_string()));
            }
        }
        Ok(found)
    }

    pub(crate) fn status(&self) -> Result<Value, Error> {
        Some(self.read("rawStatus")?)
            .filter(Value::is_object)
            .ok_or_else(|| self.fault(None, "its status must have named fields"))
    }

    pub(crate) fn is_healthy(&self) -> Result<bool, Error> {
        self.read("healthy")?
            .as_bool()
            .ok_or_else(|| self.fault(None, "it must answer true or false"))
    }

    pub(crate) fn revised(&self, replicas: i32) -> Result<Value, Error> {
        self.edited("replicas", &replicas.into())
    }

    pub(crate) fn retained(&self, copy: &Value) -> Result<Value, Error> {
        self.edited("observedObject", copy)
    }

    pub(crate) fn pruned(&self) -> Result<Value, Error> {
        self.edited("replicas", &0.into())
    }

    pub(crate) fn aggregated(
        &self,
        copies: &Copies<'_>,
        now: Timestamp,
    ) -> Result<Option<Value>, Error> {
        let items = if copies.each.is_empty() { Value::Null } else { json!(copies.items()) };
        let mut object = match self.rule {
            Rule::Script(script) => {
                let arguments = [self.object, &items];
                let [object, _] = self.run(script, &Call { now, ..self.call(&arguments) })?;
                object
            }
            Rule::Webhook(webhook) => self.patch(webhook, json!({"aggregatedStatus": items}))?,
        };
        match object.as_object_mut().map(|fields| fields.remove("status")) {
            Some(None | Some(Value::Null)) => Ok(None),
            Some(Some(status)) if status.is_object() => Ok(Some(status)),
            _ => Err(self.fault(None, "it must give the object, with a status of named fields")),
        }
    }

    fn read(&self, response_field: &str) -> Result<Value, Error> {
        match self.rule {
            Rule::Script(script) => {
                self.run(script, &self.call(&[self.object])).map(|[first, _]| first)
            }
            Rule::Webhook(webhook) => Ok(self.ask(webhook, json!({}))?[response_field].clone()),
        }
    }

    fn edited(&self, request_field: &str, argument: &Value) -> Result<Value, Error> {
        let edited = match self.rule {
            Rule::Script(script) => {
                let arguments = [self.object, argument];
                let [edited, _] =
                    self.run(script, &Call { shapes: &arguments, ..self.call(&arguments) })?;
                edited
            }
            Rule::Webhook(webhook) => self.patch(webhook, json!({request_field: argument}))?,
        };
        // Another name would have us write an object that nobody has checked is ours.
        let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
        if identity.iter().any(|path| edited.pointer(path) != self.object.pointer(path)) {
            let need =
                "it must give the object, with the same apiVersion, kind, name and namespace";
            return Err(self.fault(None, need));
        }
        Ok(edited)
    }

    fn scripts(&self) -> impl Iterator<Item = &'a Script> + use<'a> {
        self.rules.scripts(self.object, self.operation).iter()
    }

    fn call<'b>(&self, arguments: &'b [&'b Value]) -> Call<'b> {
        Call { function: self.operation.function(), arguments, shapes: &[], now: Timestamp::now() }
    }

    fn run(&self, script: &Script, call: &Call<'_>) -> Result<[Value; 2], Error> {
        let mut outcome = self.rules.script_runner.and_then(|_| script.run_briefly(call));
        if let (None, Some(runner)) = (&outcome, self.rules.script_runner) {
            runner(&mut || outcome = Some(script.run(call)));
        }
        outcome.unwrap_or_else(|| script.run(call)).map_err(|failure| {
            if failure.may_quote {
                self.quoting_fault(failure.line, &failure.cause)
            } else {
                self.fault(failure.line, &failure.cause)
            }
        })
    }

    fn ask(&self, webhook: &Arc<Webhook>, mut request: Value) -> Result<Arc<Value>, Error> {
        // Karmada always sends this field, so a webhook may read it unchecked.
        if request["replicas"].is_null() {
            request["replicas"] = 0.into();
        }
        let question = Question::new(webhook, self.operation, self.object, request);
        let answer = self.answers.and_then(|answers| answers.find(&question));
        match answer.ok_or(Error::Question(question))?.0 {
            Outcome::Response(response) => Ok(response),
            Outcome::Refusal(cause) => Err(self.quoting_fault(None, &cause)),
            Outcome::Failure(cause) => Err(self.fault(None, &cause)),
        }
    }

    fn patch(&self, webhook: &Arc<Webhook>, request: Value) -> Result<Value, Error> {
        patched(self.object, &*self.ask(webhook, request)?)
            .map_err(|cause| self.quoting_fault(None, &cause))
    }

    /// An empty table stands for an empty list too.
    fn list<T: DeserializeOwned>(&self, value: Value) -> Result<Vec<T>, Error> {
        if value.is_null() || value == json!({}) { Ok(Vec::new()) } else { self.typed(value) }
    }

    fn typed<T: DeserializeOwned>(&self, mut value: Value) -> Result<T, Error> {
        let checked = quantities_as_text(&mut value).and_then(|()| decode(&value));
        checked
            .map_err(|cause| self.quoting_fault(None, &format!("its result is malformed: {cause}")))
    }

    fn quoting_fault(&self, line: Option<usize>, cause: &str) -> Error {
        self.fault(line, if group_kind(self.object) == ("", "Secret") { WITHHELD } else { cause })
    }

    fn fault(&self, line: Option<usize>, cause: &str) -> Error {
        let printable = cause.chars().map(|c| if c.is_control() { ' ' } else { c });
        let (operation, cause) = (self.operation, printable.take(MAX_CAUSE_CHARS).collect());
        match self.rule {
            Rule::Script(script) => {
                let customization = script.customization.clone();
                Error::Script { customization, operation, line, cause }
            }
            Rule::Webhook(webhook) => {
                Error::Webhook { webhook: webhook.name().to_owned(), operation, cause }
            }
        }
    }
}

//! The webhook protocol as data: what to send, and what came back.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_api::config::{ResourceInterpreterWebhook, RuleWithOperations};
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Operation, budget::Budget, json::text};

const DEFAULT_TIMEOUT_SECONDS: i32 = 10;
const MAX_TIMEOUT_SECONDS: i32 = 30;

/// One webhook of one configuration.
#[derive(Debug)]
pub struct Webhook {
    name: String,
    digest: Uuid,
    spec: ResourceInterpreterWebhook,
}

impl Webhook {
    pub(crate) fn new(configuration: &str, spec: &ResourceInterpreterWebhook) -> Self {
        let digest =
            Uuid::new_v5(&Uuid::nil(), json!([configuration, spec]).to_string().as_bytes());
        Self { name: format!("{configuration}/{}", spec.name), digest, spec: spec.clone() }
    }

    /// Its configuration's name and its own.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Changes whenever any of its settings does.
    pub fn digest(&self) -> Uuid {
        self.digest
    }

    /// How to reach it.
    pub fn client_config(&self) -> &WebhookClientConfig {
        &self.spec.client_config
    }

    /// How long to wait for it.
    pub fn timeout(&self) -> Duration {
        let seconds = self.spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Duration::from_secs(seconds.clamp(1, MAX_TIMEOUT_SECONDS).unsigned_abs().into())
    }

    pub(crate) fn answers(&self, object: &Value, operation: Operation) -> bool {
        let (group, version) = group_version(object);
        let lists =
            |list: &[String], wanted: &str| list.iter().any(|item| item == "*" || item == wanted);
        let is_asked = |rule: &RuleWithOperations| match operation {
            // By default Karmada sends neither, so a webhook that says `*` may not expect them.
            Operation::Prune | Operation::InterpretComponent => {
                rule.operations.contains(&operation.to_string())
            }
            _ => lists(&rule.operations, &operation.to_string()),
        };
        self.spec.rules.iter().any(|rule| {
            lists(&rule.kinds, text(&object["kind"]))
                && lists(&rule.api_groups, group)
                && lists(&rule.api_versions, version)
                && is_asked(rule)
        })
    }
}

/// A request for a webhook. It may hold a Secret, so `Debug` leaves its content out.
#[derive(Clone)]
pub struct Question {
    webhook: Arc<Webhook>,
    operation: Operation,
    request: Arc<Value>,
    digest: Uuid,
}

impl Question {
    /// `request` is an object with the fields that are particular to the operation.
    pub(crate) fn new(
        webhook: &Arc<Webhook>,
        operation: Operation,
        object: &Value,
        mut request: Value,
    ) -> Self {
        let (group, version) = group_version(object);
        request["kind"] = json!({"group": group, "version": version, "kind": object["kind"]});
        request["name"] = text(&object["metadata"]["name"]).into();
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            request["namespace"] = namespace.into();
        }
        request["operation"] = operation.to_string().into();
        request["object"] = object.clone();
        let digest = Uuid::new_v5(&webhook.digest, request.to_string().as_bytes());
        Self { webhook: webhook.clone(), operation, request: Arc::new(request), digest }
    }

    /// Whom to ask.
    pub fn webhook(&self) -> &Webhook {
        &self.webhook
    }

    /// What is asked.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Equal for the same request to the same webhook.
    pub fn digest(&self) -> Uuid {
        self.digest
    }

    /// The ResourceInterpreterContext to post.
    pub fn body(&self, uid: &str) -> String {
        let mut request = Value::clone(&self.request);
        request["uid"] = uid.into();
        json!({"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterContext", "request": request}).to_string()
    }
}

impl fmt::Debug for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.operation, self.webhook.name)
    }
}

/// The outcome of asking a [`Question`].
#[derive(Clone)]
pub struct Answer(pub(crate) Outcome);

#[derive(Clone)]
pub(crate) enum Outcome {
    Response(Arc<Value>),
    /// In the webhook's own words, which may quote the object.
    Refusal(String),
    Failure(String),
}

impl Answer {
    /// Reads the reply to the request that was posted with `uid`.
    pub fn read(uid: &str, body: &[u8]) -> Self {
        let mut context: Value = match serde_json::from_slice(body) {
            Ok(context) => context,
            Err(error) => return Self::failure(format!("its answer is not JSON: {error}")),
        };
        let Some(response) = context.get_mut("response").map(Value::take) else {
            return Self::failure("its answer has no response".to_owned());
        };
        if response["uid"] != uid {
            Self::failure("its response.uid is not the request's".to_owned())
        } else if response["successful"] == true {
            Self(Outcome::Response(Arc::new(response)))
        } else {
            let status = &response["status"];
            let code = status["code"].as_i64().map(|code| format!(" with code {code}"));
            let message = status["message"].as_str().unwrap_or("it gave no reason");
            Self(Outcome::Refusal(format!("it refused{}: {message}", code.unwrap_or_default())))
        }
    }

    /// No reply came. `cause` is shown to users, so it must not quote the request or the reply.
    pub fn failure(cause: String) -> Self {
        Self(Outcome::Failure(cause))
    }

    /// Whether the webhook said that it succeeded.
    pub fn is_success(&self) -> bool {
        matches!(self.0, Outcome::Response(_))
    }
}

/// The answers that an interpreter has been given, and the questions that it found none for.
/// Clones share both.
#[derive(Clone, Default)]
pub struct Answers(Arc<Mutex<Sheet>>);

#[derive(Default)]
struct Sheet {
    given: HashMap<Uuid, Answer>,
    open: HashMap<Uuid, Question>,
}

impl Answers {
    /// Records the answer to a question.
    pub fn give(&self, question: &Question, answer: Answer) {
        self.0.lock().given.insert(question.digest, answer);
    }

    /// The questions that came up since the last call, whatever became of their errors.
    pub fn take_questions(&self) -> Vec<Question> {
        self.0.lock().open.drain().map(|(_, question)| question).collect()
    }

    pub(crate) fn find(&self, question: &Question) -> Option<Answer> {
        let mut sheet = self.0.lock();
        let answer = sheet.given.get(&question.digest).cloned();
        if answer.is_none() {
            sheet.open.insert(question.digest, question.clone());
        }
        answer
    }
}

impl fmt::Debug for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answers").finish_non_exhaustive()
    }
}

/// The object after the response's patch, if it has one.
pub(crate) fn patched(object: &Value, response: &Value) -> Result<Value, String> {
    let mut object = object.clone();
    match (text(&response["patch"]), response["patchType"].as_str()) {
        ("", None | Some("JSONPatch")) => {}
        (patch, Some("JSONPatch")) => {
            let patch = BASE64_STANDARD.decode(patch).map_err(|_| "its patch is not base64")?;
            let patch: Option<json_patch::Patch> = serde_json::from_slice(&patch)
                .map_err(|error| format!("its patch is not a JSON patch: {error}"))?;
            apply(&mut object, &patch.unwrap_or_default())?;
        }
        _ => return Err("its patchType must be JSONPatch".to_owned()),
    }
    Ok(object)
}

/// A short patch can double an object's size or depth with each copy or move.
fn apply(object: &mut Value, patch: &json_patch::Patch) -> Result<(), String> {
    use json_patch::PatchOperation::{Add, Copy, Move, Replace};

    let mut budget = Budget::default();
    for (index, step) in patch.iter().enumerate() {
        let placed = match step {
            Add(step) => Some(&step.value),
            Replace(step) => Some(&step.value),
            Copy(step) => object.pointer(step.from.as_str()),
            Move(step) => object.pointer(step.from.as_str()),
            _ => None,
        };
        if let Some(value) = placed {
            budget.spend_on(value, step.path().count())?;
        }
        json_patch::patch_unsafe(object, std::slice::from_ref(step)).map_err(|error| {
            format!("step {index} of its patch fails at {}: {}", error.path, error.kind)
        })?;
    }
    Ok(())
}

fn group_version(object: &Value) -> (&str, &str) {
    let api_version = text(&object["apiVersion"]);
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}

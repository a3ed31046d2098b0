//! Asking the scheduler's extenders, no more often than the question changes.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use flotilla_api::cluster::Cluster;
use flotilla_planner::{Binding, TemplateKey};
use flotilla_runtime::{Callout, CalloutError};
use flotilla_scheduler::{Answer, Extender, Schedulers};
use futures::future::join_all;
use parking_lot::Mutex;

/// A failure, or an opinion that leaves a binding unplaced, holds for this long.
pub(crate) const ASK_AGAIN: Duration = Duration::from_secs(5);

/// An extender that cannot be called at all.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the extender {name}")]
pub struct ExtenderError {
    name: String,
    #[source]
    cause: CalloutError,
}

/// The extenders of every profile, with their latest answers.
pub struct Extenders {
    callouts: Vec<(Extender, Callout)>,
    hasher: RandomState,
    heard: Mutex<HashMap<TemplateKey, Heard>>,
}

struct Heard {
    question: u64,
    answers: Arc<[Answer]>,
    at: Instant,
    /// The answers led to a placement, and none is a failure.
    is_final: bool,
}

impl Extenders {
    /// Prepares the calls, and makes none.
    pub fn new(schedulers: &Schedulers) -> Result<Self, ExtenderError> {
        let connect = |extender: &Extender| {
            let bundle = extender.ca_bundle.as_deref().map(str::as_bytes);
            match Callout::new(extender.url.clone(), bundle, extender.timeout) {
                Ok(callout) => Ok((extender.clone(), callout)),
                Err(cause) => Err(ExtenderError { name: extender.name.clone(), cause }),
            }
        };
        let all = schedulers.iter().flat_map(|(_, scheduler)| scheduler.extenders());
        let callouts = all.map(connect).collect::<Result<_, _>>()?;
        Ok(Self { callouts, hasher: RandomState::new(), heard: Mutex::default() })
    }

    /// The answers of `extenders` about a binding, in order.
    pub async fn ask(
        &self,
        extenders: &[Extender],
        binding: &Binding,
        clusters: &[&Cluster],
    ) -> Arc<[Answer]> {
        if extenders.is_empty() {
            return Arc::default();
        }
        let (spec, body) = (&binding.spec, Extender::question(binding, clusters).to_string());
        let key = TemplateKey::of(&spec.resource);
        let rebalanced = spec.reschedule_triggered_at.as_ref().map(|time| time.0);
        let question = self.hasher.hash_one((&body, &spec.scheduler_name, rebalanced));
        if let Some(heard) = self.heard.lock().get(&key)
            && heard.question == question
            && (heard.is_final || heard.at.elapsed() < ASK_AGAIN)
        {
            return heard.answers.clone();
        }
        let answers: Arc<[_]> =
            join_all(extenders.iter().map(|extender| self.call(extender, &body))).await.into();
        let heard =
            Heard { question, answers: answers.clone(), at: Instant::now(), is_final: false };
        self.heard.lock().insert(key, heard);
        answers
    }

    /// Notes what became of a template's answers, and gives whether to ask again later.
    pub(crate) fn conclude(&self, key: &TemplateKey, is_placed: bool) -> bool {
        self.heard.lock().get_mut(key).is_some_and(|heard| {
            heard.is_final = is_placed && heard.answers.iter().all(Result::is_ok);
            !heard.is_final
        })
    }

    pub(crate) fn forget(&self, key: &TemplateKey) {
        self.heard.lock().remove(key);
    }

    async fn call(&self, extender: &Extender, question: &str) -> Answer {
        let known = self.callouts.iter().find(|(known, _)| known == extender);
        let (_, callout) = known.ok_or("it is not configured")?;
        let answer = match callout.post(question.to_owned()).await {
            Ok(body) => serde_json::from_slice(&body)
                .map_err(|error| format!("its answer cannot be read: {error}")),
            Err(error) => Err(error.to_string()),
        };
        answer.inspect_err(|cause| tracing::warn!(extender = extender.name, "{cause}"))
    }
}

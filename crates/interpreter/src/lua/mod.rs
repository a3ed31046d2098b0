//! Users' Lua scripts. Each call gets a state of its own, so nothing outlives it.

mod convert;
mod kube;
mod os;
mod pattern;
mod sandbox;
mod strings;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
pub use sandbox::{MAX_SCRIPT_KIB, ScriptFault, check_script};
use serde_json::Value;

const TIME_LIMIT: Duration = Duration::from_secs(1);
/// A call that ran out of time fails at once for this long, if its arguments are the same.
const PENALTY: Duration = Duration::from_mins(1);
/// While a script has this many such calls, its others get [`SHORT_TIME_LIMIT`]. That is still
/// ample for an object that does not send it into a loop.
const TOLERATED_OVERRUNS: usize = 3;
const SHORT_TIME_LIMIT: Duration = Duration::from_millis(50);

/// Nearly every call ends within this, and moving other tasks aside would cost more than it does.
const BRIEF_TIME_LIMIT: Duration = Duration::from_millis(2);
/// Some steps of a script cannot be interrupted. One that has kept a brief call this long gets no other.
const LONGEST_BRIEF_CALL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Script {
    pub(crate) customization: String,
    source: String,
    /// By a hash of the arguments.
    overruns: Mutex<HashMap<u64, (Instant, Failure)>>,
    hasher: RandomState,
    is_slow: AtomicBool,
}

pub(crate) struct Call<'a> {
    pub(crate) function: &'static str,
    pub(crate) arguments: &'a [&'a Value],
    /// Objects that show whether an empty table in the result is a list or a map.
    pub(crate) shapes: &'a [&'a Value],
    /// What `os.time` gives.
    pub(crate) now: Timestamp,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) line: Option<usize>,
    pub(crate) cause: String,
    /// The cause may hold text from the arguments.
    pub(crate) may_quote: bool,
    is_overrun: bool,
}

impl Script {
    pub(crate) fn new(customization: &str, source: &str) -> Self {
        Self {
            customization: customization.to_owned(),
            source: source.to_owned(),
            overruns: Mutex::default(),
            hasher: RandomState::new(),
            is_slow: AtomicBool::new(false),
        }
    }

    /// As [`run`](Self::run), unless that takes more than a moment. A call has no effects, so it can be repeated.
    pub(crate) fn run_briefly(&self, call: &Call<'_>) -> Option<Result<[Value; 2], Failure>> {
        if self.is_slow.load(Ordering::Relaxed) {
            return None;
        }
        let began = Instant::now();
        let outcome = sandbox::run(&self.source, call, BRIEF_TIME_LIMIT);
        self.is_slow.fetch_or(began.elapsed() > LONGEST_BRIEF_CALL, Ordering::Relaxed);
        Some(outcome).filter(|it| !it.as_ref().is_err_and(|failure| failure.is_overrun))
    }

    /// The function's first two results.
    pub(crate) fn run(&self, call: &Call<'_>) -> Result<[Value; 2], Failure> {
        let key = || self.hasher.hash_one(call.arguments);
        let limit = {
            let mut overruns = self.overruns.lock();
            overruns.retain(|_, (since, _)| since.elapsed() < PENALTY);
            if !overruns.is_empty()
                && let Some((_, failure)) = overruns.get(&key())
            {
                return Err(failure.clone());
            }
            if overruns.len() < TOLERATED_OVERRUNS { TIME_LIMIT } else { SHORT_TIME_LIMIT }
        };
        sandbox::run(&self.source, call, limit).inspect_err(|failure| {
            if failure.is_overrun {
                self.overruns.lock().insert(key(), (Instant::now(), failure.clone()));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_that_is_not_brief_is_left_to_a_full_run_which_is_not_penalised() {
        let script = Script::new(
            "a",
            "function F() pcall(function() for i = 1, 2e6 do end end) return 1 end",
        );
        let call = Call { function: "F", arguments: &[], shapes: &[], now: Timestamp::UNIX_EPOCH };
        assert!(script.run_briefly(&call).is_none());
        assert!(script.overruns.lock().is_empty());
    }

    #[test]
    fn a_call_that_overran_is_not_run_again_and_other_objects_still_are() {
        let script = Script::new("a", "function F(spin) while spin do end return 1 end");
        let run = |spin: Value| {
            script.run(&Call {
                function: "F",
                arguments: &[&spin],
                shapes: &[],
                now: Timestamp::UNIX_EPOCH,
            })
        };
        let noted = || script.overruns.lock().values().map(|(since, _)| *since).collect::<Vec<_>>();
        assert!(run(json!(true)).unwrap_err().is_overrun);
        let first = noted();
        assert!(run(json!(true)).unwrap_err().is_overrun);
        assert_eq!((first.len(), noted()), (1, first));
        assert_eq!(run(json!(false)).unwrap()[0], 1);
    }
}

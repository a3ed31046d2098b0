//! Which tests may use a fleet at the same time, and in what order.

use std::{collections::BTreeSet, sync::Once, time::Duration};

use parking_lot::{Condvar, Mutex};

/// Sharing tests mostly wait, so this many overlap well even on two cores.
const MOST_SHARERS: usize = 5;

static OPENING: Once = Once::new();

/// In order of service. Lone tests restart the hub, which is quickest while the fleet is empty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Machine,
    Fleet,
    Share,
    FullFleet,
}

/// The tests that wait for one fleet.
pub(super) struct Line {
    state: Mutex<State>,
    moved: Condvar,
}

struct State {
    waiting: BTreeSet<(Need, String)>,
    free: usize,
}

pub(super) struct Turn {
    line: &'static Line,
    places: usize,
}

impl Line {
    pub(super) const fn new() -> Self {
        let state = State { waiting: BTreeSet::new(), free: MOST_SHARERS };
        Self { state: Mutex::new(state), moved: Condvar::new() }
    }

    pub(super) fn wait_for(&'static self, need: Need) -> Turn {
        let thread = std::thread::current();
        let ticket = (need, format!("{} {:?}", thread.name().unwrap_or_default(), thread.id()));
        let places = if need == Need::Share { 1 } else { MOST_SHARERS };
        self.state.lock().waiting.insert(ticket.clone());
        // Lets the line form, or whichever test started first would go first.
        OPENING.call_once(|| std::thread::sleep(Duration::from_millis(300)));
        let mut state = self.state.lock();
        self.moved.wait_while(&mut state, |state| {
            state.waiting.first() != Some(&ticket) || state.free < places
        });
        state.waiting.remove(&ticket);
        state.free -= places;
        self.moved.notify_all();
        Turn { line: self, places }
    }
}

impl Turn {
    pub(super) fn is_exclusive(&self) -> bool {
        self.places == MOST_SHARERS
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.line.state.lock().free += self.places;
        self.line.moved.notify_all();
    }
}

//! Which tests may use the fleet at the same time, and in what order.

use std::{collections::BTreeSet, sync::Once, time::Duration};

use parking_lot::{Condvar, Mutex};

/// Sharing tests mostly wait, so this many overlap well even on two cores.
const MOST_SHARERS: usize = 5;

static LINE: Mutex<Line> = Mutex::new(Line { waiting: BTreeSet::new(), free: MOST_SHARERS });
static OPENING: Once = Once::new();
static MOVED: Condvar = Condvar::new();

/// In order of service. Lone tests restart the hub, which is quickest while the fleet is empty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Machine,
    Fleet,
    Share,
    FullFleet,
}

struct Line {
    waiting: BTreeSet<(Need, String)>,
    free: usize,
}

pub(super) struct Turn {
    places: usize,
}

impl Turn {
    pub(super) fn wait_for(need: Need) -> Self {
        let thread = std::thread::current();
        let ticket = (need, format!("{} {:?}", thread.name().unwrap_or_default(), thread.id()));
        let places = if need == Need::Share { 1 } else { MOST_SHARERS };
        LINE.lock().waiting.insert(ticket.clone());
        // Lets the line form, or whichever test started first would go first.
        OPENING.call_once(|| std::thread::sleep(Duration::from_millis(300)));
        let mut line = LINE.lock();
        MOVED.wait_while(&mut line, |line| {
            line.waiting.first() != Some(&ticket) || line.free < places
        });
        line.waiting.remove(&ticket);
        line.free -= places;
        MOVED.notify_all();
        Self { places }
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.places == MOST_SHARERS
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        LINE.lock().free += self.places;
        MOVED.notify_all();
    }
}

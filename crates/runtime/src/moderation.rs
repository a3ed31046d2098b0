//! Fewer wake-ups while an API server is the bottleneck.
//!
//! A thread that wakes for each answer spends much of its time refilling the processor's caches. While
//! a server has a line of our writes to get through, nothing is lost by letting answers pile up
//! for half of the time that each stands in it. Network cards moderate their interrupts likewise.

use std::{cell::Cell, time::Duration};

/// Everything else on the thread may wait this long, such as each step of a user's edit.
const LONGEST_REST: Duration = Duration::from_millis(15);

thread_local! {
    static EARNED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// For a runtime's `on_thread_park`. It blocks briefly if the thread has just had an answer from the
/// busy server of a [moderating](crate::Throttle::moderating) throttle, and otherwise returns at once.
pub fn rest_if_flooded() {
    let rest = take();
    if !rest.is_zero() {
        std::thread::sleep(rest);
    }
}

/// Notes that a write stood in line for this long. The server must not get to the end of that line.
pub(crate) fn earn(time_in_line: Duration) {
    EARNED.set(LONGEST_REST.min(time_in_line / 2));
}

pub(crate) fn take() -> Duration {
    EARNED.take()
}

//! A line on the terminal that shows a long command to be at work.

use std::{
    fmt::Write,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW: Duration = Duration::from_millis(200);

/// From the hub, since the command began.
static BYTES_READ: AtomicU64 = AtomicU64::new(0);

pub fn count_bytes(bytes: usize) {
    BYTES_READ.fetch_add(bytes as u64, Ordering::Relaxed);
}

/// Shows what it is `doing` until `work` ends, if standard error is a terminal. `work` must print nothing.
pub fn during<T>(doing: &'static str, work: impl Future<Output = T>) -> impl Future<Output = T> {
    let work = Box::pin(work);
    async move {
        let _shown = show(doing);
        work.await
    }
}

/// It is drawn by a thread of its own, so it also moves while the command computes.
fn show(doing: &'static str) -> ProgressBar {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let draw = move |state: &ProgressState, line: &mut dyn Write| {
        let _ = line.write_str(&text(doing, state.elapsed(), BYTES_READ.load(Ordering::Relaxed)));
    };
    if let (Ok(style), false) = (ProgressStyle::with_template("{line}"), bar.is_hidden()) {
        bar.set_style(style.with_key("line", draw));
        bar.enable_steady_tick(REDRAW);
    }
    bar
}

fn text(doing: &str, elapsed: Duration, bytes: u64) -> String {
    match bytes {
        _ if elapsed < PATIENCE => String::new(),
        0 => format!("{doing}: {} s", elapsed.as_secs()),
        _ => format!("{doing}: {} s, {} read", elapsed.as_secs(), HumanBytes(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_takes_a_while_is_shown() {
        let after = |millis, bytes| text("Planning", Duration::from_millis(millis), bytes);
        assert_eq!(
            [after(900, 5), after(1500, 0), after(3000, 2 << 20)],
            ["", "Planning: 1 s", "Planning: 3 s, 2.00 MiB read"]
        );
    }
}

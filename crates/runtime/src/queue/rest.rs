//! Keeping a costly pass that is asked for all the time from taking a whole thread.

use std::{
    future::poll_fn,
    pin::pin,
    time::{Duration, Instant},
};

/// A pass rests this many times as long as it has computed.
const REST_RATIO: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// Runs `pass`, and then rests. Its key still counts as running, so all news meanwhile costs one more pass.
pub async fn with_rest<T>(pass: impl Future<Output = T>) -> T {
    let (mut pass, mut computed) = (pin!(pass), Duration::ZERO);
    let outcome = poll_fn(|context| {
        let began = Instant::now();
        let polled = pass.as_mut().poll(context);
        computed += began.elapsed();
        polled
    });
    let outcome = outcome.await;
    tokio::time::sleep((REST_RATIO * computed).min(LONGEST_REST)).await;
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pass_rests_longer_than_it_has_computed() {
        let (began, wait) = (tokio::time::Instant::now(), Duration::from_mins(1));
        with_rest(async {
            std::thread::sleep(Duration::from_millis(10));
            tokio::time::sleep(wait).await;
        })
        .await;
        let rest = began.elapsed().checked_sub(wait).unwrap();
        assert!((Duration::from_millis(40)..=LONGEST_REST * 2).contains(&rest), "{rest:?}");
    }
}

use std::time::Duration;

/// A delay that doubles with each consecutive failure.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// The delay after the first failure.
    pub first: Duration,
    /// The delay never grows past this.
    pub limit: Duration,
}

impl Backoff {
    /// The delay after a failure that followed `earlier_failures` others.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit() {
        let backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(5) };
        let seconds = [0, 1, 2, 3, u32::MAX].map(|failures| backoff.delay(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 5, 5]);
    }
}

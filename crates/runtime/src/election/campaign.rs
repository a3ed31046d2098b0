//! The requests that take, renew and release a Lease.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, sleep, timeout},
};

use super::{
    Candidate,
    rules::{Vigil, holder},
};
use crate::{Endpoint, Fence, RequestError, fence::Deadline, with_causes};

/// The time between looks at the Lease. A watch could fall silent unnoticed.
const POLL: Duration = Duration::from_millis(500);

pub(super) struct Campaign {
    leases: Endpoint,
    us: Candidate,
    /// The latest term's.
    fence: Option<Fence>,
}

impl Campaign {
    pub(super) fn new(leases: Endpoint, us: Candidate) -> Self {
        Self { leases, us, fence: None }
    }

    /// Announces each term that it wins. Never finishes.
    pub(super) async fn run(&mut self, won: UnboundedSender<Fence>) {
        loop {
            let (lease, deadline) = self.acquire().await;
            let fence = self.fence.insert(Fence::open_until(deadline)).clone();
            tracing::info!(identity = %self.us.identity, "leading");
            let _ = won.send(fence.clone());
            let cause = tokio::select! {
                () = fence.closed() => "was not renewed in time",
                () = self.keep(lease, &fence) => "was taken, deleted or restored",
            };
            fence.close();
            tracing::warn!("no longer leading: the Lease {} {cause}", self.us.lease);
        }
    }

    /// Stops this process's writes, and then frees the Lease if it is ours.
    pub(super) async fn release(&self) {
        self.fence.iter().for_each(Fence::close);
        // A renewal that was under way may land between the read and the write.
        while self.try_release().await.is_err_and(|error| error.is_conflict()) {}
    }

    async fn try_release(&self) -> Result<(), RequestError> {
        if let Some(mut lease) = self.read().await?.filter(|lease| self.us.holds(lease)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.leases.replace(&lease).await?;
            tracing::info!("gave up the lead");
        }
        Ok(())
    }

    async fn acquire(&self) -> (Lease, Deadline) {
        let (mut vigil, mut leader, mut failures) = (Vigil::default(), None, 0_u32);
        loop {
            let attempt = async {
                let current = self.read().await?;
                if vigil.may_claim(&self.us, current.as_ref(), Instant::now()) {
                    return self.claim(current.as_ref()).await.map(Some);
                }
                if let Some(holder) = current.as_ref().and_then(holder)
                    && leader.replace(holder.to_owned()).is_none_or(|known| known != holder)
                {
                    tracing::info!(leader = holder, "standing by");
                }
                Ok(None)
            };
            match self.in_time(attempt).await {
                Ok(Some(won)) => return won,
                Ok(None) => failures = 0,
                Err(error) if error.is_conflict() => {}
                Err(error) => self.report(&error, &mut failures),
            }
            sleep(POLL).await;
        }
    }

    /// Renews until the Lease turns out not to be ours.
    async fn keep(&self, mut written: Lease, fence: &Fence) {
        let mut failures = 0;
        loop {
            let period = self.us.renewal_period();
            sleep(if failures == 0 { period } else { period.min(POLL) }).await;
            // Read first, since a replace would create a Lease that has been deleted.
            let attempt = async {
                let current = self.read().await?;
                if !self.us.still_leads(&written, current.as_ref()) {
                    return Ok(None);
                }
                self.claim(current.as_ref()).await.map(Some)
            };
            match self.in_time(attempt).await {
                Ok(Some((renewed, deadline))) => {
                    (written, failures) = (renewed, 0);
                    fence.extend(deadline);
                }
                Ok(None) => return,
                Err(error) => self.report(&error, &mut failures),
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease>, RequestError> {
        self.leases.get(&self.us.lease).await
    }

    async fn claim(&self, current: Option<&Lease>) -> Result<(Lease, Deadline), RequestError> {
        // Counted from before the write, since rivals count from when they see it.
        let deadline = Deadline::after(self.us.term());
        let claimed = self.us.claim(current, Timestamp::now());
        let stored = match current {
            Some(_) => self.leases.replace(&claimed).await?,
            None => self.leases.create(&claimed).await?,
        };
        Ok((serde_json::from_value(stored)?, deadline))
    }

    /// Leaves a term time for another attempt, on another connection.
    async fn in_time<T>(
        &self,
        attempt: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, RequestError> {
        let patience = self.us.term() / 2;
        timeout(patience, attempt).await.unwrap_or(Err(RequestError::TimedOut(patience)))
    }

    fn report(&self, error: &RequestError, failures: &mut u32) {
        *failures = failures.saturating_add(1);
        // An outage is logged ever more rarely.
        if failures.is_power_of_two() {
            tracing::warn!("cannot use the Lease {}: {}", self.us.lease, with_causes(error));
        }
    }
}
